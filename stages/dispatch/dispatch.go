// Package dispatch is the stage that runs the agent and turns its output into replies.
package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// jobsPerStep bounds the jobs that one step ends without calling an agent.
const jobsPerStep = 128

// dispatcher is the stage dispatch. Each session is a lane of jobs in its
// agent's line. A job stays first in its lane until the frame that commits its
// outcome, so a crash leaves it there to be run again.
type dispatcher struct {
	machine.Base
	lanes   *queue.Queue
	backoff *queue.Schedule
	agents  map[string]*agentLoad

	// running is written by steps alone, under mu, for the sake of the query trace.
	mu      sync.Mutex
	running map[queue.Lane]*run
}

// agentLoad is what memory holds of an agent.
type agentLoad struct {
	running  int
	presence queue.Presence
}

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &dispatcher{
		Base: machine.Base{Env: env, Stage: record.Dispatch}, lanes: queue.New("q"),
		agents: map[string]*agentLoad{}, running: map[queue.Lane]*run{},
	}
	m.backoff = queue.NewSchedule("b", func(tx step.Tx, alarm string) error {
		agent, session, _ := strings.Cut(alarm, "\x00")
		m.lanes.Unpark(tx, queue.Lane{Group: agent, Key: session})
		return nil
	})
	unit := m.WithErase(m.Unit(m), m.eraseJobs, m.eraseFromFailed, conversation.Erase)
	unit.Queries[ops.Trace] = m.queryOpen
	return unit
}

func (m *dispatcher) Start(tx step.Tx) error {
	m.lanes.Start(tx)
	m.backoff.Start(tx)
	machine.ExpireRows(tx, conversation.Prefix, m.SessionRetention, conversation.RowExpired)
	return nil
}

func (m *dispatcher) load(agent string) *agentLoad {
	load := m.agents[agent]
	if load == nil {
		agent = strings.Clone(agent)
		load = &agentLoad{presence: queue.Presence{Key: "ping " + agent}}
		m.agents[agent] = load
	}
	return load
}

func laneOf(r *record.Record, facts *record.Facts) queue.Lane {
	lane := queue.Lane{Group: r.Agent, Key: cmp.Or(facts.Route.DispatchSessionKey, r.SessionKey)}
	if facts.Dispatcher != "" {
		lane.Group = roster.DispatcherName(facts.Dispatcher)
	}
	return lane
}

func (m *dispatcher) Record(tx step.Tx, r *record.Record) error {
	paused := r.EndedBy == record.Recording && r.Reason == schemas.ReasonPaused
	if r.Kind != record.Inbound || (r.Ended() && !paused) {
		tx.Emit(r)
		return nil
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	r.Body = nil
	r.Meta.Clear()
	r.Event.Clear()
	lane := laneOf(r, facts)
	switch {
	case paused:
		return m.acceptPaused(tx, lane, r, facts)
	case facts.Command == record.CommandStop:
		return m.stop(tx, lane, r)
	case facts.Command != "":
		return m.inOrder(tx, lane, job{kind: jobCommand, event: r})
	}

	// A retry is no news: its observers have seen it, and it interrupts nothing.
	retried := r.Passed[m.Stage] != 0
	var interrupted []*run
	for _, event := range withObservers(r, facts) {
		eventFacts, _ := event.Facts.Get() // it is decoded already
		if current := m.enqueue(tx, laneOf(event, eventFacts), event, retried); current != nil && !slices.Contains(interrupted, current) {
			interrupted = append(interrupted, current)
		}
	}
	for _, current := range interrupted {
		m.cancel(tx, current, "A newer message in the session interrupted the run (busy: interrupt).")
	}
	return nil
}

// withObservers returns r, from which it takes the observers, and a Note for each of them to run.
func withObservers(r *record.Record, facts *record.Facts) []*record.Record {
	events, observers := []*record.Record{r}, facts.Observers
	if len(observers) > 0 {
		facts.Observers = nil
		r.Facts.Set(facts)
	}
	for _, o := range observers {
		note, own := *r, *facts
		note.Kind, note.Agent, note.SessionKey, note.Admission = record.Note, o.Agent, o.SessionKey, schemas.ObserveOnly
		own.Route = schemas.Route{Agent: o.Agent, Account: facts.Route.Account, SessionKey: o.SessionKey}
		own.SessionID, own.Dispatcher = o.SessionID, ""
		note.Facts.Set(&own)
		events = append(events, &note)
	}
	return events
}

// enqueue queues a run, and returns the one that it interrupts, if any.
func (m *dispatcher) enqueue(tx step.Tx, lane queue.Lane, r *record.Record, retried bool) (interrupted *run) {
	j := job{sealed: true, runID: tx.NewID(), event: r}
	if agent := m.Roster.Load().Agent(lane.Group); agent != nil && !retried {
		switch agent.Busy {
		case config.BusyMerge: // one that finds its session idle runs alone, however the frames fall
			j.sealed = m.lanes.First(tx, lane) == nil
		case config.BusyInterrupt:
			j.sealed, interrupted = false, m.running[lane]
		}
	}
	m.lanes.Push(tx, lane, j.encode())
	return interrupted
}

func (m *dispatcher) acceptPaused(tx step.Tx, lane queue.Lane, r *record.Record, facts *record.Facts) error {
	note := *r
	note.Kind = record.Note
	r.Slim()
	tx.Emit(r)
	if agent := m.Roster.Load().Agent(lane.Group); agent == nil || agent.Exchanges == 0 || facts.Command != "" {
		return nil
	}
	return m.inOrder(tx, lane, job{kind: jobRemember, event: &note})
}

// inOrder carries out a job that needs no agent, once the lane's earlier jobs have ended.
func (m *dispatcher) inOrder(tx step.Tx, lane queue.Lane, j job) error {
	if m.lanes.First(tx, lane) != nil {
		m.lanes.Push(tx, lane, j.encode())
		return nil
	}
	u, err := m.newRun(tx, lane, j)
	if err == nil {
		m.carryOut(tx, u)
	}
	return err
}

func (m *dispatcher) carryOut(tx step.Tx, u *run) {
	switch u.kind {
	case jobCommand:
		u.event.Admission = schemas.Handled
		var ack []schemas.Payload
		if account := m.Account(u.event); account != nil && account.Commands.Ack != "" {
			ack = []schemas.Payload{{Text: account.Commands.Ack}}
		}
		m.emitEnding(tx, u, ending{
			outcome: schemas.EventHandled, reason: schemas.ReasonCommand, payloads: ack,
			hint: "chatweir carries out /new, /reset and /stop itself; any other command goes to the agent.",
		})
	case jobRemember:
		m.remember(tx, u, "")
	}
}

// stop cancels the lane's first run, whether the agent has it yet or not. Those behind it go on.
func (m *dispatcher) stop(tx step.Tx, lane queue.Lane, r *record.Record) error {
	command, err := m.newRun(tx, lane, job{kind: jobCommand, event: r})
	if err != nil {
		return err
	}
	current, err := m.firstRun(tx, lane)
	if err != nil {
		return err
	}
	m.carryOut(tx, command)
	if current != nil && current.kind == jobRun {
		m.cancel(tx, current, "The run was cancelled with /stop.")
	}
	return nil
}

// firstRun returns a lane's first job, running or not, or nil if the lane is empty.
func (m *dispatcher) firstRun(r step.Reader, lane queue.Lane) (*run, error) {
	if current := m.running[lane]; current != nil {
		return current, nil
	}
	item := m.lanes.First(r, lane)
	if item == nil {
		return nil, nil
	}
	return m.openRun(r, lane, item)
}

// leave takes an ended run off its lane, and ends the jobs behind it that need no agent.
func (m *dispatcher) leave(tx step.Tx, u *run) {
	if u.progressed {
		tx.Delete(progressPrefix + u.runID)
	}
	m.lanes.Done(tx, u.lane)
	for range jobsPerStep { // any more, like one that is unreadable, are left to Pump
		item := m.lanes.First(tx, u.lane)
		if item == nil || isRun(item) {
			break
		}
		next, err := m.openRun(tx, u.lane, item)
		if err != nil {
			break
		}
		m.carryOut(tx, next)
		m.lanes.Done(tx, u.lane)
	}
	m.release(tx, u)
}

func (m *dispatcher) Pump(tx step.Tx) error {
	if tx.Draining() {
		return nil
	}
	for _, name := range m.lanes.Ready() {
		if err := m.pumpAgent(tx, name); err != nil {
			return err
		}
	}
	return nil
}

func (m *dispatcher) pumpAgent(tx step.Tx, name string) error {
	agent, load := m.Roster.Load().Agent(name), m.load(name)
	for ended := 0; ended < jobsPerStep; {
		if agent != nil {
			pinger, _ := agent.Runner.(channel.Pinger)
			if load.running >= agent.Concurrency || !m.lanes.Waiting(tx, name) || !load.presence.Admit(tx, pinger) {
				return nil
			}
		}
		lane, item, ok := m.lanes.Take(tx, name)
		if !ok {
			return nil
		}
		u, err := m.openRun(tx, lane, item)
		if err != nil {
			return err
		}
		if m.begin(tx, u, agent); m.running[lane] != u {
			ended++
		}
	}
	tx.Wake("pump", tx.Now(), func(step.Tx) error { return nil })
	return nil
}

func (m *dispatcher) Report(tx step.Tx, status *schemas.Status) error {
	jobs := maps.Collect(m.lanes.Groups(tx))
	for name := range m.Roster.Load().Config.Agents {
		jobs[name] += 0
	}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		load := m.load(name)
		waiting := jobs[name] - load.running
		status.Agents = append(status.Agents, schemas.AgentStatus{
			Agent: name, Running: load.running, Waiting: waiting, Absent: jobs[name] > 0 && load.presence.Absent(),
		})
	}
	return m.Base.Report(tx, status)
}
