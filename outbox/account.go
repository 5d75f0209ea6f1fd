package outbox

import (
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxProbePause bounds how long an account stays down after it was mended.
	maxProbePause = time.Minute
	// catchUp is how late a paced send may be without delaying those after it.
	catchUp = 10 * time.Millisecond
	// maxTelling bounds an account's calls of message_sent and OnDelivered; sends wait behind them.
	maxTelling = 1024
)

// account is what decides whether an account's next call may start.
type account struct {
	group, channel, name string
	roster               *roster.Roster
	// settings are the last that were known, for the calls that outlive a removal. They may be nil while removed.
	settings *roster.Account
	removed  bool

	flying, telling int
	presence        queue.Presence
	// nextSend is when the rate allows a call, and nextTo when the lane rate allows one to a destination.
	nextSend time.Time
	nextTo   map[string]time.Time
	outage   *outage
	probing  bool
}

// outage is an answer that made the whole account wait. From Until on, one call at a time probes.
type outage struct {
	Code   string `json:"c,omitempty"`
	Until  millis `json:"u"`
	Probes int    `json:"p,omitempty"`
}

func (m *machine) account(tx step.Tx, group string) *account {
	a := m.accounts[group]
	if a == nil {
		a = &account{group: group, presence: queue.Presence{Key: "ping " + group}, nextTo: map[string]time.Time{}}
		a.channel, a.name, _ = strings.Cut(group, ".")
		a.outage, _ = step.Load[outage](tx, outagePrefix+group) // without it, the next answer starts another
		m.accounts[group] = a
	}
	if now := m.env.Roster.Load(); a.roster != now {
		settings := now.Account(a.channel, a.name)
		if a.outage != nil && settings != nil && a.settings != nil && !settings.SameAdapter(a.settings) {
			a.outage.Until = 0 // it may have a new token
		}
		if a.roster, a.removed = now, settings == nil; !a.removed {
			a.settings = settings
		}
	}
	return a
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
	if a.flying >= limits.Concurrency || a.telling >= maxTelling || (a.outage != nil && a.probing) {
		return false
	}
	var until time.Time
	if limits.Rate > 0 {
		if latest := tx.Now().Add(interval(limits.Rate)); a.nextSend.After(latest) { // the clock went back, or the rate up
			a.nextSend = latest
		}
		until = a.nextSend
	}
	if a.outage != nil && a.outage.Until.time().After(until) {
		until = a.outage.Until.time()
	}
	if until.After(tx.Now()) {
		tx.Wake("free "+a.group, until, pumpAgain)
		return false
	}
	return true
}

// pumpAgain is a wake that is only there for the Pump after it.
func pumpAgain(step.Tx) error { return nil }

func (a *account) pinger() channel.Pinger {
	pinger, _ := a.settings.Adapter.(channel.Pinger)
	return pinger
}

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

// down makes the whole account wait. Of the calls that were under way together, only the first lengthens the pause.
func (a *account) down(tx step.Tx, code string, wait time.Duration, probe bool) {
	if a.outage == nil {
		a.outage = new(outage)
	} else if probe {
		a.outage.Probes++
	} else if wait == 0 {
		return
	}
	if wait == 0 {
		wait = jitter(tx, min(a.pause(a.outage.Probes), maxProbePause))
	}
	a.outage.Code, a.outage.Until = code, max(a.outage.Until, notBefore(tx.Now().Add(wait)))
	step.Save(tx, outagePrefix+a.group, a.outage)
}

// up ends an outage.
func (a *account) up(tx step.Tx) {
	a.outage = nil
	tx.Delete(outagePrefix + a.group)
}

// forgetIdle drops what memory holds of the accounts that have nothing under way.
func (m *machine) forgetIdle(tx step.Tx) {
	for group, a := range m.accounts {
		if a.flying+a.telling+len(a.nextTo) == 0 && !a.nextSend.After(tx.Now()) && m.lanes.Len(tx, group) == 0 {
			delete(m.accounts, group)
		}
	}
}

func (a *account) resendsUnknown() bool { return a.settings.Delivery.OnUnknown == config.Resend }
