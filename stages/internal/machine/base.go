// Package machine holds what the nine stages share: ending an event, keeping
// the ones that failed, calling adapters, erasing and expiring.
package machine

import (
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Base is what all nine machines share: ending an event, and keeping the ones
// that failed. A failed event stays with the stage that it failed in, as it
// arrived there, so that a retry is one commit of that stage.
//
// It uses the keys that start with "!".
type Base struct {
	Env
	Stage record.Stage
	// warnedOfRoom is when the log last said that failed events give way.
	warnedOfRoom time.Time
}

// Start does nothing.
func (*Base) Start(step.Tx) error { return nil }

// Pump does nothing.
func (*Base) Pump(step.Tx) error { return nil }

// Report counts the failed events.
func (*Base) Report(tx step.Tx, status *schemas.Status) error {
	status.FailedEvents += int(readCounter(tx, failedCountKey))
	return nil
}

// Account returns the record's account, or nil if the config no longer knows it.
func (b *Base) Account(r *record.Record) *roster.Account {
	return b.Roster.Load().Account(r.Channel, r.Account)
}

// End decides the event's outcome here, and passes it on slim.
func (b *Base) End(tx step.Tx, r *record.Record, admission schemas.Admission, reason string) {
	outcome := schemas.EventDone
	if admission == schemas.Drop || admission == schemas.Handled {
		outcome = string(admission)
	}
	r.End(b.Stage, outcome, admission, reason)
	r.Slim()
	tx.Emit(r)
}

// Fail ends an event whose step was rolled back.
func (b *Base) Fail(tx step.Tx, r *record.Record, cause error) error {
	switch {
	case r.Kind == record.Interim || r.Kind == record.Note:
	case r.Kind == record.Update: // the stages after this one still need it
		tx.Emit(r)
	case r.Ended(): // its outcome stands; only this stage's side work is lost
		r.Slim()
		tx.Emit(r)
	case b.Stage == record.Recording:
		b.FailEvent(tx, r, schemas.ReasonRecordFailed, cause.Error())
	default:
		b.FailEvent(tx, r, schemas.ReasonInternalError, cause.Error())
	}
	return nil
}

// FailEvent ends the event with an error, and keeps it for inbound.retry. r must be as it arrived, apart from its header.
func (b *Base) FailEvent(tx step.Tx, r *record.Record, reason, cause string) {
	b.Keep(tx, r, reason, cause)
	if r.Admission == "" {
		r.Admission = schemas.Drop
	}
	r.Kind = record.Inbound
	r.End(b.Stage, schemas.EventError, r.Admission, reason)
	r.Slim()
	tx.Emit(r)
}

// SessionRetention is how long an idle session, and what hangs on it, is kept.
func (b *Base) SessionRetention() time.Duration { return b.Roster.Load().Config.Retention.Sessions }
