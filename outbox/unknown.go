package outbox

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	reconcileTries = 3
	// grace is how long after its deadline an abandoned send may still show up.
	grace = 2 * time.Second
)

// doubt is an attempt that may be visible. Only a receipt, a reconcile or an
// operator removes it: a later attempt that is refused proves nothing about this one.
type doubt struct {
	Work work `json:"w,omitempty"`
	// Since is when the first such attempt began, and Deadline when all were abandoned.
	Since    millis `json:"s"`
	Deadline millis `json:"d"`
	// Asked counts the reconciles that could not tell.
	Asked int `json:"a,omitempty"`
	// Refused is true once a resend was refused for good.
	Refused bool `json:"r,omitempty"`
	// Forced allows one more attempt without knowing, as an operator's --include-unknown does.
	Forced bool `json:"f,omitempty"`
}

// putInDoubt notes that an attempt ended unknown.
func (d *delivery) putInDoubt(made attempt) {
	since, deadline := made.Started, made.Deadline
	if d.Doubt != nil { // a resend's deadline can be the earlier, as when the window cut it short
		since, deadline = d.Doubt.Since, max(deadline, d.Doubt.Deadline)
	}
	d.Doubt = &doubt{Work: made.Work, Since: since, Deadline: deadline}
	d.Dispatched = d.Dispatched || made.Work != postPreview
	d.Retries++
}

// interrupt ends the attempt that a crash left open, and reports whether that put the delivery in doubt.
func (d *delivery) interrupt(now time.Time) bool {
	open := d.open()
	if open == nil {
		return false
	}
	made := *open
	open.close(now, &schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: "interrupted", Error: "chatweir stopped before the connector answered"})
	if made.Work.repeatable() {
		return false
	}
	d.Code, d.Error = open.Code, open.Error
	d.putInDoubt(made)
	return true
}

func (doubt *doubt) windowEnd(a *account) time.Time {
	return doubt.Since.time().Add(a.settings.Delivery.IdempotentFor)
}

// inWindow reports whether a resend at that time would still be deduplicated, with time left for it to arrive.
func (doubt *doubt) inWindow(a *account, when time.Time) bool {
	margin := min(a.settings.Delivery.IdempotentFor/10, a.settings.Delivery.Timeout)
	// A time before the attempt means that the clock went back, by who knows how much.
	return !when.Before(doubt.Since.time()) && when.Add(margin).Before(doubt.windowEnd(a))
}

func (d *delivery) reconcilable(a *account) bool {
	return d.Doubt != nil && d.Doubt.Asked < reconcileTries && a.can(schemas.CanReconcile)
}

// callForDoubt returns the call that can settle the delivery's doubt at that time, if there is one.
func (d *delivery) callForDoubt(a *account, when time.Time) (work, bool) {
	doubt := d.Doubt
	mayResend := !doubt.Refused && !d.exhausted(a) && !d.expired(a, when) && !d.discarded() && (doubt.Work != editPart || a.can(schemas.CanEdit))
	switch {
	case mayResend && doubt.inWindow(a, when):
		return doubt.Work, true
	case d.reconcilable(a):
		return reconcile, true
	}
	return doubt.Work, mayResend && (doubt.Forced || a.resendsUnknown())
}

// planForDoubt plans the next step about a doubt.
func (m *machine) planForDoubt(tx step.Tx, a *account, d *delivery) error {
	if d.reportSettlesDoubt() {
		return m.settleInLane(tx, a, d)
	}
	now, doubt := tx.Now(), d.Doubt
	w, ok := d.callForDoubt(a, now)
	var wait time.Duration
	switch {
	case !ok:
		return m.park(tx, a, d)
	case w != reconcile:
		wait = jitter(tx, a.pause(max(d.Retries-1, 0)))
		if a.away() {
			wait = min(wait, longestPauseWhileAway)
		}
		if doubt.inWindow(a, now) { // the backoff must not sit the window out
			wait = min(wait, doubt.windowEnd(a).Sub(now)/2)
		}
	case doubt.Asked > 0:
		wait = jitter(tx, a.pause(doubt.Asked-1))
		if doubt.Asked == reconcileTries-1 { // the last try is kept for when its answer can count
			wait = max(wait, doubt.certain().Sub(now))
		}
	}
	m.retry(tx, d, wait)
	return nil
}

// certain is the time from which a part that isn't there never will be.
func (doubt *doubt) certain() time.Time { return doubt.Deadline.time().Add(grace) }

// park leaves a doubt that nothing can settle to an operator.
func (m *machine) park(tx step.Tx, a *account, d *delivery) error {
	return m.giveUp(tx, a, d, schemas.ReasonUnconfirmed)
}

// reconciled follows the connector's word on a doubt.
func (m *machine) reconciled(tx step.Tx, f *flight, d *delivery, o *outcome) error {
	a, doubt := f.account, d.Doubt
	switch {
	case o.Status == schemas.AttemptSent || o.Status == schemas.AttemptPartial:
		return m.afterVisible(tx, a, d, doubt.Work, o)
	case o.Status != schemas.AttemptNotDispatched:
		doubt.Asked++
		return m.planForDoubt(tx, a, d)
	case f.started.Before(doubt.certain()): // the send may yet land
		m.retry(tx, d, doubt.certain().Sub(tx.Now()))
		return nil
	case doubt.Work == editPart:
		// An edit may leave no key to find. It is safe to repeat, but the doubt
		// stays, so that a refusal doesn't lead to a second message.
		doubt.Asked, doubt.Forced = reconcileTries, true
		return m.planForDoubt(tx, a, d)
	}
	d.Doubt = nil
	switch {
	case doubt.Work == postPreview:
		d.Preview.Posted = ""
		d.startPart()
	case doubt.Refused:
		return m.giveUp(tx, a, d, schemas.ReasonRejected)
	case d.exhausted(a):
		return m.giveUp(tx, a, d, schemas.ReasonRetriesExhausted)
	}
	return m.proceed(tx, a, d)
}
