package agents

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// MaxStateBytes bounds a checkpoint, and a memo.
const MaxStateBytes = 512 << 10

// maxSteps and maxRemarks bound what one attempt adds to a trace.
const maxSteps, maxRemarks = 100, 10

// ErrStateTooLarge refuses a checkpoint or a memo of more than [MaxStateBytes].
var ErrStateTooLarge = errors.New("the agent's state is over 512 KiB")

// Attempt is one try at a run. Through it an agent keeps state that outlives a
// crash, and reports what is not a payload. Its methods are safe for concurrent use.
//
// chatweir makes one for each call of Run. A test makes its own, and passes it with [WithAttempt].
type Attempt struct {
	// Checkpoint is what SaveCheckpoint last stored for this message: in an earlier attempt, before a
	// crash, or before `inbound retry`. When a run ends by asking with buttons, its checkpoint
	// passes to the run that the answer or the expiry starts. It is nil if there is none.
	Checkpoint []byte
	// Memo is what SetMemo left in an earlier run of the session, or nil. A reset clears it.
	Memo []byte
	// Store makes a checkpoint durable, together with the report so far. With a nil Store, nothing is kept.
	Store func(checkpoint []byte) error

	mu           sync.Mutex
	report       Report
	interruption Interruption
}

// Report is what an agent has said about an attempt, beside its payloads.
type Report struct {
	Usage   schemas.Usage
	Steps   []schemas.RunStep
	CutOff  bool
	Handoff *schemas.Handoff
	Remarks []string
	// Transcriptions holds texts by the id of their file.
	Transcriptions map[string]string
	// Memo is nil unless SetMemo was called.
	Memo *[]byte
	// Heartbeat is the silence that ExpectHeartbeats named, or 0.
	Heartbeat time.Duration
}

// Interruption is why chatweir ended an attempt's context.
type Interruption int

// The reasons to end an attempt.
const (
	// NotInterrupted is also given when another node takes over, and then the same attempt comes again.
	NotInterrupted Interruption = iota
	// Unwanted means that the run is over, as after /stop. Work that goes on elsewhere should be cancelled.
	Unwanted
	// TimedOut means that the agent was silent for too long. A later attempt may follow.
	TimedOut
	// Stopping means that the service is stopping. A later attempt will follow.
	Stopping
)

type attemptKey struct{}

// WithAttempt returns a context in which [AttemptOf] finds attempt.
func WithAttempt(ctx context.Context, attempt *Attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, attempt)
}

// AttemptOf returns the attempt that Run's context belongs to. Given any other context, it returns one that nobody reads.
func AttemptOf(ctx context.Context) *Attempt {
	if attempt, ok := ctx.Value(attemptKey{}).(*Attempt); ok {
		return attempt
	}
	return new(Attempt)
}

// SaveCheckpoint returns once state is on disk. Call it before and after anything that must not be
// done twice. An empty state removes the checkpoint. After an error, end the run.
func (a *Attempt) SaveCheckpoint(state []byte) error {
	switch {
	case len(state) > MaxStateBytes:
		return ErrStateTooLarge
	case a.Store == nil:
		return nil
	}
	return a.Store(slices.Clone(state))
}

// SetMemo leaves state for the session's later runs. It is stored with the run's answer. An empty state removes the memo.
func (a *Attempt) SetMemo(state []byte) error {
	if len(state) > MaxStateBytes {
		return ErrStateTooLarge
	}
	a.change(func(r *Report) { r.Memo = new(slices.Clone(state)) })
	return nil
}

// AddUsage counts tokens, also those of an attempt that then fails.
func (a *Attempt) AddUsage(usage schemas.Usage) {
	a.change(func(r *Report) { r.Usage = r.Usage.Plus(usage) })
}

// AddStep adds a step to the run's trace.
func (a *Attempt) AddStep(step schemas.RunStep) {
	a.change(func(r *Report) {
		if len(r.Steps) < maxSteps {
			r.Steps = append(r.Steps, step)
		}
	})
}

// Remark adds a sentence for the operator to the trace and the log. It must hold no message text and no secret.
func (a *Attempt) Remark(sentence string) {
	a.change(func(r *Report) {
		if len(r.Remarks) < maxRemarks && !slices.Contains(r.Remarks, sentence) {
			r.Remarks = append(r.Remarks, sentence)
		}
	})
}

// MarkCutOff says that the answer ended before it was complete. chatweir shows that in the chat and the trace.
func (a *Attempt) MarkCutOff() { a.change(func(r *Report) { r.CutOff = true }) }

// HandOff asks for a person: once the run's answer is sent, the session is paused.
func (a *Attempt) HandOff(reason string) {
	a.change(func(r *Report) { r.Handoff = &schemas.Handoff{Reason: reason} })
}

// AddTranscription gives a file of the request its text, which joins the conversation and reaches later attempts.
func (a *Attempt) AddTranscription(mediaID, text string) {
	a.change(func(r *Report) {
		if r.Transcriptions == nil {
			r.Transcriptions = map[string]string{}
		}
		r.Transcriptions[mediaID] = text
	})
}

// ExpectHeartbeats says that, from the next piece that is streamed, this much silence means that the agent has died.
// It can shorten the time-out but not lengthen it.
func (a *Attempt) ExpectHeartbeats(silence time.Duration) {
	a.change(func(r *Report) { r.Heartbeat = silence })
}

// Interrupt is called by chatweir before it ends the attempt's context.
func (a *Attempt) Interrupt(why Interruption) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.interruption = why
}

// Interruption returns why the attempt's context has ended.
func (a *Attempt) Interruption() Interruption {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.interruption
}

// Report returns a copy of what has been reported so far.
func (a *Attempt) Report() Report {
	a.mu.Lock()
	defer a.mu.Unlock()
	report := a.report
	report.Steps, report.Remarks, report.Transcriptions = slices.Clone(report.Steps), slices.Clone(report.Remarks), maps.Clone(report.Transcriptions)
	return report
}

func (a *Attempt) change(change func(*Report)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.report)
}
