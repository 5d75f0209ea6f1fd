package sim

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// grace is how long after its deadline a send may still become visible.
const grace = 2 * time.Second

// fate is what becomes of one call of the connector.
type fate string

const (
	taken         fate = "sent"
	slow          fate = "slow"
	finalized     fate = "sent, with a finalization"
	noID          fate = "sent, with no id"
	partial       fate = "partial"
	answerLost    fate = "the answer is lost"
	landsLate     fate = "lands after its time-out"
	requestLost   fate = "the request is lost"
	notDispatched fate = "not_dispatched"
	rateLimited   fate = "retry_after"
	accountDown   fate = "the account is down"
	rejected      fate = "rejected"
	suppressed    fate = "suppressed"
)

var mishaps = []fate{
	slow, finalized, noID, partial, answerLost, landsLate, requestLost,
	notDispatched, rateLimited, accountDown, rejected, suppressed,
}

// connector is an account's adapter. It misbehaves in every way that its contract allows.
type connector struct {
	*platform
	account string
}

// request is a call on its way to the platform.
type request struct {
	schemas.Part
	op, account string
	fate        fate
	// made is the true time at which its deadline was set.
	made time.Duration
}

func (r *request) String() string { return r.op + " " + r.Key }

func (c *connector) Ping(context.Context) error { return c.ping(connectorPeer) }

// Check is the call that posts nothing.
func (c *connector) Check(context.Context) error {
	return cmp.Or(c.platformOutage("check"), c.sleep(c.hop()))
}

func (c *connector) Send(_ context.Context, part schemas.Part) (channel.Result, error) {
	return c.call("send", part, c.post)
}

func (c *connector) Edit(_ context.Context, part schemas.Part) (channel.Result, error) {
	return c.call("edit", part, c.edit)
}

func (c *connector) Delete(_ context.Context, part schemas.Part) error {
	_, err := c.call("delete", part, c.remove)
	return err
}

func (c *connector) Reconcile(_ context.Context, part schemas.Part) (channel.Result, error) {
	return c.call("reconcile", part, c.search)
}

func (c *connector) Typing(_ context.Context, typing schemas.Typing) error {
	if c.calls++; typing.To == watchedGroup {
		c.violate(unseen, "typing shows in a group that is only observed")
	}
	return c.ping(connectorPeer)
}

// call draws a call's fate, and unless that keeps it from the platform, has apply carry it out there.
func (c *connector) call(op string, part schemas.Part, apply func(*request) (channel.Result, error)) (channel.Result, error) {
	w, p := c.world, c.current
	c.calls++
	r := &request{Part: part, op: op, account: c.account, fate: taken, made: p.born}
	if err := w.platformOutage(op); err != nil {
		if w.symptomOf(connectorPeer) == refusing && !w.onlyOutages { // a short backoff runs out before the account is away
			c.noteRefused(r)
		}
		return channel.Result{}, err
	}
	w.say("%s calls %s (attempt %d) to %s: %q", p.node, r, part.Attempt, part.To, part.Text)
	if op == "send" || op == "edit" {
		w.checkOffered(r)
		w.files.checkStillStored(r.String(), r.Media)
	}
	if w.faulty(0.65) {
		r.fate = pick(w, w.mishaps...)
		if op != "send" && (r.fate == partial || r.fate == noID || r.fate == suppressed) {
			r.fate = slow
		}
		if op == "reconcile" && r.fate == notDispatched { // which would be a lie
			r.fate = requestLost
		}
		w.inject(op+": "+string(r.fate), r)
	}
	if result, refused, err := c.refuse(r); refused {
		return result, cmp.Or(w.sleep(w.hop()), err)
	}

	travel := w.hop()
	if r.fate == slow {
		travel = w.between(0, 6*time.Second)
	}
	result, err := channel.Result{}, errTimedOut
	w.later(travel, func() { // it arrives even if its sender has died
		if r.fate != requestLost && w.peak(r.made).Before(r.Deadline) {
			result, err = apply(r)
		}
	})
	if gone := cmp.Or(p.node.reach(inCall, record.Outbox), w.sleep(travel+w.hop())); gone != nil {
		return channel.Result{}, gone
	}
	switch {
	case r.fate == answerLost || r.fate == requestLost || r.fate == landsLate:
		return channel.Result{}, c.silence()
	case r.fate == finalized && err == nil:
		result.Finalization = func(context.Context) (channel.Result, error) {
			return channel.Result{}, cmp.Or(w.sleep(w.between(0, 2*time.Second)), pick(w, nil, errTimedOut))
		}
	}
	return result, err
}

// refuse gives the answers that leave the platform as it is.
func (c *connector) refuse(r *request) (result channel.Result, refused bool, err error) {
	switch d := c.delivery(r.DeliveryID); r.fate {
	case notDispatched:
		err = channel.NotDispatched("unreachable", nil)
	case rateLimited:
		err = channel.RateLimited(c.between(time.Millisecond, 3*time.Second), nil)
	case accountDown:
		err = channel.AccountDown("revoked", nil)
	case rejected:
		err = channel.Rejected("forbidden", nil)
	case suppressed:
		result.Suppressed, d.withheld = true, append(d.withheld, words(r.Text, r.Media)...)
	default:
		return result, false, nil
	}
	c.noteRefused(r)
	return result, true, err
}

// noteRefused remembers a preview whose last edit was refused. Its text is then sent anew, and the preview deleted.
func (c *connector) noteRefused(r *request) {
	if r.op == "edit" && r.Key == firstKey(r.DeliveryID) {
		c.delivery(r.DeliveryID).uneditable = true
	}
}

// silence is how a call ends whose answer never comes.
func (c *connector) silence() error {
	switch c.random.IntN(4) {
	case 0:
		return errors.New("connection reset")
	case 1:
		return channel.Unknown("bad_gateway", nil)
	case 2:
		panic("the adapter broke")
	}
	return cmp.Or(c.hang(), errTimedOut)
}

// richConnector adds the callbacks that take events out of their stages' flow.
type richConnector struct{ connector }

func (c *richConnector) callback() error {
	if !c.faulty(0.06) {
		return c.sleep(c.between(0, 20*time.Millisecond))
	}
	if c.inject("callback fails", name(richAccount)); c.chance(0.2) {
		return cmp.Or(c.hang(), errTimedOut)
	}
	return errors.New("broken")
}

func (c *richConnector) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	events := make([]schemas.Event, 1)
	return events, cmp.Or(codec.Unmarshal(raw.Data, &events[0]), c.callback())
}

func (c *richConnector) Classify(_ context.Context, _ schemas.Event, class channel.Class) (channel.Class, error) {
	return class, c.callback()
}

func (c *richConnector) Preflight(_ context.Context, event schemas.Event) (schemas.Event, error) {
	return event, c.callback()
}

func (c *richConnector) Resolve(_ context.Context, _ schemas.Event, decided channel.Resolution) (channel.Resolution, error) {
	return decided, c.callback()
}

func (c *richConnector) OnFinalize(_ context.Context, outcome schemas.Trace) {
	c.event(outcome.Ref).calledBack = true
}
