// Package preflight is the stage that drops duplicates, echoes and stale events, and merges bursts.
package preflight

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/policy"
	"github.com/chatweir/chatweir/stages/internal/question"
)

// preflight drops what must not run whoever sent it, and merges bursts.
type preflight struct {
	machine.Calling
	// seen holds the events of the dedupe retention: a [sighting] for each message, and an empty row for the rest.
	seen   queue.Recent
	bursts *bursts
}

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &preflight{Calling: machine.Calling{Front: machine.NewFront(env, record.Preflight)}}
	m.seen = queue.Recent{Prefix: "s", Retention: func() time.Duration { return env.Roster.Load().Config.Retention.Dedupe }}
	m.bursts = newBursts(&m.Front)
	m.OnCallback(m.callPreflighter)
	unit := m.WithErase(m.Unit(m, m.Callbacks.NeededFiles, burstFiles), m.Callbacks.Erase, m.bursts.erase)
	m.OnRelive(unit, func(tx step.Tx, moment *journal.Moment) error {
		machine.RestoreEntries(tx, moment.Note, m.seen)
		return nil
	})
	return unit
}

func (m *preflight) Start(tx step.Tx) error {
	m.seen.Start(tx)
	m.bursts.alarms.Start(tx)
	m.SweepNotes(tx)
	return m.Calling.Start(tx)
}

func (m *preflight) Record(tx step.Tx, r *record.Record) error {
	r.Passed[m.Stage] = 0
	err := m.take(tx, r)
	if held := r.Passed[m.Stage] == 0; held { // its trace will have the time at which it goes on
		m.Note(tx, r, func(note *journal.Note) { note.Arrived = tx.Now().UnixMicro() })
	}
	return err
}

func (m *preflight) take(tx step.Tx, r *record.Record) error {
	if !r.Ended() && machine.IsPrepared(r) && m.Account(r) != nil && !m.firstTime(tx, r, seenKey(r, "", r.MessageID, "")) {
		m.Drop(tx, r, schemas.ReasonDuplicate, machine.DuplicateHint)
		return nil
	}
	account, event, err := m.Open(tx, r)
	if event == nil {
		return err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	m.noteReplyToUs(tx, r, event)

	var refusal policy.Refusal
	if !facts.Seen {
		refusal = m.judgeNovelty(tx, account, r, event, facts)
	}
	if refusal.Reason == "" {
		refusal = m.judgeOrigin(tx, account, r, event)
	}
	if refusal.Reason != "" {
		m.Drop(tx, r, refusal.Reason, refusal.Hint)
		return nil
	}
	if _, ok := account.Adapter.(channel.Preflighter); !ok {
		return m.admit(tx, account, r, event, facts)
	}
	facts.Seen = true
	r.Facts.Set(facts)
	m.Callbacks.Push(tx, r, r.ConversationID)
	return nil
}

// judgeNovelty refuses a duplicate, and applies the account's rule for edits.
func (m *preflight) judgeNovelty(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event, facts *record.Facts) policy.Refusal {
	ignore := func(hint string) policy.Refusal { return policy.Refusal{Reason: schemas.ReasonEditIgnored, Hint: hint} }
	found := m.compare(tx, r, e, policy.RequiresMention(&account.Account, &e.Conversation))
	switch found {
	case fresh:
		return policy.Refusal{}
	case repeated:
		return policy.Refusal{Reason: schemas.ReasonDuplicate, Hint: machine.DuplicateHint}
	case unchanged:
		return policy.Refusal{Reason: schemas.ReasonDuplicate, Hint: "This edit changed nothing that an agent would see."}
	case editedByOther:
		return ignore("Only the sender of a message can edit it.")
	case twin:
		facts.Twin = true
	}
	r.Facts.Set(facts)
	if (found == twin && !e.Edited) || (e.Kind != "" && e.Kind != schemas.KindCommand) {
		return policy.Refusal{}
	}
	switch {
	case account.Edits == config.EditsIgnore:
		return ignore("Set edits to rerun or update on the account.")
	case policy.IsCommand(e):
		return ignore("An edit never carries out a command. Send the command as a new message.")
	case account.Edits == config.EditsUpdate || found == editedLate:
		facts.NoRun = schemas.ReasonEdited
	}
	facts.Edited = true
	return policy.Refusal{}
}

// judgeOrigin refuses the bot's own events, and those that are too old.
func (m *preflight) judgeOrigin(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event) policy.Refusal {
	rules := kinds.Of(e)
	if rules.FromPlatform {
		return policy.Refusal{}
	}
	// A click or a reaction may bear the id of our own message, and is still no echo of it.
	if e.Sender.IsSelf || (rules.Identity == nil && m.sentByUs(tx, r, e, e.ID)) {
		return policy.Refusal{Reason: schemas.ReasonSelf, Hint: "This is the bot's own message, which it never answers."}
	}
	if age := tx.Now().Sub(machine.WrittenAt(r, e)); account.MaxAge > 0 && age > account.MaxAge {
		return policy.Refusal{Reason: schemas.ReasonStale, Hint: "The event was " + age.Round(time.Second).String() + " old; raise max_age on the account to answer such events."}
	}
	return policy.Refusal{}
}

// sentByUs reports whether a receipt of ours has this id, for any name that the event's conversation goes by.
func (m *preflight) sentByUs(tx step.Tx, r *record.Record, e *schemas.Event, id string) bool {
	sent := func(to string) bool {
		if to == "" {
			return false
		}
		_, _, ours := m.Sent(tx.Now(), r.Channel, r.Account, to, id)
		if ours {
			m.Note(tx, r, func(note *journal.Note) { note.Ours = append(note.Ours, id) })
		}
		return ours
	}
	if sent(e.Conversation.ID) || sent(e.Conversation.NativeChannelID) {
		return true
	}
	// A reply that was sent to a person's id comes back in a conversation with an id of its own.
	if sent(e.Conversation.FormerID) || (e.Reaction != nil && e.Conversation.Kind == schemas.Direct && sent(e.Sender.ID)) {
		return true
	}
	return e.Reply != nil && (sent(e.Reply.DeliveryTarget) || sent(e.Reply.ReplyTarget) || sent(e.Reply.To))
}

// noteReplyToUs makes a reply to one of our own messages an implicit mention.
func (m *preflight) noteReplyToUs(tx step.Tx, r *record.Record, e *schemas.Event) {
	if e.Mentions.Implicit || e.Supplemental == nil || e.Supplemental.Quote == nil {
		return
	}
	if quote := e.Supplemental.Quote; quote.Sender.IsSelf || (quote.ID != "" && m.sentByUs(tx, r, e, quote.ID)) {
		e.Mentions.Implicit = true
		r.Event.Set(e)
	}
}

func (m *preflight) callPreflighter(ctx context.Context, account *roster.Account, r *record.Record) (step.Step, error) {
	event, err := r.Event.Get()
	if err != nil {
		return nil, err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return nil, err
	}
	before := decisive(event)
	// An event about another message came this way only to keep its place behind that message.
	if preflighter, ok := account.Adapter.(channel.Preflighter); ok && kinds.Of(event).Identity == nil {
		hydrated, err := preflighter.Preflight(ctx, machine.ForAdapter(event))
		if err != nil {
			return nil, err
		}
		if event, err = parse.Built(&hydrated); err != nil {
			return nil, fmt.Errorf("the adapter's Preflight returned a bad event: %w", err)
		}
		machine.DescribeEvent(r, event)
		r.Event.Set(event)
	}
	return func(tx step.Tx) error {
		m.NoteAdapter(tx, r, !bytes.Equal(before, decisive(event)))
		m.noteReplyToUs(tx, r, event)
		facts.Seen = false
		r.Facts.Set(facts)
		return m.admit(tx, account, r, event, facts)
	}, nil
}

// decisive returns the parts of an event that policy goes by, to compare.
func decisive(e *schemas.Event) []byte {
	parts := *e
	parts.Supplemental, parts.History, parts.ChannelContext = nil, nil, nil
	return codec.Marshal(&parts)
}

// admit is what follows the adapter's work: its verdict, the check for content, and debounce.
func (m *preflight) admit(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event, facts *record.Facts) error {
	rules := kinds.Of(e)
	switch {
	case machine.EndsByVerdict(e) && e.Admission.RecordHistory:
		r.Hint = machine.VerdictHint
		m.EndForHistory(tx, r, e.Admission.Kind, machine.ReasonCode(e.Admission.Reason))
		return nil
	case machine.EndsByVerdict(e):
		r.Hint = machine.VerdictHint
		m.End(tx, r, e.Admission.Kind, machine.ReasonCode(e.Admission.Reason))
		return nil
	case rules.ForOutbox != nil:
		m.passToOutbox(tx, r, rules.ForOutbox(e), rules.NoRun)
		return nil
	case e.Kind == "" && isEmptyMessage(e):
		m.Drop(tx, r, schemas.ReasonEmpty, "A message needs text, media or a quoted or forwarded message to start a run.")
		return nil
	case rules.About != nil:
		m.locate(tx, r, e, facts, rules.About(e))
	case rules.Merges && !facts.Edited:
		m.noteTypedAnswer(tx, r, e, facts)
	}
	if facts.Reaction != nil {
		m.noteReactionToUs(tx, account, r, e, facts)
	}
	return m.bursts.offer(tx, account, r, e, facts)
}

// passToOutbox ends an event, and sends what it says on as an update.
func (m *preflight) passToOutbox(tx step.Tx, r *record.Record, update *record.SessionUpdate, reason string) {
	news := record.Record{Kind: record.Update, Ref: r.Ref, Channel: r.Channel, Account: r.Account, ConversationID: r.ConversationID, Accepted: r.Accepted}
	news.Update.Set(update)
	tx.Emit(&news)
	r.Hint = "This is a report on one of the bot's own messages: see `chatweir outbox list`."
	m.End(tx, r, schemas.Handled, reason)
}

// noteTypedAnswer makes a click of a message that is just the number or the label of an open question's choice.
// Someone who was not asked can still say the same word to the bot, by addressing it.
func (m *preflight) noteTypedAnswer(tx step.Tx, r *record.Record, e *schemas.Event, facts *record.Facts) {
	token, asked := question.TypedAnswer(m.State(record.Recording), m.State(record.Outbox), tx.Now(), r.Channel, r.Account, e)
	if token != "" && (asked || !e.Mentions.Mentioned) {
		facts.Kind, facts.Click = schemas.KindInteraction, &record.Click{Token: token, Typed: true}
		m.Note(tx, r, func(note *journal.Note) { note.Token = token })
		r.Facts.Set(facts)
	}
}

// noteReactionToUs marks a reaction to one of the bot's messages, which starts a run if the account has run_on.
func (m *preflight) noteReactionToUs(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event, facts *record.Facts) {
	reaction := facts.Reaction
	reaction.ToSelf = reaction.ToSelf || e.Mentions.Implicit || m.sentByUs(tx, r, e, reaction.MessageID)
	if reaction.ToSelf && !reaction.Removed && slices.Contains(account.RunOn, config.OnReaction) {
		facts.NoRun = ""
	}
	r.Facts.Set(facts)
}

func isEmptyMessage(e *schemas.Event) bool {
	return strings.TrimSpace(e.Text) == "" && strings.TrimSpace(e.TextForAgent) == "" && strings.TrimSpace(e.TextForCommands) == "" &&
		len(e.Media) == 0 && (e.Supplemental == nil || *e.Supplemental == schemas.Supplemental{})
}
