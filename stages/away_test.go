package stages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

var errOverloaded = agents.Retry(errors.New("answered 503"))

// backSlow makes each run take a while, and then follow a script.
func backSlow(takes time.Duration, script backScript) backScript {
	return func(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
		if err := steptest.Sleep(ctx, takes); err != nil {
			return nil, err
		}
		return script(ctx, request, stream)
	}
}

// backFailsOn answers every text but those that start with prefix.
func backFailsOn(prefix string, err error) backScript {
	return func(_ context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		if strings.HasPrefix(request.BodyForAgent, prefix) {
			return nil, err
		}
		return backEcho(request)
	}
}

func TestOutageLosesNoAnswerAndKeepsEachChatsOrder(t *testing.T) {
	for _, chats := range []int{1, 6, 60} {
		t.Run(fmt.Sprint(chats, " chats"), func(t *testing.T) {
			b := backStart(t, backConfig{account: "error_reply: sorry"})
			b.helper.answer(nil, errOverloaded)
			want := map[string][]string{}
			for i := range 60 {
				chat := fmt.Sprint("c", i%chats)
				b.say(fmt.Sprint("m", i), chat, fmt.Sprint(i))
				want[chat] = append(want[chat], fmt.Sprint("re:", i))
				b.Advance(time.Second)
			}
			if calls := len(b.helper.requests); calls > 25 {
				t.Errorf("%d calls in a minute of outage", calls)
			}
			away, trace := b.Status().Agents[0].Away, b.trace("m59")
			backWant(t, "the cause in status and trace", []string{away.Cause, trace.Error, trace.Event}, []string{"answered 503", "answered 503", "waiting"})
			b.Restart()
			b.Advance(13*time.Minute + 50*time.Second)
			b.helper.script = nil
			b.Advance(time.Minute)
			got := map[string][]string{}
			for _, reply := range b.replies() {
				got[reply.Plan.To] = append(got[reply.Plan.To], reply.Payload.Text)
			}
			backWant(t, "answers", got, want)
			b.wantNoJobs()
		})
	}
}

func TestLongOutageTellsEveryoneOnceAndSoon(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 5", account: "error_reply: sorry"})
	b.helper.answer(nil, errOverloaded)
	for i := range 300 {
		b.say(fmt.Sprint("m", i), fmt.Sprint("c", i%150), fmt.Sprint("q", i))
	}
	b.Advance(15*time.Minute - time.Second)
	b.wantShown()
	b.Advance(2 * time.Minute)
	b.wantShown(slices.Repeat([]string{"sorry"}, 300)...)

	b.helper.script = nil
	b.say("next", "c7", "hello?")
	b.Advance(30 * time.Second)
	backWant(t, "the questions stay, and the notices are not passed on", backTranscript(b.helper.last().Transcript), []string{"user q7", "user q157"})
}

func TestMessagesThatAlwaysFailHoldUpNoOthers(t *testing.T) {
	for poisons, within := range map[int]time.Duration{1: 0, 4: 15 * time.Second} {
		b := backStart(t, backConfig{})
		b.helper.script = backFailsOn("poison", errOverloaded)
		for i := range poisons {
			b.say(fmt.Sprint("p", i), fmt.Sprint("p", i), "poison")
		}
		b.Advance(5 * time.Minute)
		b.say("m0", "c1", "hi")
		b.Advance(within)
		for i := 1; i < 20; i++ { // from the first answer on, nothing waits at all
			backWant(t, "answers", len(b.replies()), i)
			b.Advance(20 * time.Second)
			b.say(fmt.Sprint("m", i), "c1", "hi")
		}
	}
}

func TestRetryErrorsSetPauseAndTries(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.answer(nil, agents.RetryAfter(45*time.Second, errors.New("slow down")))
	b.say("m1", "c1", "a")
	b.Advance(44 * time.Second)
	backWant(t, "attempts within Retry-After", len(b.helper.requests), 1)
	b.helper.answer(nil, agents.RetryAtMost(3, errors.New("empty")))
	b.Advance(time.Minute)
	b.wantEnds("m1 error dispatch agent_error")
	backWant(t, "attempts", []int{len(b.helper.requests), b.trace("m1").Attempts}, []int{4, 4})
}

func TestAccountsTakeTurnsAtAnAgent(t *testing.T) {
	b := backStart(t, backConfig{agent: "concurrency: 1"})
	b.helper.script = backSlow(time.Second, backFailsOn("-", nil))
	var flood []*record.Record
	for i := range 500 {
		flood = append(flood, b.event(fmt.Sprint("f", i), fmt.Sprint("f", i), "flood"))
	}
	b.Write(record.Assemble, flood...)
	b.Restart()
	b.Advance(3500 * time.Millisecond)
	b.say("m1", "c1", "quiet", func(r *record.Record, _ *record.Facts, _ *schemas.Context) { r.Account = "other" })
	b.Advance(600 * time.Millisecond)
	backWant(t, "the run after the one that was under way", b.helper.last().BodyForAgent, "quiet")
}

func TestCleanStopRaisesTheAttempt(t *testing.T) {
	b := backStart(t, backConfig{agent: "attempts: 1"})
	var attempt *agents.Attempt
	b.helper.script = func(ctx context.Context, _ *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		attempt = agents.AttemptOf(ctx)
		return nil, steptest.Hang(ctx)
	}
	b.say("m1", "c1", "a")
	b.Drain()
	backWant(t, "why its context will end", attempt.Interruption(), agents.Stopping)
	b.helper.script = nil
	b.Restart()
	b.wantShown("re:a")
	first, again := b.helper.requests[0], b.helper.last()
	backWant(t, "run and attempt", fmt.Sprint(again.RunID, again.Attempt), fmt.Sprint(first.RunID, 2))
}

func TestDelayReplyIsSentOnceAWait(t *testing.T) {
	b := backStart(t, backConfig{account: "delay_reply: {after: 10s, text: one moment}"})
	release := b.helper.hold("slow")
	b.say("m0", "c1", "quick")
	b.say("m1", "c1", "slow")
	b.say("m2", "c1", "behind")
	b.Advance(9 * time.Second)
	b.wantShown("re:quick")
	b.Restart()
	b.Advance(30 * time.Second)
	release()
	b.Run()
	b.helper.hold("slow")
	b.say("m3", "c1", "slow")
	b.Advance(11 * time.Second)
	b.say("m4", "c1", "/stop")
	b.wantShown("re:quick", "one moment", "re:slow", "re:behind", "one moment")
	b.wantNoJobs()
}

func TestRevokedSendersWaitingMessagesAreNotAnswered(t *testing.T) {
	b := backStart(t, backConfig{})
	b.say("m1", "c1", "a", backWithFacts(func(f *record.Facts) { f.Paired = true })) // and no approval is stored
	b.wantEnds("m1 drop drop revoked")
	backWant(t, "runs", b.helper.texts(), nil)
}

func TestFallbackAnswersWhileTheAgentIsAway(t *testing.T) {
	for name, err := range map[string]error{"failing": errOverloaded, "absent": channel.ErrAbsent} {
		t.Run(name, func(t *testing.T) {
			b := backStart(t, backConfig{agent: "fallback: watcher, transcript: 5"})
			b.helper.answer(nil, err)
			for i := range 10 {
				b.say(fmt.Sprint("m", i), "c1", fmt.Sprint(i))
				b.Advance(3 * time.Second)
				backWant(t, "answers", len(b.replies()), i+1)
			}
			backWant(t, "who answered", []string{b.trace("m9").AnsweredBy, b.watcher.last().Agent}, []string{"watcher", "watcher"})
			b.helper.script = nil
			b.Advance(30 * time.Second)
			b.say("back", "c1", "x")
			backWant(t, "the same conversation", backTranscript(b.helper.last().Transcript)[8:], []string{"user 9", "assistant re:9"})
			backWant(t, "who answered", b.trace("back").AnsweredBy, "")
		})
	}
}

func TestFallbackTakesARunThatFailedForGood(t *testing.T) {
	b := backStart(t, backConfig{agent: "fallback: watcher", account: "error_reply: sorry"})
	b.helper.answer(nil, errors.New("no quota"))
	b.watcher.script = backFailsOn("b", errors.New("no model"))
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.Advance(100 * time.Millisecond)
	b.wantShown("re:a", "sorry")
	backWant(t, "tries", [][]string{b.helper.texts(), b.watcher.texts()}, [][]string{{"a", "b"}, {"a", "b"}})
	b.wantNoJobs()
}

func TestHeartbeatsShortenTheTimeOut(t *testing.T) {
	for config, expects := range map[string]time.Duration{"heartbeat: 10s": 0, "": 10 * time.Second} {
		b := backStart(t, backConfig{agent: config})
		b.helper.script = func(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
			if request.Attempt > 1 {
				return backEcho(request)
			}
			agents.AttemptOf(ctx).ExpectHeartbeats(expects)
			return nil, errors.Join(stream(""), steptest.Hang(ctx))
		}
		b.say("m1", "c1", "a")
		b.Advance(9 * time.Second)
		b.wantShown()
		b.Advance(2 * time.Second)
		b.wantShown("re:a")
	}
}
