package channeltest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

func (s *suite) ping() {
	var err error
	s.eventually(func() bool { // the adapter may still be connecting
		err = s.guard(time.Second, s.Adapter.(channel.Pinger).Ping)
		unverifiedIf(errors.Is(err, errors.ErrUnsupported), "nothing answers pings, so a connector that hangs will use up attempts")
		return err == nil
	})
	failOn(err)
}

func (s *suite) probePostsNothing() {
	shown := s.shownDuring(func() {
		err := s.guard(patience, s.Adapter.(channel.Prober).Probe)
		unverifiedIf(errors.Is(err, errors.ErrUnsupported), "it can't probe, so a reply will test whether the platform is back")
		failOn(err)
	})
	failIf(len(shown) > 0, "the probe posted a message")
}

func (s *suite) plainSend() {
	const beyondASCII = "ünï 日本 🚀"
	p := s.newPart()
	p.Text = s.render(p.mark + " " + beyondASCII)
	a := s.send(p)
	shown := s.find(p.mark)
	failIf(strings.Contains(p.Text, beyondASCII) && !strings.Contains(shown.Text, beyondASCII), "the part %q shows as %q", p.Text, shown.Text)
	failIf(shown.ID != "" && a.id() != "" && !slices.Contains(a.MessageIDs, shown.ID), "send answered with id %q, but the message has %q", a.id(), shown.ID)
	s.wantCount(p.mark, 1, "one send")
}

// parts catches an adapter that deduplicates by delivery or by text instead of by key.
func (s *suite) parts() {
	first, twin, last := s.newPart(), s.newPart(), s.newPart()
	twin.Text = first.Text
	var ids []string
	for i, p := range []markedPart{first, twin, last} {
		p.DeliveryID, p.Part.Part, p.Parts = first.DeliveryID, i, 3
		id := s.send(p).id()
		failIf(id != "" && slices.Contains(ids, id), "two parts with different keys got the same id %q", id)
		ids = append(ids, id)
	}
	s.mustSee("three parts do not show once each and in order", func(shown []Message) bool {
		end := position(shown, last.mark)
		return end >= 0 && len(marked(shown[:end], first.mark)) == 2 && len(marked(shown, first.mark)) == 2
	})
}

func (s *suite) longest() {
	p := s.newPart()
	// One long word fills a part to the limit. A platform may wrap it, so only the letter is counted.
	const letter = "Q"
	p.Text = s.render(p.mark + strings.Repeat(letter, min(cmp.Or(s.profile.MaxLength, defaultMaxLength), schemas.MaxReplyBytes)))
	shown := s.post(p)
	lost := strings.Count(p.Text, letter) - strings.Count(shown.Text, letter)
	failIf(lost > 0, "a part of %d units lost %d of them", markup.Length(p.Text), lost)
}

func (s *suite) idempotency() {
	p := s.newPart()
	first := s.send(p).id()
	second := s.resend(p).id()
	failIf(first != "" && second != "" && first != second, "the same key made two messages, %q and %q", first, second)
	s.wantCount(p.mark, 1, "two sends under one key")
}

func (s *suite) rejected() {
	unverifiedIf(s.RejectedTo == "", "no destination was given that the platform refuses")
	p := s.newPart()
	p.To, p.Reply.To = s.RejectedTo, s.RejectedTo
	a := s.attempt(s.Adapter.Send, p.Part)
	failIf(a.Status != schemas.AttemptRejected, "send answered %v, not rejected", a)
}

func (s *suite) deadline() {
	p := s.newPart()
	p.Deadline = time.Now().Add(-time.Minute)
	// A Go adapter is told by its context. Ending that of a remote one would keep the part from it.
	var limit time.Duration
	if _, ok := s.Adapter.(interface{ InAnotherProcess() }); ok {
		limit = shortPatience
	}
	a := s.once(limit, s.Adapter.Send, p.Part)
	failIf(a.Status != schemas.AttemptNotDispatched && a.Status != schemas.AttemptUnknown, "send answered %v after its deadline, not not_dispatched", a)
	s.wantCount(p.mark, 0, "a send past its deadline")
}

func (s *suite) admission(phase channel.Phase) func() {
	return func() {
		admitter, ok := s.Adapter.(channel.Admitter)
		failIf(!ok, "the adapter has no Admit to refuse %q", s.DeniedTo)
		admit := func(to string) error {
			return s.guard(0, func(context.Context) error {
				return admitter.Admit(phase, channel.Destination{Channel: testChannel, Account: testAccount, To: to})
			})
		}
		refusal := admit(s.To)
		failIf(refusal != nil, "%q was not admitted: %v", s.To, refusal)
		unverifiedIf(s.DeniedTo == "", "no destination was given that admission refuses")
		refusal = admit(s.DeniedTo)
		failIf(refusal == nil, "%q was admitted", s.DeniedTo)
	}
}

// lostAnswer then settles the attempt in each way that the outbox may.
func (s *suite) lostAnswer() {
	unverifiedIf(s.LoseNextAnswer == nil, "there is no way to make the platform lose an answer")
	p := s.newPart()
	s.LoseNextAnswer()
	a := s.once(shortPatience, s.Adapter.Send, p.Part)
	// The adapter may have found out by other means that the part was sent.
	failIf(a.Status != schemas.AttemptUnknown && a.Status != schemas.AttemptSent, "send answered %v for a part that the platform took", a)
	var shown Message
	if s.Visible != nil {
		shown = s.find(p.mark)
	}
	if s.can(schemas.CanReconcile) {
		s.wantFound(p, shown.ID)
	}
	if s.profile.IdempotentFor > 0 {
		s.resend(p)
	}
	s.wantCount(p.mark, 1, "a lost answer")
}
