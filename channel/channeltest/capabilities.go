package channeltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

var errNoID = errors.New("send answered with no message id, so nothing can refer to the message")

func (s *suite) declared(context.Context) error {
	p := s.profile
	for _, c := range p.Capabilities {
		if !slices.Contains(schemas.Capabilities(), c) {
			return fmt.Errorf("%q is not one of %q", c, schemas.Capabilities())
		}
	}
	switch lacking := channel.Lacks(s.Adapter, p.Capabilities); {
	case s.Adapter == nil || s.To == "":
		return errors.New("the proofs need an adapter and a destination")
	case len(lacking) > 0:
		return fmt.Errorf("%q is declared, but the adapter has no method for it", lacking)
	case p.Markup != "" && !slices.Contains(markup.Dialects(), p.Markup):
		return fmt.Errorf("the markup %q is not one of %q", p.Markup, markup.Dialects())
	case p.IdempotentFor < 0 || p.MaxLength < 0 || p.Rate < 0 || p.LaneRate < 0 || p.Concurrency < 0:
		return errors.New("a limit in the profile is negative")
	}
	return nil
}

func (s *suite) replyTo(ctx context.Context) error {
	_, id, err := s.target(ctx)
	if err != nil {
		return err
	}
	if id == "" {
		return unverified(errNoID.Error()) // inbound messages may still have ids to anchor to
	}
	p := s.newPart()
	p.ReplyToID, p.Reply.ReplyToID = id, id
	shown, err := s.post(ctx, p)
	if err == nil && shown.ReplyToID != id {
		return fmt.Errorf("the part replies to %q, not %q", shown.ReplyToID, id)
	}
	return err
}

func (s *suite) thread(ctx context.Context) error {
	if s.ThreadID == "" {
		return unverified("no thread was given to post in")
	}
	p := s.newPart()
	p.ThreadID, p.Reply.ThreadID = s.ThreadID, s.ThreadID
	shown, err := s.post(ctx, p)
	if err == nil && shown.ThreadID != s.ThreadID {
		return fmt.Errorf("the part is in thread %q, not %q", shown.ThreadID, s.ThreadID)
	}
	return err
}

func (s *suite) silent(ctx context.Context) error {
	for _, silent := range []bool{true, false} {
		p := s.newPart()
		p.Silent = silent
		shown, err := s.post(ctx, p)
		if err != nil {
			return err
		}
		if shown.Silent != silent {
			return fmt.Errorf("a part with silent %t shows with silent %t", silent, shown.Silent)
		}
	}
	return nil
}

// typing doesn't ask that the sign goes at once: on most platforms it can only run out.
func (s *suite) typing(ctx context.Context) error {
	set := func(active bool) error {
		outcome, fault := guard(ctx, patience, func(ctx context.Context) error {
			return s.Adapter.(channel.Typer).Typing(ctx, schemas.Typing{To: s.To, Active: active})
		})
		if err := errors.Join(outcome, fault); err != nil {
			return fmt.Errorf("typing with active %t: %w", active, err)
		}
		return nil
	}
	if err := set(true); err != nil {
		return err
	}
	var seen error = unverified("the calls succeeded, but whether typing shows could not be seen")
	if s.Typing != nil {
		seen = eventually(ctx, func() error {
			if !s.Typing(s.To) {
				return errors.New("typing does not show")
			}
			return nil
		})
	}
	if err := set(false); err != nil {
		return err
	}
	return seen
}

func (s *suite) edit(ctx context.Context) error {
	first, id, err := s.target(ctx)
	if err != nil {
		return err
	}
	if id == "" {
		return errNoID
	}
	// A preview is edited several times, and a crash repeats the last edit.
	middle, final := s.newPart(), s.newPart()
	for i, p := range []markedPart{middle, final, final} {
		p.DeliveryID, p.MessageID = first.DeliveryID, id
		if _, err := succeed(ctx, []string{"edit", "a second edit", "an edit that changes nothing"}[i], s.Adapter.(channel.Editor).Edit, p.Part); err != nil {
			return err
		}
	}
	return s.see(ctx, func(shown []Message) error {
		switch edited := marked(shown, final.mark); {
		case len(edited) != 1:
			return fmt.Errorf("the new text shows %d times, not once", len(edited))
		case position(shown, first.mark) >= 0 || position(shown, middle.mark) >= 0:
			return errors.New("an earlier text still shows")
		case edited[0].ID != "" && edited[0].ID != id:
			return fmt.Errorf("the new text is in message %q, not %q", edited[0].ID, id)
		}
		return nil
	})
}

func (s *suite) remove(ctx context.Context) error {
	doomed, id, err := s.target(ctx)
	if err != nil {
		return err
	}
	if id == "" {
		return errNoID
	}
	kept, _, err := s.target(ctx)
	if err != nil {
		return err
	}
	p := s.newPart()
	p.DeliveryID, p.MessageID, p.Text = doomed.DeliveryID, id, ""
	remove := func(ctx context.Context, part schemas.Part) (channel.Result, error) {
		return channel.Result{}, s.Adapter.(channel.Deleter).Delete(ctx, part)
	}
	if _, err := succeed(ctx, "delete", remove, p.Part); err != nil {
		return err
	}
	return s.see(ctx, func(shown []Message) error {
		switch {
		case position(shown, doomed.mark) >= 0:
			return errors.New("the message still shows")
		case position(shown, kept.mark) < 0:
			return errors.New("another message was deleted")
		}
		return nil
	})
}

// settled is how long ago a reconciled part is said to have been tried first.
const settled = 5 * time.Minute

func (s *suite) lookFor(ctx context.Context, p markedPart) (answer, error) {
	p.FirstAttemptAt = time.Now().Add(-settled)
	a, err := once(ctx, patience, s.Adapter.(channel.Reconciler).Reconcile, p.Part)
	if a.absent || a.RetryAfterMS > 0 || a.Scope != "" { // the search itself was refused
		a.Status = schemas.AttemptUnknown
	}
	return a, err
}

// wantFound lets reconcile be unsure for a while about a visible part, but never wrong.
func (s *suite) wantFound(ctx context.Context, p markedPart, id string) (err error) {
	var a answer
	_ = eventually(ctx, func() error {
		if a, err = s.lookFor(ctx, p); err == nil && a.Status == schemas.AttemptUnknown {
			return errors.New("unsure")
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case a.Status != schemas.AttemptSent:
		return fmt.Errorf("reconcile answered %v for a part that was sent", a)
	case id != "" && a.id() != "" && !slices.Contains(a.MessageIDs, id):
		return fmt.Errorf("reconcile found message %q, not %q", a.id(), id)
	}
	return nil
}

func (s *suite) reconcile(ctx context.Context) error {
	sent, id, err := s.target(ctx)
	if err != nil {
		return err
	}
	if err := s.wantFound(ctx, sent, id); err != nil {
		return err
	}
	// The same text under another key: people do get the same reply twice.
	never := s.newPart()
	never.Text = sent.Text
	a, err := s.lookFor(ctx, never)
	if err != nil {
		return err
	}
	if a.Status != schemas.AttemptNotDispatched && a.Status != schemas.AttemptUnknown {
		return fmt.Errorf("reconcile answered %v for a key that was never sent", a)
	}
	if err := s.wantCount(ctx, sent.mark, 1, "reconcile"); err != nil && s.Visible != nil {
		return err
	}
	switch {
	case a.Status == schemas.AttemptUnknown:
		return unverified(fmt.Sprintf("reconcile finds a sent part, but answered %v for one that was never sent; such parts will be parked", a))
	case s.Visible == nil:
		return errBlind
	}
	return nil
}
