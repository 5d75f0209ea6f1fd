package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
)

const (
	// maxRequestBytes leaves room for headers in a NATS message of 1 MiB.
	maxRequestBytes = 900 << 10
	// typingDelay spares the platform two calls for an answer that comes at once, and for a probe that fails at once.
	typingDelay = 300 * time.Millisecond
	// minHeartbeat is the shortest silence that an agent can ask to be given up after.
	minHeartbeat = time.Second
	// storeTries is how often a run is made whose files can't be stored.
	storeTries = 3
)

// The suffixes, after its id, of a run's wakes. Its time-out has none.
const (
	typingWake = "t"
	listenWake = "l"
	showWake   = "s"
)

// attempt is one call of an agent.
type attempt struct {
	// Attempt is what the agent reports through, and inflow where its deltas collect. The agent's goroutine touches nothing else.
	agents.Attempt
	inflow inflow

	agent  *roster.Agent
	number int
	load   *agentLoad
	call   queue.Call
	began  time.Time
	typing bool
	// taken is the part of the agent's report that the run has been given.
	taken agents.Report
}

// call is all that the effect of an attempt works with. It shares nothing with the machine that either of them changes.
type call struct {
	agent   *roster.Agent
	request *schemas.Context
	prompt  record.Prompt
	past    conversation.Past
	// store is nil if there is none, and replyAccount names the account that the answer's files are for.
	store        channel.FileStore
	replyAccount string
}

func (m *dispatcher) startAttempt(tx step.Tx, run *run, agent *roster.Agent, checkpoint *agentState) error {
	call, err := m.newCall(tx, run, agent)
	if err != nil {
		return err
	}
	memo, err := loadState(tx, memoPrefix+run.facts.SessionID)
	if err != nil {
		return err
	}
	load := m.load(agent.Name)
	attempt := &attempt{agent: agent, load: load, number: call.request.Attempt, began: tx.Now(), inflow: inflow{watched: true}}
	attempt.Checkpoint, attempt.Memo = checkpoint.of(agent), memo.of(agent)
	run.attempt, attempt.call = attempt, load.peer.Begin(tx)
	load.running++
	m.mu.Lock()
	m.running[run.lane] = run
	m.mu.Unlock()

	if m.canType(run) {
		tx.Wake(run.runID+typingWake, tx.Now().Add(typingDelay), m.stepOf(run, run.startTyping))
	}
	m.awaitAgent(tx, run, 0)
	m.listenSoon(tx, run)
	tx.Go(run.runID, func(ctx context.Context, post func(step.Step) error) step.Step {
		attempt.Store = func(state []byte) error {
			return post(m.stepOf(run, func(tx step.Tx) { m.saveCheckpoint(tx, run, state) }))
		}
		payloads, err := call.make(agents.WithAttempt(ctx, &attempt.Attempt), func(delta string) error {
			if unwatched, err := attempt.inflow.add(delta); err != nil || !unwatched {
				return cmp.Or(err, context.Cause(ctx))
			}
			return post(m.stepOf(run, func(tx step.Tx) { m.listen(tx, run) }))
		})
		if err != nil && ctx.Err() != nil {
			return nil // cancelled, or the service is stopping: no fault of the agent's
		}
		streamed, overflow := attempt.inflow.close()
		return m.stepOf(run, func(tx step.Tx) { m.answered(tx, run, streamed, payloads, cmp.Or(overflow, err)) })
	})
	return nil
}

func (m *dispatcher) newCall(r step.Reader, run *run, agent *roster.Agent) (*call, error) {
	request, err := run.event.FullContext()
	if err != nil {
		return nil, err
	}
	request.RunID, request.Attempt = run.runID, run.Failed+run.Stopped+1
	request.History, request.ChannelContext = slices.Clone(request.History), bytes.Clone(request.ChannelContext)
	if agent.Name != run.lane.Group {
		request.Agent = agent.Name
	}
	call := &call{agent: agent, request: request, prompt: *run.prompt, store: m.Roster.Load().Files, replyAccount: run.replyAccountName()}
	if agent.Exchanges > 0 {
		call.past, err = conversation.Before(r, request, run.event.Ref, agent.Exchanges, maxRequestBytes)
	}
	return call, err
}

// make completes the request, runs the agent, and stores the files of its answer.
func (c *call) make(ctx context.Context, stream agents.Stream) (payloads []schemas.Payload, err error) {
	defer c.agent.Use()()
	err = guard.Call(func() error {
		uploads := c.completeRequest()
		if payloads, err = c.agent.Runner.Run(ctx, c.request, stream); err != nil {
			return err
		}
		payloads, err = storeFiles(ctx, uploads, payloads)
		return err
	})
	return payloads, err
}

// completeRequest adds the transcript and the signed addresses, and cuts the request
// to its size. It returns where the answer's files go, or nil if there is no store.
func (c *call) completeRequest() (uploads channel.Files) {
	request := c.request
	var files channel.Files
	if c.store != nil {
		files = c.store.For(request.Channel, request.Account)
		uploads = c.store.For(request.Channel, c.replyAccount).Of(request.Conversation.ID, request.Sender.ID)
		request.UploadURL = uploads.UploadURL()
	}
	request.Media = channel.WithDownloadURLs(files, request.Media)
	request.Supplemental = conversation.WithDownloadURLs(files, request.Supplemental)
	request.Transcript = c.past.Transcript(c.store)
	limit := maxRequestBytes
	if limiter, ok := c.agent.Runner.(agents.Limiter); ok {
		limit = min(limit, limiter.MaxRequestBytes())
	}
	fit.Request(request, limit, func(history []schemas.HistoryEntry) string {
		c.prompt.SetHistory(history)
		return c.prompt.RenderBody(request.Channel)
	})
	return uploads
}

// storeFiles returns a copy of the payloads in which each file's data has become an id.
func storeFiles(ctx context.Context, into channel.Files, payloads []schemas.Payload) ([]schemas.Payload, error) {
	payloads = slices.Clone(payloads)
	for i := range payloads {
		media := channel.WithDownloadURLs(nil, payloads[i].Media) // an agent can't name a platform's handle
		if channel.NeedsStore(media) {
			if into == nil {
				return nil, errors.New("the answer has a file, and this service has no store for files")
			}
			var err error
			if media, err = channel.StoreFiles(ctx, into, media); err != nil {
				return nil, agents.RetryAtMost(storeTries, fmt.Errorf("store the answer's files: %w", err))
			}
		}
		payloads[i].Media = media
	}
	return payloads, nil
}

func (m *dispatcher) canType(run *run) bool {
	account := m.replyAccount(run)
	return account != nil && account.Delivery.Can(schemas.CanType)
}

func (run *run) startTyping(tx step.Tx) {
	run.attempt.typing = true
	if run.runID > string(tx.Get(lastTypistKey)) {
		tx.Set(lastTypistKey, []byte(run.runID))
	}
	run.emitInterim(tx, run.signal(record.StartTyping))
}

// awaitAgent starts the time-out afresh. heartbeat is the silence that the agent itself has named, or 0.
func (m *dispatcher) awaitAgent(tx step.Tx, run *run, heartbeat time.Duration) {
	agent := run.attempt.agent
	if heartbeat > 0 {
		heartbeat = max(heartbeat, minHeartbeat)
	}
	silence := min(agent.Timeout, cmp.Or(agent.Heartbeat, heartbeat, agent.Timeout))
	tx.Wake(run.runID, tx.Now().Add(silence), m.stepOf(run, func(tx step.Tx) {
		if !m.listen(tx, run) {
			m.takeReport(tx, run)
			m.attemptFailed(tx, run, &agents.RetryError{Err: timeoutError(silence)})
		}
	}))
}

// answered takes what the agent's Run returned.
func (m *dispatcher) answered(tx step.Tx, run *run, streamed string, payloads []schemas.Payload, err error) {
	attempt := run.attempt
	report := m.takeReport(tx, run)
	if err == nil {
		err = checkAnswer(payloads, len(run.channelContext()))
	}
	if err == nil || streamed != "" { // text shows that the agent is not away, even if no look has seen it
		attempt.load.peer.Answered(tx, attempt.call)
	}
	if err != nil {
		m.attemptFailed(tx, run, err)
		return
	}
	// The pause is committed before its news comes down the log, and a person may be answering already.
	if m.isPaused(tx, run) {
		m.cancel(tx, run, takenOverHint)
		return
	}
	m.complete(tx, run, run.stream.unsent(streamed, payloads), report)
}

// suspend ends an attempt whose run goes on later.
func (m *dispatcher) suspend(tx step.Tx, run *run, why agents.Interruption) {
	if run.attempt.typing {
		run.emitInterim(tx, run.signal(record.StopTyping))
	}
	m.release(tx, run, why)
}

// release forgets a run's attempt, if it has one. A rollback doesn't undo it,
// so nothing that can fail may follow it in Record or in a command.
func (m *dispatcher) release(tx step.Tx, run *run, why agents.Interruption) {
	if m.running[run.lane] != run {
		return
	}
	m.mu.Lock()
	delete(m.running, run.lane)
	m.mu.Unlock()
	attempt := run.attempt
	attempt.load.running--
	attempt.load.peer.Abandoned(attempt.call)
	attempt.Interrupt(why)
	tx.Cancel(run.runID)
	tx.Unwake(run.runID)
	tx.Unwake(run.runID + typingWake)
	tx.Unwake(run.runID + listenWake)
	if run.stream != nil {
		tx.Unwake(run.runID + showWake)
	}
}
