package stages

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func TestDispatchAnswersADirectMessage(t *testing.T) {
	b := backStart(t, backConfig{})
	b.say("m1", "c1", "hi", func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
		c.ChannelContext = json.RawMessage(`{"k":1}`)
	})
	b.wantEnds("m1 done dispatch")
	request, ids := b.helper.last(), b.Events(record.Finalize)[0].Deliveries
	backWant(t, "request", []string{fmt.Sprint(request.Attempt), request.SessionID, request.Body}, []string{"1", b.session(backKey("c1")).SessionID, "[demo] hi"})
	backWant(t, "reply", b.replies(), []record.Reply{{
		DeliveryID: ids[0], Plan: schemas.ReplyPlan{To: "c1"}, Payload: schemas.Payload{Text: "re:hi"}, FromAgent: true, ChannelContext: json.RawMessage(`{"k":1}`),
	}})
	backWant(t, "records: outcome and reply are one", len(b.Records(record.Dispatch)), 1)
	b.wantNoJobs()
}

func TestDispatchPassesOnWhatHasEnded(t *testing.T) {
	b := backStart(t, backConfig{})
	b.say("m1", "c1", "hi", func(r *record.Record, _ *record.Facts, _ *schemas.Context) {
		r.End(record.Authorize, schemas.EventDrop, schemas.Drop, schemas.ReasonPairingRequired)
		r.Replies.Set(&[]record.Reply{{DeliveryID: "d1", Payload: schemas.Payload{Text: "your code"}}})
	})
	b.wantEnds("m1 drop drop pairing_required")
	b.wantShown("your code")
	backWant(t, "stage events, sessions and runs", len(b.Events(record.Recording))+len(b.Events(record.Dispatch))+len(b.State(record.Recording))+len(b.helper.requests), 0)
}

func TestDispatchAnswers(t *testing.T) {
	image := []schemas.Media{{URL: "https://t.example/a.png"}}
	for _, tc := range []struct {
		name     string
		payloads []schemas.Payload
		edit     backEdit
		end      string
		shown    []string
	}{
		{name: "nothing", end: "done dispatch silent"},
		{name: "blank", payloads: []schemas.Payload{{Text: " \n"}}, end: "done dispatch silent"},
		{name: "token", payloads: []schemas.Payload{{Text: "no_reply"}}, end: "done dispatch silent"},
		{name: "trailing token", payloads: []schemas.Payload{{Text: "Done. NO_REPLY"}}, end: "done dispatch", shown: []string{"Done."}},
		{name: "token with media", payloads: []schemas.Payload{{Text: "NO_REPLY", Media: image}}, end: "done dispatch", shown: []string{""}},
		{name: "at the limit", payloads: []schemas.Payload{{Text: strings.Repeat("x", 512<<10)}}, end: "done dispatch", shown: []string{strings.Repeat("x", 512<<10)}},
		{name: "over the limit", payloads: []schemas.Payload{{Text: strings.Repeat("x", 512<<10)}, {Text: "x"}}, end: "error dispatch agent_error"},
		{name: "too many payloads", payloads: make([]schemas.Payload, 1001), end: "error dispatch agent_error"},
		{name: "mode none", payloads: []schemas.Payload{{Text: "a"}}, end: "done dispatch", edit: backWithFacts(func(f *record.Facts) { f.Reply.Mode = schemas.ReplyNone })},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := backStart(t, backConfig{})
			if b.helper.answer(tc.payloads, nil); tc.edit != nil {
				b.say("m1", "c1", "hi", tc.edit)
			} else {
				b.say("m1", "c1", "hi")
			}
			b.wantEnds("m1 " + tc.end)
			b.wantShown(tc.shown...)
			backWant(t, "deliveries", len(b.trace("m1").Deliveries), len(tc.shown))
		})
	}
}

func TestDispatchAnchorsTheFirstDeliveryOnly(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.answer([]schemas.Payload{{Text: "NO_REPLY"}, {Text: "a"}, {Text: "b", Silent: true}}, nil)
	b.say("m1", "g1", "hi", backInGroup("ana"), backWithFacts(func(f *record.Facts) { f.Reply.ThreadID, f.Route.Account = "t9", "other" }))
	var got []string
	for _, r := range b.replies() {
		got = append(got, fmt.Sprintf("%s/%s/%s/%s/%t", r.Account, r.Payload.Text, r.Plan.ThreadID, r.Plan.ReplyToID, r.Payload.Silent))
	}
	backWant(t, "replies", got, []string{"other/a/t9/m1/false", "other/b/t9//true"})
}

func TestDispatchShowsNothingWhenObserveOnly(t *testing.T) {
	b := backStart(t, backConfig{account: "error_reply: sorry, commands: {ack: ok}, delivery: {streaming: preview, capabilities: [typing, edit]}"})
	observeOnly := func(r *record.Record, _ *record.Facts, _ *schemas.Context) { r.Admission = schemas.ObserveOnly }
	b.helper.script = backStreams(time.Second, "a", "b")
	b.say("m1", "c1", "hi", observeOnly)
	b.Advance(5 * time.Second)
	b.helper.answer(nil, errors.New("broken"))
	b.say("m2", "c1", "hi", observeOnly)
	b.say("m3", "c1", "/new", observeOnly)
	b.wantEnds("m1 done observe_only", "m2 error observe_only agent_error", "m3 handled handled command")
	b.wantShown()
}

func TestDispatchKeepsOrderAcrossARestart(t *testing.T) {
	b := backStart(t, backConfig{agent: "attempts: 1"})
	release := b.helper.hold("a")
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.Restart()
	b.say("m3", "c1", "c")
	release()
	b.Run()
	b.wantShown("re:a", "re:b", "re:c")
	first, again := b.helper.requests[0], b.helper.requests[1]
	backWant(t, "the request after a crash", again, first)
	backWant(t, "the next run's id is the same", b.helper.requests[2].RunID == first.RunID, false)
	b.wantNoJobs()
}

func TestDispatchDrains(t *testing.T) {
	b := backStart(t, backConfig{})
	release := b.helper.hold("a")
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.Drain()
	b.say("m3", "c2", "c")
	release()
	b.Run()
	b.wantShown("re:a")
	b.Restart()
	b.wantShown("re:a", "re:c", "re:b")
}

func TestDispatchLongRunIsMadeOnce(t *testing.T) {
	b := backStart(t, backConfig{agent: "timeout: 10s"})
	b.helper.script = backStreams(9*time.Second, "", "", "", "", "", "", "", "", "", "done")
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.Advance(89 * time.Second)
	backWant(t, "runs", b.helper.texts(), []string{"a"})
	b.Advance(2 * time.Second)
	backWant(t, "runs", b.helper.texts(), []string{"a", "b"})
	b.wantShown("done")
}

func TestDispatchHungSessionBlocksNoOther(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.hold("hang")
	var events []*record.Record
	for i := range 2000 {
		events = append(events, b.event(fmt.Sprint("h", i), "c1", "hang"))
	}
	for i := range 50 {
		events = append(events, b.event(fmt.Sprint("m", i), fmt.Sprint("other", i), "hi"))
	}
	b.Write(record.Assemble, events...)
	backWant(t, "replies", len(b.replies()), 50)
	backWant(t, "status", b.Status().Agents, []schemas.AgentStatus{{Agent: "helper", Running: 1, Waiting: 1999}, {Agent: "watcher"}})
}

func TestDispatchHungAgentDelaysNoOther(t *testing.T) {
	b := backStart(t, backConfig{agent: "concurrency: 4"})
	b.helper.hold("hang")
	var events []*record.Record
	for i := range 5000 {
		events = append(events, b.event(fmt.Sprint("h", i), fmt.Sprint("c", i), "hang"))
	}
	b.Write(record.Assemble, events...)
	b.Restart()
	b.say("m1", "c1", "hi", func(r *record.Record, _ *record.Facts, _ *schemas.Context) { r.Agent = "watcher" })
	b.wantShown("re:hi")
	backWant(t, "status", b.Status().Agents[0], schemas.AgentStatus{Agent: "helper", Running: 4, Waiting: 4996})
	backWant(t, "the runs after the restart", b.helper.requests[4:], b.helper.requests[:4])
}

func TestDispatchRepliesToWhereEachQuestionCameFrom(t *testing.T) {
	b := backStart(t, backConfig{})
	release := b.helper.hold("a")
	b.say("m1", "c1", "a")
	b.say("m2", "c2", "b", func(r *record.Record, _ *record.Facts, _ *schemas.Context) {
		r.Channel, r.SessionKey = "blue", backKey("c1")
	})
	backWant(t, "runs in the shared session", b.helper.texts(), []string{"a"})
	release()
	b.Run()
	ended, replies := b.Records(record.Dispatch), b.replies()
	backWant(t, "destinations", []string{ended[0].Channel, replies[0].Plan.To, ended[1].Channel, replies[1].Plan.To}, []string{"demo", "c1", "blue", "c2"})
}

func TestDispatchQueuesByTheDispatchSessionKey(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.hold("a")
	shared := backWithFacts(func(f *record.Facts) { f.Route.DispatchSessionKey = "one\x00lane" })
	b.say("m1", "c1", "a", shared)
	b.say("m2", "c2", "b", shared)
	b.say("m3", "c1", "c")
	backWant(t, "runs", b.helper.texts(), []string{"a", "c"})
}

func TestDispatchWaitsForAnAbsentAgent(t *testing.T) {
	for name, leave := range map[string]func(*backAgent){
		"no answer to pings": func(a *backAgent) { a.away = true },
		"nobody subscribes":  func(a *backAgent) { a.answer(nil, fmt.Errorf("call: %w", channel.ErrAbsent)) },
	} {
		t.Run(name, func(t *testing.T) {
			b := backStart(t, backConfig{agent: "attempts: 1, timeout: 2s", account: "delivery: {capabilities: [typing]}"})
			leave(b.helper)
			b.say("m1", "c1", "a")
			signals := len(b.replies())
			b.say("m2", "c1", "b")
			b.Advance(time.Minute)
			b.wantEnds()
			backWant(t, "typing signals while it is away", len(b.replies()), signals)
			status := b.Status().Agents[0]
			backWant(t, "status", fmt.Sprintln(status.Running, status.Waiting, status.Absent, status.Away.Code), "0 2 true absent\n")
			b.helper.away, b.helper.script = false, nil
			b.Advance(3 * time.Second)
			b.wantEnds("m1 done dispatch", "m2 done dispatch")
			for _, request := range b.helper.requests {
				backWant(t, "attempt", request.Attempt, 1)
			}
		})
	}
}

func TestDispatchAttempts(t *testing.T) {
	for _, tc := range []struct {
		name, cause string
		script      backScript
		attempts    int
	}{
		{"error", "upstream 500, trace zq-17", func(context.Context, *schemas.Context, agents.Stream) ([]schemas.Payload, error) {
			return nil, errors.New("upstream 500, trace zq-17")
		}, 1},
		{"retry", "busy", func(context.Context, *schemas.Context, agents.Stream) ([]schemas.Payload, error) {
			return nil, agents.Retry(errors.New("busy"))
		}, 3},
		{"time-out", "the agent was silent for 5s", func(ctx context.Context, _ *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
			return nil, steptest.Hang(ctx)
		}, 3},
		{"panic", "panic: oops", func(context.Context, *schemas.Context, agents.Stream) ([]schemas.Payload, error) { panic("oops") }, 1},
		{"endless stream", "the reply is over 512 KiB", func(_ context.Context, _ *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
			for stream(strings.Repeat("x", 100<<10)) == nil {
				continue
			}
			return nil, nil
		}, 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := backStart(t, backConfig{agent: "timeout: 5s, attempts: 3", account: "error_reply: sorry"})
			b.helper.script = tc.script
			b.say("m1", "c1", "a", backObserved)
			b.Advance(20 * time.Second)
			b.wantEnds("m1 error dispatch agent_error")
			b.wantShown("sorry")
			b.wantNoJobs()
			backWant(t, "the notice is the agent's", b.replies()[0].FromAgent, false)
			backWant(t, "attempts", len(b.helper.requests), tc.attempts)
			first := b.helper.requests[0]
			for i, request := range b.helper.requests {
				backWant(t, "run and attempt", fmt.Sprint(request.RunID, request.Attempt), fmt.Sprint(first.RunID, i+1))
			}
			failed, trace := steptest.Rows[schemas.FailedEvent](b.Rig, ops.InboundList, schemas.OpRequest{}), b.trace("m1")
			backWant(t, "cause", []string{failed[0].Error, trace.Error}, []string{tc.cause, tc.cause})
			backWant(t, "hint", strings.HasSuffix(trace.Hint, "chatweir inbound retry "+trace.Ref), true)

			b.helper.script = nil
			b.change(ops.InboundRetry, trace.Ref)
			b.wantEnds("m1 error dispatch agent_error", "m1 done dispatch")
			b.wantShown("sorry", "re:a")
			backWant(t, "the retry is a new run", b.helper.last().RunID != first.RunID && b.helper.last().Attempt == 1, true)
			backWant(t, "its trace", b.trace("m1").Event+b.trace("m1").Error+b.trace("m1").Hint, "done")
			backWant(t, "the observer's runs", len(b.watcher.requests), 1)
			backWant(t, "failed events", b.Status().FailedEvents, 0)
		})
	}
}

func TestDispatchBackoffSurvivesARestartAndHoldsTheLane(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.answer(nil, agents.Retry(errors.New("busy")))
	b.say("m1", "c1", "a")
	b.helper.script = nil
	b.say("m2", "c1", "b")
	b.Restart()
	b.say("m3", "c2", "c")
	b.wantShown("re:c")
	b.Advance(time.Second)
	b.wantShown("re:c", "re:a", "re:b")
	backWant(t, "attempt", b.helper.requests[2].Attempt, 2)
	b.wantNoJobs()
}

func TestDispatchTypingAlwaysStops(t *testing.T) {
	for name, end := range map[string]func(b *backRig, release func()){
		"silence":  func(b *backRig, release func()) { release(); b.Run() },
		"time-out": func(b *backRig, _ func()) { b.Advance(3 * time.Minute) },
		"stop":     func(b *backRig, _ func()) { b.say("m2", "c1", "/stop") },
		"crash, then the clock goes back": func(b *backRig, release func()) {
			b.Now = b.Now.Add(-time.Minute)
			release()
			b.Restart()
		},
		"crash, then the agent is removed": func(b *backRig, _ func()) {
			b.load(b.T, backConfig{noHelper: true, account: "delivery: {capabilities: [typing]}"})
			b.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := backStart(t, backConfig{agent: "attempts: 1", account: "delivery: {capabilities: [typing]}"})
			released := false
			b.helper.script = func(ctx context.Context, _ *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
				return nil, steptest.Wait(ctx, func() bool { return released })
			}
			b.say("m1", "c1", "a")
			b.Advance(300 * time.Millisecond)
			b.wantShown("(start_typing)")
			end(b, func() { released = true })
			b.wantShown("(start_typing)", "(stop_typing)")
		})
	}
	t.Run("errors", func(t *testing.T) {
		b := backStart(t, backConfig{agent: "attempts: 2", account: "delivery: {capabilities: [typing]}"})
		b.helper.script = backSlow(time.Second, backFailsOn("a", errOverloaded))
		b.say("m1", "c1", "a")
		b.Advance(3 * time.Second)
		b.wantShown("(start_typing)", "(stop_typing)", "(start_typing)", "(stop_typing)")
	})
	t.Run("an answer that comes at once shows none", func(t *testing.T) {
		b := backStart(t, backConfig{account: "delivery: {capabilities: [typing]}"})
		b.Advance(time.Second)
		b.say("m1", "c1", "a")
		b.Advance(time.Second)
		b.wantShown("re:a")
	})
}

func TestDispatchFailsTheWaitingRunsOfARemovedAgent(t *testing.T) {
	b := backStart(t, backConfig{agent: "concurrency: 1"})
	release := b.helper.hold("a")
	events := []*record.Record{b.event("m", "c", "a")}
	for i := range 3 * jobsPerStep {
		events = append(events, b.event(fmt.Sprint("m", i), fmt.Sprint("c", i), "b"))
	}
	b.Write(record.Assemble, events...)
	b.load(t, backConfig{noHelper: true})
	release()
	b.Run()
	b.wantShown("re:a")
	backWant(t, "failed", b.Status().FailedEvents, 3*jobsPerStep)
	backWant(t, "cause", b.trace("m7").Error, "the config has no agent helper")
	b.load(t, backConfig{})
	b.change(ops.InboundRetry)
	backWant(t, "replies", len(b.replies()), len(events))
}

func TestDispatchObservers(t *testing.T) {
	b := backStart(t, backConfig{account: "error_reply: sorry"})
	release := b.watcher.hold("a")
	b.say("m1", "c1", "a", backObserved)
	b.wantEnds("m1 done dispatch")
	seen := b.watcher.last()
	backWant(t, "request", []string{seen.Agent, seen.Route.Agent, seen.SessionKey, seen.SessionID, string(seen.Admission)},
		[]string{"watcher", "watcher", "agent:watcher:all", b.session("agent:watcher:all").SessionID, "observe_only"})
	release()
	b.Run()
	b.watcher.answer(nil, errors.New("broken"))
	b.say("m2", "c1", "b", backObserved)
	b.change(ops.SessionsPause, "agent:watcher:all")
	b.say("m3", "c1", "c", backObserved)

	b.wantEnds("m1 done dispatch", "m2 done dispatch", "m3 done dispatch")
	b.wantShown("re:a", "re:b", "re:c")
	var notes []string
	for _, e := range b.Events(record.Dispatch) {
		if e.Agent == "watcher" {
			notes = append(notes, fmt.Sprint(e.MessageID, " ", e.Event, " ", e.Admission))
		}
	}
	backWant(t, "the observer's events", notes, []string{"m1 done observe_only", "m2 error observe_only"})
	backWant(t, "failed events", b.Status().FailedEvents, 0)
}

func TestDispatchTracesOpenEvents(t *testing.T) {
	b := backStart(t, backConfig{agent: "concurrency: 1"})
	b.helper.hold("a")
	b.say("m1", "c1", "a", backObserved)
	b.say("m2", "c1", "b")
	b.say("m3", "c2", "c")
	for id, want := range map[string][2]string{"m1": {"running", "working on it"}, "m2": {"waiting", "behind an earlier run"}, "m3": {"waiting", "concurrency"}} {
		if got := b.trace(id); got.Event != want[0] || !strings.Contains(got.Hint, want[1]) || len(got.Stages) != int(record.Dispatch) {
			t.Errorf("trace of %s = %+v, want %q", id, got, want)
		}
	}
	backWant(t, "waiting", len(b.traces(schemas.Filter{Status: []string{"waiting"}})), 2)
	backWant(t, "by admission", len(b.traces(schemas.Filter{Status: []string{"dispatch"}})), 3)
	backWant(t, "outcomes", b.traces(schemas.Filter{Status: []string{"done", "error"}}), nil)
	backWant(t, "by ref", b.traces(schemas.Filter{}, b.refs["m3"]), []schemas.Trace{b.trace("m3")})
}

func TestDispatchErases(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 5"})
	quoting := func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
		ana := schemas.Sender{ID: "ana"}
		c.History, c.Supplemental = []schemas.HistoryEntry{{Sender: ana, Text: "secret aside"}}, &schemas.Supplemental{Quote: &schemas.Excerpt{Sender: ana, Text: "secret quote"}}
		c.Body = "[Chat messages]\n[demo] ana: secret aside\n\n[Current message - respond to this]\n" + c.Body
	}
	b.say("m1", "g1", "secret answered", backInGroup("ana"))
	b.say("m2", "g1", "kept", backInGroup("bo"))
	b.helper.answer(nil, errors.New("broken"))
	b.say("m3", "g1", "secret failed", backInGroup("ana"))
	b.say("m4", "g1", "failed", backInGroup("bo"), quoting)
	b.helper.hold("secret running", "waiting")
	b.say("m5", "g1", "secret running", backInGroup("ana"))
	b.say("m6", "g1", "secret waiting", backInGroup("ana"))
	b.say("m7", "g1", "waiting", backInGroup("bo"), quoting)

	request := schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: "ana"}, DryRun: true, Limit: 1}
	before := b.State(record.Dispatch)
	planned := steptest.Rows[schemas.Change](b.Rig, ops.Erase, request)
	backWant(t, "state after a dry run", b.State(record.Dispatch), before)
	request.DryRun = false
	// Between two pages the next run begins, and adds to the conversation what it overheard.
	backWant(t, "rows", len(steptest.Rows[schemas.Change](b.Rig, ops.Erase, request)), len(planned)+1)
	for _, stage := range []record.Stage{record.Recording, record.Dispatch, record.Finalize} {
		for key, value := range b.State(stage) {
			if strings.Contains(value, "secret") {
				t.Errorf("%s still holds %q: %q", stage, key, value)
			}
		}
	}
	backWant(t, "reasons", b.trace("m5").Reason+" "+b.trace("m6").Reason, "erased erased")
	backWant(t, "the next run", b.helper.last().BodyForAgent, "waiting")
	backWant(t, "its transcript", backTranscript(b.session(backKey("g1")).Transcript), []string{"user kept", "assistant re:kept", "user failed", "user waiting"})
	backWant(t, "status", b.Status().Agents[0], schemas.AgentStatus{Agent: "helper", Running: 1})
}
