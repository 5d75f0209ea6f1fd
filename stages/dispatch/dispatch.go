// Package dispatch is the stage that runs the agent, turns its output into
// replies, and keeps each session's conversation.
//
// A session is a lane of jobs, and its first job is the only one that can run.
// That job stays first until the frame that commits its outcome, so a crash
// leaves it there to be run again. A job is in one of these states:
//
//	behind    an earlier job of its session has not ended
//	in line   it waits for a slot of its agent, or for the agent to come back
//	parked    it waits for its files, or for the pause after a failed attempt
//	running   an attempt is with the agent; only memory knows this
//
// and moves between them so:
//
//	behind   → in line   the job before it has ended
//	in line  → running   the agent, or while that is away its fallback, is ready
//	in line  → parked    its files are still being fetched
//	running  → parked    a passing error or a time-out, within retry_for
//	running  → in line   nobody took the call, the fallback is to take over, or chatweir restarted
//	parked   → in line   its pause is over, or its files have come
//	running  → ended     an answer, or a failure for good
//	any      → ended     merged, stopped, paused, revoked, over budget, deleted or erased
//
// Every ending goes through emitEnding, which commits the outcome, the last
// replies and their entries in the conversation as one.
package dispatch

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// The prefixes of dispatch's keys. The package conversation has c, t and w, and the package machine has ! and ~.
const (
	lanePrefix       = "q"
	backoffPrefix    = "b"
	progressPrefix   = "r"
	checkpointPrefix = "k"
	memoPrefix       = "m"
	handoffPrefix    = "h"
	budgetPrefix     = "u"
	// For delay_reply: the alarms, the jobs that they are about, and the sessions that have been told.
	delayAlarmPrefix, delayPrefix, delayToldPrefix = "e", "d", "n"
	// For files: the downloads, the pauses between their tries, and what a job has been brought.
	downloadPrefix, downloadBackoffPrefix, fetchedPrefix = "f", "a", "g"
	// lastTypistKey holds the greatest id of a run that has shown typing.
	lastTypistKey = "y"
)

// jobsPerStep bounds the jobs that one step ends without calling an agent.
const jobsPerStep = 128

// dispatcher is the machine.
type dispatcher struct {
	machine.Base
	lanes   *queue.Queue
	backoff *queue.Schedule
	delays  *queue.Schedule
	fetcher *fetcher
	agents  map[string]*agentLoad
	// startID sorts after the id of every run that may have typed before this machine started.
	startID string
	// stopping is true once the attempts under way have been marked for a clean stop.
	stopping bool

	// Steps alone write these two, and do so under mu for the sake of the query trace.
	mu      sync.Mutex
	running map[queue.Lane]*run
	away    map[string]*schemas.Away
}

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &dispatcher{
		Base: machine.Base{Env: env, Stage: record.Dispatch}, lanes: queue.New(lanePrefix),
		agents: map[string]*agentLoad{}, running: map[queue.Lane]*run{}, away: map[string]*schemas.Away{},
	}
	m.backoff = unparking(backoffPrefix, m.lanes)
	m.delays = queue.NewSchedule(delayAlarmPrefix, m.tellOfDelay)
	m.fetcher = newFetcher(m)
	// Jobs go before conversations, since the end of a job can write to one.
	unit := m.WithErase(m.Unit(m, m.neededFiles),
		m.fetcher.erase, m.eraseJobs, m.eraseFromFailed, m.eraseFeed, eraseState(checkpointPrefix), eraseState(memoPrefix),
		conversation.EraseWaiting, conversation.EraseReleased, conversation.Erase,
	)
	unit.Queries[ops.Trace] = m.queryOpen
	return unit
}

func laneName(lane queue.Lane) string { return lane.Group + "\x00" + lane.Key }

func parseLaneName(name string) queue.Lane {
	group, key, _ := strings.Cut(name, "\x00")
	return queue.Lane{Group: group, Key: key}
}

// unparking returns a schedule whose alarms, named by laneName, put a parked lane back in line.
func unparking(prefix string, lanes *queue.Queue) *queue.Schedule {
	return queue.NewSchedule(prefix, func(tx step.Tx, name string) error {
		lanes.Unpark(tx, parseLaneName(name))
		return nil
	})
}

func (m *dispatcher) Start(tx step.Tx) error {
	m.startID = step.FirstID(tx.Now().Add(time.Second)) // the ids of a busy millisecond run ahead of the clock
	// The clock may have been set back since a run began to type.
	m.startID = max(m.startID, string(tx.Get(lastTypistKey))+"\x00")
	m.lanes.Start(tx)
	m.backoff.Start(tx)
	m.delays.Start(tx)
	m.fetcher.start(tx)
	queue.DispatchFeed.Start(tx, m.State(record.Recording))
	conversations := &machine.Expiry{Prefix: conversation.Prefix, Retention: m.SessionRetention, GivesWay: true, Remove: m.expireEntry}
	conversations.Start(tx)
	for _, prefix := range [...]string{conversation.ReleasedPrefix, memoPrefix} {
		machine.ExpireSettled(tx, prefix, m.SessionRetention, conversation.RowExpired)
	}
	machine.ExpireRows(tx, checkpointPrefix, m.checkpointRetention, conversation.RowExpired)
	expireBudgets(tx)
	return nil
}

func (m *dispatcher) Report(tx step.Tx, status *schemas.Status) error {
	jobs := maps.Collect(m.lanes.Groups(tx))
	for name := range m.Roster.Load().Config.Agents {
		jobs[name] += 0
	}
	begun := map[string]int{}
	for lane := range m.running {
		begun[lane.Group]++
	}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		load := m.load(name)
		row := schemas.AgentStatus{Agent: name, Running: load.running, Waiting: jobs[name] - begun[name]}
		// With no work nothing probes an agent, so what was last seen of it says little, unless its fallback is taking that work.
		if agent := m.Roster.Load().Agent(name); jobs[name] > 0 || (agent != nil && agent.Fallback != "") {
			row.Away = load.peer.Away()
		}
		row.Absent = row.Away != nil
		status.Agents = append(status.Agents, row)
	}
	return m.Base.Report(tx, status)
}
