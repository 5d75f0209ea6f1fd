package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// Texts up to these sizes, in bytes, are rendered inside the frame. Raw text is only split.
	shortText, shortRawText = 512, 8 << 10
	// While a hook fails, the pause before it is asked again doubles from the first to the last of these.
	firstHookPause, lastHookPause = 250 * time.Millisecond, 8 * time.Second
)

// decidingHooks are in the order that they run.
var decidingHooks = [...]schemas.Hook{schemas.HookReplyPayloadSending, schemas.HookMessageSending}

// nextHook returns the position of the deciding hook that the delivery must pass next.
func nextHook(a *account, d *delivery) (int, bool) {
	for i := d.Hooked; i < len(decidingHooks); i++ {
		if hook := decidingHooks[i]; a.hooks(hook) && (d.FromAgent || hook != schemas.HookReplyPayloadSending) {
			return i, true
		}
	}
	return 0, false
}

// prepare runs the hooks and renders the text. It reports whether the parts are ready now.
func (m *machine) prepare(tx step.Tx, a *account, d *delivery) (ready bool, err error) {
	if i, ok := nextHook(a, d); ok {
		m.ask(tx, a, d, i)
		return false, nil
	}
	if ended, err := m.dismiss(tx, a, d); ended {
		return false, err
	}
	dialect, text, length := a.settings.Delivery.Markup, d.Text, a.settings.Delivery.MaxLength
	if len(text) <= shortText || (dialect == markup.Raw && len(text) <= shortRawText) {
		chunks, failure := render(dialect, text, length)
		return m.split(tx, a, d, chunks, failure)
	}
	f := m.fly(tx, a, d, prepare)
	tx.Go(f.key, func(context.Context, func(step.Step) error) step.Step {
		chunks, failure := render(dialect, text, length)
		return m.landing(f, func(tx step.Tx, d *delivery) error {
			if d.revision() == f.revision {
				if ready, err := m.split(tx, a, d, chunks, failure); !ready {
					return err
				}
			}
			m.requeue(tx, d)
			return nil
		})
	})
	return false, nil
}

func render(dialect markup.Dialect, text string, length int) (chunks []string, err error) {
	err = step.Guard(func() error {
		chunks = markup.Parts(dialect, text, length)
		return nil
	})
	return chunks, err
}

// dismiss ends a delivery that is blank or needs a capability that the connector lacks, and reports whether it did.
func (m *machine) dismiss(tx step.Tx, a *account, d *delivery) (bool, error) {
	var lacking schemas.Capability
	switch {
	case len(d.Media) == 0 && strings.TrimSpace(d.Text) == "":
		return true, m.suppress(tx, a, d, schemas.ReasonEmpty)
	case d.Plan.ThreadID != "" && !a.can(schemas.CanThread):
		lacking = schemas.CanThread
	case len(d.Media) > 0 && !a.can(schemas.CanMedia):
		lacking = schemas.CanMedia
	default:
		return false, nil
	}
	d.Code, d.Error = string(lacking), "delivery.capabilities lacks "+string(lacking)
	return true, m.giveUp(tx, a, d, schemas.ReasonUnsupported)
}

// split fixes a delivery's parts, so that a new config can't change them half
// way. Media goes before the text, unless a preview already stands for the text's start.
func (m *machine) split(tx step.Tx, a *account, d *delivery, chunks []string, failure error) (ready bool, err error) {
	if failure != nil {
		d.Error = fit.Text(failure.Error(), maxErrorBytes)
		return false, m.giveUp(tx, a, d, schemas.ReasonInternalError)
	}
	if len(chunks)+len(d.Media) == 0 {
		return false, m.suppress(tx, a, d, schemas.ReasonEmpty)
	}
	if d.drafting() {
		chunks = chunks[:1]
	} else if d.Hooked = len(decidingHooks); d.Preview != nil && d.Preview.MessageID != "" {
		d.TextFirst, d.Preview.Stale = true, d.Preview.Stale || len(chunks) == 0
	}
	dropChunks(tx, d)
	d.Parts = len(chunks) + len(d.Media)
	if len(chunks) != 1 || chunks[0] != d.Text {
		for n, chunk := range chunks {
			tx.Set(chunkKey(d.id, n), []byte(chunk))
		}
		d.Chunks = len(chunks)
	}
	return true, nil
}

func (d *delivery) hookRequest() schemas.HookRequest {
	return schemas.HookRequest{
		DeliveryID: d.id, Channel: d.Channel, Account: d.Account, To: d.Plan.To, ThreadID: d.Plan.ThreadID,
		SessionKey: d.SessionKey, Text: d.Text, Payload: schemas.Payload{Media: d.Media}, ChannelContext: d.Context,
	}
}

// ask puts a delivery to the ith deciding hook.
func (m *machine) ask(tx step.Tx, a *account, d *delivery, i int) {
	hook, request := a.roster.Hooks.MessageSending, d.hookRequest()
	if decidingHooks[i] == schemas.HookReplyPayloadSending {
		hook = a.roster.Hooks.ReplyPayloadSending
	}
	f := m.fly(tx, a, d, prepare)
	answered := func(answer schemas.HookAnswer, failure error) step.Step {
		return m.landing(f, func(tx step.Tx, d *delivery) error { return m.obey(tx, a, d, i, answer, failure) })
	}
	limit(tx, f.key, tx.Now().Add(a.settings.Delivery.Timeout), answered(schemas.HookAnswer{}, errors.New("no answer in time")))
	tx.Go(f.key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		var answer schemas.HookAnswer
		failure := step.Guard(func() (err error) {
			answer, err = hook(ctx, request)
			return err
		})
		return answered(answer, failure)
	})
}

// obey carries out a hook's verdict. Without one the delivery waits, and uses no retry of its sends.
func (m *machine) obey(tx step.Tx, a *account, d *delivery, i int, answer schemas.HookAnswer, failure error) error {
	action := schemas.HookAction(strings.ToLower(strings.TrimSpace(string(answer.Action))))
	if failure == nil && action != schemas.HookAllow && action != schemas.HookRewrite && action != schemas.HookCancel && action != schemas.HookHold {
		failure = errors.New("the action is none of allow, rewrite, cancel and hold")
	}
	if failure != nil {
		d.Code, d.Error = "hook_failed", fit.Text(fmt.Sprintf("%s: %v", decidingHooks[i], failure), maxErrorBytes)
		if o := newOutcome(channel.Result{}, failure); o.Status == schemas.AttemptRejected { // waiting would only hold the lane up
			d.Code = cmp.Or(o.Code, d.Code)
			return m.giveUp(tx, a, d, schemas.ReasonRejected)
		}
		m.sleep(tx, d, tx.Now().Add(jitter(tx, min(firstHookPause<<min(d.Retries, 16), lastHookPause))))
		d.Retries++
		m.save(tx, d)
		return nil
	}
	d.Hooked, d.Retries, d.Code, d.Error = i+1, 0, "", ""
	switch action {
	case schemas.HookCancel:
		d.Hook = decidingHooks[i]
		return m.suppress(tx, a, d, schemas.ReasonCancelledByHook)
	case schemas.HookHold:
		d.Hook, d.Fresh = decidingHooks[i], 0
		m.leave(tx, d)
		m.become(tx, d, schemas.Held, schemas.ReasonHeldByHook)
		return nil
	case schemas.HookRewrite:
		d.Text = answer.Text
		m.saveBody(tx, d)
		if len(d.Media) == 0 && strings.TrimSpace(d.Text) == "" {
			d.Hook = decidingHooks[i]
			return m.suppress(tx, a, d, schemas.ReasonEmpty)
		}
	}
	m.requeue(tx, d)
	return nil
}
