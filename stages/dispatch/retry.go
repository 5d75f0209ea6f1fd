package dispatch

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// The pause between a run's attempts doubles from the first to the last of these.
	firstBackoff, lastBackoff = 200 * time.Millisecond, 30 * time.Second
	maxCauseBytes             = 2048
)

// timeoutError is the silence after which an attempt was given up.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "the agent was silent for " + time.Duration(e).String() }

// attemptFailed tries the run again, gives it to the fallback, or fails it.
func (m *dispatcher) attemptFailed(tx step.Tx, run *run, err error) {
	attempt := run.attempt
	cause := fit.Text(fmt.Sprint(err), maxCauseBytes) // Sprint survives an Error method that panics
	if m.stopping {
		run.Stopped-- // markStopping counted this attempt, which has now ended by itself
	}
	if errors.Is(err, channel.ErrAbsent) && len(run.Deliveries) == 0 {
		attempt.load.peer.Failed(tx, attempt.call, queue.Failure{Code: schemas.AwayAbsent, Cause: run.withoutText(cause)})
		m.lanes.Requeue(tx, run.lane)
		m.suspend(tx, run, agents.NotInterrupted)
		return
	}
	if caught, ok := errors.AsType[*guard.PanicError](err); ok {
		m.Roster.Load().Log.Error("an agent panicked", "agent", attempt.agent.Name, "ref", run.event.Ref, "stack", string(caught.Stack))
	}
	passing, _ := errors.AsType[*agents.RetryError](err)
	_, timedOut := errors.AsType[timeoutError](err)
	canFallBack := attempt.agent.Name == run.lane.Group && m.fallbackOf(attempt.agent) != nil &&
		tx.Get(run.checkpointKey(run.event.Ref)) == nil // the fallback would do again what the checkpoint says is done
	run.tellPeer(tx, passing, cause, timedOut, canFallBack)

	run.Failed++
	run.Cause = cause
	if run.FirstFailed.IsZero() {
		run.FirstFailed = tx.Now()
	}
	if passing != nil && passing.Tries > 0 {
		run.Useless++
	}
	again := run.mayTryAgain(passing)
	switch {
	case len(run.Deliveries) > 0 || (!again && !canFallBack): // another attempt would repeat what has gone out
		m.fail(tx, run, schemas.ReasonAgentError, cause)
		return
	case !again:
		m.Roster.Load().Log.Warn("a run failed, and goes to the fallback", "agent", run.lane.Group, "ref", run.event.Ref)
		run.FellBackAfter, run.FirstFailed, run.Useless = run.Failed, time.Time{}, 0
		m.lanes.Requeue(tx, run.lane)
	case canFallBack && attempt.load.peer.Holding():
		m.lanes.Requeue(tx, run.lane)
	default:
		m.park(tx, run, run.backoff(tx, passing.After))
	}
	m.saveProgress(tx, run)
	if timedOut {
		m.suspend(tx, run, agents.TimedOut)
	} else {
		m.suspend(tx, run, agents.NotInterrupted)
	}
}

// tellPeer notes what a failed attempt shows about its agent. passing is nil for a failure for good.
func (run *run) tellPeer(tx step.Tx, passing *agents.RetryError, cause string, timedOut, canFallBack bool) {
	attempt, peer := run.attempt, &run.attempt.load.peer
	if passing == nil || passing.Tries > 0 {
		peer.Answered(tx, attempt.call)
		return
	}
	failure := queue.Failure{
		Cause: run.withoutText(cause), Wait: min(passing.After, attempt.agent.RetryFor), Work: run.runID, FirstFailed: run.FirstFailed,
	}
	if timedOut {
		failure.Code = schemas.AwayTimeout
	}
	if canFallBack { // nobody has to wait, so even one run that keeps failing may make the agent away
		failure.Work, failure.FirstFailed = "", time.Time{}
	}
	peer.Failed(tx, attempt.call, failure)
	if peer.Holding() && attempt.began.After(attempt.load.failingAt) {
		attempt.load.failingAt = attempt.began
	}
}

// mayTryAgain reports whether the agent of the attempt that has just failed gets another.
func (run *run) mayTryAgain(passing *agents.RetryError) bool {
	agent := run.attempt.agent
	switch {
	case passing == nil:
		return false
	case passing.Tries > 0 && run.Useless >= passing.Tries:
		return false
	case agent.Attempts > 0 && run.Failed-run.FellBackAfter >= agent.Attempts:
		return false
	}
	// Only an attempt that began after retry_for was over shows that the outage has outlasted it.
	return max(0, run.attempt.began.Sub(run.FirstFailed)) < agent.RetryFor
}

// backoff returns the pause before a run's next attempt. The last one is made as retry_for ends.
func (run *run) backoff(tx step.Tx, atLeast time.Duration) time.Duration {
	pause := min(firstBackoff<<min(run.Failed-run.FellBackAfter-1, 8), lastBackoff)
	pause -= time.Duration(tx.Rand().Int64N(int64(pause / 5)))
	left := run.FirstFailed.Add(run.attempt.agent.RetryFor).Sub(tx.Now())
	return min(max(pause, atLeast), max(0, left))
}

// withoutText makes an agent's error fit for the log, by taking out the message if it quotes that.
func (run *run) withoutText(cause string) string {
	const shortest = 4 // a shorter text is found in the error's own words
	for _, text := range [...]string{run.prompt.Text, run.prompt.TextForAgent()} {
		if len(text) >= shortest {
			cause = strings.ReplaceAll(cause, text, "[the message]")
		}
	}
	return cause
}
