package dispatch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// job is an item in a session's lane.
type job struct {
	kind  jobKind
	flags jobFlags
	// runID is made when the job is queued, so that starting a run writes nothing.
	runID string
	// event is as it arrived. It is a Note where no outcome is owed to finalize: for an observer, or a jobRemember.
	event *record.Record
}

// jobKind is part of the stored format.
type jobKind byte

const (
	jobRun      jobKind = iota
	jobCommand          // /new or /reset, which ends when the runs before it have
	jobRemember         // a message of a paused session, which the first release queued for the transcript
	jobGone             // the place of a job that was erased or deleted
	jobKinds
)

// jobFlags is part of the stored format.
type jobFlags byte

const (
	// sealed means that the agent may have seen runID, so that no other message may be merged into the job.
	sealed jobFlags = 1 << iota
	// hasProgress means that the run has a progress row.
	hasProgress
	// remembered means that the conversation has the message. A job of the first release lacks it.
	remembered
	// held means that the conversation was given the message to hold until its turn.
	held
	// fetching means that the run has files to wait for, and a row that they are brought to.
	fetching
	// timed means that an alarm for delay_reply was set.
	timed
	knownFlags = 1<<iota - 1
)

func (j *job) is(flag jobFlags) bool { return j.flags&flag != 0 }

func (j *job) encode() []byte {
	data := append(make([]byte, 0, 1024), byte(j.kind), byte(j.flags))
	return j.event.Append(codec.AppendBytes(data, j.runID))
}

// splitJob reads all of a stored job but its event, and returns that event's bytes.
func splitJob(item []byte) (j job, event []byte, err error) {
	in := codec.Reader{Rest: item}
	kind, flags := in.Uint(), in.Uint()
	j = job{kind: jobKind(kind), flags: jobFlags(flags), runID: string(in.Bytes())}
	if in.Err == nil && (kind >= uint64(jobKinds) || flags > knownFlags) {
		err = fmt.Errorf("a queued job has the kind %d and the flags %d: %w", kind, flags, step.ErrLaterFormat)
	}
	return j, in.Rest, err
}

func parseJob(item []byte) (job, error) {
	j, event, err := splitJob(item)
	if err != nil {
		return j, err
	}
	if j.event, err = record.Decode(event); err != nil {
		return j, fmt.Errorf("read a queued run: %w", err)
	}
	return j, nil
}

// isRun reports whether a stored job needs its agent.
func isRun(item []byte) bool { return jobKind(item[0]) == jobRun }

// progress is what a run must not forget in a crash. It is a row of its own,
// so that a streamed block doesn't rewrite the whole job.
type progress struct {
	// Failed counts the attempts that failed, and Stopped those that a clean stop cut short.
	Failed  int `json:"f,omitempty"`
	Stopped int `json:"s,omitempty"`
	// Useless counts the failed attempts that ended with [agents.RetryAtMost].
	Useless int `json:"u,omitempty"`
	// FirstFailed is when retry_for began, and Cause the latest failure.
	FirstFailed time.Time `json:"t,omitzero"`
	Cause       string    `json:"c,omitempty"`
	// FellBackAfter, above 0, is how many attempts had failed when the run's own agent gave it up to its fallback.
	FellBackAfter int `json:"b,omitempty"`

	// Preview is the delivery id of the preview that is showing.
	Preview string `json:"p,omitempty"`
	// Deliveries are the replies that are committed.
	Deliveries []string `json:"d,omitempty"`

	Usage schemas.Usage     `json:"n,omitzero"`
	Steps []schemas.RunStep `json:"l,omitempty"`
}

// run is a job, opened. It lasts for one attempt at most.
type run struct {
	job
	progress
	lane  queue.Lane
	facts *record.Facts
	// prompt is nil if the event's context is unreadable.
	prompt *record.Prompt
	// visible is false when nothing may show: for an observer, observe_only and the reply mode none.
	visible bool
	// awaitsFiles is true while some of its files are still being fetched.
	awaitsFiles bool

	// attempt is nil until the agent is called, and stream until its first delta.
	attempt *attempt
	stream  *streamer
}

func laneOf(event *record.Record, facts *record.Facts) queue.Lane {
	lane := queue.Lane{Group: event.Agent, Key: cmp.Or(facts.Route.DispatchSessionKey, event.SessionKey)}
	if facts.Dispatcher != "" {
		lane.Group = roster.DispatcherName(facts.Dispatcher)
	}
	return lane
}

func openRun(r step.Reader, lane queue.Lane, item []byte) (*run, error) {
	j, err := parseJob(item)
	if err != nil {
		return nil, err
	}
	return newRun(r, lane, j)
}

func newRun(r step.Reader, lane queue.Lane, j job) (*run, error) {
	facts, err := j.event.Facts.Get()
	if err != nil {
		return nil, err
	}
	run := &run{job: j, lane: lane, facts: facts}
	run.visible = j.event.Kind == record.Inbound && j.event.Admission != schemas.ObserveOnly && facts.Reply.Mode != schemas.ReplyNone
	run.prompt, _ = j.event.Context.Get() // begin reports the fault
	if j.is(hasProgress) {
		stored, err := step.Parse[progress](r.Get(progressPrefix + j.runID))
		if err != nil {
			return nil, err
		}
		run.progress = *stored
	}
	if j.is(fetching) && run.prompt != nil {
		err = run.takeFetched(r)
	}
	return run, err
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
	return openRun(r, lane, item)
}

// sessionKey is the key of the session's row in the stage record.
func (run *run) sessionKey() string { return session.PersistedKey(run.event, run.facts) }

// replyAccountName names the account that the run's replies leave through.
func (run *run) replyAccountName() string { return cmp.Or(run.facts.Route.Account, run.event.Account) }

// channelContext returns the connector's own object, which nobody may change.
func (run *run) channelContext() json.RawMessage {
	if run.prompt == nil {
		return nil
	}
	return run.prompt.ChannelContext
}

// replyAccount returns the account that a run's replies leave through, or nil if nothing can show.
func (m *dispatcher) replyAccount(run *run) *roster.Account {
	if !run.visible {
		return nil
	}
	return m.Roster.Load().Account(run.event.Channel, run.replyAccountName())
}

// saveJob rewrites the first job of a lane.
func (m *dispatcher) saveJob(tx step.Tx, run *run) { m.lanes.SetFirst(tx, run.lane, run.encode()) }

func (m *dispatcher) saveProgress(tx step.Tx, run *run) {
	step.Save(tx, progressPrefix+run.runID, &run.progress)
	if !run.is(hasProgress) {
		run.flags |= hasProgress
		m.saveJob(tx, run)
	}
}

// neededFiles names the files of all waiting jobs.
func (m *dispatcher) neededFiles(r step.Reader, need func([]schemas.Media)) error {
	for _, item := range m.lanes.Items(r) {
		if _, event, err := splitJob(item); err == nil {
			machine.NeedFilesOf(event, need)
		}
	}
	for _, row := range step.Under(r, fetchedPrefix) {
		if brought, err := step.Parse[fetched](row); err == nil { // with an unreadable one, its run can't use them
			need(brought.Files)
		}
	}
	return nil
}
