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
		d.begin(attempt{Work: reconcile, Part: d.Next, Started: at(f.started)})
		d.open().close(now, &o.ConnectorAnswer)
	}
	if f.work != reconcile && f.work != editPreview {
		d.Code, d.Error = o.Code, o.Error
	}

	refused := o.Status == schemas.AttemptNotDispatched
	wait := time.Duration(min(max(o.RetryAfterMS, 0), maxRetryAfter.Milliseconds())) * time.Millisecond
	if refused && o.Scope == schemas.ScopeAccount {
		a.down(tx, cmp.Or(o.Code, string(o.Status)), wait, f.probe)
		m.retry(tx, d, 0)
		return nil
	}
	if f.probe && o.Status != schemas.AttemptUnknown {
		a.up(tx)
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
	case o.Status == schemas.AttemptSent || o.Status == schemas.AttemptPartial:
		if f.work == postPreview && d.Doubt == nil {
			d.Preview.Shown = f.revision
		}
		return m.shown(tx, a, d, f.work, o)
	case o.Status == schemas.AttemptUnknown:
		d.suspect(made)
		return m.pursue(tx, a, d)
	case d.Doubt != nil: // this attempt shows nothing, but the earlier one still may
		d.Retries++
		d.Doubt.Refused = !refused
		return m.pursue(tx, a, d)
	case f.work == postPreview:
		d.Preview.Off, d.Preview.Posted = true, ""
		d.startPart()
	case f.work == editPart:
		d.Preview.Stale = true
	case o.Status == schemas.AttemptRejected:
		d.Dispatched = true
		return m.giveUp(tx, a, d, schemas.ReasonRejected)
	case o.Status == schemas.AttemptSuppressed:
		d.Next++
		d.startPart()
	default:
		if d.Retries++; d.exhausted(a) {
			return m.giveUp(tx, a, d, schemas.ReasonRetriesExhausted)
		}
		m.retry(tx, d, jitter(tx, a.pause(d.Retries-1)))
		return nil
	}
	return m.proceed(tx, a, d)
}

// exhausted reports whether the part has failed more often than the backoff has entries.
func (s *state) exhausted(a *account) bool { return s.Retries > len(a.settings.Delivery.Backoff) }

// startPart clears what belonged to the part before.
func (s *state) startPart() { s.Tries, s.Retries, s.Doubt, s.Torn = 0, 0, nil, false }

// shown follows an answer, to the call w or about it, that says something is visible.
func (m *machine) shown(tx step.Tx, a *account, d *delivery, w work, o *outcome) error {
	if m.taken(tx, a, d, w, o); o.Status == schemas.AttemptPartial && w != postPreview {
		return m.giveUp(tx, a, d, schemas.ReasonPartial)
	}
	return m.proceed(tx, a, d)
}

// taken records that the platform has all or some of a part, or the preview.
func (m *machine) taken(tx step.Tx, a *account, d *delivery, w work, o *outcome) {
	m.remember(tx, d, o.MessageIDs)
	d.Code, d.Error = o.Code, o.Error
	if w == postPreview {
		d.Preview.posted(o.MessageIDs)
		d.startPart()
		return
	}
	res := result{Part: d.Next, IDs: o.MessageIDs, Thread: o.ThreadID, Kind: o.kind, Anchored: d.anchored(a), At: at(tx.Now())}
	if w == editPart { // an edit may have an id of its own, but the message is the preview
		res.IDs = []string{d.Preview.MessageID}
	}
	if o.Text != "" || len(d.Media) > 0 {
		text, media := content(tx, d, d.Next)
		if o.Text != text && !d.Erased {
			res.Text = o.Text
		}
		if len(media) > 0 {
			res.Kind = cmp.Or(res.Kind, "media")
		}
	}
	addResult(tx, d, res)
	if d.Dispatched = true; o.Status == schemas.AttemptPartial {
		d.Doubt, d.Torn = nil, true
		return
	}
	if w == editPart {
		d.Preview = nil
	}
	d.Next++
	d.startPart()
}

// amend replaces the fields of the last result with those that its finalization set.
func (m *machine) amend(tx step.Tx, d *delivery, late *outcome) {
	if late.Status != schemas.AttemptSent {
		d.Code, d.Error = "finalization_failed", late.Error
	}
	res := &d.Results[len(d.Results)-1]
	if len(late.MessageIDs) > 0 {
		res.IDs = late.MessageIDs
		m.remember(tx, d, res.IDs)
	}
	res.Thread, res.Kind = cmp.Or(late.ThreadID, res.Thread), cmp.Or(late.kind, res.Kind)
	if !d.Erased {
		res.Text = cmp.Or(late.Text, res.Text)
	}
}

// remember lets [Sent] know our own messages when they come back. Ids may be
// unique only within a conversation, so they are kept under the destination,
// and under another name only if the plan says that it is the same place.
func (m *machine) remember(tx step.Tx, d *delivery, ids []string) {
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
			m.echoes.Put(tx, step.Key(d.Channel, d.Account, name, id), nil)
		}
	}
}
