package machine

import (
	"context"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Front is what the first six machines share.
type Front struct{ Base }

// NewFront returns the shared part of the machine of a stage.
func NewFront(env Env, stage record.Stage) Front { return Front{Base{Env: env, Stage: stage}} }

// Open returns a record's account and event. The event is nil if there is
// nothing to decide: the record is no event, had ended, was prepared by its channel, or has
// lost its account. Then it has been passed on.
func (f *Front) Open(tx step.Tx, r *record.Record) (*roster.Account, *schemas.Event, error) {
	if r.Ended() || r.Kind == record.Update {
		tx.Emit(r)
		return nil, nil, nil
	}
	account := f.Account(r)
	switch {
	case account == nil:
		f.UnknownAccount(tx, r)
	case IsPrepared(r):
		tx.Emit(r)
	default:
		event, err := r.Event.Get()
		return account, event, err
	}
	return nil, nil, nil
}

// IsPrepared reports whether a record that has not passed assemble came with its context.
func IsPrepared(r *record.Record) bool { return !r.Context.IsZero() }

// Drop ends an event that policy turns away. hint says what would change that.
func (f *Front) Drop(tx step.Tx, r *record.Record, reason, hint string) {
	r.Hint = hint
	f.End(tx, r, schemas.Drop, reason)
}

// EndForHistory ends an event but leaves it whole, for assemble to keep as pending history.
func (f *Front) EndForHistory(tx step.Tx, r *record.Record, admission schemas.Admission, reason string) {
	r.End(f.Stage, string(admission), admission, reason)
	tx.Emit(r)
}

// Quarantine drops an event and keeps it for inbound.retry. r must be as it arrived, apart from its header.
func (f *Front) Quarantine(tx step.Tx, r *record.Record, reason, cause, hint string) {
	f.Keep(tx, r, reason, cause)
	r.Kind = record.Inbound
	f.Drop(tx, r, reason, hint)
}

// UnknownAccount quarantines an event whose account is not in the config.
func (f *Front) UnknownAccount(tx step.Tx, r *record.Record) {
	f.Quarantine(tx, r, schemas.ReasonUnknownAccount, "the config has no account "+r.Channel+"."+r.Account,
		ThenRetry("Add channels."+r.Channel+"."+r.Account+" to the config", r))
}

// ThenRetry returns the hint for a quarantined event that a change of the config would let through.
func ThenRetry(change string, r *record.Record) string {
	return change + ", reload, and run `chatweir inbound retry " + r.Ref + "`."
}

// Calling is a front machine whose stage has an optional adapter callback.
type Calling struct {
	Front
	Callbacks *Callbacks
}

// OnCallback sets what the callback does with a record. call runs beside the
// machine, and is given the account as it is by then.
func (c *Calling) OnCallback(call func(context.Context, *roster.Account, *record.Record) (step.Step, error)) {
	c.Callbacks = c.NewCallbacks(func(ctx context.Context, r *record.Record) (step.Step, error) {
		if account := c.Account(r); account != nil {
			return call(ctx, account, r)
		}
		return func(tx step.Tx) error {
			c.UnknownAccount(tx, r)
			return nil
		}, nil
	})
}

// Start takes up the callbacks that were waiting.
func (c *Calling) Start(tx step.Tx) error {
	c.Callbacks.Start(tx)
	return nil
}

// Pump starts the callbacks that can start.
func (c *Calling) Pump(tx step.Tx) error { return c.Callbacks.Pump(tx) }
