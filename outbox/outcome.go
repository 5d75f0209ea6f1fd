package outbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// maxRetryAfter bounds the wait that a connector can ask for.
const maxRetryAfter = 30 * 24 * time.Hour

// conclude decides what follows from a connector's answer.
func (m *machine) conclude(tx step.Tx, f *flight, d *delivery, o *outcome) error {
	a, now := f.account, tx.Now()
	if d.Erased {
		o.Error = "" // a platform may quote the text
	}
	var made attempt
	if open := d.open(); open != nil {
		made = *open
		open.close(now, &o.ConnectorAnswer)
	} else if f.work == reconcile {
		d.begin(attempt{Work: reconcile, Part: d.Next, Started: toMillis(f.started)})
		d.open().close(now, &o.ConnectorAnswer)
	}
	if f.work != reconcile && f.work != editPreview {
		d.Code, d.Error = o.Code, o.Error
	}

	refused := o.Status == schemas.AttemptNotDispatched
	wait := o.wait()
	if refused && o.Scope == schemas.ScopeAccount {
		m.retry(tx, d, 0) // the whole account waits
		return nil
	}
	// A request to wait is about this call. From a reconcile, it says nothing of the part.
	if refused && wait > 0 {
		m.retry(tx, d, wait)
		return nil
	}

	switch {
	case f.work == reconcile:
		return m.reconciled(tx, f, d, o)
	case f.work == editPreview || f.work == dropPreview:
		return m.previewChanged(tx, f, d, o)
	case f.work.repeatable() && o.Status == schemas.AttemptUnknown:
		return m.retryPart(tx, a, d)
	case o.Status == schemas.AttemptSent || o.Status == schemas.AttemptPartial:
		if f.work == postPreview && d.Doubt == nil {
			d.Preview.Shown = f.revision
		}
		return m.afterVisible(tx, a, d, f.work, o)
	case o.Status == schemas.AttemptUnknown:
		d.putInDoubt(made)
		if a.away() && (d.Doubt.inWindow(a, now) || a.can(schemas.CanReconcile)) {
			d.Retries-- // an outage uses no retry, unless each resend could show
		}
		return m.planForDoubt(tx, a, d)
	case d.Doubt != nil: // this attempt shows nothing, but the earlier one still may
		if !a.away() {
			d.Retries++
		}
		d.Doubt.Refused = !refused
		return m.planForDoubt(tx, a, d)
	case f.work == postPreview:
		d.Preview.Off, d.Preview.Posted = true, ""
		d.startPart()
	case f.work == editPart && !refused:
		d.Preview.Stale = true
	case o.Status == schemas.AttemptRejected:
		d.Dispatched = d.Closes == ""
		goesOn := m.doWithout(tx, a, d, cmp.Or(o.Code, schemas.ReasonRejected))
		if !goesOn {
			return m.giveUp(tx, a, d, schemas.ReasonRejected)
		}
	case o.Status == schemas.AttemptSuppressed:
		d.nextPart()
	default:
		return m.retryPart(tx, a, d)
	}
	return m.proceed(tx, a, d)
}

// retryPart follows a failure that left nothing visible. While the account is away it uses no retry.
func (m *machine) retryPart(tx step.Tx, a *account, d *delivery) error {
	if a.away() {
		m.retry(tx, d, a.pauseWhileAway(tx))
		return nil
	}
	d.Retries++
	if !d.exhausted(a) {
		m.retry(tx, d, jitter(tx, a.pause(d.Retries-1)))
		return nil
	}
	if d.nextWork(a) == editPart { // the platform works, but won't take this edit
		d.Preview.Stale = true
		d.startPart()
		return m.proceed(tx, a, d)
	}
	if d.slot(d.Next).kind == textPart {
		return m.giveUp(tx, a, d, schemas.ReasonRetriesExhausted)
	}
	// A file or a reaction that keeps failing must not cost the text.
	goesOn := (d.Next+1 < d.Parts || d.Captioned) && m.doWithout(tx, a, d, cmp.Or(d.Code, schemas.ReasonRetriesExhausted))
	if !goesOn {
		return m.giveUp(tx, a, d, schemas.ReasonRetriesExhausted)
	}
	return m.proceed(tx, a, d)
}

// exhausted reports whether the part has failed more often than the backoff has entries.
func (s *state) exhausted(a *account) bool { return s.Retries > len(a.settings.Delivery.Backoff) }

// afterVisible follows an answer, to the call w or about it, that says something is visible.
func (m *machine) afterVisible(tx step.Tx, a *account, d *delivery, w work, o *outcome) error {
	m.recordVisible(tx, a, d, w, o)
	if o.Status == schemas.AttemptPartial && w != postPreview {
		return m.giveUp(tx, a, d, schemas.ReasonPartial)
	}
	return m.proceed(tx, a, d)
}

// recordVisible records that the platform has all or some of a part, or the preview.
func (m *machine) recordVisible(tx step.Tx, a *account, d *delivery, w work, o *outcome) {
	d.Code, d.Error = o.Code, o.Error
	if w == postPreview || w == editPart || w == editButtons {
		m.rememberEchoes(tx, d, o.MessageIDs, noPart)
	}
	if w == postPreview {
		d.Preview.posted(o.MessageIDs)
		d.startPart()
		return
	}
	res := result{Part: d.Next, IDs: o.MessageIDs, Thread: o.ThreadID, Kind: o.kind, Anchored: d.anchored(a), At: toMillis(tx.Now())}
	if w == editPart { // an edit may have an id of its own, but the message is the preview
		res.IDs = []string{d.Preview.MessageID}
	}
	if w != editButtons {
		m.rememberEchoes(tx, d, res.IDs, d.Next)
		noteButtons(tx, d, res.IDs)
	}
	if o.Text != "" || len(d.Payload.Media) > 0 {
		text, media := content(tx, d, d.Next)
		if o.Text != text && !d.Erased {
			res.Text = o.Text
		}
		if len(media) > 0 {
			res.Kind = cmp.Or(res.Kind, "media")
		}
	}
	addResult(tx, d, res)
	d.Dispatched = d.Closes == ""
	if o.Status == schemas.AttemptPartial {
		d.Doubt, d.PartlyVisible = nil, true
		return
	}
	if w == editPart {
		d.Preview = nil
	}
	d.nextPart()
}

// amend replaces the fields of the last result with those that its finalization set.
func (m *machine) amend(tx step.Tx, d *delivery, late *outcome) {
	if late.Status != schemas.AttemptSent {
		d.Code, d.Error = "finalization_failed", late.Error
	}
	res := &d.Results[len(d.Results)-1]
	if len(late.MessageIDs) > 0 {
		res.IDs = late.MessageIDs
		m.rememberEchoes(tx, d, res.IDs, res.Part)
	}
	res.Thread, res.Kind = cmp.Or(late.ThreadID, res.Thread), cmp.Or(late.kind, res.Kind)
	if !d.Erased {
		res.Text = cmp.Or(late.Text, res.Text)
	}
}

// noPart stands for the part of a preview or an edit, on which no report counts.
const noPart = -1

// rememberEchoes lets [Sent] know our own messages when they come back. Ids may be
// unique only within a conversation, so they are kept under the destination,
// and under another name only if the plan says that it is the same place.
// Each leads to the key of its part, for the platform's reports, of which one may be waiting.
func (m *machine) rememberEchoes(tx step.Tx, d *delivery, ids []string, part int) {
	var key []byte
	if part != noPart {
		key = []byte(d.key(sendPart, part))
	}
	plan := &d.Plan
	names := [...]string{plan.To, "", ""}
	if plan.Mode != schemas.ReplyDirect && plan.DeliveryTarget == "" && plan.ReplyTarget == "" {
		names[1] = plan.NativeChannelID
	}
	if plan.ThreadParentID != "" {
		names[2] = plan.ThreadID
	}
	for i, name := range names {
		if name == "" || slices.Contains(names[:i], name) {
			continue
		}
		for _, id := range ids {
			message := step.Key(d.Channel, d.Account, name, id)
			if part == noPart {
				key, _ = m.echoes.Get(tx, tx.Now(), message) // an edit of its buttons leaves a message the part that it was
			}
			m.echoes.Put(tx, message, key)
			if part == noPart {
				continue
			}
			if report := m.earlyReport(tx, message); report != nil {
				report.Part = part
				noteReach(tx, d, *report)
			}
		}
	}
}
