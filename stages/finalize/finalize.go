// Package finalize is the stage that stores each event's one outcome.
package finalize

import (
	"context"
	"errors"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

// finalizer is the stage finalize. It stores each event's one outcome, and
// only then tells the Go code that asked to know.
type finalizer struct {
	machine.Base
	callbacks *machine.Callbacks
	oldest    oldestRefs
}

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &finalizer{Base: machine.Base{Env: env, Stage: record.Finalize}}
	m.callbacks = m.NewCallbacks(m.callBack)
	m.callbacks.Copies = true
	m.callbacks.Failed = func(_ step.Tx, r *record.Record, _ error) {
		m.Roster.Load().Log.Warn("a callback on an event's outcome panicked or timed out", "channel", r.Channel, "account", r.Account, "ref", r.Ref)
	}
	unit := m.WithErase(m.Unit(m), eraseTraces, m.callbacks.Erase)
	unit.Queries[ops.Trace] = m.queryTraces
	return unit
}

func (m *finalizer) Start(tx step.Tx) error {
	m.callbacks.Start(tx)
	retention := func() time.Duration { return m.Roster.Load().Config.Retention.Traces }
	step.SweepSettled(tx, tracePrefix, retention, expireTraces)
	machine.ExpireStamps(tx, machine.DeletedPrefix, retention)
	return nil
}

func (m *finalizer) Pump(tx step.Tx) error { return m.callbacks.Pump(tx) }

func (m *finalizer) Record(tx step.Tx, r *record.Record) error {
	if r.Kind != record.Inbound {
		return nil
	}
	if !r.Ended() {
		return errors.New("the event reached finalize with no outcome")
	}
	if r.Reason == schemas.ReasonDeleted {
		if err := forgetDeleted(tx, r); err != nil {
			return err
		}
	}
	if machine.WasDeleted(tx, r) {
		r.Preview = ""
	}
	if r.Hint == "" {
		r.Hint = m.defaultHint(r)
	}
	r.Slim()
	r.Replies.Clear()
	r.Passed[m.Stage] = tx.Now().UnixMicro()
	if onFinalize, onFailure := m.callbacksOf(r); onFinalize != nil || onFailure != nil {
		m.callbacks.Push(tx, r, r.ConversationID)
	}
	r.Facts.Clear()
	tx.Set(tracePrefix+r.Ref, r.Append(make([]byte, 0, 320)))
	tx.Emit(r)
	m.oldest.note(tx, r.Ref)
	return nil
}

// defaultHint says what would change an outcome that no stage has explained.
func (m *finalizer) defaultHint(r *record.Record) string {
	if r.Outcome == schemas.EventError {
		return "Once the cause is put right: chatweir inbound retry " + r.Ref
	}
	account := m.Account(r)
	if r.Admission != schemas.ObserveOnly || account == nil {
		return ""
	}
	if key := policy.ObservingKey(&account.Account, &schemas.Conversation{ID: r.ConversationID}); key != "" {
		return "The agent ran, and the person saw nothing. Set " + key + ": false on the account to send its replies."
	}
	return "The agent ran, and the person saw nothing, because of the event's own admission or an override of its parent conversation."
}

// callbacksOf returns the adapter, and the dispatcher's function, that want to know an outcome. Either may be nil.
func (m *finalizer) callbacksOf(r *record.Record) (adapter channel.Finalizer, onFailure func(context.Context, schemas.Trace)) {
	if account := m.Account(r); account != nil {
		adapter, _ = account.Adapter.(channel.Finalizer)
	}
	if r.Reason != schemas.ReasonRecordFailed {
		return adapter, nil
	}
	if facts, err := r.Facts.Get(); err == nil {
		if dispatcher := m.Roster.Load().Agent(roster.DispatcherName(facts.Dispatcher)); dispatcher != nil {
			onFailure = dispatcher.OnPreDispatchFailure
		}
	}
	return adapter, onFailure
}

func (m *finalizer) callBack(ctx context.Context, r *record.Record) (_ step.Step, err error) {
	adapter, onFailure := m.callbacksOf(r)
	if onFailure != nil { // guarded apart, so that its panic doesn't cost the adapter its call
		err = guard.Call(func() error { onFailure(ctx, *machine.TraceOf(r)); return nil })
	}
	if adapter != nil {
		adapter.OnFinalize(ctx, *machine.TraceOf(r))
	}
	return nil, err
}
