package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// While a hook fails, the pause before it is asked again doubles from the first to the last of these.
	firstHookPause, lastHookPause = 250 * time.Millisecond, 8 * time.Second
	// maxAwaitingHook bounds an account's lanes that wait in memory for a hook. The others wait in the line.
	maxAwaitingHook = 1024
	// hookFailed is the code of a delivery that waits for a hook.
	hookFailed = "hook_failed"
)

// decidingHooks are in the order that they run.
var decidingHooks = [...]schemas.Hook{schemas.HookReplyPayloadSending, schemas.HookMessageSending}

var hookActions = []schemas.HookAction{schemas.HookAllow, schemas.HookRewrite, schemas.HookCancel, schemas.HookHold}

// nextHook returns the position of the deciding hook that the delivery must pass next.
func nextHook(a *account, d *delivery) (int, bool) {
	for i := d.Hooked; i < len(decidingHooks); i++ {
		if hook := decidingHooks[i]; a.hooks(hook) && (d.FromAgent || hook != schemas.HookReplyPayloadSending) {
			return i, true
		}
	}
	return 0, false
}

// hookPeer is a deciding hook, which all accounts share.
type hookPeer struct {
	queue.Peer
	// waiting has the deliveries that found it away. Their lanes stay taken, so waiting writes nothing.
	waiting []hookWaiter
}

type hookWaiter struct {
	id      string
	ticket  uint64
	account *account
}

// pumpHooks puts the lanes that wait for a hook back in line: one as the probe,
// or all once the hook is back or a reload may have taken it off their accounts.
func (m *machine) pumpHooks(tx step.Tx, reloaded bool) {
	for i := range m.hooks {
		hook := &m.hooks[i]
		for len(hook.waiting) > 0 && (reloaded || hook.Ready(tx, nil, nil)) {
			waiter := hook.waiting[0]
			hook.waiting = hook.waiting[1:]
			waiter.account.awaitingHook--
			d, _ := read(tx, waiter.id) // the review sets an unreadable row aside
			if !d.holds(waiter.ticket) {
				continue
			}
			m.lanes.Requeue(tx, d.lane())
			if hook.Holding() && !reloaded {
				// If this one makes no call, as when its account is paused, the next gets its turn.
				tx.Wake(hook.Key+" next", tx.Now().Add(time.Second), step.PumpAgain)
				break
			}
		}
	}
}

// hookRequest returns what a hook is told of a delivery. Its files get their addresses when the hook is called.
func (d *delivery) hookRequest() schemas.HookRequest {
	return schemas.HookRequest{
		DeliveryID: d.id, Channel: d.Channel, Account: d.Account, To: d.Plan.To, ThreadID: d.Plan.ThreadID,
		SessionKey: d.SessionKey, Text: d.Payload.Text, Payload: d.Payload, Author: d.author(), ChannelContext: d.Context,
	}
}

// askHook puts a delivery to the ith deciding hook, or makes it wait while that is away.
func (m *machine) askHook(tx step.Tx, a *account, d *delivery, i int) {
	peer := &m.hooks[i]
	if !peer.Ready(tx, nil, nil) {
		if d.Code != hookFailed {
			d.Code, d.Error = hookFailed, string(decidingHooks[i])+" is away"
			m.save(tx, d)
		}
		peer.waiting = append(peer.waiting, hookWaiter{d.id, d.Ticket, a})
		a.awaitingHook++
		return
	}
	hook, request := a.roster.Hooks.MessageSending, d.hookRequest()
	if decidingHooks[i] == schemas.HookReplyPayloadSending {
		hook = a.roster.Hooks.ReplyPayloadSending
	}
	files := filesOf(a.roster, d.Channel, cmp.Or(d.Origin, d.Account))
	f := m.startFlight(tx, a, d, prepare)
	f.peer, f.call = &peer.Peer, peer.Begin(tx)
	answered := func(answer schemas.HookAnswer, failure error) step.Step {
		return m.endFlight(f, func(tx step.Tx, d *delivery) error {
			action := schemas.HookAction(strings.ToLower(strings.TrimSpace(string(answer.Action))))
			if failure == nil && !slices.Contains(hookActions, action) {
				failure = errors.New("the action is none of allow, rewrite, cancel and hold")
			}
			if failure != nil {
				return m.afterHookFailure(tx, f, d, i, failure)
			}
			peer.Answered(tx, f.call)
			return m.applyVerdict(tx, a, d, i, action, answer.Text)
		})
	}
	setDeadline(tx, f.key, tx.Now().Add(a.settings.Delivery.Timeout), answered(schemas.HookAnswer{}, errors.New("no answer in time")))
	tx.Go(f.key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		var answer schemas.HookAnswer
		failure := guard.Call(func() (err error) {
			request.Media = channel.WithDownloadURLs(files, request.Media)
			answer, err = hook(ctx, request)
			return err
		})
		return answered(answer, failure)
	})
}

// afterHookFailure makes a delivery wait for a verdict. That uses no retry of its sends.
func (m *machine) afterHookFailure(tx step.Tx, f *flight, d *delivery, i int, cause error) error {
	d.Code, d.Error = hookFailed, fit.Text(fmt.Sprintf("%s: %v", decidingHooks[i], cause), maxErrorBytes)
	o := newOutcome(channel.Result{}, cause)
	if o.Status == schemas.AttemptRejected { // waiting would only hold the lane up
		d.Code = cmp.Or(o.Code, d.Code)
		return m.giveUp(tx, f.account, d, schemas.ReasonRejected)
	}
	failure := queue.Failure{Cause: withoutText(d, o.Error, "the hook failed"), Work: d.id}
	if d.Retries > 0 {
		failure.FirstFailed = d.Updated.time()
	}
	if o.absent {
		failure.Code = schemas.AwayAbsent
	}
	f.peer.Failed(tx, f.call, failure)
	var pause time.Duration
	if !f.peer.Holding() {
		pause = jitter(tx, min(firstHookPause<<min(d.Retries, 16), lastHookPause))
	}
	m.sleep(tx, d, tx.Now().Add(pause))
	d.Retries++
	m.save(tx, d)
	return nil
}

// applyVerdict carries out the answer of the ith deciding hook.
func (m *machine) applyVerdict(tx step.Tx, a *account, d *delivery, i int, action schemas.HookAction, text string) error {
	d.Hooked, d.Retries, d.Code, d.Error = i+1, 0, "", ""
	switch action {
	case schemas.HookCancel:
		d.Hook = decidingHooks[i]
		return m.suppress(tx, a, d, schemas.ReasonCancelledByHook)
	case schemas.HookHold:
		d.Hook, d.Fresh = decidingHooks[i], 0
		m.leaveLane(tx, d)
		m.setStatus(tx, d, schemas.Held, schemas.ReasonHeldByHook)
		return nil
	case schemas.HookRewrite:
		d.Payload.Text = text
		m.saveBody(tx, d)
		if d.Payload.Empty() {
			d.Hook = decidingHooks[i]
			return m.suppress(tx, a, d, schemas.ReasonEmpty)
		}
		feedChange(tx, d, "", &d.Payload)
	}
	m.requeue(tx, d)
	return nil
}
