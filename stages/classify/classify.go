// Package classify is the stage that decides what sort of event something is.
package classify

import (
	"cmp"
	"context"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

// classify ends the events that neither start a run nor change a conversation.
// It sees events of every kind, so it also remembers the conversations whose id has changed.
type classify struct{ machine.Calling }

// formerIDPrefix starts the rows that hold the first id of a conversation under its present one. They never expire.
const formerIDPrefix = "f"

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &classify{Calling: machine.Calling{Front: machine.NewFront(env, record.Classify)}}
	m.OnCallback(m.callClassifier)
	unit := m.WithErase(m.Unit(m, m.Callbacks.NeededFiles), m.Callbacks.Erase)
	m.OnRelive(unit, func(tx step.Tx, moment *journal.Moment) error {
		for _, row := range moment.Note.Rows {
			tx.Set(string(row.Key), row.Value)
		}
		return nil
	})
	return unit
}

func (m *classify) Start(tx step.Tx) error {
	m.SweepNotes(tx)
	return m.Calling.Start(tx)
}

func (m *classify) Record(tx step.Tx, r *record.Record) error {
	account, event, err := m.Open(tx, r)
	if event == nil {
		return err
	}
	m.followMove(tx, r, event)
	if _, ok := account.Adapter.(channel.Classifier); ok {
		m.Callbacks.Push(tx, r, r.ConversationID)
		return nil
	}
	return m.decide(tx, r, event)
}

// followMove remembers a former id that the event names, and gives the event the first id that its conversation had.
func (m *classify) followMove(tx step.Tx, r *record.Record, e *schemas.Event) {
	c := &e.Conversation
	key := func(id string) string { return formerIDPrefix + step.Key(r.Channel, r.Account, id) }
	first := string(tx.Get(key(c.ID)))
	if first == "" && c.FormerID != "" {
		first = cmp.Or(string(tx.Get(key(c.FormerID))), c.FormerID)
		tx.Set(key(c.ID), []byte(first))
	}
	if first != c.FormerID {
		m.Note(tx, r, func(note *journal.Note) { note.Rows = []journal.Row{{Key: []byte(key(c.ID)), Value: []byte(first)}} })
		c.FormerID = first
		r.Event.Set(e)
	}
}

func classOf(e *schemas.Event) channel.Class {
	rules := kinds.Of(e)
	class := channel.Class{Kind: rules.Kind, CanStartRun: rules.StartsRun}
	if e.CanStartRun != nil && !rules.FromPlatform {
		class.CanStartRun = *e.CanStartRun
	}
	return class
}

func (m *classify) decide(tx step.Tx, r *record.Record, e *schemas.Event) error {
	rules, runs := kinds.Of(e), classOf(e).CanStartRun
	if !runs && rules.NoRun == "" {
		admission, reason := schemas.Handled, schemas.ReasonNotAMessage
		r.Hint = "This event of kind " + string(rules.Kind) + " starts a run only if the connector sets can_start_run: true."
		if machine.EndsByVerdict(e) {
			admission, reason, r.Hint = e.Admission.Kind, machine.ReasonCode(e.Admission.Reason), machine.VerdictHint
		}
		m.End(tx, r, admission, reason)
		return nil
	}
	if e.Kind != "" {
		err := machine.ChangeFacts(r, func(facts *record.Facts) {
			facts.Kind = e.Kind
			if !runs {
				facts.NoRun = rules.NoRun
			}
			if rules.Note != nil {
				rules.Note(e, facts)
			}
		})
		if err != nil {
			return err
		}
	}
	tx.Emit(r)
	return nil
}

func (m *classify) callClassifier(ctx context.Context, account *roster.Account, r *record.Record) (step.Step, error) {
	event, err := r.Event.Get()
	if err != nil {
		return nil, err
	}
	usual := classOf(event)
	if classifier, ok := account.Adapter.(channel.Classifier); ok {
		class, err := classifier.Classify(ctx, machine.ForAdapter(event), usual)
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
		m.NoteAdapter(tx, r, classOf(event) != usual)
		return m.decide(tx, r, event)
	}, nil
}
