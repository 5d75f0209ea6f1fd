package outbox

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// longestPauseWhileAway bounds, with its jitter, how long a delivery goes on waiting once its account is back.
	longestPauseWhileAway = 25 * time.Second
	// catchUp is how late a paced send may be without delaying those after it.
	catchUp = 10 * time.Millisecond
	// maxNotifying bounds an account's calls of message_sent and OnDelivered; sends wait behind them.
	maxNotifying = 1024
)

// account is what decides whether an account's next call may start.
type account struct {
	group, channel, name string
	roster               *roster.Roster
	// settings are the last that were known, for the calls that outlive a removal. They may be nil while removed.
	settings *roster.Account
	removed  bool

	flying, notifying int
	// awaitingHook counts its lanes that wait for a hook that is away.
	awaitingHook int
	// nextSend is when the rate allows a call, and nextTo when the lane rate allows one to a destination.
	nextSend time.Time
	nextTo   map[string]time.Time

	peer queue.Peer
	// failing is true if the last call that told anything about the platform failed.
	failing bool
	// suspected is true from a failure of the account's receiver until a probe has ended, and testing while that runs.
	suspected, testing bool
	// stored is what the state says of the peer. Its Code is empty if it says nothing.
	stored outage
}

// outage is the stored form of an account that is away, so that a restart neither probes it early nor counts its failures anew.
type outage struct {
	Code  string `json:"c,omitempty"`
	Cause string `json:"e,omitempty"`
	Since millis `json:"s,omitempty"`
	// Until is when the next probe is due.
	Until    millis `json:"u"`
	Failures int    `json:"p,omitempty"`
}

func (m *machine) account(tx step.Tx, group string) *account {
	current := m.env.Roster.Load()
	a := m.accounts[group]
	if a == nil {
		a = &account{group: group, nextTo: map[string]time.Time{}}
		a.channel, a.name, _ = strings.Cut(group, ".")
		a.peer = queue.Peer{Key: "peer " + group, Log: current.Log.With("channel", a.channel, "account", a.name)}
		a.resumeOutage(tx)
		m.accounts[group] = a
	}
	if a.roster == current {
		return a
	}
	settings := current.Account(a.channel, a.name)
	if settings != nil && a.settings != nil && !settings.SameAdapter(a.settings) {
		a.peer.ProbeNow() // it may have a new token
	}
	a.roster, a.removed = current, settings == nil
	if !a.removed {
		a.settings = settings
	}
	return a
}

func (a *account) resumeOutage(tx step.Tx) {
	stored, _ := step.Load[outage](tx, outagePrefix+a.group) // without it, the next failures start another
	if stored == nil {
		return
	}
	a.stored = *stored
	if stored.Code != schemas.AwayAbsent { // absence shows at once, and costs nothing to find
		since := cmp.Or(stored.Since, toMillis(tx.Now()))
		a.peer.Resume(tx, schemas.Away{Code: stored.Code, Cause: stored.Cause, Since: since.time(), Failures: stored.Failures}, stored.Until.time())
	}
}

// storeOutage brings the state into line with the peer.
func (a *account) storeOutage(tx step.Tx) {
	var now outage
	if away := a.peer.Away(); away != nil {
		now = outage{Code: away.Code, Since: toMillis(away.Since)}
		if away.Code != schemas.AwayAbsent { // which is probed too often to store each time
			now.Cause, now.Failures = away.Cause, away.Failures
			if a.peer.Holding() {
				now.Until = notBefore(a.peer.NextProbe())
			}
		}
	}
	switch {
	case now == a.stored:
	case now.Code == "":
		tx.Delete(outagePrefix + a.group)
	default:
		step.Save(tx, outagePrefix+a.group, &now)
	}
	a.stored = now
}

// away reports whether failures are now the platform's, and so use up no delivery's retries.
func (a *account) away() bool { return a.peer.Away() != nil }

// pauseWhileAway returns how long a delivery that failed while its account is away waits by itself.
func (a *account) pauseWhileAway(tx step.Tx) time.Duration {
	if a.peer.Holding() { // the whole account waits
		return 0
	}
	return jitter(tx, min(time.Second<<min(a.peer.Away().Failures, 10)/8, longestPauseWhileAway))
}

// noteAnswer tells the peer what a call has shown of the platform.
func (a *account) noteAnswer(tx step.Tx, f *flight, d *delivery, o *outcome) {
	failure := queue.Failure{Code: o.Code, Cause: withoutText(d, o.Error, cmp.Or(o.Code, string(o.Status)))}
	notDispatched, wasAbsent := o.Status == schemas.AttemptNotDispatched, a.away() && a.peer.Away().Code == schemas.AwayAbsent
	failed := true
	switch {
	case o.absent:
		failure.Code = schemas.AwayAbsent
	case notDispatched && o.Scope == schemas.ScopeAccount:
		failure.WholePeer, failure.Wait = true, o.wait()
	case o.timedOut:
		failure.Code = schemas.AwayTimeout
	case f.work == reconcile && o.Status == schemas.AttemptUnknown && a.checker() != nil:
		// The search may have met the same outage. If so, the probes keep its last try for afterwards.
	case f.work == reconcile && !wasAbsent: // a search that works says nothing about sends
		return
	case f.work == reconcile:
		failed = false
	case notDispatched && o.wait() == 0:
		failure.Work, failure.FirstFailed = d.id, d.lastFailure()
	default:
		failed = o.Status == schemas.AttemptUnknown
	}
	if failed {
		a.peer.Failed(tx, f.call, failure)
	} else {
		a.peer.Answered(tx, f.call)
	}
	a.failing, a.suspected = failed, a.suspected && (failed || a.testing)
	a.storeOutage(tx)
}

// withoutText returns a cause that may be logged: the error, unless that is empty or quotes the delivery's text.
func withoutText(d *delivery, cause, substitute string) string {
	const shortestQuote = 8
	start := fit.Text(d.Payload.Text, 2*shortestQuote)
	if cause == "" || d.Erased || (len(start) >= shortestQuote && strings.Contains(cause, start)) {
		return substitute
	}
	return cause
}

// lastFailure returns when the latest attempt of part Next ended, or zero if none has.
func (s *state) lastFailure() time.Time {
	for _, made := range slices.Backward(s.Attempts) {
		if made.Status == schemas.AttemptNotDispatched && made.Part == s.Next {
			return made.Ended.time()
		}
	}
	return time.Time{}
}

func (a *account) can(c schemas.Capability) bool {
	return a.settings != nil && a.settings.Delivery.Can(c)
}

func (a *account) hooks(hook schemas.Hook) bool { return slices.Contains(a.settings.Hooks, hook) }

// pause returns the nth wait of the backoff, from 0, or its last.
func (a *account) pause(n int) time.Duration {
	if backoff := a.settings.Delivery.Backoff; len(backoff) > 0 {
		return backoff[min(n, len(backoff)-1)]
	}
	return time.Second
}

// jitter moves a wait by up to 20% either way.
func jitter(tx step.Tx, wait time.Duration) time.Duration {
	return time.Duration(float64(wait) * (0.8 + 0.4*tx.Rand().Float64()))
}

// interval is the time between calls at a rate.
func interval(rate float64) time.Duration {
	return time.Duration(min(float64(time.Second)/rate, float64(365*24*time.Hour)))
}

// free reports whether the account's own limits allow one more call. If only time is lacking, it sets a wake.
func (a *account) free(tx step.Tx) bool {
	limits := &a.settings.Delivery
	if a.flying >= limits.Concurrency || a.notifying >= maxNotifying || a.awaitingHook >= maxAwaitingHook {
		return false
	}
	var until time.Time
	if limits.Rate > 0 {
		if latest := tx.Now().Add(interval(limits.Rate)); a.nextSend.After(latest) { // the clock went back, or the rate up
			a.nextSend = latest
		}
		until = a.nextSend
	}
	if until.After(tx.Now()) {
		tx.Wake("free "+a.group, until, step.PumpAgain)
		return false
	}
	return true
}

// ready reports whether the platform can be given a call. Asking may start a ping or a probe.
func (a *account) ready(tx step.Tx) bool {
	if a.suspected && !a.peer.Holding() {
		a.testSuspicion(tx)
		return false
	}
	pinger, _ := a.settings.Adapter.(channel.Pinger)
	var checker channel.Checker
	if a.peer.Holding() {
		checker = a.checker()
	}
	return a.peer.Ready(tx, pinger, checker)
}

// checker returns the adapter's call that posts nothing, or nil if it has none.
func (a *account) checker() channel.Checker {
	if prober, ok := a.settings.Adapter.(channel.Prober); ok {
		return probe{prober}
	}
	checker, _ := a.settings.Adapter.(channel.Checker)
	return checker
}

// probe is the check that a peer makes before it lets a reply try a platform that was away.
type probe struct{ prober channel.Prober }

func (p probe) Check(ctx context.Context) error { return p.prober.Probe(ctx) }

// spend counts a call against both rates. Neither saves up for a burst, so a restart causes none.
func (a *account) spend(tx step.Tx, to string) {
	limits, now := &a.settings.Delivery, tx.Now()
	if limits.Rate > 0 {
		if now.Sub(a.nextSend) > catchUp {
			a.nextSend = now
		}
		a.nextSend = a.nextSend.Add(interval(limits.Rate))
	}
	if limits.LaneRate > 0 {
		a.nextTo[to] = now.Add(interval(limits.LaneRate))
		tx.Wake("to "+a.group+" "+to, a.nextTo[to], func(step.Tx) error { delete(a.nextTo, to); return nil })
	}
}

// forgetIdle drops what memory holds of the accounts that have nothing under way.
func (m *machine) forgetIdle(tx step.Tx) {
	for group, a := range m.accounts {
		if a.flying+a.notifying+a.awaitingHook+len(a.nextTo) == 0 && !a.failing && !a.suspected && !a.nextSend.After(tx.Now()) && m.lanes.Len(tx, group) == 0 {
			delete(m.accounts, group)
		}
	}
}

func (a *account) resendsUnknown() bool { return a.settings.Delivery.OnUnknown == config.Resend }
