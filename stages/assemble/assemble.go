// Package assemble is the stage that gathers what the agent will see.
package assemble

import (
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

// assemble builds the agent's context, and keeps the pending history that goes into it.
type assemble struct{ machine.Front }

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &assemble{machine.NewFront(env, record.Assemble)}
	return m.WithErase(m.Unit(m), erasePending)
}

func (m *assemble) Start(tx step.Tx) error {
	sweepChats(tx, func() time.Duration { return m.Roster.Load().Config.Retention.Sessions })
	return nil
}

func (m *assemble) Record(tx step.Tx, r *record.Record) error {
	if r.Ended() && !r.Event.IsZero() {
		if err := m.keepPending(tx, r); err != nil {
			return err
		}
		r.Slim()
	}
	account, event, err := m.Open(tx, r)
	if event == nil {
		return err
	}
	event.Timestamp = machine.WrittenAt(r, event)
	chat := loadChat(tx, r, event)
	// The route, the reply plan and the verdicts stay in the facts, so the stored context needs none of them.
	facts := channel.Facts{
		Channel: r.Channel, Account: r.Account, Event: *event,
		Previous: chat.previous(), Visibility: channel.Visibility(account.ContextVisibility),
	}
	if chat.hasPending() {
		found, err := r.Facts.Get()
		if err != nil {
			return err
		}
		// One of our own commands starts no run, so the history waits for the next that does.
		if found.Command == "" {
			if facts.History, err = chat.takePending(tx, account.Groups.History, append([]string{r.MessageID}, found.MessageIDs...), event.Text); err != nil {
				return err
			}
		}
	}
	chat.save(tx, event.Timestamp)

	context := channel.BuildContext(facts)
	r.SetContext(&context)
	r.Event.Clear()
	tx.Emit(r)
	return nil
}

// keepPending stores an ended event as pending history.
func (m *assemble) keepPending(tx step.Tx, r *record.Record) error {
	event, err := r.Event.Get()
	if err != nil {
		return err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	account := m.Account(r)
	if account == nil || account.Groups.History == 0 || event.Conversation.Kind == schemas.Direct {
		return nil
	}
	// What the connector dropped has passed no gate yet.
	refusal := policy.Group(&account.Account, event)
	if refusal.Reason == schemas.ReasonGroupDenied {
		return nil
	}
	event.Timestamp = machine.WrittenAt(r, event)
	chat := loadChat(tx, r, event)
	chat.addPending(tx, account.Groups.History, event, facts.MessageIDs, refusal.Reason == "")
	chat.save(tx, event.Timestamp)
	return nil
}
