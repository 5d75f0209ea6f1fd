// Package preflight is the stage that drops duplicates, echoes and stale events, and merges bursts.
package preflight

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

// preflight drops what must not run whoever sent it, and merges bursts.
type preflight struct {
	machine.Calling
	// seen holds the events of the dedupe retention. The value is empty once no copy can add anything.
	seen   queue.Recent
	bursts *bursts
}

// awaitsMention is the value in seen of a message whose mentioned copy may still run.
var awaitsMention = []byte{1}

const (
	maxReasonBytes = 48
)

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &preflight{Calling: machine.Calling{Front: machine.NewFront(env, record.Preflight)}}
	m.seen = queue.Recent{Prefix: "s", Retention: func() time.Duration { return env.Roster.Load().Config.Retention.Dedupe }}.Owned()
	m.bursts = newBursts(&m.Front)
	m.OnCallback(m.callPreflighter)
	return m.WithErase(m.Unit(m, m.Callbacks.NeededFiles), m.Callbacks.Erase, m.bursts.erase)
}

func (m *preflight) Start(tx step.Tx) error {
	m.seen.Start(tx)
	m.bursts.start(tx)
	return m.Calling.Start(tx)
}

func (m *preflight) Record(tx step.Tx, r *record.Record) error {
	if !r.Ended() && machine.IsPrepared(r) && m.Account(r) != nil && !m.firstCopy(tx, r, new(schemas.Event), false) {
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

	needsMention := policy.RequiresMention(&account.Account, &event.Conversation)
	if !facts.Seen && !m.firstCopy(tx, r, event, needsMention) {
		m.Drop(tx, r, schemas.ReasonDuplicate, machine.DuplicateHint)
		return nil
	}
	if event.Sender.IsSelf || m.sentByUs(tx, r, event, event.ID) {
		m.Drop(tx, r, schemas.ReasonSelf, "This is the bot's own message, which it never answers.")
		return nil
	}
	if age := tx.Now().Sub(machine.WrittenAt(r, event)); account.MaxAge > 0 && age > account.MaxAge {
		m.Drop(tx, r, schemas.ReasonStale, "The event was "+age.Round(time.Second).String()+" old; raise max_age on the account to answer such events.")
		return nil
	}
	if _, ok := account.Adapter.(channel.Preflighter); !ok {
		return m.admit(tx, account, r, event)
	}
	if err := machine.ChangeFacts(r, func(f *record.Facts) { f.Seen = true }); err != nil {
		return err
	}
	m.Callbacks.Push(tx, r, r.ConversationID)
	return nil
}

// firstCopy notes an event as seen, and reports whether it goes on. So does one
// later copy, marked as a twin, if it adds a mention that the first lacked.
func (m *preflight) firstCopy(tx step.Tx, r *record.Record, e *schemas.Event, needsMention bool) bool {
	key := step.Key(r.Channel, r.Account, r.ConversationID, string(e.Kind), r.MessageID, e.Revision)
	before, seen := m.seen.Get(tx, tx.Now(), key)
	switch {
	case !seen && needsMention && !policy.Mentioned(e):
		m.seen.Put(tx, key, awaitsMention)
	case !seen:
		m.seen.Put(tx, key, nil)
	case len(before) > 0 && policy.Mentioned(e):
		m.seen.Put(tx, key, nil)
		r.Facts.Set(&record.Facts{Twin: true})
	default:
		return false
	}
	return true
}

// sentByUs reports whether a receipt of ours has this id, for any name that the event's conversation goes by.
func (m *preflight) sentByUs(tx step.Tx, r *record.Record, e *schemas.Event, id string) bool {
	sent := func(to string) bool { return to != "" && m.Sent(tx.Now(), r.Channel, r.Account, to, id) }
	if sent(e.Conversation.ID) || sent(e.Conversation.NativeChannelID) {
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
	if preflighter, ok := account.Adapter.(channel.Preflighter); ok {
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
		m.noteReplyToUs(tx, r, event)
		if err := machine.ChangeFacts(r, func(f *record.Facts) { f.Seen = false }); err != nil {
			return err
		}
		return m.admit(tx, account, r, event)
	}, nil
}

// admit is what follows the adapter's work: its verdict, the check for content, and debounce.
func (m *preflight) admit(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event) error {
	verdict := e.Admission
	switch {
	case verdict != nil && (verdict.Kind == schemas.Drop || verdict.Kind == schemas.Handled):
		r.Hint = "The connector decided this through the event's admission, so change it there."
		if verdict.RecordHistory {
			m.EndForHistory(tx, r, verdict.Kind, reasonCode(verdict.Reason))
		} else {
			m.End(tx, r, verdict.Kind, reasonCode(verdict.Reason))
		}
	case e.Kind == "" && isEmptyMessage(e):
		m.Drop(tx, r, schemas.ReasonEmpty, "A message needs text, media or a quoted or forwarded message to start a run.")
	default:
		return m.bursts.offer(tx, account, r, e)
	}
	return nil
}

// reasonCode keeps free text, which may quote the message, out of stage events and metrics.
func reasonCode(reason string) string {
	reason = strings.TrimSpace(reason)
	notInCode := func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.:", r)
	}
	if reason == "" || len(reason) > maxReasonBytes || strings.ContainsFunc(reason, notInCode) {
		return schemas.ReasonConnector
	}
	return reason
}

func isEmptyMessage(e *schemas.Event) bool {
	return strings.TrimSpace(e.Text) == "" && strings.TrimSpace(e.TextForAgent) == "" && strings.TrimSpace(e.TextForCommands) == "" &&
		len(e.Media) == 0 && (e.Supplemental == nil || *e.Supplemental == schemas.Supplemental{})
}
