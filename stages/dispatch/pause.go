package dispatch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/session"
)

const (
	maxHandoffReason = 1024
	takenOverHint    = "A person took the session over, which cancelled the run."
)

// handOff asks the stage record to pause the run's session. Until that stage has answered, a row here keeps the agent out.
func (m *dispatcher) handOff(tx step.Tx, run *run, handoff *schemas.Handoff) {
	event := run.event
	request := &record.Record{
		Kind: record.Update, Channel: event.Channel, Account: event.Account,
		ConversationID: event.ConversationID, Agent: event.Agent, SessionKey: run.sessionKey(),
	}
	request.Update.Set(&record.SessionUpdate{Handoff: &record.Handoff{Reason: fit.Text(handoff.Reason, maxHandoffReason)}})
	queue.DispatchFeed.Append(tx, request)
	tx.Set(handoffPrefix+run.sessionKey(), []byte{1})
}

func isHandingOff(r step.Reader, run *run) bool { return r.Get(handoffPrefix+run.sessionKey()) != nil }

// isPaused reports whether a person has the run's session, or is about to get it.
func (m *dispatcher) isPaused(r step.Reader, run *run) bool {
	return session.IsPaused(m.State(record.Recording), run.sessionKey()) || isHandingOff(r, run)
}

// changeState takes a session's change of state. A pause cancels its run and ends the messages that wait.
func (m *dispatcher) changeState(tx step.Tx, r *record.Record, facts *record.Facts, change *record.StateChange) {
	// Another change of an active session may come while its handoff is still on its way.
	if change.To != schemas.SessionActive || !queue.DispatchFeed.Unread(tx, m.State(record.Recording)) {
		tx.Delete(handoffPrefix + r.SessionKey)
	}
	if change.To == schemas.SessionActive {
		return
	}
	// A route can queue a session's runs in another lane than its own.
	for _, run := range m.runningInOrder() {
		if run.sessionKey() == r.SessionKey {
			m.cancel(tx, run, takenOverHint)
			m.dropPaused(tx, run.lane, r.SessionKey)
		}
	}
	m.dropPaused(tx, laneOf(r, facts), r.SessionKey)
}

func (m *dispatcher) runningInOrder() []*run {
	return slices.SortedFunc(maps.Values(m.running), func(a, b *run) int { return cmp.Compare(a.runID, b.runID) })
}

// dropPaused ends a lane's waiting runs of a session that was paused. They must not wait for their agent,
// which may be away until the session is handed back, and would then answer what a person has dealt with.
func (m *dispatcher) dropPaused(tx step.Tx, lane queue.Lane, sessionKey string) {
	for range jobsPerStep {
		first, err := m.firstRun(tx, lane)
		if err != nil || first == nil || first.attempt != nil || first.kind != jobRun || first.sessionKey() != sessionKey {
			return // Pump deals with a job that is unreadable
		}
		m.drop(tx, first, pausedEnding(first))
	}
	tx.Wake("paused "+laneName(lane), tx.Now(), func(tx step.Tx) error {
		if session.IsPaused(m.State(record.Recording), sessionKey) {
			m.dropPaused(tx, lane, sessionKey)
		}
		return nil
	})
}

func pausedEnding(run *run) ending {
	return ending{reason: schemas.ReasonPaused, hint: session.ResumeHint(run.sessionKey())}
}
