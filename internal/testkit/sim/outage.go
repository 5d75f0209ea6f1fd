package sim

import (
	"cmp"
	"errors"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// The peers that can be away.
const (
	agentPeer     = "agent"
	connectorPeer = "connector"
	hookPeer      = "hook"
)

// symptom is how a peer that is down shows it.
type symptom string

const (
	nobodyThere symptom = "nobody is there"
	// refusing is a passing error from an agent, and not_dispatched from a connector.
	refusing symptom = "every call is refused"
	// doubtful is silence from an agent, and a bad gateway from a connector.
	doubtful symptom = "every call ends in doubt"
)

type outage struct {
	ends    time.Duration
	symptom symptom
}

func (w *world) beginOutage(peer string, shows symptom, length time.Duration) {
	w.inject(peer+" outage: "+string(shows), length)
	w.away[peer] = outage{ends: w.now + length, symptom: shows}
}

// symptomOf returns how a peer is failing now, or nothing if it is up.
func (w *world) symptomOf(peer string) symptom {
	if w.now < w.away[peer].ends {
		return w.away[peer].symptom
	}
	return ""
}

func (w *world) shortOutage() {
	peer, shows := pick(w, agentPeer, connectorPeer, hookPeer), pick(w, nobodyThere, nobodyThere, refusing, doubtful)
	w.beginOutage(peer, shows, w.between(0, 6*time.Second))
}

// planOutages is the plan of a run with the default retry_for, backoff and expire_after, in which
// nothing goes wrong but one long outage of the agent and one of the platform. It returns when they have ended.
func (w *world) planOutages() time.Duration {
	w.faultRate, w.onlyOutages = 0, true
	s := w.newSettings()
	s.attempts, s.concurrency, s.expireAfter, s.backoff = 0, 1, 24*time.Hour, "[1s, 5s, 25s, 2m, 10m]"
	w.load(s)
	w.boot(nil, 0)

	const span = 20 * time.Second
	for range 10 {
		w.after(w.between(0, span), nil, w.chat)
	}
	var longest time.Duration
	for _, peer := range []string{agentPeer, connectorPeer} {
		shows, length := pick(w, nobodyThere, refusing, doubtful), w.between(10*time.Second, time.Minute)
		switch {
		case shows == nobodyThere: // it is pinged every second, which makes a long one slow to simulate
		case peer == agentPeer:
			length = w.between(length, 10*time.Minute)
		default:
			length = w.between(length, 40*time.Minute)
		}
		longest = max(longest, length)
		w.after(w.between(0, span/2), nil, func() { w.beginOutage(peer, shows, length) })
	}
	return span + longest
}

// ping is a peer's answer to a ping, which shows only whether anybody is there.
func (w *world) ping(peer string) error {
	switch {
	case w.symptomOf(peer) != nobodyThere:
		return w.sleep(w.hop())
	case w.chance(0.5):
		return cmp.Or(w.hang(), errTimedOut)
	}
	return channel.ErrAbsent
}

// agentOutage returns how a run fails while the agent is down, or nil.
func (w *world) agentOutage() error {
	switch w.symptomOf(agentPeer) {
	case nobodyThere:
		return channel.ErrAbsent
	case refusing:
		return cmp.Or(w.sleep(w.hop()), agents.Retry(errors.New("overloaded")))
	case doubtful:
		return cmp.Or(w.hang(), errTimedOut)
	}
	return nil
}

// platformOutage returns how a connector's call fails while the platform is down, or nil.
func (w *world) platformOutage(op string) error {
	var failure error
	switch shows := w.symptomOf(connectorPeer); {
	case shows == "":
		return nil
	case shows == nobodyThere:
		return channel.ErrAbsent
	case shows == refusing && op != "reconcile": // there it would mean that the part is not visible
		failure = channel.NotDispatched("unreachable", nil)
	default:
		failure = channel.Unknown("bad_gateway", nil)
	}
	return cmp.Or(w.sleep(w.hop()), failure)
}

// maxInDoubt is how many calls in a row make an account away.
const maxInDoubt = 3

func (w *world) checkOutagesFailedNothing() {
	if !w.onlyOutages {
		return
	}
	for _, e := range w.events {
		if last := e.outcomes[len(e.outcomes)-1]; last.Outcome == schemas.EventError {
			w.violate(outlasted, "the run of %s failed: %s", last.MessageID, last.Error)
		}
	}
	inDoubt := map[string]int{}
	for _, d := range w.deliveries {
		switch d.status {
		case schemas.Failed, schemas.PartialFailed:
			if d.reason != schemas.ReasonUnsupported && d.reason != schemas.ReasonUnconfirmed {
				w.violate(outlasted, "the delivery %s is %s: %s", d.id, d.status, d.reason)
			}
		case schemas.Unknown:
			inDoubt[d.account]++
		}
	}
	for _, account := range []string{plainAccount, richAccount} {
		if inDoubt[account] > maxInDoubt {
			w.violate(outlasted, "one outage left %d deliveries of %s in doubt", inDoubt[account], account)
		}
	}
}
