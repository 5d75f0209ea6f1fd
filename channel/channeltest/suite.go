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
	// ctx is that of the proof that is running.
	ctx context.Context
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

// guard calls the adapter with a context that ends after limit. A call that panics or hangs fails the proof.
func (s *suite) guard(limit time.Duration, call func(context.Context) error) (outcome error) {
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	returned, panicked := make(chan error, 1), make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				panicked <- fmt.Errorf("the adapter panicked: %v", value)
			}
		}()
		returned <- call(ctx)
	}()
	select {
	case outcome = <-returned:
	case fault := <-panicked:
		failOn(fault)
	case <-time.After(limit + grace):
		failOn(fmt.Errorf("the call was still running %v after its context ended", grace))
	}
	return outcome
}

type op func(context.Context, schemas.Part) (channel.Result, error)

// withoutResult makes an op of a call such as Delete.
func withoutResult(call func(context.Context, schemas.Part) error) op {
	return func(ctx context.Context, part schemas.Part) (channel.Result, error) {
		return channel.Result{}, call(ctx, part)
	}
}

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
func (s *suite) once(limit time.Duration, call op, part schemas.Part) answer {
	if part.Deadline.IsZero() {
		part.Deadline = time.Now().Add(limit)
	}
	var result channel.Result
	outcome := s.guard(limit, func(ctx context.Context) (err error) {
		if result, err = call(ctx, part); err != nil || result.Finalization == nil {
			return err
		}
		// A finalization that fails leaves the early receipt standing.
		if late, err := result.Finalization(ctx); err == nil && len(late.MessageIDs) > 0 {
			result.MessageIDs = late.MessageIDs
		}
		return nil
	})
	return answer{channel.Answer(result, outcome), errors.Is(outcome, channel.ErrAbsent)}
}

// attempt tries again after not_dispatched, as the outbox does, so that a rate limit fails no proof.
func (s *suite) attempt(call op, part schemas.Part) answer {
	giveUp := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		a := s.once(patience, call, part)
		wait := max(pause, time.Duration(a.RetryAfterMS)*time.Millisecond)
		if a.Status != schemas.AttemptNotDispatched || time.Now().After(giveUp) || wait > time.Minute || web.Sleep(s.ctx, wait) != nil {
			return a
		}
		part.Attempt++
	}
}

// succeed makes a call that must end as sent.
func (s *suite) succeed(name string, call op, p markedPart) answer {
	a := s.attempt(call, p.Part)
	failIf(a.Status != schemas.AttemptSent, "%s answered %v, not sent", name, a)
	return a
}

func (s *suite) send(p markedPart) answer { return s.succeed("send", s.Adapter.Send, p) }

// resend sends a part again, as the outbox does after a lost answer.
func (s *suite) resend(p markedPart) answer {
	p.Attempt++
	return s.succeed("under the same key, send", s.Adapter.Send, p)
}

// eventually waits until isDone, for as long as the far side may lag. It reports whether that came.
func (s *suite) eventually(isDone func() bool) bool {
	giveUp := time.Now().Add(patience)
	for pauses := web.NewBackoff(5*time.Millisecond, time.Second); !isDone(); {
		if time.Now().After(giveUp) || web.Sleep(s.ctx, pauses.NextBackOff()) != nil {
			return false
		}
	}
	return true
}

// needToSee ends a proof that can't go on without seeing the far side.
func (s *suite) needToSee() {
	unverifiedIf(s.Visible == nil, "the answers are right, but what the platform shows could not be seen")
}

// see returns what the far side shows as soon as isRight accepts it, or else what it shows in the end. The caller judges that.
func (s *suite) see(isRight func(shown []Message) bool) (shown []Message) {
	s.needToSee()
	var err error
	s.eventually(func() bool {
		shown, err = s.Visible(s.ctx, s.To)
		return err == nil && isRight(shown)
	})
	failIf(err != nil, "read what the platform shows: %v", err)
	return shown
}

// mustSee is see for a proof that fails with the complaint unless isRight accepts what shows.
func (s *suite) mustSee(complaint string, isRight func(shown []Message) bool) []Message {
	shown := s.see(isRight)
	failIf(!isRight(shown), "%s", complaint)
	return shown
}

func marked(shown []Message, mark string) []Message {
	return slices.DeleteFunc(slices.Clone(shown), func(m Message) bool { return !strings.Contains(m.Text, mark) })
}

// position returns the index of the first message with the mark, or -1.
func position(shown []Message, mark string) int {
	return slices.IndexFunc(shown, func(m Message) bool { return strings.Contains(m.Text, mark) })
}

func shows(shown []Message, mark string) bool { return position(shown, mark) >= 0 }

// find waits for the message that has the mark, and fails if there are more.
func (s *suite) find(mark string) Message {
	shown := s.mustSee("the part does not show on the platform", func(shown []Message) bool { return shows(shown, mark) })
	matches := marked(shown, mark)
	failIf(len(matches) > 1, "the part shows %d times", len(matches))
	return matches[0]
}

// shownForGood returns all that shows once the far side has caught up, which it proves by a later message.
// That one is at the position end.
func (s *suite) shownForGood() (shown []Message, end int) {
	s.needToSee()
	later := s.newPart()
	s.succeed("afterwards, send", s.Adapter.Send, later)
	shown = s.mustSee("a later part does not show on the platform", func(shown []Message) bool { return shows(shown, later.mark) })
	return shown, position(shown, later.mark)
}

func (s *suite) wantCount(mark string, want int, after string) {
	shown, _ := s.shownForGood()
	n := len(marked(shown, mark))
	failIf(n != want, "after %s the part shows %d times, not %d", after, n, want)
}

// post sends a part and returns it as the far side shows it.
func (s *suite) post(p markedPart) Message {
	s.send(p)
	return s.find(p.mark)
}

// target sends a message for a later op to refer to.
func (s *suite) target() (p markedPart, id string) {
	p = s.newPart()
	id = s.send(p).id()
	if s.Visible != nil {
		s.find(p.mark)
	}
	return p, id
}

// shownDuring returns the messages that act adds. Since the far side may lag,
// or show only its latest messages, it sends one before and one after.
func (s *suite) shownDuring(act func()) []Message {
	before := s.newPart()
	if s.Visible != nil {
		s.post(before)
	}
	act()
	shown, end := s.shownForGood()
	start := position(shown, before.mark) + 1
	failIf(end < start, "a later part shows before an earlier one")
	return shown[start:end]
}
