// Package ingest is the stage that turns raw bytes into checked events.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

// ingest turns raw bytes into checked events, and quarantines the rest. It
// also stores each receiver's checkpoint, one row an account.
type ingest struct {
	machine.Calling
	routes machine.RouteTables
}

const (
	checkpointPrefix   = "c"
	maxCheckpointBytes = 64 << 10
	maxPayloadEvents   = 1000
)

var errUntrustedRoute = errors.New("route: the account does not have trust_routes: true")

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &ingest{Calling: machine.Calling{Front: machine.NewFront(env, record.Ingest)}}
	m.OnCallback(m.callIngester)
	m.Callbacks.Batched = true // an account is one lane, which would otherwise take a commit per payload
	unit := m.WithErase(m.Unit(m))
	unit.Split = parse.Split
	unit.Commands[ops.Prepare] = m.prepare
	unit.Commands[ops.SetCheckpoint] = setCheckpoint
	unit.Queries[ops.GetCheckpoint] = getCheckpoint
	return unit
}

func (m *ingest) Record(tx step.Tx, r *record.Record) error {
	if r.Ref == "" {
		r.Ref = tx.NewID()
	}
	switch account := m.Account(r); {
	case account == nil:
		// The ids, if the bytes give them, let an operator find the event.
		event, _ := parse.Event(r.Body)
		machine.DescribeEvent(r, event)
		m.UnknownAccount(tx, r)
	case account.Ingester != nil:
		// No conversation is known yet, so order is kept for the whole account.
		m.Callbacks.Push(tx, r, "")
	default:
		event, err := parse.Event(r.Body)
		m.accept(tx, r, event, refusalOf(account, event, err))
	}
	return nil
}

// refusalOf returns why an event can't go on: the fault in reading it, or a route that its account may not set.
func refusalOf(account *roster.Account, event *schemas.Event, fault error) error {
	if fault == nil && event.Route != nil && !account.TrustRoutes {
		return errUntrustedRoute
	}
	return fault
}

// accept passes an event on, or with a cause quarantines the raw record that it came from.
func (m *ingest) accept(tx step.Tx, r *record.Record, event *schemas.Event, cause error) {
	machine.DescribeEvent(r, event)
	switch {
	case errors.Is(cause, errUntrustedRoute):
		m.Quarantine(tx, r, schemas.ReasonInvalid, cause.Error(), machine.ThenRetry("Set trust_routes: true on the account", r))
	case cause != nil:
		m.Quarantine(tx, r, schemas.ReasonInvalid, cause.Error(), "Correct what the error names, and publish the event again.")
	default:
		r.Kind, r.Body = record.Inbound, nil
		r.Meta.Clear()
		r.Event.Set(event)
		tx.Emit(r)
	}
}

func (m *ingest) callIngester(ctx context.Context, account *roster.Account, r *record.Record) (step.Step, error) {
	if account.Ingester == nil { // since a reload
		return func(tx step.Tx) error { return m.Record(tx, r) }, nil
	}
	meta, err := r.Meta.Get()
	if err != nil {
		return nil, err
	}
	// The adapter gets a copy: the record may yet be quarantined as it arrived.
	events, refusal := account.Ingester.Ingest(ctx, channel.Raw{Data: append([]byte(nil), r.Body...), Meta: *meta})
	if refusal == nil && len(events) > maxPayloadEvents {
		refusal = fmt.Errorf("the payload holds %d events: want at most %d", len(events), maxPayloadEvents)
	}
	if refusal != nil {
		return m.refusePayload(r, refusal.Error()), nil
	}

	checked, causes := make([]*schemas.Event, len(events)), make([]error, len(events))
	for i := range events {
		checked[i], causes[i] = parse.Built(&events[i])
	}
	return func(tx step.Tx) error {
		if len(checked) == 0 {
			r.Kind, r.Hint = record.Inbound, "The connector found no message in this payload, so there is nothing to answer."
			m.End(tx, r, schemas.Handled, schemas.ReasonNotAMessage)
		}
		// The first bad event keeps the whole payload, and stands for any others:
		// a copy for each would multiply with every retry. On a retry the good ones are duplicates.
		var keptAs string
		for i, event := range checked {
			one := *r
			if i > 0 {
				one.Ref = tx.NewID()
			}
			cause := refusalOf(account, event, causes[i])
			if cause != nil && keptAs != "" {
				machine.DescribeEvent(&one, event)
				one.Kind, one.Error = record.Inbound, cause.Error()
				m.Drop(tx, &one, schemas.ReasonInvalid, "Its payload is kept with an earlier event: see `chatweir trace --ref "+keptAs+"`.")
				continue
			}
			if m.accept(tx, &one, event, cause); cause != nil {
				keptAs = one.Ref
			}
		}
		return nil
	}, nil
}

func (m *ingest) refusePayload(r *record.Record, cause string) step.Step {
	return func(tx step.Tx) error {
		m.Quarantine(tx, r, schemas.ReasonInvalid, cause, machine.ThenRetry("Check the account's connector and format", r))
		return nil
	}
}

func checkpointKey(call step.Call) string {
	return checkpointPrefix + step.Key(call.Channel, call.Account)
}

func setCheckpoint(tx step.Tx, call step.Call) (step.Page, error) {
	checkpoint, err := step.Body[ops.Checkpoint](call)
	if err != nil {
		return step.Page{}, err
	}
	if len(checkpoint.Data) > maxCheckpointBytes {
		return step.Page{}, step.UsageError("a checkpoint may be 64 KiB at most")
	}
	step.Save(tx, checkpointKey(call), checkpoint)
	return step.Page{}, nil
}

// getCheckpoint always answers one row. Its Data is nil if none was stored.
func getCheckpoint(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	checkpoint, err := step.Load[ops.Checkpoint](r, checkpointKey(call))
	return step.One(cmp.Or(checkpoint, new(ops.Checkpoint))), err
}
