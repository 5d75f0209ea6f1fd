package stages

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/property"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func TestBusyMergeJoinsWhatWaits(t *testing.T) {
	b := backStart(t, backConfig{agent: "busy: merge"})
	release := b.helper.hold("a")
	ana := backInGroup("ana")
	withImage := func(_ *record.Record, f *record.Facts, c *schemas.Context) {
		f.WasMentioned, c.Media = true, []schemas.Media{{Path: "a.png"}}
	}
	b.Write(record.Assemble, b.event("m1", "g1", "a", ana), b.event("m2", "g1", "b", ana, withImage))
	b.say("m3", "g1", "c", ana)
	b.say("m4", "g1", "d", ana)
	b.say("m5", "g1", "e", backInGroup("bo"))
	b.say("m6", "g1", "f", backInGroup("bo"), backWithFacts(func(f *record.Facts) { f.Reply.To = "elsewhere" }))
	b.say("m7", "g1", "g", ana)
	b.say("m8", "g1", "/help", ana)
	release()
	b.Run()
	backWant(t, "runs", b.helper.texts(), []string{"a", "b\nc\nd", "e", "f", "g", "/help"})
	merged := b.helper.requests[1]
	backWant(t, "ids", merged.MessageIDs, []string{"m2", "m3", "m4"})
	backWant(t, "the rest", fmt.Sprintf("%s %s %t %d %q", merged.MessageID, merged.Reply.ReplyToID, merged.WasMentioned, len(merged.Media), merged.Body),
		`m4 m4 true 1 "[demo] b\n[demo] c\n[demo] d"`)
	for _, id := range []string{"m2", "m3"} {
		trace := b.trace(id)
		backWant(t, id, []string{trace.Event, trace.Reason, trace.MergedInto}, []string{"handled", "merged", b.refs["m4"]})
	}
	b.wantNoJobs()
}

func TestBusyMergeIsBounded(t *testing.T) {
	for name, tc := range map[string]struct {
		text           string
		messages, runs int
	}{"by number": {"x", 2 * maxBusyMessages, 2}, "by size": {strings.Repeat("x", 100<<10), 6, 3}} {
		t.Run(name, func(t *testing.T) {
			b := backStart(t, backConfig{agent: "busy: merge"})
			release := b.helper.hold("a")
			b.say("m", "c1", "a")
			for i := range tc.messages {
				b.say(fmt.Sprint("m", i), "c1", tc.text)
			}
			release()
			b.Run()
			backWant(t, "runs", len(b.helper.requests)-1, tc.runs)
		})
	}
}

func TestBusyMergeRepeatsTheSameRequestAfterACrash(t *testing.T) {
	b := backStart(t, backConfig{agent: "busy: merge"})
	release := b.helper.hold("a")
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.say("m3", "c1", "c")
	b.helper.hold("b\nc")
	release()
	b.Run()
	b.say("m4", "c1", "d")
	b.Restart()
	backWant(t, "request", b.helper.requests[2], b.helper.requests[1])
}

func TestBusyInterrupt(t *testing.T) {
	b := backStart(t, backConfig{agent: "busy: interrupt, transcript: 5"})
	var cause error
	b.helper.script = func(ctx context.Context, _ *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		cause = steptest.Hang(ctx)
		return []schemas.Payload{{Text: "too late"}}, nil
	}
	b.say("m1", "c1", "a")
	b.helper.script = nil
	b.Write(record.Assemble, b.event("m2", "c1", "b"), b.event("m3", "c1", "c"))
	b.wantEnds("m1 done dispatch cancelled", "m2 handled handled merged", "m3 done dispatch")
	b.wantShown("re:b\nc")
	backWant(t, "the agent was told", cause != nil, true)
	backWant(t, "transcript", backTranscript(b.helper.last().Transcript), []string{"user a"})
}

func TestStopCancelsTheFirstRunOnly(t *testing.T) {
	for name, prepare := range map[string]func(*backAgent){
		"running":          func(a *backAgent) { a.hold("a") },
		"agent away":       func(a *backAgent) { a.away = true },
		"between attempts": func(a *backAgent) { a.answer(nil, agents.Retry(errors.New("busy"))) },
	} {
		t.Run(name, func(t *testing.T) {
			b := backStart(t, backConfig{account: "commands: {ack: ok}"})
			prepare(b.helper)
			b.say("m1", "c1", "a")
			b.say("m2", "c1", "b")
			b.helper.away, b.helper.script = false, nil
			b.say("m3", "c1", "/stop")
			b.Advance(3 * time.Second)
			b.say("m4", "c1", "/stop")
			b.wantEnds("m3 handled handled command", "m1 done dispatch cancelled", "m2 done dispatch", "m4 handled handled command")
			b.wantShown("ok", "re:b", "ok")
			b.wantNoJobs()
		})
	}
}

func TestResetKeepsItsOrderWithRuns(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 5", account: "commands: {ack: ok}"})
	release := b.helper.hold("a")
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.say("m3", "c1", "/reset")
	b.say("m4", "c1", "c")
	b.wantShown()
	release()
	b.Run()
	b.wantShown("re:a", "re:b", "ok", "re:c")
	runs := b.helper.requests
	backWant(t, "same session", []bool{runs[0].SessionID == runs[1].SessionID, runs[1].SessionID == runs[2].SessionID}, []bool{true, false})
	backWant(t, "transcripts", []int{len(runs[1].Transcript), len(runs[2].Transcript)}, []int{2, 0})

	b.helper.away = true
	b.Advance(time.Minute)
	b.say("m5", "c1", "/new")
	backWant(t, "a command with the agent away", b.trace("m5").Event, "handled")
}

// Whatever the agent does and whenever the service crashes, each event ends
// once, and each delivery is committed once and listed by its event.
func TestDispatchEndsEveryEventOnce(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		pick := func(label string, of ...string) string { return rapid.SampledFrom(of).Draw(rt, label) }
		b := backStart(t, backConfig{
			agent:   "concurrency: 2, timeout: 3s, retry_for: 5s, transcript: 2, busy: " + pick("busy", "queue", "merge", "interrupt"),
			account: "error_reply: sorry, delivery: {capabilities: [typing, edit], streaming: " + pick("streaming", "off", "blocks", "preview") + "}",
		})
		b.helper.script = func(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
			switch request.BodyForAgent {
			case "hang":
				return nil, steptest.Hang(ctx)
			case "flaky":
				return nil, agents.Retry(errors.New("busy"))
			case "absent":
				if b.Now.Second()%2 == 0 {
					return nil, channel.ErrAbsent
				}
			case "stream":
				return backStreams(1500*time.Millisecond, "a", backParagraph, "b")(ctx, request, stream)
			}
			return backEcho(request)
		}
		for range rapid.IntRange(1, 25).Draw(rt, "steps") {
			switch what := pick("step", "hi", "hang", "flaky", "absent", "stream", "stream", "/stop", "/new", "crash", "wait", "wait"); what {
			case "crash":
				b.Restart()
			case "wait":
				b.Advance(time.Duration(rapid.IntRange(1, 4500).Draw(rt, "ms")) * time.Millisecond)
			default:
				b.say(fmt.Sprint("m", len(b.refs)), pick("conversation", "c1", "c1", "c2", "c3"), what, backObserved)
			}
		}
		b.Advance(15 * time.Minute)

		ends, listed, typing := map[string]int{}, map[string]int{}, map[string]bool{}
		for _, e := range b.Events(record.Finalize) {
			ends[e.MessageID]++
			for _, id := range e.Deliveries {
				listed[id]++
			}
		}
		delivered, previews := map[string]int{}, map[string]bool{}
		for _, r := range b.Records(record.Dispatch) {
			replies, _ := r.Replies.Get()
			for _, reply := range *replies {
				switch reply.Op {
				case record.Deliver:
					delivered[reply.DeliveryID]++
					delete(previews, reply.DeliveryID)
				case record.Preview:
					previews[reply.DeliveryID] = true
				case record.Discard:
					delete(previews, reply.DeliveryID)
				case record.StartTyping:
					typing[r.Ref] = true
				case record.StopTyping:
					delete(typing, r.Ref)
				}
			}
		}
		for id := range b.refs {
			if ends[id] != 1 {
				rt.Fatalf("%s ended %d times", id, ends[id])
			}
		}
		for id, n := range delivered {
			if n != 1 || listed[id] != 1 || len(listed) != len(delivered) {
				rt.Fatalf("delivered %v, listed %v", delivered, listed)
			}
		}
		if len(typing)+len(previews) > 0 {
			rt.Fatalf("left typing %v and previews %v", typing, previews)
		}
		b.wantNoJobs()
	})
}
