// Package machine holds what the nine stages share: ending an event, keeping
// the ones that failed, calling adapters, erasing and expiring.
package machine

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Env is what the stages see beyond their own state.
type Env struct {
	Roster *roster.Live
	// State reads another stage's committed state.
	State func(record.Stage) step.Reader
	// Sent reports whether a receipt of ours holds this platform id for this destination.
	Sent func(now time.Time, channel, account, to, messageID string) bool
}

// Base is what all nine machines share: ending an event, and keeping the ones
// that failed. A failed event stays with the stage that it failed in, as it
// arrived there, so that a retry is one commit of that stage.
//
// It uses the keys that start with "!".
type Base struct {
	Env
	Stage record.Stage
}

const (
	FailedPrefix   = "!e"
	failedCountKey = "!n"
	maxErrorBytes  = 2048
)

func (*Base) Start(step.Tx) error { return nil }
func (*Base) Pump(step.Tx) error  { return nil }

func (*Base) Report(tx step.Tx, status *schemas.Status) error {
	count, _ := binary.Uvarint(tx.Get(failedCountKey))
	status.FailedEvents += int(count)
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

func (b *Base) Fail(tx step.Tx, r *record.Record, cause error) error {
	switch {
	case r.Kind == record.Interim || r.Kind == record.Note || r.Kind == record.Update:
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

// Keep stores r, which has not ended, for inbound.list and inbound.retry, and notes the cause in it.
func (b *Base) Keep(tx step.Tx, r *record.Record, reason, cause string) {
	if r.Ref == "" {
		r.Ref = tx.NewID()
	}
	r.Error = strings.ToValidUTF8(cause[:min(len(cause), maxErrorBytes)], "")
	kept := *r
	kept.Reason, kept.Passed[b.Stage] = reason, tx.Now().UnixMicro()
	if tx.Get(FailedPrefix+r.Ref) == nil {
		countFailed(tx, 1)
	}
	tx.Set(FailedPrefix+r.Ref, kept.Append(nil))
}

func countFailed(tx step.Tx, by int) {
	count, _ := binary.Uvarint(tx.Get(failedCountKey))
	tx.Set(failedCountKey, binary.AppendUvarint(nil, count+uint64(by)))
}

func ForgetFailed(tx step.Tx, ref string) {
	tx.Delete(FailedPrefix + ref)
	countFailed(tx, -1)
}

// EachFailed pages through the kept events that a call selects.
func EachFailed[Row any](b *Base, r step.Reader, call step.Call, visit func(*record.Record, time.Time) (*Row, error)) (step.Page, error) {
	return step.Named(r, call, FailedPrefix, func(_ string, value []byte) (*Row, error) {
		kept, err := record.Decode(append([]byte(nil), value...))
		if err != nil {
			return nil, err
		}
		failedAt := time.UnixMicro(kept.Passed[b.Stage]).UTC()
		have := schemas.Filter{
			Channel: kept.Channel, Account: kept.Account, Reason: kept.Reason, Ref: kept.Ref,
			MessageID: kept.MessageID, Sender: kept.SenderID, Conversation: kept.ConversationID, To: kept.ConversationID,
		}
		if !step.Matches(call.Filter, have, failedAt) {
			return nil, nil
		}
		return visit(kept, failedAt)
	})
}

func failedChange(r *record.Record, action string) *schemas.Change {
	return &schemas.Change{ID: r.Ref, Action: action, Reason: r.Reason, Channel: r.Channel, Account: r.Account, To: r.ConversationID}
}

// Unit returns the unit of m, which embeds b, with the ops on failed events in place.
func (b *Base) Unit(m step.Machine) step.Unit {
	dryRun := func(action string) step.Query {
		return func(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
			return EachFailed(b, r, call, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
				return failedChange(kept, action), nil
			})
		}
	}
	return step.Unit{
		Stage: b.Stage, Machine: m,
		Queries: map[string]step.Query{ops.InboundList: b.listFailed, ops.InboundRetry: dryRun("retry"), ops.InboundDiscard: dryRun("discard")},
		Commands: map[string]step.Command{
			ops.InboundRetry: func(tx step.Tx, call step.Call) (step.Page, error) {
				return EachFailed(b, tx, call, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
					change := failedChange(kept, "retry")
					return change, retry(tx, m, kept)
				})
			},
			ops.InboundDiscard: func(tx step.Tx, call step.Call) (step.Page, error) {
				return EachFailed(b, tx, call, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
					ForgetFailed(tx, kept.Ref)
					return failedChange(kept, "discard"), nil
				})
			},
		},
	}
}

// retry steps a kept event again. If it fails again it ends alone, as it would have on arrival.
func retry(tx step.Tx, m step.Machine, kept *record.Record) error {
	ForgetFailed(tx, kept.Ref)
	kept.Reason, kept.Error, kept.Hint = "", "", ""
	arrived := kept.Append(nil)
	cause := tx.Try(func(tx step.Tx) error { return m.Record(tx, kept) })
	if cause == nil {
		return nil
	}
	if err := kept.Load(arrived); err != nil {
		return err
	}
	return m.Fail(tx, kept, cause)
}

func (b *Base) listFailed(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return EachFailed(b, r, call, func(kept *record.Record, failedAt time.Time) (*schemas.FailedEvent, error) {
		return &schemas.FailedEvent{
			Ref: kept.Ref, Time: failedAt, Stage: b.Stage.String(), Channel: kept.Channel, Account: kept.Account,
			ConversationID: kept.ConversationID, MessageID: kept.MessageID, SenderID: kept.SenderID, Reason: kept.Reason, Error: kept.Error,
		}, nil
	})
}

// SessionRetention is how long an idle session, and what hangs on it, is kept.
func (b *Base) SessionRetention() time.Duration { return b.Roster.Load().Config.Retention.Sessions }
