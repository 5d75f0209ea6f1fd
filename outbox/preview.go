package outbox

import (
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// draftBytesPerUnit bounds a draft's text by the part limit: only its first part is ever shown.
const draftBytesPerUnit = 8

// preview is the one message that shows a reply while it is written.
//
// It belongs to the reply's own row, so its post is an attempt like any other:
// in lane order, within the limits, and in doubt after a crash. Between edits
// the row is out of its lane, so an open run holds up no other delivery.
type preview struct {
	// Open is true until the run delivers or discards.
	Open      bool   `json:"o,omitempty"`
	MessageID string `json:"m,omitempty"`
	// Posted is the text of the post, until it is known what became of that.
	Posted string `json:"t,omitempty"`
	// Revision counts the changes of the text, and Shown is the last that went out.
	Revision int `json:"r,omitempty"`
	Shown    int `json:"s,omitempty"`
	// UnansweredUntil is the latest deadline of the edits of drafts that have had no answer. Until it and its grace are over, one may still land.
	UnansweredUntil millis `json:"y,omitempty"`
	// Off is true once drafts are no longer shown.
	Off bool `json:"f,omitempty"`
	// Stale is true if the message can't become the first part, and goes once the reply is out.
	Stale bool `json:"x,omitempty"`
	// Discarded is the reason why nothing is delivered.
	Discarded string `json:"d,omitempty"`
}

func (s *state) drafting() bool  { return s.Preview != nil && s.Preview.Open }
func (s *state) discarded() bool { return s.Preview != nil && s.Preview.Discarded != "" }

func (s *state) revision() int {
	if s.Preview == nil {
		return 0
	}
	return s.Preview.Revision
}

// hasPreviewToDelete reports whether there is a preview to delete.
func (s *state) hasPreviewToDelete(a *account) bool {
	p := s.Preview
	return p != nil && p.MessageID != "" && (p.Stale || p.Discarded != "") && a.can(schemas.CanDelete)
}

func (p *preview) posted(ids []string) {
	if p.Posted = ""; len(ids) > 0 {
		p.MessageID = ids[0]
	} else {
		p.Off = true // there is nothing to edit it by
	}
}

// previews reports whether an account may show text that no hook has seen.
func previews(a *account) bool {
	return !a.removed && a.can(schemas.CanEdit) && !a.hooks(schemas.HookReplyPayloadSending) && !a.hooks(schemas.HookMessageSending)
}

// nextWork returns the call that a prepared delivery with no doubt makes next.
func (d *delivery) nextWork(a *account) work {
	switch p := d.Preview; {
	case d.Closes != "":
		return editButtons
	case !d.drafting() && !d.complete() && d.slot(d.Next).kind == reactionPart:
		return react
	case p == nil:
	case p.Open && p.MessageID == "":
		return postPreview
	case p.Open:
		return editPreview
	case d.complete():
		return dropPreview
	case p.MessageID == "" || p.Stale:
	case d.Next == 0 && a.can(schemas.CanEdit):
		return editPart
	default:
		p.Stale = true
	}
	return sendPart
}

// showPreview takes the text of a run so far. Texts that come faster than the edits replace each other.
func (m *machine) showPreview(tx step.Tx, draft *delivery) error {
	a := m.account(tx, draft.group())
	d, err := read(tx, draft.id)
	if err != nil || !previews(a) || draft.Plan.Handle != "" { // an answer by handle may get no id to edit it by
		return err
	}
	if length := a.settings.Delivery.MaxLength; length > 0 {
		draft.Payload.Text = fit.Text(draft.Payload.Text, draftBytesPerUnit*max(length, shortText))
	}
	draft.Payload = schemas.Payload{Text: draft.Payload.Text, Silent: draft.Payload.Silent}
	if d == nil {
		if m.admit(tx, a, channel.Live, draft) != nil { // the reply itself will be reported
			return nil
		}
		draft.Preview = &preview{Open: true, Revision: 1}
		return m.create(tx, a, draft, time.Time{})
	}
	if !d.drafting() || d.Preview.Off || d.Status.Ended() || d.Erased || d.Payload.Text == draft.Payload.Text {
		return nil
	}
	d.Payload.Text = draft.Payload.Text
	m.revise(tx, d)
	if !d.InLane {
		m.join(tx, d)
	}
	m.save(tx, d)
	return nil
}

// revise stores a changed body, to be rendered again.
func (m *machine) revise(tx step.Tx, d *delivery) {
	m.saveBody(tx, d)
	forgetParts(tx, d)
	d.Preview.Revision++
}

// finishPreview gives a previewed delivery its final payload. For any other known row the reply is a repeat.
func (m *machine) finishPreview(tx step.Tx, d, final *delivery) error {
	if !d.drafting() || d.Erased {
		if d.Status == schemas.Cancelled || d.Status == schemas.Suppressed { // the conversation has only now got its entry
			feedChange(tx, d, d.Status, nil)
		}
		return nil
	}
	final.Created = d.Created
	if final.lane() != d.lane() { // the row's place, and its preview, are where the draft went
		final.Account, final.Plan = d.Account, d.Plan
	}
	d.body = final.body
	m.revise(tx, d)
	m.closePreview(tx, d)
	return nil
}

func (m *machine) discardPreview(tx step.Tx, id string) error {
	d, err := read(tx, id)
	if d == nil || !d.drafting() {
		return err
	}
	d.Preview.Discarded = schemas.ReasonNoVisibleResult
	if d.Preview.MessageID == "" && d.Doubt == nil && d.open() == nil {
		return m.finish(tx, m.account(tx, d.group()), d)
	}
	m.closePreview(tx, d)
	return nil
}

func (m *machine) closePreview(tx step.Tx, d *delivery) {
	d.Preview.Open, d.Retries = false, 0
	if !d.InLane && d.Reason != schemas.ReasonCancelled && d.Reason != schemas.ReasonTakenOver {
		boot := d.Boot
		m.rejoin(tx, m.account(tx, d.group()), d)
		d.Boot = boot // it was admitted with its first draft
	}
	m.save(tx, d)
}

// suppress ends a delivery that has nothing to show, once its preview is gone.
func (m *machine) suppress(tx step.Tx, a *account, d *delivery, reason string) error {
	switch {
	case d.drafting(): // more text may come
		d.Preview.Shown = d.Preview.Revision
	case d.Preview != nil:
		d.Preview.Discarded = reason
	default:
		return m.end(tx, a, d, schemas.Suppressed, reason)
	}
	return m.proceed(tx, a, d)
}

// previewChanged follows the edit of a draft, or the deletion of a preview. Neither can fail the delivery.
func (m *machine) previewChanged(tx step.Tx, f *flight, d *delivery, o *outcome) error {
	a, p := f.account, d.Preview
	if f.work == editPreview {
		m.rememberEchoes(tx, d, o.MessageIDs, noPart)
		p.Shown, p.Off = f.revision, p.Off || o.Status == schemas.AttemptRejected
		return m.proceed(tx, a, d)
	}
	if o.Status == schemas.AttemptNotDispatched || o.Status == schemas.AttemptUnknown {
		if a.away() {
			m.retry(tx, d, a.pauseWhileAway(tx))
			return nil
		}
		// The lane waits behind it, so it gets only the first of the retries.
		d.Retries++
		if d.Retries == 1 && !d.exhausted(a) {
			m.retry(tx, d, jitter(tx, a.pause(0)))
			return nil
		}
	}
	if o.Status != schemas.AttemptSent {
		d.Code = "preview_left"
	}
	p.MessageID = ""
	return m.proceed(tx, a, d)
}
