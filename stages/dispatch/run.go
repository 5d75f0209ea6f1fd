package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/session"
)

const (
	// The pause between a run's attempts doubles from the first to the last of these.
	firstRunBackoff, lastRunBackoff = 200 * time.Millisecond, 5 * time.Second
	// maxRequestBytes leaves room for headers in a NATS message of 1 MiB.
	maxRequestBytes = 900 << 10
	// doubtfulTyping delays typing for an agent that may still be away, so that probing it shows nothing.
	doubtfulTyping = 500 * time.Millisecond
)

// run is the first job of a lane, opened. It lasts for one attempt at most.
type run struct {
	job
	progress
	lane  queue.Lane
	facts *record.Facts
	// visible is false when nothing may show: for an observer, observe_only and the reply mode none.
	visible bool
	// request is nil if the event's context is unreadable. Once the attempt starts it belongs to the agent.
	request        *schemas.Context
	asked          string
	channelContext json.RawMessage

	// The rest is set when the attempt starts.
	agent  *roster.Agent
	typing bool
	inflow inflow
	stream *streamer // from the first delta on
}

func (m *dispatcher) openRun(r step.Reader, lane queue.Lane, item []byte) (*run, error) {
	j, err := parseJob(item)
	if err != nil {
		return nil, err
	}
	return m.newRun(r, lane, j)
}

func (m *dispatcher) newRun(r step.Reader, lane queue.Lane, j job) (u *run, err error) {
	u = &run{job: j, lane: lane}
	if u.facts, err = j.event.Facts.Get(); err != nil {
		return nil, err
	}
	if j.progressed {
		stored, err := step.Parse[progress](r.Get(progressPrefix + j.runID))
		if err != nil {
			return nil, err
		}
		u.progress = *stored
	}
	u.visible = j.event.Kind == record.Inbound && j.event.Admission != schemas.ObserveOnly && u.facts.Reply.Mode != schemas.ReplyNone
	u.readContext()
	return u, nil
}

func (u *run) readContext() {
	if u.request, _ = u.event.FullContext(); u.request != nil { // begin reports the fault
		u.asked, u.channelContext = askedText(u.request), bytes.Clone(u.request.ChannelContext)
	}
}

// replyAccount returns the account that a run's replies leave through, or nil if nothing can show.
func (m *dispatcher) replyAccount(u *run) *roster.Account {
	if !u.visible {
		return nil
	}
	return m.Roster.Load().Account(u.event.Channel, cmp.Or(u.facts.Route.Account, u.event.Account))
}

// begin starts an attempt at a job that was just taken, or ends a job that can't or needn't have one.
func (m *dispatcher) begin(tx step.Tx, u *run, agent *roster.Agent) {
	switch {
	case u.kind != jobRun:
		m.carryOut(tx, u)
		m.leave(tx, u)
	case len(u.Deliveries) > 0:
		m.failRun(tx, u, schemas.ReasonInterrupted, "the service stopped after part of the reply had gone out")
	case agent == nil:
		m.failRun(tx, u, schemas.ReasonAgentError, "the config has no agent "+u.lane.Group)
	case u.request == nil:
		m.failRun(tx, u, schemas.ReasonInternalError, "the event's context is unreadable")
	case session.IsPaused(m.State(record.Recording), session.PersistedKey(u.event, u.facts)): // while it waited
		u.event.Admission = schemas.Drop
		m.remember(tx, u, "")
		m.emitEnding(tx, u, ending{outcome: schemas.EventDrop, reason: schemas.ReasonPaused, hint: session.ResumeHint(session.PersistedKey(u.event, u.facts))})
		m.leave(tx, u)
	default:
		if !u.sealed {
			m.mergeAndSeal(tx, u)
		}
		m.attempt(tx, u, agent)
	}
}

func (m *dispatcher) attempt(tx step.Tx, u *run, agent *roster.Agent) {
	request, load := u.request, m.load(u.lane.Group)
	request.RunID, request.Attempt = u.runID, u.Failed+1
	if agent.Exchanges > 0 {
		var err error
		if request.Transcript, err = conversation.Read(tx, request.SessionID, agent.Exchanges, maxRequestBytes); err != nil {
			m.failRun(tx, u, schemas.ReasonInternalError, err.Error())
			return
		}
	}
	u.agent = agent
	load.running++
	m.mu.Lock()
	m.running[u.lane] = u
	m.mu.Unlock()

	if account := m.replyAccount(u); account != nil && account.Delivery.Can(schemas.CanType) {
		if load.presence.Absent() {
			tx.Wake(u.runID+typingWake, tx.Now().Add(doubtfulTyping), u.startTyping)
		} else {
			_ = u.startTyping(tx) // it can't fail
		}
	}
	m.awaitAgent(tx, u)
	tx.Go(u.runID, func(ctx context.Context, post func(step.Step) error) step.Step {
		var payloads []schemas.Payload
		err := step.Guard(func() (err error) {
			fit.Request(request, maxRequestBytes)
			payloads, err = agent.Runner.Run(ctx, request, func(delta string) error {
				if unwatched, err := u.inflow.add(delta); err != nil || !unwatched {
					return cmp.Or(err, context.Cause(ctx))
				}
				return post(func(tx step.Tx) error { m.listen(tx, u); return nil })
			})
			return err
		})
		if err != nil && ctx.Err() != nil {
			return nil // cancelled, or the service is stopping: no fault of the agent's
		}
		streamed, overflow := u.inflow.close()
		return func(tx step.Tx) error {
			m.answered(tx, u, streamed, payloads, cmp.Or(overflow, err))
			return nil
		}
	})
}

// The suffixes, after its id, of a run's wakes. Its time-out has none.
const (
	typingWake = "t"
	listenWake = "l"
	showWake   = "s"
)

func (u *run) startTyping(tx step.Tx) error {
	u.typing = true
	u.emitInterim(tx, u.signal(record.StartTyping))
	return nil
}

// awaitAgent starts the time-out afresh.
func (m *dispatcher) awaitAgent(tx step.Tx, u *run) {
	tx.Wake(u.runID, tx.Now().Add(u.agent.Timeout), func(tx step.Tx) error {
		if !m.listen(tx, u) {
			m.load(u.lane.Group).presence.TimedOut()
			m.attemptFailed(tx, u, fmt.Sprintf("the agent was silent for %s", u.agent.Timeout), true)
		}
		return nil
	})
}

// answered takes what the agent's Run returned.
func (m *dispatcher) answered(tx step.Tx, u *run, streamed string, payloads []schemas.Payload, err error) {
	presence := &m.load(u.lane.Group).presence
	if errors.Is(err, channel.ErrAbsent) && len(u.Deliveries) == 0 {
		presence.Missed(tx)
		m.lanes.Requeue(tx, u.lane)
		m.suspend(tx, u)
		return
	}
	presence.Answered(tx)
	if err == nil {
		err = checkReplySize(payloads, len(u.channelContext))
	}
	if err == nil {
		m.completeRun(tx, u, u.stream.unsent(streamed, payloads))
		return
	}
	if caught, ok := errors.AsType[*step.PanicError](err); ok {
		m.Roster.Load().Log.Error("an agent panicked", "agent", u.lane.Group, "ref", u.event.Ref, "stack", string(caught.Stack))
	}
	m.attemptFailed(tx, u, fmt.Sprint(err), agents.IsRetry(err)) // Sprint survives an Error method that panics
}

// attemptFailed tries again after a pause, unless that could repeat what has gone out.
func (m *dispatcher) attemptFailed(tx step.Tx, u *run, cause string, passing bool) {
	if u.Failed++; !passing || u.Failed >= u.agent.Attempts || len(u.Deliveries) > 0 {
		m.failRun(tx, u, schemas.ReasonAgentError, cause)
		return
	}
	m.saveProgress(tx, u)
	m.lanes.Park(tx, u.lane)
	pause := min(firstRunBackoff<<min(u.Failed-1, 8), lastRunBackoff)
	pause += time.Duration(tx.Rand().Int64N(int64(pause / 5)))
	m.backoff.Add(tx, tx.Now().Add(pause), u.lane.Group+"\x00"+u.lane.Key)
	m.suspend(tx, u)
}

func (m *dispatcher) saveProgress(tx step.Tx, u *run) {
	step.Save(tx, progressPrefix+u.runID, &u.progress)
	if !u.progressed {
		u.progressed = true
		m.lanes.SetFirst(tx, u.lane, u.encode())
	}
}

// suspend ends an attempt whose run goes on later.
func (m *dispatcher) suspend(tx step.Tx, u *run) {
	if u.typing {
		u.emitInterim(tx, u.signal(record.StopTyping))
	}
	m.release(tx, u)
}

// release forgets a run's attempt, if it has one. A rollback doesn't undo it,
// so nothing that can fail may follow it in Record or in a command.
func (m *dispatcher) release(tx step.Tx, u *run) {
	if m.running[u.lane] != u {
		return
	}
	m.mu.Lock()
	delete(m.running, u.lane)
	m.mu.Unlock()
	m.load(u.lane.Group).running--
	tx.Cancel(u.runID)
	tx.Unwake(u.runID)
	tx.Unwake(u.runID + typingWake)
	if u.stream != nil {
		tx.Unwake(u.runID + listenWake)
		tx.Unwake(u.runID + showWake)
	}
}

// askedText is a message as a transcript holds it: one sender's text alone, so
// that erasing finds it, and outside direct chats with that sender's name.
func askedText(c *schemas.Context) string {
	text := joinTexts("\n", c.BodyForAgent, channel.MediaPlaceholder(c.Media))
	if c.Conversation.Kind == schemas.Direct || text == "" {
		return text
	}
	name := cmp.Or(c.Sender.Name, c.Sender.Username, c.Sender.Tag, c.Sender.ID)
	return strings.Join(strings.Fields(name), " ") + ": " + text
}
