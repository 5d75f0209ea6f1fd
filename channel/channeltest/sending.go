package channeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// position returns the index of the first message with the mark, or -1.
func position(shown []Message, mark string) int {
	return slices.IndexFunc(shown, func(m Message) bool { return strings.Contains(m.Text, mark) })
}

func (s *suite) ping(ctx context.Context) error {
	var outcome, fault error
	_ = eventually(ctx, func() error { // the adapter may still be connecting
		if outcome, fault = guard(ctx, time.Second, s.Adapter.(channel.Pinger).Ping); errors.Is(outcome, errors.ErrUnsupported) {
			return nil
		}
		return outcome
	})
	if errors.Is(outcome, errors.ErrUnsupported) {
		return unverified("nothing answers pings, so a connector that hangs will use up attempts")
	}
	return errors.Join(outcome, fault)
}

func (s *suite) probePostsNothing(ctx context.Context) error {
	shown, err := s.shownDuring(ctx, func() error {
		outcome, fault := guard(ctx, patience, s.Adapter.(channel.Prober).Probe)
		if errors.Is(outcome, errors.ErrUnsupported) {
			return unverified("it can't probe, so a reply will test whether the platform is back")
		}
		return errors.Join(outcome, fault)
	})
	if err == nil && len(shown) > 0 {
		return errors.New("the probe posted a message")
	}
	return err
}

func (s *suite) plainSend(ctx context.Context) error {
	const beyondASCII = "ünï 日本 🚀"
	p := s.newPart()
	p.Text = s.render(p.mark + " " + beyondASCII)
	a, err := s.send(ctx, p)
	if err != nil {
		return err
	}
	shown, err := s.find(ctx, p.mark)
	switch {
	case err != nil:
		return err
	case strings.Contains(p.Text, beyondASCII) && !strings.Contains(shown.Text, beyondASCII):
		return fmt.Errorf("the part %q shows as %q", p.Text, shown.Text)
	case shown.ID != "" && a.id() != "" && !slices.Contains(a.MessageIDs, shown.ID):
		return fmt.Errorf("send answered with id %q, but the message has %q", a.id(), shown.ID)
	}
	return s.wantCount(ctx, p.mark, 1, "one send")
}

// parts catches an adapter that deduplicates by delivery or by text instead of by key.
func (s *suite) parts(ctx context.Context) error {
	first, twin, last := s.newPart(), s.newPart(), s.newPart()
	twin.Text = first.Text
	var ids []string
	for i, p := range []markedPart{first, twin, last} {
		p.DeliveryID, p.Part.Part, p.Parts = first.DeliveryID, i, 3
		a, err := s.send(ctx, p)
		if err != nil {
			return err
		}
		if a.id() != "" && slices.Contains(ids, a.id()) {
			return fmt.Errorf("two parts with different keys got the same id %q", a.id())
		}
		ids = append(ids, a.id())
	}
	return s.see(ctx, func(shown []Message) error {
		end := position(shown, last.mark)
		if end < 0 || len(marked(shown[:end], first.mark)) != 2 || len(marked(shown, first.mark)) != 2 {
			return errors.New("three parts do not show once each and in order")
		}
		return nil
	})
}

func (s *suite) longest(ctx context.Context) error {
	p := s.newPart()
	// One long word fills a part to the limit. A platform may wrap it, so only the letter is counted.
	const letter = "Q"
	p.Text = s.render(p.mark + strings.Repeat(letter, min(cmp.Or(s.profile.MaxLength, defaultMaxLength), schemas.MaxReplyBytes)))
	shown, err := s.post(ctx, p)
	if got, want := strings.Count(shown.Text, letter), strings.Count(p.Text, letter); err == nil && got < want {
		return fmt.Errorf("a part of %d units lost %d of them", markup.Length(p.Text), want-got)
	}
	return err
}

func (s *suite) idempotency(ctx context.Context) error {
	p := s.newPart()
	first, err := s.send(ctx, p)
	if err != nil {
		return err
	}
	p.Attempt++
	second, err := s.send(ctx, p)
	if err != nil {
		return fmt.Errorf("under the same key, %w", err)
	}
	if first.id() != "" && second.id() != "" && first.id() != second.id() {
		return fmt.Errorf("the same key made two messages, %q and %q", first.id(), second.id())
	}
	return s.wantCount(ctx, p.mark, 1, "two sends under one key")
}

func (s *suite) rejected(ctx context.Context) error {
	if s.RejectedTo == "" {
		return unverified("no destination was given that the platform refuses")
	}
	p := s.newPart()
	p.To, p.Reply.To = s.RejectedTo, s.RejectedTo
	a, err := attempt(ctx, patience, s.Adapter.Send, p.Part)
	if err == nil && a.Status != schemas.AttemptRejected {
		return fmt.Errorf("send answered %v, not rejected", a)
	}
	return err
}

func (s *suite) deadline(ctx context.Context) error {
	p := s.newPart()
	p.Deadline = time.Now().Add(-time.Minute)
	// A Go adapter is told by its context. Ending that of a remote one would keep the part from it.
	var limit time.Duration
	if _, ok := s.Adapter.(interface{ InAnotherProcess() }); ok {
		limit = shortPatience
	}
	a, err := once(ctx, limit, s.Adapter.Send, p.Part)
	if err != nil {
		return err
	}
	if a.Status != schemas.AttemptNotDispatched && a.Status != schemas.AttemptUnknown {
		return fmt.Errorf("send answered %v after its deadline, not not_dispatched", a)
	}
	return s.wantCount(ctx, p.mark, 0, "a send past its deadline")
}

func (s *suite) admission(phase channel.Phase) func(context.Context) error {
	return func(ctx context.Context) error {
		admitter, ok := s.Adapter.(channel.Admitter)
		if !ok {
			return fmt.Errorf("the adapter has no Admit to refuse %q", s.DeniedTo)
		}
		admit := func(to string) (refusal, fault error) {
			return guard(ctx, 0, func(context.Context) error {
				return admitter.Admit(phase, channel.Destination{Channel: testChannel, Account: testAccount, To: to})
			})
		}
		if err := errors.Join(admit(s.To)); err != nil {
			return fmt.Errorf("%q was not admitted: %w", s.To, err)
		}
		if s.DeniedTo == "" {
			return unverified("no destination was given that admission refuses")
		}
		refusal, fault := admit(s.DeniedTo)
		if refusal == nil && fault == nil {
			return fmt.Errorf("%q was admitted", s.DeniedTo)
		}
		return fault
	}
}

// lostAnswer then settles the attempt in each way that the outbox may.
func (s *suite) lostAnswer(ctx context.Context) error {
	if s.LoseNextAnswer == nil {
		return unverified("there is no way to make the platform lose an answer")
	}
	p := s.newPart()
	s.LoseNextAnswer()
	a, err := once(ctx, shortPatience, s.Adapter.Send, p.Part)
	if err != nil {
		return err
	}
	if a.Status != schemas.AttemptUnknown && a.Status != schemas.AttemptSent { // it may have found out by other means
		return fmt.Errorf("send answered %v for a part that the platform took", a)
	}
	shown, err := s.find(ctx, p.mark)
	if err != nil && s.Visible != nil {
		return err
	}
	if s.can(schemas.CanReconcile) {
		if err := s.wantFound(ctx, p, shown.ID); err != nil {
			return err
		}
	}
	if s.profile.IdempotentFor > 0 {
		p.Attempt++
		if _, err := s.send(ctx, p); err != nil {
			return fmt.Errorf("under the same key, %w", err)
		}
	}
	return s.wantCount(ctx, p.mark, 1, "a lost answer")
}
