package channeltest

import (
	"context"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

const noID = "send answered with no message id, so nothing can refer to the message"

func (s *suite) declared() {
	p := s.profile
	for _, c := range p.Capabilities {
		failIf(!slices.Contains(schemas.Capabilities(), c), "%q is not one of %q", c, schemas.Capabilities())
	}
	failIf(s.Adapter == nil || s.To == "", "the proofs need an adapter and a destination")
	lacking := channel.Lacks(s.Adapter, p.Capabilities)
	failIf(len(lacking) > 0, "%q is declared, but the adapter has no method for it", lacking)
	failIf(p.Markup != "" && !slices.Contains(markup.Dialects(), p.Markup), "the markup %q is not one of %q", p.Markup, markup.Dialects())
	failIf(p.IdempotentFor < 0 || p.MaxLength < 0 || p.Rate < 0 || p.LaneRate < 0 || p.Concurrency < 0, "a limit in the profile is negative")
}

func (s *suite) replyTo() {
	_, id := s.target()
	unverifiedIf(id == "", noID) // inbound messages may still have ids to anchor to
	p := s.newPart()
	p.ReplyToID, p.Reply.ReplyToID = id, id
	shown := s.post(p)
	failIf(shown.ReplyToID != id, "the part replies to %q, not %q", shown.ReplyToID, id)
}

func (s *suite) thread() {
	unverifiedIf(s.ThreadID == "", "no thread was given to post in")
	p := s.newPart()
	p.ThreadID, p.Reply.ThreadID = s.ThreadID, s.ThreadID
	shown := s.post(p)
	failIf(shown.ThreadID != s.ThreadID, "the part is in thread %q, not %q", shown.ThreadID, s.ThreadID)
}

func (s *suite) silent() {
	for _, silent := range []bool{true, false} {
		p := s.newPart()
		p.Silent = silent
		shown := s.post(p)
		failIf(shown.Silent != silent, "a part with silent %t shows with silent %t", silent, shown.Silent)
	}
}

// typing doesn't ask that the sign goes at once: on most platforms it can only run out.
func (s *suite) typing() {
	set := func(active bool) {
		err := s.guard(patience, func(ctx context.Context) error {
			return s.Adapter.(channel.Typer).Typing(ctx, schemas.Typing{To: s.To, Active: active})
		})
		failIf(err != nil, "typing with active %t: %v", active, err)
	}
	set(true)
	seen := s.Typing != nil && s.eventually(func() bool { return s.Typing(s.To) })
	set(false)
	unverifiedIf(s.Typing == nil, "the calls succeeded, but whether typing shows could not be seen")
	failIf(!seen, "typing does not show")
}

func (s *suite) edit() {
	first, id := s.target()
	failIf(id == "", noID)
	// A preview is edited several times, and a crash repeats the last edit.
	middle, final := s.newPart(), s.newPart()
	for i, p := range []markedPart{middle, final, final} {
		p.DeliveryID, p.MessageID = first.DeliveryID, id
		s.succeed([]string{"edit", "a second edit", "an edit that changes nothing"}[i], s.Adapter.(channel.Editor).Edit, p)
	}
	showsEarlier := func(shown []Message) bool { return shows(shown, first.mark) || shows(shown, middle.mark) }
	shown := s.see(func(shown []Message) bool { return len(marked(shown, final.mark)) == 1 && !showsEarlier(shown) })
	edited := marked(shown, final.mark)
	failIf(len(edited) != 1, "the new text shows %d times, not once", len(edited))
	failIf(showsEarlier(shown), "an earlier text still shows")
	failIf(edited[0].ID != "" && edited[0].ID != id, "the new text is in message %q, not %q", edited[0].ID, id)
}

func (s *suite) remove() {
	doomed, id := s.target()
	failIf(id == "", noID)
	kept, _ := s.target()
	p := s.newPart()
	p.DeliveryID, p.MessageID, p.Text = doomed.DeliveryID, id, ""
	s.succeed("delete", withoutResult(s.Adapter.(channel.Deleter).Delete), p)
	shown := s.see(func(shown []Message) bool { return !shows(shown, doomed.mark) && shows(shown, kept.mark) })
	failIf(shows(shown, doomed.mark), "the message still shows")
	failIf(!shows(shown, kept.mark), "another message was deleted")
}

// settled is how long ago a reconciled part is said to have been tried first.
const settled = 5 * time.Minute

func (s *suite) lookFor(p markedPart) answer {
	p.FirstAttemptAt = time.Now().Add(-settled)
	a := s.once(patience, s.Adapter.(channel.Reconciler).Reconcile, p.Part)
	if a.absent || a.RetryAfterMS > 0 || a.Scope != "" { // the search itself was refused
		a.Status = schemas.AttemptUnknown
	}
	return a
}

// wantFound lets reconcile be unsure for a while about a visible part, but never wrong.
func (s *suite) wantFound(p markedPart, id string) {
	var a answer
	s.eventually(func() bool {
		a = s.lookFor(p)
		return a.Status != schemas.AttemptUnknown
	})
	failIf(a.Status != schemas.AttemptSent, "reconcile answered %v for a part that was sent", a)
	failIf(id != "" && a.id() != "" && !slices.Contains(a.MessageIDs, id), "reconcile found message %q, not %q", a.id(), id)
}

func (s *suite) reconcile() {
	sent, id := s.target()
	s.wantFound(sent, id)
	// The same text under another key: people do get the same reply twice.
	never := s.newPart()
	never.Text = sent.Text
	a := s.lookFor(never)
	failIf(a.Status != schemas.AttemptNotDispatched && a.Status != schemas.AttemptUnknown, "reconcile answered %v for a key that was never sent", a)
	if s.Visible != nil {
		s.wantCount(sent.mark, 1, "reconcile")
	}
	unverifiedIf(a.Status == schemas.AttemptUnknown, "reconcile finds a sent part, but answered %v for one that was never sent; such parts will be parked", a)
	s.needToSee()
}
