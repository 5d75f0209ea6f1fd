// Package classify is the stage that decides whether an event can start a run.
package classify

import (
	"cmp"
	"context"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

// classify ends the events that can't start a run.
type classify struct{ machine.Calling }

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &classify{machine.Calling{Front: machine.NewFront(env, record.Classify)}}
	m.OnCallback(m.callClassifier)
	return m.WithErase(m.Unit(m, m.Callbacks.NeededFiles), m.Callbacks.Erase)
}

func (m *classify) Record(tx step.Tx, r *record.Record) error {
	account, event, err := m.Open(tx, r)
	if event == nil {
		return err
	}
	if _, ok := account.Adapter.(channel.Classifier); ok {
		m.Callbacks.Push(tx, r, r.ConversationID)
	} else {
		m.decide(tx, r, classOf(event))
	}
	return nil
}

func classOf(e *schemas.Event) channel.Class {
	class := channel.Class{Kind: cmp.Or(e.Kind, schemas.KindMessage)}
	class.CanStartRun = class.Kind == schemas.KindMessage || class.Kind == schemas.KindCommand
	if e.CanStartRun != nil {
		class.CanStartRun = *e.CanStartRun
	}
	return class
}

func (m *classify) decide(tx step.Tx, r *record.Record, class channel.Class) {
	if class.CanStartRun {
		tx.Emit(r)
		return
	}
	r.Hint = "This event of kind " + string(class.Kind) + " starts a run only if the connector sets can_start_run: true."
	m.End(tx, r, schemas.Handled, schemas.ReasonNotAMessage)
}

func (m *classify) callClassifier(ctx context.Context, account *roster.Account, r *record.Record) (step.Step, error) {
	event, err := r.Event.Get()
	if err != nil {
		return nil, err
	}
	if classifier, ok := account.Adapter.(channel.Classifier); ok {
		class, err := classifier.Classify(ctx, machine.ForAdapter(event), classOf(event))
		if err != nil {
			return nil, err
		}
		event.Kind, event.CanStartRun = cmp.Or(class.Kind, event.Kind), &class.CanStartRun
		if event, err = parse.Built(event); err != nil {
			return nil, err
		}
		r.Event.Set(event)
	}
	return func(tx step.Tx) error {
		m.decide(tx, r, classOf(event))
		return nil
	}, nil
}
