package stages

import (
	"context"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// frontUnits returns the six stages that decide whether an event runs, and with what context.
func frontUnits(env Env) []step.Unit {
	return []step.Unit{ingestUnit(env), classifyUnit(env), preflightUnit(env), resolveUnit(env), authorizeUnit(env), assembleUnit(env)}
}

// front is what the first six machines share.
type front struct{ base }

func newFront(env Env, stage record.Stage) front { return front{base{Env: env, stage: stage}} }

// open returns a record's account and event. The event is nil if there is
// nothing to decide: the record had ended, was prepared by its channel, or has
// lost its account. Then it has been passed on.
func (f *front) open(tx step.Tx, r *record.Record) (*roster.Account, *schemas.Event, error) {
	if r.Ended() {
		tx.Emit(r)
		return nil, nil, nil
	}
	account := f.account(r)
	switch {
	case account == nil:
		f.unknownAccount(tx, r)
	case isPrepared(r):
		tx.Emit(r)
	default:
		event, err := r.Event.Get()
		return account, event, err
	}
	return nil, nil, nil
}

// isPrepared reports whether a record that has not passed assemble came with its context.
func isPrepared(r *record.Record) bool { return !r.Context.IsZero() }

func (f *front) drop(tx step.Tx, r *record.Record, reason, hint string) {
	r.Hint = hint
	f.end(tx, r, schemas.Drop, reason)
}

// endForHistory ends an event but leaves it whole, for assemble to keep as pending history.
func (f *front) endForHistory(tx step.Tx, r *record.Record, admission schemas.Admission, reason string) {
	r.End(f.stage, string(admission), admission, reason)
	tx.Emit(r)
}

// quarantine drops an event and keeps it for inbound.retry. r must be as it arrived, apart from its header.
func (f *front) quarantine(tx step.Tx, r *record.Record, reason, cause, hint string) {
	f.keep(tx, r, reason, cause)
	r.Kind = record.Inbound
	f.drop(tx, r, reason, hint)
}

func (f *front) unknownAccount(tx step.Tx, r *record.Record) {
	f.quarantine(tx, r, schemas.ReasonUnknownAccount, "the config has no account "+r.Channel+"."+r.Account,
		thenRetry("Add channels."+r.Channel+"."+r.Account+" to the config", r))
}

func thenRetry(change string, r *record.Record) string {
	return change + ", reload, and run `chatweir inbound retry " + r.Ref + "`."
}

// calling is a front machine whose stage has an optional adapter callback.
type calling struct {
	front
	detour *detour
}

// onDetour sets what the detour does with a record. call runs beside the
// machine, and is given the account as it is by then.
func (c *calling) onDetour(call func(context.Context, *roster.Account, *record.Record) (step.Step, error)) {
	c.detour = c.newDetour(func(ctx context.Context, r *record.Record) (step.Step, error) {
		if account := c.account(r); account != nil {
			return call(ctx, account, r)
		}
		return func(tx step.Tx) error {
			c.unknownAccount(tx, r)
			return nil
		}, nil
	})
}

func (c *calling) Start(tx step.Tx) error {
	c.detour.start(tx)
	return nil
}

func (c *calling) Pump(tx step.Tx) error { return c.detour.pump(tx) }
