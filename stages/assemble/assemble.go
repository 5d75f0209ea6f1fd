// Package assemble is the stage that gathers what the agent will see.
package assemble

import (
	"cmp"
	"context"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

// assemble builds the agent's context, and keeps the pending history that goes into it.
type assemble struct{ machine.Calling }

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &assemble{machine.Calling{Front: machine.NewFront(env, record.Assemble)}}
	m.Callbacks = m.NewCallbacks(m.fetchContext)
	m.Callbacks.Failed = m.goOnWithoutContext
	return m.WithErase(m.Unit(m, m.Callbacks.NeededFiles), m.Callbacks.Erase, erasePending)
}

func (m *assemble) Start(tx step.Tx) error {
	sweepChats(tx, m.SessionRetention)
	return m.Calling.Start(tx)
}

func (m *assemble) Record(tx step.Tx, r *record.Record) error {
	if r.Event.IsZero() {
		return m.assemble(tx, r)
	}
	fetcher, _, err := m.fetcherFor(r)
	if err != nil {
		return err
	}
	if fetcher != nil || m.Callbacks.Holds(tx, r, r.ConversationID) {
		m.Callbacks.Push(tx, r, r.ConversationID)
		return nil
	}
	return m.assemble(tx, r)
}

// fetcherFor returns the adapter that has context to fetch for an event that will run, or nil.
func (m *assemble) fetcherFor(r *record.Record) (channel.ContextFetcher, *schemas.Event, error) {
	account := m.Account(r)
	if account == nil || r.Ended() {
		return nil, nil, nil
	}
	fetcher, ok := account.Adapter.(channel.ContextFetcher)
	if !ok {
		return nil, nil, nil
	}
	event, eventErr := r.Event.Get()
	facts, factsErr := r.Facts.Get()
	if err := cmp.Or(eventErr, factsErr); err != nil {
		return nil, nil, err
	}
	if facts.NoRun != "" || facts.Command != "" || facts.Click != nil || !fetcher.NeedsContext(machine.ForAdapter(event)) {
		return nil, nil, nil
	}
	return fetcher, event, nil
}

func (m *assemble) fetchContext(ctx context.Context, r *record.Record) (step.Step, error) {
	fetcher, event, err := m.fetcherFor(r)
	if err != nil {
		return nil, err
	}
	if fetcher != nil {
		fetched, err := fetcher.FetchContext(ctx, machine.ForAdapter(event))
		if err != nil {
			return nil, err
		}
		own := cmp.Or(event.Supplemental, new(schemas.Supplemental))
		event.Supplemental = &schemas.Supplemental{
			Quote: cmp.Or(fetched.Quote, own.Quote), Forwarded: cmp.Or(fetched.Forwarded, own.Forwarded), ThreadStarter: cmp.Or(fetched.ThreadStarter, own.ThreadStarter),
		}
		if event, err = parse.Built(event); err != nil {
			return nil, err
		}
		r.Event.Set(event)
	}
	return func(tx step.Tx) error { return m.assemble(tx, r) }, nil
}

// goOnWithoutContext passes on an event whose context could not be fetched: an answer without it is better than none.
func (m *assemble) goOnWithoutContext(tx step.Tx, r *record.Record, _ error) {
	m.Roster.Load().Log.Warn("the messages that an event refers to could not be fetched, so it goes on without them", "channel", r.Channel, "account", r.Account, "ref", r.Ref)
	arrived := *r
	if cause := tx.Try(func(tx step.Tx) error { return m.assemble(tx, r) }); cause != nil {
		_ = m.Fail(tx, &arrived, cause) // it never fails
	}
}

func (m *assemble) assemble(tx step.Tx, r *record.Record) error {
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
	found, err := r.Facts.Get()
	if err != nil {
		return err
	}
	event.Timestamp = machine.WrittenAt(r, event)
	chat := loadChat(tx, r, event)
	if found.Deleted != nil {
		chat.forgetPending(tx, found.Deleted.MessageID)
		r.Event.Clear()
		tx.Emit(r)
		return nil
	}
	applyVisibility(account, event)
	// The route, the reply plan and the verdicts stay in the facts, so the stored context needs none of them.
	facts := channel.Facts{
		Channel: r.Channel, Account: r.Account, Event: *event,
		Previous: chat.previous(), Visibility: channel.Visibility(account.ContextVisibility),
	}
	if found.Edited {
		chat.forgetVersions(tx, r.MessageID)
	}
	// The history waits for an event that is sure to run: not one of our own commands, nor a click, which may be refused.
	if found.NoRun == "" && found.Command == "" && found.Click == nil {
		if chat.hasPending() {
			facts.History, err = chat.takePending(tx, account.Groups.History, append([]string{r.MessageID}, found.MessageIDs...), event.Text)
		}
		if err != nil {
			return err
		}
	}
	if found.NoRun == "" {
		chat.save(tx, event.Timestamp)
	}

	r.SetPrompt(record.NewPrompt(facts))
	r.Event.Clear()
	tx.Emit(r)
	return nil
}

// hiddenForward stands for a forward that is the whole message, and that context_visibility hides.
const hiddenForward = "[forwarded message]"

// applyVisibility readies an event for context_visibility, by which the prompt then filters its excerpts.
func applyVisibility(account *roster.Account, e *schemas.Event) {
	if e.Supplemental == nil || account.ContextVisibility == config.VisibleAll {
		return
	}
	// A connector that reads a platform's own payloads does not know the account's lists.
	if _, fetches := account.Adapter.(channel.ContextFetcher); fetches || account.Ingester != nil {
		for _, place := range fit.Excerpts(e.Supplemental) {
			if excerpt := *place; excerpt != nil && excerpt.SenderAllowed == nil {
				excerpt.SenderAllowed = new(policy.Admits(&account.Account, e, &excerpt.Sender))
			}
		}
	}
	if forward := e.Supplemental.Forwarded; forward != nil && forward.Inline && (forward.SenderAllowed == nil || !*forward.SenderAllowed) {
		e.Text, e.TextForAgent, e.TextForCommands, e.Media = hiddenForward, "", "", nil
	}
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
	applyVisibility(account, event)
	event.Timestamp = machine.WrittenAt(r, event)
	chat := loadChat(tx, r, event)
	if facts.Edited {
		chat.forgetVersions(tx, r.MessageID)
	}
	chat.addPending(tx, account.Groups.History, event, facts.MessageIDs, refusal.Reason == "")
	chat.save(tx, event.Timestamp)
	return nil
}
