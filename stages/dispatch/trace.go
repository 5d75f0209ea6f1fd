package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// What a trace calls an event that has no outcome yet.
const (
	eventWaiting = "waiting"
	eventRunning = "running"
)

// queryOpen is the op trace, for the events that dispatch still holds. It
// reads the whole backlog, unless the filter asks for outcomes only.
func (m *dispatcher) queryOpen(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	open := func(status string) bool {
		return slices.Contains([]string{eventWaiting, eventRunning, string(schemas.Dispatch), string(schemas.ObserveOnly)}, status)
	}
	if call.Reason != "" || (len(call.Status) > 0 && !slices.ContainsFunc(call.Status, open)) {
		return step.Page{}, nil
	}
	if len(call.IDs) == 1 && call.Ref == "" {
		call.Ref = call.IDs[0] // which mayMatch can look for
	}
	return queue.Paged(m.lanes, r, call, func(e queue.Entry) (*schemas.Trace, error) {
		if !machine.MayMatch(e.Item, call.Filter) {
			return nil, nil
		}
		j, err := parseJob(e.Item)
		if err != nil || j.event.Kind != record.Inbound || (len(call.IDs) > 0 && !slices.Contains(call.IDs, j.event.Ref)) {
			return nil, err
		}
		j.event.Passed[m.Stage] = 0 // a retried event has the time of its failure here
		t := machine.TraceOf(j.event)
		m.describeOpen(r, e, j, t)
		return machine.MatchingTrace(t, call.Filter), nil
	})
}

// describeOpen fills in why an event has no outcome yet.
func (m *dispatcher) describeOpen(r step.Reader, entry queue.Entry, j job, t *schemas.Trace) {
	agent := entry.Lane.Group
	m.mu.Lock()
	running, away := m.running[entry.Lane] != nil, m.away[agent]
	m.mu.Unlock()
	waiting, err := newRun(r, entry.Lane, j)
	if err != nil {
		waiting = new(run) // it is quarantined when its turn comes
	}
	t.Event, t.Error = eventWaiting, waiting.Cause
	t.RunReport = schemas.RunReport{Attempts: waiting.Failed, Usage: waiting.Usage, Steps: waiting.Steps}
	switch {
	case entry.First && running:
		t.Event, t.Hint = eventRunning, "The agent "+agent+" is working on it. /stop in the chat would cancel the run."
	case entry.First && waiting.awaitsFiles:
		t.Hint = "Its files are being downloaded from the platform."
	case away != nil:
		t.Error = cmp.Or(t.Error, away.Cause)
		t.Hint = fmt.Sprintf("The agent %s has been away since %s (%s). It is being probed, and its runs wait in order.",
			agent, away.Since.Format(time.RFC3339), away.Cause)
	case !entry.First:
		t.Hint = "It waits behind an earlier run of its session, which /stop in the chat would cancel."
	case waiting.Failed > 0:
		t.Hint = "Its last attempt failed. It is tried again until the agent's retry_for is over."
	default:
		t.Hint = "It waits for a slot of the agent " + agent + ", which is at its concurrency. See: chatweir status"
	}
}
