package dispatch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
)

const (
	maxReplyPayloads = 1000
	// maxReplyContexts bounds the channel context, of which each payload carries a copy to the hooks.
	maxReplyContexts = 8 << 20
	// cutOffMark follows a text that ended before it was complete.
	cutOffMark = "… [cut off]"
)

var errReplyTooLong = errors.New("the reply is over 512 KiB")

// checkAnswer returns why an agent's payloads can't be sent.
func checkAnswer(payloads []schemas.Payload, channelContext int) error {
	if len(payloads) > maxReplyPayloads || len(payloads)*channelContext > maxReplyContexts {
		return errors.New("the reply has too many payloads")
	}
	size := 0
	for i := range payloads {
		if err := payloads[i].Check(); err != nil {
			return fmt.Errorf("the answer can't be sent: %w", err)
		}
		size += payloads[i].Size()
	}
	if size > schemas.MaxReplyBytes {
		return errReplyTooLong
	}
	return nil
}

// ending is how a job ends.
type ending struct {
	outcome, reason, hint string
	// payloads are the last replies: the agent's, or a notice of chatweir's own.
	payloads  []schemas.Payload
	fromAgent bool
	// forgotten means that the message was erased or deleted, and must not reach the conversation.
	forgotten bool
}

// notice returns the payloads of one of chatweir's own texts, which is empty if none is to be sent.
func notice(text string) []schemas.Payload {
	if text == "" {
		return nil
	}
	return []schemas.Payload{{Text: text}}
}

// complete ends a run that its agent answered. payloads are what is still to be sent.
func (m *dispatcher) complete(tx step.Tx, run *run, payloads []schemas.Payload, report agents.Report) {
	end := ending{outcome: schemas.EventDone, payloads: payloads, fromAgent: true}
	switch {
	case report.CutOff:
		end.payloads, end.reason = markCutOff(payloads), schemas.ReasonCutOff
		end.hint = "The answer was cut off before its end, and the chat was shown so. For a model, raise max_tokens."
	case len(payloads)+len(run.Deliveries) == 0:
		end.reason, end.hint = schemas.ReasonSilent, "The agent answered with nothing, or with NO_REPLY."
	}
	if report.Memo != nil {
		run.saveState(tx, memoPrefix+run.facts.SessionID, *report.Memo)
	}
	handsOff := report.Handoff != nil && run.event.Kind == record.Inbound && run.event.Admission != schemas.ObserveOnly
	if handsOff {
		end.hint = fit.Join(" ", end.hint, "The agent asked for a person, which paused the session.")
	}
	m.end(tx, run, end)
	if handsOff {
		m.handOff(tx, run, report.Handoff)
		m.dropPaused(tx, run.lane, run.sessionKey())
	}
}

// markCutOff adds the mark to the last text, or as a payload of its own if all the text has gone out.
func markCutOff(payloads []schemas.Payload) []schemas.Payload {
	for i := range slices.Backward(payloads) {
		if payloads[i].Text != "" {
			payloads[i].Text += cutOffMark
			return payloads
		}
	}
	return append(payloads, schemas.Payload{Text: cutOffMark})
}

func (m *dispatcher) cancel(tx step.Tx, run *run, hint string) {
	m.end(tx, run, ending{outcome: schemas.EventDone, reason: schemas.ReasonCancelled, hint: hint})
}

// drop ends a run that policy no longer allows.
func (m *dispatcher) drop(tx step.Tx, run *run, end ending) {
	end.outcome, run.event.Admission = schemas.EventDrop, schemas.Drop
	m.end(tx, run, end)
}

// fail ends a run for good. Its message stays in the conversation.
func (m *dispatcher) fail(tx step.Tx, run *run, reason, cause string) {
	m.end(tx, run, m.failure(tx, run, reason, cause))
}

// failure keeps a run's event for `inbound retry`, and returns the ending that tells its sender.
func (m *dispatcher) failure(tx step.Tx, run *run, reason, cause string) ending {
	// The cause may quote the message, so the log says only where to find it.
	m.Roster.Load().Log.Warn("a run failed; `chatweir trace REF` has the cause",
		"agent", run.lane.Group, "ref", run.event.Ref, "reason", reason, "attempts", run.Failed)
	if run.event.Kind == record.Inbound {
		m.Keep(tx, run.event, reason, cause)
	}
	end := ending{outcome: schemas.EventError, reason: reason}
	if account := m.Account(run.event); account != nil {
		end.payloads = notice(account.ErrorReply)
	}
	return end
}

// end ends a lane's first job.
func (m *dispatcher) end(tx step.Tx, run *run, end ending) {
	m.emitEnding(tx, run, end)
	m.leave(tx, run)
}

// leave takes an ended job off its lane, and ends the jobs behind it that need no agent.
func (m *dispatcher) leave(tx step.Tx, run *run) {
	m.lanes.Done(tx, run.lane)
	for range jobsPerStep { // any more, like one that fails, are left to Pump
		item := m.lanes.First(tx, run.lane)
		if item == nil || isRun(item) {
			break
		}
		err := tx.Try(func(tx step.Tx) error {
			next, err := openRun(tx, run.lane, item)
			if err == nil {
				m.carryOut(tx, next)
				m.lanes.Done(tx, run.lane)
			}
			return err
		})
		if err != nil {
			break
		}
	}
	m.release(tx, run, agents.Unwanted)
}

// emitEnding commits a job's outcome and its last replies as one record, and removes the job's other rows.
func (m *dispatcher) emitEnding(tx step.Tx, run *run, end ending) {
	m.takeReport(tx, run)
	replies, sent := m.lastReplies(tx, run, end)
	switch {
	case run.kind != jobRun:
	case end.forgotten:
		conversation.Drop(tx, run.facts.SessionID, run.event.Ref)
	default:
		m.rememberEnding(tx, run, end, replies)
	}
	if end.outcome != schemas.EventError || run.event.Kind != record.Inbound { // else a retry goes on from it
		run.endCheckpoint(tx, replies)
	}
	run.deleteRows(tx)

	ended := *run.event
	if len(replies) > 0 {
		ended.Replies.Set(&replies)
	}
	if run.attempt != nil && end.outcome != schemas.EventError {
		end.hint = fit.Join(" ", end.hint, run.attempt.remarks())
	}
	ended.Deliveries, ended.Hint = sent.Deliveries, end.hint
	ended.Run.Set(run.report())
	ended.End(m.Stage, end.outcome, ended.Admission, end.reason)
	ended.Slim()
	ended.Facts.Clear()
	tx.Emit(&ended)
}

// deleteRows removes the rows that last as long as the job.
func (run *run) deleteRows(tx step.Tx) {
	if run.is(hasProgress) {
		tx.Delete(progressPrefix + run.runID)
	}
	if run.is(fetching) {
		tx.Delete(fetchedPrefix + run.runID)
	}
	run.endDelay(tx)
}

// lastReplies returns what the outbox is to do as a job ends, and the job's progress with those deliveries in it.
func (m *dispatcher) lastReplies(tx step.Tx, run *run, end ending) (replies []record.Reply, sent progress) {
	sent = run.progress
	if !run.visible {
		return nil, sent
	}
	// A run from before the last start may have had an attempt that a crash cut short, with typing on.
	mayBeTyping := run.kind == jobRun && run.runID < m.startID && m.canType(run)
	if mayBeTyping || (run.attempt != nil && run.attempt.typing) {
		replies = append(replies, run.signal(record.StopTyping))
	}
	for _, payload := range end.payloads {
		replies = append(replies, run.deliver(tx, &sent, payload, end.fromAgent))
	}
	if sent.Preview != "" {
		discard := run.signal(record.Discard)
		discard.DeliveryID = sent.Preview
		replies = append(replies, discard)
	}
	return replies, sent
}

// signal returns a reply to the run's destination, with no payload.
func (run *run) signal(op record.ReplyOp) record.Reply {
	reply := record.Reply{Op: op, Plan: run.facts.Reply}
	if run.facts.Route.Account != run.event.Account {
		reply.Account = run.facts.Route.Account
	}
	return reply
}

// deliver makes the run's next delivery, and notes it in sent. The first takes the anchor and the place of the preview.
func (run *run) deliver(tx step.Tx, sent *progress, payload schemas.Payload, fromAgent bool) record.Reply {
	reply := run.signal(record.Deliver)
	reply.Payload, reply.FromAgent, reply.ChannelContext = payload, fromAgent, run.channelContext()
	if len(sent.Deliveries) > 0 {
		reply.Plan = unanchored(reply.Plan)
	}
	reply.DeliveryID, sent.Preview = sent.Preview, ""
	if reply.DeliveryID == "" {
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
func (run *run) emitInterim(tx step.Tx, reply record.Reply) {
	interim := *run.event
	interim.Kind, interim.Preview = record.Interim, ""
	interim.Slim()
	interim.Facts.Clear()
	interim.Replies.Set(&[]record.Reply{reply})
	tx.Emit(&interim)
}
