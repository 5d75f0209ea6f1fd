package dispatch

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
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
		t.Event, t.Hint = m.describeOpen(e)
		return machine.MatchingTrace(t, call.Filter), nil
	})
}

func (m *dispatcher) describeOpen(e queue.Entry) (event, hint string) {
	m.mu.Lock()
	running := m.running[e.Lane] != nil
	m.mu.Unlock()
	switch {
	case !e.First:
		return eventWaiting, "It waits behind an earlier run of its session, which /stop in the chat would cancel."
	case running:
		return eventRunning, "The agent " + e.Lane.Group + " is working on it. /stop in the chat would cancel the run."
	}
	return eventWaiting, "The agent " + e.Lane.Group + " is away, at its concurrency, or about to be tried again. See: chatweir status"
}

// eraseJobs ends the sender's jobs, and takes the sender's words out of those of others.
func (m *dispatcher) eraseJobs(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	// The writes wait for the end of the page: they would move items under the
	// scan, and must not be rolled back once they have touched a running attempt.
	var behind []func()
	var firsts []*run
	page, err := queue.Paged(m.lanes, r, call, func(e queue.Entry) (*schemas.Change, error) {
		j, err := parseJob(bytes.Clone(e.Item))
		if err != nil {
			return nil, err
		}
		own := machine.FromSender(j.event, call)
		if !own && !eraseQuoted(j.event, call) {
			return nil, nil
		}
		change := machine.Erased(call, j.event.Ref, "waiting_run")
		switch {
		case tx == nil:
		case own && e.First:
			u, err := m.firstRun(tx, e.Lane)
			firsts = append(firsts, u)
			return change, err
		case own:
			behind = append(behind, func() {
				m.lanes.Replace(tx, e, (&job{kind: jobErased, event: &record.Record{Kind: record.Note}}).encode())
				m.endErased(tx, &run{job: j})
			})
		default:
			behind = append(behind, func() {
				m.lanes.Replace(tx, e, j.encode())
				if current := m.running[e.Lane]; current != nil && e.First {
					current.event = j.event
				}
			})
		}
		return change, nil
	})
	if err != nil {
		return page, err
	}
	for _, write := range behind {
		write()
	}
	for _, u := range firsts {
		m.endErased(tx, u)
		m.leave(tx, u)
	}
	return page, nil
}

func (m *dispatcher) endErased(tx step.Tx, u *run) {
	if u.kind != jobRemember { // that one has had its outcome
		u.event.Admission, u.event.Preview = schemas.Drop, ""
		m.emitEnding(tx, u, ending{outcome: schemas.EventDrop, reason: schemas.ReasonErased})
	}
}

// eraseFromFailed takes the sender's words out of the failed runs of others.
func (m *dispatcher) eraseFromFailed(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	account := call
	account.Filter = schemas.Filter{Channel: call.Channel, Account: call.Account}
	return machine.EachFailed(&m.Base, r, account, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
		switch own := machine.FromSender(kept, call); {
		case own && tx != nil: // it failed while the erasure was on its way to the jobs
			machine.ForgetFailed(tx, kept.Ref)
		case own || !eraseQuoted(kept, call):
			return nil, nil
		case tx != nil:
			tx.Set(machine.FailedPrefix+kept.Ref, kept.Append(nil))
		}
		return machine.Erased(call, kept.Ref, "failed_event"), nil
	})
}

// eraseQuoted removes the sender's history and excerpts from r's context, and reports whether there were any.
func eraseQuoted(r *record.Record, call step.Call) (found bool) {
	if r.Channel != call.Channel || r.Account != call.Account {
		return false
	}
	c, err := r.FullContext()
	if err != nil {
		return false
	}
	c.History = slices.DeleteFunc(c.History, func(h schemas.HistoryEntry) bool {
		if h.Sender.ID != call.Sender {
			return false
		}
		if found = true; h.Text != "" {
			c.Body = strings.ReplaceAll(c.Body, ": "+h.Text+"\n", ": [erased]\n")
		}
		return true
	})
	if c.Supplemental != nil {
		for _, excerpt := range fit.Excerpts(c.Supplemental) {
			if *excerpt != nil && (*excerpt).Sender.ID == call.Sender {
				*excerpt, found = nil, true
			}
		}
	}
	if found {
		r.SetContext(c)
	}
	return found
}
