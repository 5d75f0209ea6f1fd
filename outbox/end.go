package outbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

// finish ends a delivery that has no part left to send.
func (m *machine) finish(tx step.Tx, a *account, d *delivery) error {
	switch {
	case d.visible():
		return m.end(tx, a, d, schemas.Sent, "")
	case d.discarded() && d.Preview.Discarded == schemas.ReasonTakenOver:
		return m.end(tx, a, d, schemas.Cancelled, schemas.ReasonTakenOver)
	case len(d.LeftOut) > 0:
		return m.failAsLeftOut(tx, a, d)
	case d.discarded():
		return m.end(tx, a, d, schemas.Suppressed, d.Preview.Discarded)
	}
	return m.end(tx, a, d, schemas.Suppressed, schemas.ReasonNoVisibleResult)
}

// giveUp ends a delivery that can't go on, with the status that is true of what may be visible.
func (m *machine) giveUp(tx step.Tx, a *account, d *delivery, reason string) error {
	rejected := reason == schemas.ReasonAdmissionRejected
	switch {
	case d.Closes != "": // nobody could do anything about it, and a late click is refused
		return m.end(tx, a, d, schemas.Suppressed, schemas.ReasonButtonsLeft)
	case d.drafting() && !rejected && reason != schemas.ReasonExpired: // only the preview is lost
		d.Preview.Off = true
		return m.proceed(tx, a, d)
	case d.complete(): // only a preview was left to remove
		return m.finish(tx, a, d)
	case d.Doubt != nil && !rejected:
		return m.end(tx, a, d, schemas.Unknown, reason)
	case d.visible():
		return m.end(tx, a, d, schemas.PartialFailed, reason)
	}
	return m.end(tx, a, d, schemas.Failed, reason)
}

// end gives a delivery its last status, and tells everyone who is owed that.
func (m *machine) end(tx step.Tx, a *account, d *delivery, status schemas.DeliveryStatus, reason string) error {
	m.leaveLane(tx, d)
	d.Status, d.Reason = status, reason
	if status == schemas.Sent && reason != schemas.ReasonResolved {
		d.markUndelivered()
	}
	if d.Dispatched {
		d.Dispatched = false
		if err := m.notifyListeners(tx, a, d); err != nil {
			return err
		}
	}
	if d.InJob {
		d.InJob = false
		countEnd(tx, d)
	}
	if err := m.replaceButtons(tx, a, d); err != nil {
		return err
	}
	feedEnd(tx, d)
	d.Boot, d.Expires, d.Fresh = 0, 0, 0
	if settled(status) {
		dropChunks(tx, d)
		d.Hooked, d.Preview = 0, nil
		m.expireLate(tx, d)
	}
	m.setStatus(tx, d, status, d.Reason)
	return nil
}

// notifyListeners publishes message_sent and then calls OnDelivered. They follow the
// commit of the end and are not stored, so a crash can lose them but not repeat them.
func (m *machine) notifyListeners(tx step.Tx, a *account, d *delivery) error {
	if a.settings == nil {
		return nil
	}
	var listeners []func(context.Context, schemas.MessageSent)
	if a.hooks(schemas.HookMessageSent) {
		listeners = append(listeners, a.roster.Hooks.MessageSent)
	}
	if observer, ok := a.settings.Adapter.(channel.DeliveryObserver); ok {
		listeners = append(listeners, observer.OnDelivered)
	}
	if len(listeners) == 0 {
		return nil
	}
	sent, err := messageSent(tx, d)
	if err != nil {
		return err
	}

	// After a rollback the effect is gone and the wake isn't, so the count still comes down.
	key, log, files := m.effectKey(), a.roster.Log, filesOf(a.roster, d.Channel, cmp.Or(d.Origin, d.Account))
	done := func(tx step.Tx) error {
		tx.Unwake(key)
		a.notifying--
		return nil
	}
	a.notifying++
	setDeadline(tx, key, tx.Now().Add(a.settings.Delivery.Timeout), done)
	tx.Go(key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		sent.Media = channel.WithDownloadURLs(files, sent.Media)
		for _, listener := range listeners {
			panicked := guard.Call(func() error {
				listener(ctx, sent)
				return nil
			})
			if panicked != nil {
				log.Error("message_sent or OnDelivered panicked", "delivery_id", sent.DeliveryID)
			}
		}
		return done
	})
	return nil
}

// messageSent describes an ended delivery. Its text and media are what is visible; if nothing is, what was tried.
func messageSent(r step.Reader, d *delivery) (schemas.MessageSent, error) {
	sent := schemas.MessageSent{HookRequest: d.hookRequest(), Success: d.Status == schemas.Sent, Status: d.Status, Code: d.Code}
	all, err := results(r, d)
	if len(all) == 0 {
		return sent, err
	}
	var texts []string
	sent.Media = nil
	for i, res := range all {
		if i+1 < len(all) && all[i+1].Part == res.Part { // a partly visible part that was sent again
			continue
		}
		text, media := content(r, d, res.Part)
		text = cmp.Or(res.Text, text)
		if text != "" {
			texts = append(texts, text)
		}
		sent.Media = append(sent.Media, media...)
	}
	sent.Text, sent.Receipt = strings.Join(texts, "\n"), receipt(&d.Plan, all)
	sent.Payload.Text = sent.Text
	sent.MessageID = sent.Receipt.PrimaryPlatformMessageID
	return sent, nil
}

// receipt returns the receipt of some results, or nil if there are none.
func receipt(plan *schemas.ReplyPlan, all []result) *schemas.Receipt {
	if len(all) == 0 {
		return nil
	}
	var replyTo string
	parts := make([]channel.Result, len(all))
	for i, res := range all {
		parts[i] = channel.Result{MessageIDs: res.IDs, ThreadID: res.Thread, Kind: cmp.Or(res.Kind, "text")}
		if res.Anchored {
			replyTo = plan.ReplyToID
		}
	}
	return new(channel.NewReceipt(parts, plan.ThreadID, replyTo, all[len(all)-1].At.time()))
}
