package dispatch

import (
	"cmp"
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
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// askAgainAfter is the pause of a run that can't go to the agent that is ready, so that those behind it can.
// It is shorter while the agent that it needs is only being pinged.
const askAgainAfter, askAgainAfterPing = 2 * time.Second, 50 * time.Millisecond

// agentLoad is what memory holds of an agent.
type agentLoad struct {
	running int
	peer    queue.Peer
	// settings are those that the peer was last asked with.
	settings *roster.Agent
	// failingAt is when the latest attempt began that failed while the agent was away.
	failingAt time.Time
	// remark is the latest that was logged, and remarkedAt when.
	remark     string
	remarkedAt time.Time
}

func (m *dispatcher) load(agent string) *agentLoad {
	load := m.agents[agent]
	if load == nil {
		agent = strings.Clone(agent)
		load = &agentLoad{peer: queue.Peer{Key: "agent " + agent, Log: m.Roster.Load().Log.With("agent", agent)}}
		m.agents[agent] = load
	}
	return load
}

func (m *dispatcher) Pump(tx step.Tx) error {
	if tx.Draining() {
		m.markStopping(tx)
		return nil
	}
	if err := m.fetcher.pump(tx); err != nil {
		return err
	}
	for _, name := range m.lanes.Ready() {
		if err := m.pumpAgent(tx, name); err != nil {
			return err
		}
	}
	m.publishAway()
	return nil
}

// markStopping counts each attempt under way as used, since nothing can be committed once drain_timeout is
// over. An attempt that is then cut short comes again with a higher number, and its agent is told to cancel it.
func (m *dispatcher) markStopping(tx step.Tx) {
	if m.stopping {
		return
	}
	m.stopping = true
	for _, run := range m.runningInOrder() {
		run.Stopped++
		run.attempt.Interrupt(agents.Stopping)
		m.saveProgress(tx, run)
	}
}

// publishAway tells the query trace which agents are away.
func (m *dispatcher) publishAway() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, load := range m.agents {
		m.away[name] = load.peer.Away()
	}
}

func (m *dispatcher) pumpAgent(tx step.Tx, name string) error {
	own := m.Roster.Load().Agent(name)
	for ended := 0; ended < jobsPerStep; {
		var ready *roster.Agent
		if own != nil {
			ready = m.readyAgent(tx, own)
			if ready == nil && !m.frontIsOverdue(tx, own) {
				return nil
			}
		}
		lane, item, ok := m.lanes.Take(tx, name)
		if !ok {
			return nil
		}
		err := m.isolate(tx, lane, func(tx step.Tx) error {
			run, err := openRun(tx, lane, item)
			if err == nil {
				err = m.begin(tx, run, own, ready)
			}
			return err
		})
		if err != nil {
			return err
		}
		if m.running[lane] == nil {
			ended++
		}
	}
	tx.Wake("pump", tx.Now(), step.PumpAgain)
	return nil
}

// readyAgent returns the agent that can take the next run in own's line: own itself or, while that is away, its fallback.
func (m *dispatcher) readyAgent(tx step.Tx, own *roster.Agent) *roster.Agent {
	load := m.load(own.Name)
	if load.running >= own.Concurrency || !m.lanes.Waiting(tx, own.Name) {
		return nil
	}
	if m.isReady(tx, own) {
		return own
	}
	// A run waits for a ping's answer. Otherwise sparse runs would all go to the fallback, and none would be the probe.
	if fallback := m.fallbackOf(own); fallback != nil && load.peer.Holding() && !load.peer.Testing() && m.isReady(tx, fallback) {
		return fallback
	}
	return nil
}

func (m *dispatcher) fallbackOf(own *roster.Agent) *roster.Agent {
	if own == nil || own.Fallback == "" {
		return nil
	}
	return m.Roster.Load().Agent(own.Fallback)
}

// isReady reports whether an agent can take one more attempt now. Ask only when there is one.
func (m *dispatcher) isReady(tx step.Tx, agent *roster.Agent) bool {
	load := m.load(agent.Name)
	if load.settings != agent { // a reload may have repaired it
		load.settings = agent
		load.peer.ProbeNow()
	}
	pinger, _ := agent.Runner.(channel.Pinger)
	return load.running < agent.Concurrency && load.peer.Ready(tx, pinger, nil)
}

// frontIsOverdue reports whether the next run in line has waited for all of retry_for while its agent kept
// failing. It would otherwise wait for a turn as the probe, and its sender be told nothing for hours.
func (m *dispatcher) frontIsOverdue(r step.Reader, own *roster.Agent) bool {
	load := m.load(own.Name)
	if !load.peer.Holding() {
		return false
	}
	if fallback := m.fallbackOf(own); fallback != nil && !m.load(fallback.Name).peer.Holding() {
		return false
	}
	queuedBefore := load.failingAt.Add(-own.RetryFor)
	if away := load.peer.Away(); away.Code == schemas.AwayAbsent || queuedBefore.Before(away.Since) {
		return false
	}
	_, item, ok := m.lanes.Peek(r, own.Name)
	if !ok {
		return false
	}
	front, _, err := splitJob(item)
	return err == nil && front.runID < step.FirstID(queuedBefore)
}

// begin starts an attempt at a job that was just taken, or ends or parks a job that can't have one. own is
// the job's agent, or nil if the config has none. ready can take an attempt; it is nil if the job is overdue.
func (m *dispatcher) begin(tx step.Tx, run *run, own, ready *roster.Agent) error {
	if run.kind != jobRun {
		m.carryOut(tx, run)
		m.leave(tx, run)
		return nil
	}
	if refusal, refused := m.refusal(tx, run); refused {
		m.drop(tx, run, refusal)
		return nil
	}
	switch {
	case len(run.Deliveries) > 0:
		m.fail(tx, run, schemas.ReasonInterrupted, "the service stopped after part of the reply had gone out")
	case own == nil:
		m.fail(tx, run, schemas.ReasonAgentError, "the config has no agent "+run.lane.Group)
	case run.prompt == nil:
		m.fail(tx, run, schemas.ReasonInternalError, "the event's context is unreadable")
	case run.awaitsFiles:
		m.fetcher.park(tx, run)
	case ready == nil:
		cause := fmt.Sprintf("the agent was away for all of retry_for (%s): %s", own.RetryFor, m.load(own.Name).peer.Away().Cause)
		m.fail(tx, run, schemas.ReasonAgentError, cause)
	default:
		return m.beginAttempt(tx, run, own, ready)
	}
	return nil
}

// refusal returns how a run ends that was admitted, but must no longer be made.
func (m *dispatcher) refusal(tx step.Tx, run *run) (end ending, refused bool) {
	account := m.Account(run.event)
	switch {
	case m.isPaused(tx, run):
		return pausedEnding(run), true
	case account == nil:
		return end, false
	case session.Revoked(m.State(record.Authorize), &account.Account, run.event, run.facts):
		return ending{reason: schemas.ReasonRevoked, hint: session.RevokedHint}, true
	}
	return overBudget(tx, run, account)
}

func (m *dispatcher) beginAttempt(tx step.Tx, run *run, own, ready *roster.Agent) error {
	checkpoint, err := loadCheckpoint(tx, run)
	if err != nil {
		return err
	}
	agent := cmp.Or(m.boundAgent(run, own, checkpoint), ready)
	if agent != ready && !m.isReady(tx, agent) {
		pause := askAgainAfter
		if m.load(agent.Name).peer.Testing() {
			pause = askAgainAfterPing
		}
		m.park(tx, run, pause)
		return nil
	}
	if m.takeTurn(tx, run, true) {
		m.saveJob(tx, run)
	}
	if !run.is(sealed) {
		run = m.mergeAndSeal(tx, run)
	}
	return m.startAttempt(tx, run, agent, checkpoint)
}

// boundAgent returns the agent that a run must go to, or nil if either its own or the fallback
// will do. What one of them has half done only it can finish: the other would do it again.
func (m *dispatcher) boundAgent(run *run, own *roster.Agent, checkpoint *agentState) *roster.Agent {
	fallback := m.fallbackOf(own)
	switch {
	case checkpoint.of(own) != nil:
		return own
	case fallback != nil && (run.FellBackAfter > 0 || checkpoint.of(fallback) != nil):
		return fallback
	}
	return nil
}

// park takes a run's lane out of line for a while.
func (m *dispatcher) park(tx step.Tx, run *run, pause time.Duration) {
	m.lanes.Park(tx, run.lane)
	m.backoff.Add(tx, tx.Now().Add(pause), laneName(run.lane))
}

// isolate runs work that is about a lane's first job. If it fails or panics, that job is quarantined and the lane goes on.
func (m *dispatcher) isolate(tx step.Tx, lane queue.Lane, work step.Step) error {
	return step.Isolate(tx, work, func(tx step.Tx, cause error) error {
		if current := m.running[lane]; current != nil {
			m.release(tx, current, agents.Unwanted)
		}
		item := m.lanes.First(tx, lane)
		err := tx.Try(func(tx step.Tx) error { return m.quarantine(tx, lane, item, cause) })
		if errors.Is(err, step.ErrLaterFormat) {
			return err
		}
		if err != nil {
			m.quarantineUnopened(tx, item, cause)
		}
		m.lanes.Done(tx, lane)
		return nil
	})
}

func (m *dispatcher) quarantine(tx step.Tx, lane queue.Lane, item []byte, cause error) error {
	run, err := openRun(tx, lane, item)
	if err == nil {
		m.emitEnding(tx, run, m.failure(tx, run, schemas.ReasonInternalError, cause.Error()))
	}
	return err
}

// quarantineUnopened ends a job with as little as can be read of it.
func (m *dispatcher) quarantineUnopened(tx step.Tx, item []byte, cause error) {
	j, err := parseJob(item)
	if err != nil || j.event.Kind != record.Inbound {
		_, event, _ := splitJob(item) // what it returns is all that there is to keep
		m.KeepUnreadable(tx, event, cause)
		return
	}
	if facts, err := j.event.Facts.Get(); err == nil {
		conversation.Drop(tx, facts.SessionID, j.event.Ref)
	}
	for _, prefix := range [...]string{progressPrefix, fetchedPrefix, delayPrefix} {
		tx.Delete(prefix + j.runID)
	}
	m.FailEvent(tx, j.event, schemas.ReasonInternalError, cause.Error())
}

// stepOf returns a step about a running run, for its effect or a wake.
func (m *dispatcher) stepOf(run *run, work func(tx step.Tx)) step.Step {
	return func(tx step.Tx) error {
		return m.isolate(tx, run.lane, func(tx step.Tx) error { work(tx); return nil })
	}
}
