// Package ingest is the stage that turns raw bytes into checked events.
package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/journal"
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
	// recorded counts the events that were kept for whatif, which keeps those of one instant in order.
	recorded uint64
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
	m.OnCallback(m.readSlowly)
	m.Callbacks.Batched = true // an account is one lane, which would otherwise take a commit per payload
	unit := m.WithErase(m.Unit(m), m.Callbacks.Erase, eraseRecorded)
	unit.Split = parse.Split
	unit.Commands[ops.Prepare] = m.prepare
	unit.Commands[ops.SetCheckpoint] = setCheckpoint
	unit.Queries[ops.GetCheckpoint] = getCheckpoint
	unit.Queries[journal.OpOutline], unit.Queries[journal.OpEvents] = m.outline, m.recordedEvents
	unit.Queries[journal.OpChangedKeys] = m.changedKeys
	return unit
}

func (m *ingest) Record(tx step.Tx, r *record.Record) error {
	if m.Playing && r.Kind == record.Inbound {
		return m.playRecorded(tx, r)
	}
	if r.Ref == "" {
		r.Ref = tx.NewID()
	}
	switch account := m.Account(r); {
	case account == nil:
		// The ids, if the bytes give them, let an operator find the event.
		event, _ := parse.Event(r.Body)
		machine.DescribeEvent(r, event)
		m.keepForWhatIf(tx, r)
		m.UnknownAccount(tx, r)
	case account.Ingester != nil:
		// No conversation is known yet, so order is kept for the whole account.
		m.Callbacks.Push(tx, r, "")
	default:
		event, err := parse.Event(r.Body)
		cause := refusalOf(account, event, err)
		machine.DescribeEvent(r, event)
		if cause == nil && (bringsFiles(event) || m.Callbacks.Holds(tx, r, r.ConversationID)) {
			m.Callbacks.Push(tx, r, r.ConversationID)
			return nil
		}
		forgetHandles(event)
		m.accept(tx, r, event, cause)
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

// accept passes an event on, or with a cause quarantines the raw record that it came from. r describes the event already.
func (m *ingest) accept(tx step.Tx, r *record.Record, event *schemas.Event, cause error) {
	switch {
	case errors.Is(cause, errUntrustedRoute):
		m.keepForWhatIf(tx, r)
		m.Quarantine(tx, r, schemas.ReasonInvalid, cause.Error(), machine.ThenRetry("Set trust_routes: true on the account", r))
	case cause != nil:
		m.Quarantine(tx, r, schemas.ReasonInvalid, cause.Error(), "Correct what the error names, and publish the event again.")
	default:
		r.Kind, r.Body = record.Inbound, nil
		r.Meta.Clear()
		r.Facts.Clear()
		r.Event.Set(event)
		m.keepForWhatIf(tx, r)
		tx.Emit(r)
	}
}

// readSlowly runs beside the machine, for a raw record that needs its adapter or the file store.
func (m *ingest) readSlowly(ctx context.Context, account *roster.Account, r *record.Record) (step.Step, error) {
	facts, err := r.Facts.Get()
	if err != nil {
		return nil, err
	}
	found, refusal := readPayload(ctx, account, r)
	if refusal != nil {
		return m.refusePayload(r, refusal.Error()), nil
	}
	for i := range found {
		one := &found[i]
		one.cause = refusalOf(account, one.event, one.cause)
		one.erased = slices.Contains(facts.ErasedSenders, one.event.Sender.ID)
		if one.cause == nil && !one.erased {
			m.storeFiles(ctx, r, one.event)
		}
	}
	return func(tx step.Tx) error {
		m.acceptAll(tx, r, found)
		return nil
	}, nil
}

// reading is one event of a raw record.
type reading struct {
	event *schemas.Event
	// cause, unless nil, is why the event can't go on.
	cause error
	// erased is true if its sender was erased while the record waited.
	erased bool
}

// readPayload returns the events of a raw record, or why all of it is refused.
func readPayload(ctx context.Context, account *roster.Account, r *record.Record) ([]reading, error) {
	if account.Ingester == nil {
		event, cause := parse.Event(r.Body)
		forgetHandles(event)
		return []reading{{event: event, cause: cause}}, nil
	}
	meta, err := r.Meta.Get()
	if err := cmp.Or(err, parse.CheckCount(r.Body)); err != nil {
		return nil, err
	}
	// The adapter gets a copy: the record may yet be quarantined as it arrived.
	events, err := account.Ingester.Ingest(ctx, channel.Raw{Data: bytes.Clone(r.Body), Meta: *meta})
	if err != nil {
		return nil, err
	}
	if len(events) > maxPayloadEvents {
		return nil, fmt.Errorf("the payload holds %d events: want at most %d", len(events), maxPayloadEvents)
	}
	found := make([]reading, len(events))
	for i := range events {
		found[i].event, found[i].cause = parse.Built(&events[i])
	}
	return found, nil
}

// acceptAll passes on the events of one raw record. The first bad one keeps the whole payload, and stands
// for any others: a copy for each would multiply with every retry. On a retry the good ones are duplicates.
func (m *ingest) acceptAll(tx step.Tx, raw *record.Record, found []reading) {
	if len(found) == 0 {
		raw.Kind, raw.Hint = record.Inbound, "The connector found no message in this payload, so there is nothing to answer."
		m.End(tx, raw, schemas.Handled, schemas.ReasonNotAMessage)
	}
	var keptAs string
	for i, one := range found {
		r := *raw
		if i > 0 {
			r.Ref = tx.NewID()
		}
		machine.DescribeEvent(&r, one.event)
		switch {
		case one.erased:
			m.EndErased(tx, &r)
		case one.cause != nil && keptAs != "":
			r.Kind, r.Error = record.Inbound, one.cause.Error()
			m.Drop(tx, &r, schemas.ReasonInvalid, "Its payload is kept with an earlier event: see `chatweir trace --ref "+keptAs+"`.")
		case one.cause != nil:
			m.accept(tx, &r, one.event, one.cause)
			keptAs = r.Ref
		default:
			m.accept(tx, &r, one.event, nil)
		}
	}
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
