package dispatch

import (
	"errors"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
)

const (
	maxReplyPayloads = 1000
	// maxReplyContexts bounds the channel context, of which each payload carries a copy to the hooks.
	maxReplyContexts = 8 << 20
)

var errReplyTooLong = errors.New("the reply is over 512 KiB")

func checkReplySize(payloads []schemas.Payload, channelContext int) error {
	if len(payloads) > maxReplyPayloads || len(payloads)*channelContext > maxReplyContexts {
		return errors.New("the reply has too many payloads")
	}
	size := 0
	for _, p := range payloads {
		size += len(p.Text) + mediaBytes(p.Media)
	}
	if size > schemas.MaxReplyBytes {
		return errReplyTooLong
	}
	return nil
}

func mediaBytes(media []schemas.Media) (size int) {
	for _, m := range media {
		size += len(m.Kind) + len(m.ContentType) + len(m.URL) + len(m.Path) + len(m.MessageID) + len(m.WorkspaceDir)
	}
	return size
}

// ending is how a job ends.
type ending struct {
	outcome, reason, hint string
	// payloads are the last replies: the agent's, or a notice of chatweir's own.
	payloads  []schemas.Payload
	fromAgent bool
}

// completeRun ends a run that its agent answered. payloads are what is still to be sent.
func (m *dispatcher) completeRun(tx step.Tx, u *run, payloads []schemas.Payload) {
	end := ending{outcome: schemas.EventDone, payloads: payloads, fromAgent: true}
	if len(payloads)+len(u.Deliveries) == 0 {
		end.reason, end.hint = schemas.ReasonSilent, "The agent answered with nothing, or with NO_REPLY."
	}
	if u.agent.Exchanges > 0 {
		texts := []string{u.stream.sentText()}
		for _, p := range payloads {
			texts = append(texts, p.Text)
		}
		m.remember(tx, u, joinTexts("\n\n", texts...))
	}
	m.emitEnding(tx, u, end)
	m.leave(tx, u)
}

func (m *dispatcher) cancel(tx step.Tx, u *run, hint string) {
	m.remember(tx, u, u.stream.sentText())
	m.emitEnding(tx, u, ending{outcome: schemas.EventDone, reason: schemas.ReasonCancelled, hint: hint})
	m.leave(tx, u)
}

// failRun ends a run for good. It stays out of the transcript, which it joins if a retry succeeds.
func (m *dispatcher) failRun(tx step.Tx, u *run, reason, cause string) {
	end := ending{outcome: schemas.EventError, reason: reason}
	if u.event.Kind == record.Inbound {
		m.Keep(tx, u.event, reason, cause)
	}
	if account := m.Account(u.event); account != nil && account.ErrorReply != "" {
		end.payloads = []schemas.Payload{{Text: account.ErrorReply}}
	}
	m.emitEnding(tx, u, end)
	m.leave(tx, u)
}

// remember adds the run's message, and its answer if any, to the transcript of an agent that keeps one.
func (m *dispatcher) remember(tx step.Tx, u *run, answer string) {
	if agent := m.Roster.Load().Agent(u.lane.Group); agent != nil && agent.Exchanges > 0 && len(u.asked)+len(answer) > 0 {
		r := u.event
		conversation.Append(tx, u.facts.SessionID, agent.Exchanges, conversation.Exchange{Channel: r.Channel, Account: r.Account, Sender: r.SenderID, Asked: u.asked, Answer: answer})
	}
}

// emitEnding commits a job's outcome and its last replies as one record.
func (m *dispatcher) emitEnding(tx step.Tx, u *run, end ending) {
	r, sent := *u.event, u.progress
	if u.visible {
		replies := make([]record.Reply, 0, len(end.payloads))
		if u.typing || (u.kind == jobRun && m.mayBeTyping(u)) {
			replies = append(replies, u.signal(record.StopTyping))
		}
		for _, payload := range end.payloads {
			replies = append(replies, u.deliver(tx, &sent, payload, end.fromAgent))
		}
		if sent.Preview != "" {
			discard := u.signal(record.Discard)
			discard.DeliveryID = sent.Preview
			replies = append(replies, discard)
		}
		if len(replies) > 0 {
			r.Replies.Set(&replies)
		}
	}
	r.Deliveries, r.Hint = sent.Deliveries, end.hint
	r.End(m.Stage, end.outcome, r.Admission, end.reason)
	r.Slim()
	r.Facts.Clear()
	tx.Emit(&r)
}

// mayBeTyping reports whether an attempt that a crash cut short could have left typing on.
func (m *dispatcher) mayBeTyping(u *run) bool {
	account := m.replyAccount(u)
	return account != nil && account.Delivery.Can(schemas.CanType)
}

// signal returns a reply to the run's destination, with no payload.
func (u *run) signal(op record.ReplyOp) record.Reply {
	reply := record.Reply{Op: op, Plan: u.facts.Reply}
	if u.facts.Route.Account != u.event.Account {
		reply.Account = u.facts.Route.Account
	}
	return reply
}

// deliver makes the run's next delivery, and notes it in sent. The first takes the anchor and the place of the preview.
func (u *run) deliver(tx step.Tx, sent *progress, payload schemas.Payload, fromAgent bool) record.Reply {
	reply := u.signal(record.Deliver)
	reply.Payload, reply.FromAgent, reply.ChannelContext = payload, fromAgent, u.channelContext
	if len(sent.Deliveries) > 0 {
		reply.Plan = unanchored(reply.Plan)
	}
	if reply.DeliveryID, sent.Preview = sent.Preview, ""; reply.DeliveryID == "" {
		reply.DeliveryID = tx.NewID()
	}
	sent.Deliveries = append(sent.Deliveries, reply.DeliveryID)
	return reply
}

func unanchored(plan schemas.ReplyPlan) schemas.ReplyPlan {
	plan.ReplyToID, plan.ReplyToIDFull = "", ""
	return plan
}

// emitInterim hands the outbox a reply of a run that is still open.
func (u *run) emitInterim(tx step.Tx, reply record.Reply) {
	r := *u.event
	r.Kind, r.Preview = record.Interim, ""
	r.Slim()
	r.Facts.Clear()
	r.Replies.Set(&[]record.Reply{reply})
	tx.Emit(&r)
}

// joinTexts joins the texts that are not empty.
func joinTexts(separator string, texts ...string) string {
	var joined strings.Builder
	for _, text := range texts {
		if text != "" && joined.Len() > 0 {
			joined.WriteString(separator)
		}
		joined.WriteString(text)
	}
	return joined.String()
}
