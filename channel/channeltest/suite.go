package channeltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// patience is how long a call may take, and how long the far side may lag.
	patience = 15 * time.Second
	// shortPatience is for a call that may rightly get no answer.
	shortPatience = 3 * time.Second
	// grace is how long a call may go on after its context has ended.
	grace = 5 * time.Second
	// defaultMaxLength is that of an account which sets none.
	defaultMaxLength = 4000
)

type suite struct {
	Config
	profile channel.Profile
}

func newSuite(c Config) *suite {
	s := &suite{Config: c}
	if c.Profile != nil {
		s.profile = *c.Profile
	} else if profiler, ok := c.Adapter.(channel.Profiler); ok {
		s.profile = profiler.Profile()
	}
	return s
}

// markedPart is a part whose text holds a mark that no other message has.
type markedPart struct {
	schemas.Part
	mark string
}

// newMark has only letters and digits, which no markup changes.
func newMark() string { return "cw" + strings.ToLower(rand.Text()[:10]) }

func (s *suite) newPart() markedPart {
	p := markedPart{mark: newMark(), Part: schemas.Part{
		DeliveryID: uuid.NewString(), Parts: 1, Key: uuid.NewString(), Attempt: 1, To: s.To, Reply: schemas.ReplyPlan{To: s.To},
	}}
	p.Text = s.render(p.mark + " is a chatweir check")
	return p
}

// render returns the first part that the outbox would make of text.
func (s *suite) render(text string) string {
	return markup.Parts(s.profile.Markup, text, cmp.Or(s.profile.MaxLength, defaultMaxLength))[0]
}

// guard gives fn a context that ends after limit, and survives its panic or its hang.
func guard(ctx context.Context, limit time.Duration, fn func(context.Context) error) (outcome, fault error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	returned, panicked := make(chan error, 1), make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				panicked <- fmt.Errorf("the adapter panicked: %v", value)
			}
		}()
		returned <- fn(ctx)
	}()
	select {
	case outcome = <-returned:
		return outcome, nil
	case fault = <-panicked:
		return nil, fault
	case <-time.After(limit + grace):
		return nil, fmt.Errorf("the call was still running %v after its context ended", grace)
	}
}

type op func(context.Context, schemas.Part) (channel.Result, error)

// answer is an op's outcome as the outbox would read it.
type answer struct {
	schemas.ConnectorAnswer
	absent bool
}

func (a answer) String() string {
	text := string(a.Status)
	if detail := strings.Trim(a.Code+": "+a.Error, ": "); detail != "" {
		text += " (" + detail + ")"
	}
	return text
}

func (a answer) id() string {
	if len(a.MessageIDs) == 0 {
		return ""
	}
	return a.MessageIDs[0]
}

// once makes one attempt, with its late finalization if it has one.
func once(ctx context.Context, limit time.Duration, call op, part schemas.Part) (answer, error) {
	if part.Deadline.IsZero() {
		part.Deadline = time.Now().Add(limit)
	}
	var result channel.Result
	outcome, fault := guard(ctx, limit, func(ctx context.Context) (err error) {
		if result, err = call(ctx, part); err != nil || result.Finalization == nil {
			return err
		}
		// A finalization that fails leaves the early receipt standing.
		if late, err := result.Finalization(ctx); err == nil && len(late.MessageIDs) > 0 {
			result.MessageIDs = late.MessageIDs
		}
		return nil
	})
	if fault != nil {
		return answer{}, fault
	}
	return answer{channel.Answer(result, outcome), errors.Is(outcome, channel.ErrAbsent)}, nil
}

// attempt tries again after not_dispatched, as the outbox does, so that a rate limit fails no proof.
func attempt(ctx context.Context, limit time.Duration, call op, part schemas.Part) (answer, error) {
	giveUp := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		a, err := once(ctx, limit, call, part)
		wait := max(pause, time.Duration(a.RetryAfterMS)*time.Millisecond)
		if err != nil || a.Status != schemas.AttemptNotDispatched || time.Now().After(giveUp) || wait > time.Minute || web.Sleep(ctx, wait) != nil {
			return a, err
		}
		part.Attempt++
	}
}

// succeed makes a call that must end as sent.
func succeed(ctx context.Context, name string, call op, part schemas.Part) (answer, error) {
	a, err := attempt(ctx, patience, call, part)
	if err == nil && a.Status != schemas.AttemptSent {
		err = fmt.Errorf("%s answered %v, not sent", name, a)
	}
	return a, err
}

func (s *suite) send(ctx context.Context, p markedPart) (answer, error) {
	return succeed(ctx, "send", s.Adapter.Send, p.Part)
}

// eventually returns nil as soon as check does, or else its last error.
func eventually(ctx context.Context, check func() error) error {
	giveUp := time.Now().Add(patience)
	for pauses := web.NewBackoff(5*time.Millisecond, time.Second); ; {
		if err := check(); err == nil || time.Now().After(giveUp) || web.Sleep(ctx, pauses.NextBackOff()) != nil {
			return err
		}
	}
}

// see waits until check accepts what the far side shows.
func (s *suite) see(ctx context.Context, check func(shown []Message) error) error {
	if s.Visible == nil {
		return errBlind
	}
	return eventually(ctx, func() error {
		shown, err := s.Visible(ctx, s.To)
		if err != nil {
			return fmt.Errorf("read what the platform shows: %w", err)
		}
		return check(shown)
	})
}

func marked(shown []Message, mark string) []Message {
	return slices.DeleteFunc(slices.Clone(shown), func(m Message) bool { return !strings.Contains(m.Text, mark) })
}

// find waits for the message that has the mark, and fails if there are more.
func (s *suite) find(ctx context.Context, mark string) (found Message, err error) {
	var matches []Message
	err = s.see(ctx, func(shown []Message) error {
		matches = marked(shown, mark)
		if len(matches) == 0 {
			return errors.New("the part does not show on the platform")
		}
		return nil
	})
	switch {
	case err != nil:
		return Message{}, err
	case len(matches) > 1:
		return Message{}, fmt.Errorf("the part shows %d times", len(matches))
	}
	return matches[0], nil
}

// count says how often a mark shows for good. Since the far side may lag, it
// first waits for a later message.
func (s *suite) count(ctx context.Context, mark string) (n int, err error) {
	if s.Visible == nil {
		return 0, errBlind
	}
	later := s.newPart()
	if _, err := s.send(ctx, later); err != nil {
		return 0, fmt.Errorf("afterwards, %w", err)
	}
	err = s.see(ctx, func(shown []Message) error {
		n = len(marked(shown, mark))
		if len(marked(shown, later.mark)) == 0 {
			return errors.New("a later part does not show on the platform")
		}
		return nil
	})
	return n, err
}

func (s *suite) wantCount(ctx context.Context, mark string, want int, after string) error {
	n, err := s.count(ctx, mark)
	if err == nil && n != want {
		return fmt.Errorf("after %s the part shows %d times, not %d", after, n, want)
	}
	return err
}

// post sends a part and returns it as the far side shows it.
func (s *suite) post(ctx context.Context, p markedPart) (Message, error) {
	if _, err := s.send(ctx, p); err != nil {
		return Message{}, err
	}
	return s.find(ctx, p.mark)
}

// target sends a message for a later op to refer to.
func (s *suite) target(ctx context.Context) (markedPart, string, error) {
	p := s.newPart()
	a, err := s.send(ctx, p)
	if err != nil {
		return p, "", err
	}
	if _, err := s.find(ctx, p.mark); err != nil && s.Visible != nil {
		return p, "", err
	}
	return p, a.id(), nil
}

// shownDuring returns the messages that act adds. Since the far side may lag,
// or show only its latest messages, it sends one before and one after.
func (s *suite) shownDuring(ctx context.Context, act func() error) (added []Message, err error) {
	if s.Visible == nil {
		return nil, cmp.Or(act(), error(errBlind))
	}
	before, after := s.newPart(), s.newPart()
	if _, err := s.post(ctx, before); err != nil {
		return nil, err
	}
	if err := act(); err != nil {
		return nil, err
	}
	if _, err := s.send(ctx, after); err != nil {
		return nil, fmt.Errorf("afterwards, %w", err)
	}
	err = s.see(ctx, func(shown []Message) error {
		start, end := position(shown, before.mark)+1, position(shown, after.mark)
		if end < start {
			return errors.New("a later part does not show on the platform")
		}
		added = shown[start:end]
		return nil
	})
	return added, err
}
