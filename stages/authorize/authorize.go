// Package authorize is the stage that applies an account's policy.
package authorize

import (
	"strconv"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

// authorize applies an account's policy: to the sender, the command, the mention, and then the rates.
type authorize struct {
	machine.Front
	// skipped holds the messages that were dropped for want of a mention. Only
	// their twins may run: so a reload or a merge between the copies can't make both do.
	skipped queue.Recent
	// windows holds the last minute's runs of each sender and bot that has a limit.
	windows queue.Recent
}

// botRunsPerMinute is the loop guard, for one bot in one conversation.
const botRunsPerMinute = 20

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &authorize{
		Front:   machine.NewFront(env, record.Authorize),
		skipped: queue.Recent{Prefix: "s", Retention: func() time.Duration { return env.Roster.Load().Config.Retention.Dedupe }},
		windows: queue.Recent{Prefix: "w", Retention: func() time.Duration { return time.Hour }},
	}
	unit := m.WithErase(m.Unit(m), erasePairings)
	unit.Queries[ops.PairingList] = listPairings
	unit.AddChange(ops.PairingApprove, m.approvePairings)
	unit.AddChange(ops.PairingRevoke, m.revokePairings)
	unit.Queries[journal.OpSwitches], unit.Queries[journal.OpSwitchedOn] = journal.Switches, listApprovals
	m.OnRelive(unit, m.relive)
	return unit
}

func (m *authorize) Start(tx step.Tx) error {
	m.skipped.Start(tx)
	m.windows.Start(tx)
	sweepPairings(tx)
	m.SweepNotes(tx)
	return nil
}

func (m *authorize) Report(tx step.Tx, status *schemas.Status) error {
	status.PendingPairings += countRequests(tx, requestPrefix) + countRequests(tx, untoldPrefix)
	return m.Base.Report(tx, status)
}

func (m *authorize) Record(tx step.Tx, r *record.Record) error {
	if r.Reason == schemas.ReasonMissingMention { // the connector's own verdict
		m.skipped.Put(tx, skippedKey(r, r.MessageID), nil)
	}
	account, event, err := m.Open(tx, r)
	if event == nil {
		return err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	rules := kinds.Of(event)
	if rules.FromPlatform {
		tx.Emit(r)
		return nil
	}
	if facts.Twin && !m.wasSkipped(tx, r) {
		m.Drop(tx, r, schemas.ReasonDuplicate, machine.DuplicateHint)
		return nil
	}
	admission := schemas.Dispatch
	if policy.ObservesOnly(&account.Account, &event.Conversation) || (event.Admission != nil && event.Admission.Kind == schemas.ObserveOnly) {
		admission = schemas.ObserveOnly
	}
	// asksForRun is false for what only changes the conversation or answers a question. Those bring no notice and count towards no rate.
	asksForRun := facts.NoRun == "" && facts.Click == nil
	mayNotify := asksForRun && admission == schemas.Dispatch

	refusal, paired := policy.Sender(&account.Account, event), false
	if refusal.Reason == schemas.ReasonPairingRequired {
		if tx.Get(approvedPrefix+pairingKey(r.Channel, r.Account, r.SenderID)) == nil {
			return m.offerPairing(tx, r, event, facts, mayNotify)
		}
		refusal, paired = policy.Refusal{}, true
	}
	address := policy.Address{Mentioned: policy.Mentioned(event)}
	if refusal.Reason == "" && !rules.Addressed && facts.Click == nil {
		address, refusal = policy.Message(&account.Account, event)
	}
	if refusal.Reason == "" && asksForRun {
		refusal = m.countRun(tx, account, r, event, address)
	}

	switch {
	case refusal.Reason == schemas.ReasonMissingMention:
		m.skip(tx, account, r, facts, refusal.Hint)
	case refusal.Reason != "":
		if refusal.Reason == schemas.ReasonRateLimited && mayNotify {
			m.tellOfLimit(tx, account, r, event, facts)
		}
		m.Drop(tx, r, refusal.Reason, refusal.Hint)
	default:
		if address != (policy.Address{}) || paired {
			facts.WasMentioned, facts.CommandAuthorized, facts.Command = address.Mentioned, address.CommandAuthorized, address.Command
			facts.Paired, facts.Twin = paired, false
			r.Facts.Set(facts)
		}
		r.Admission = admission
		tx.Emit(r)
	}
	return nil
}

// addNotice makes a text of chatweir's own the reply to an event, so that the two are one commit and it is sent once.
func addNotice(tx step.Tx, r *record.Record, e *schemas.Event, facts *record.Facts, text string) {
	if facts.Reply.Mode == schemas.ReplyNone {
		return
	}
	notice := record.Reply{DeliveryID: tx.NewID(), Plan: facts.Reply, ChannelContext: e.ChannelContext, Payload: schemas.Payload{Text: text}}
	if facts.Route.Account != r.Account {
		notice.Account = facts.Route.Account
	}
	r.Deliveries = append(r.Deliveries, notice.DeliveryID)
	r.Replies.Set(&[]record.Reply{notice})
}

// tellOfLimit sends the account's limit_reply, at most once a minute to one sender.
func (m *authorize) tellOfLimit(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event, facts *record.Facts) {
	if account.LimitReply == "" {
		return
	}
	key := step.Key("", r.Channel, r.Account, r.SenderID) // no channel's name is empty
	told, _ := m.windows.Get(tx, tx.Now(), key)
	if told, first := policy.Count(told, time.UnixMicro(r.Accepted), 1); first {
		m.windows.Put(tx, key, told)
		addNotice(tx, r, e, facts, account.LimitReply)
	}
}

func skippedKey(r *record.Record, messageID string) string {
	return step.Key(r.Channel, r.Account, r.ConversationID, messageID)
}

func (m *authorize) wasSkipped(tx step.Tx, r *record.Record) bool {
	_, ok := m.skipped.Get(tx, tx.Now(), skippedKey(r, r.MessageID))
	if ok {
		m.NoteEntry(tx, r, m.skipped, skippedKey(r, r.MessageID))
	}
	return ok
}

// skip drops a group message that doesn't address the bot.
func (m *authorize) skip(tx step.Tx, account *roster.Account, r *record.Record, facts *record.Facts, hint string) {
	m.skipped.Put(tx, skippedKey(r, r.MessageID), nil)
	for _, id := range facts.MessageIDs {
		m.skipped.Put(tx, skippedKey(r, id), nil)
	}
	r.Hint = hint
	if account.Groups.History > 0 {
		m.EndForHistory(tx, r, schemas.Drop, schemas.ReasonMissingMention)
	} else {
		m.End(tx, r, schemas.Drop, schemas.ReasonMissingMention)
	}
}

// countRun applies the loop guard and the sender's rate. A refused event counts towards neither.
// Both go by when events were accepted, so that catching up after downtime is not taken for a flood.
func (m *authorize) countRun(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event, address policy.Address) policy.Refusal {
	count := func(key string, limit int) ([]byte, bool) {
		window, _ := m.windows.Get(tx, tx.Now(), key)
		return policy.Count(window, time.UnixMicro(r.Accepted), limit)
	}
	var botKey string
	var botWindow []byte
	if e.Sender.IsBot {
		var ok bool
		botKey = step.Key(r.Channel, r.Account, r.SenderID, r.ConversationID)
		botWindow, ok = count(botKey, botRunsPerMinute)
		if !ok {
			return policy.Refusal{Reason: schemas.ReasonBotLoop, Hint: "This bot started " + strconv.Itoa(botRunsPerMinute) + " runs here within a minute; it is answered again once it slows down."}
		}
	}
	// Our own commands start no run, and /stop must work for the sender who wrote too much.
	if account.SenderRate > 0 && address.Command == "" {
		key := step.Key(r.Channel, r.Account, r.SenderID)
		window, ok := count(key, account.SenderRate)
		if !ok {
			return policy.Refusal{Reason: schemas.ReasonRateLimited, Hint: "Raise sender_rate on the account, which allows " + strconv.Itoa(account.SenderRate) + " runs a minute."}
		}
		m.windows.Put(tx, key, window)
	}
	if e.Sender.IsBot {
		m.windows.Put(tx, botKey, botWindow)
	}
	return policy.Refusal{}
}
