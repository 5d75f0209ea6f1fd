package stages

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func TestRecordWritesTheSessionAndItsLastRoute(t *testing.T) {
	b := backStart(t, backConfig{})
	created := b.Now
	b.say("m1", "c1", "a", backWithFacts(func(f *record.Facts) {
		f.Route = schemas.Route{PersistedSessionKey: "kept", ParentSessionKey: "p", ModelParentSessionKey: "mp", Account: "other"}
		f.Reply.ThreadID = "t9"
	}))
	b.Advance(time.Second)
	b.say("m2", "c2", "b", backWithFacts(func(f *record.Facts) {
		f.Route = schemas.Route{PersistedSessionKey: "kept", UpdateLastRoute: new(false), CreateIfMissing: new(false)}
	}))
	want := schemas.Session{
		SessionKey: "kept", SessionID: b.helper.requests[0].SessionID, Status: "active", Agent: "helper", ParentSessionKey: "p", ModelParentSessionKey: "mp",
		Channel: "demo", Account: "other", To: "c1", ThreadID: "t9", SenderID: "c1", CreatedAt: created, UpdatedAt: b.Now,
		State: schemas.SessionActive, Kind: schemas.Direct, Unread: 2, LastMessageAt: b.Now, LastInboundAt: b.Now, Preview: "re:b", PreviewAuthor: "agent",
	}
	backWant(t, "sessions", steptest.Rows[schemas.Session](b.Rig, ops.SessionsList, schemas.OpRequest{}), []schemas.Session{want})
	state := b.Store.Reader(record.Recording)
	got, _ := LastRoute(state, "kept")
	want.Preview, want.PreviewAuthor = "", ""
	backWant(t, "last route", got, want)

	b.say("m3", "c3", "c", backWithFacts(func(f *record.Facts) { f.Route.UpdateLastRoute = new(false) }))
	for _, key := range []string{backKey("c3"), "unknown"} {
		_, ok := LastRoute(state, key)
		backWant(t, key+" has a last route", ok, false)
	}
}

func TestRecordFailureMeansNoDispatch(t *testing.T) {
	b := backStart(t, backConfig{})
	own, told := new(backAgent), []string(nil)
	b.dispatchers = map[string]agents.Dispatcher{"own": {Agent: own, OnPreDispatchFailure: func(ctx context.Context, outcome schemas.Trace) {
		if told = append(told, outcome.MessageID+" "+outcome.Reason); len(told) == 1 {
			_ = steptest.Hang(ctx)
		}
	}}}
	b.load(t, backConfig{})
	b.say("m1", "c1", "a", backWithFacts(func(f *record.Facts) { f.Route.CreateIfMissing, f.Dispatcher = new(false), "own" }))
	b.Restart()
	b.wantEnds("m1 error dispatch record_failed")
	backWant(t, "calls of OnPreDispatchFailure", told, []string{"m1 record_failed", "m1 record_failed"})
	backWant(t, "runs", len(own.requests)+len(b.helper.requests), 0)

	b.say("m2", "c1", "b")
	b.change(ops.InboundRetry)
	backWant(t, "runs of the agent and the dispatcher", [][]string{b.helper.texts(), own.texts()}, [][]string{{"b"}, {"a"}})
	b.wantShown("re:b", "re:a")
}

func TestAnEventThatFailsAgainOnRetryHoldsNoOtherUp(t *testing.T) {
	b := backStart(t, backConfig{})
	unreadable := b.event("m1", "c1", "a")
	unreadable.Facts.Set(&record.Facts{SessionID: "mark"})
	unreadable, err := record.Decode(bytes.Replace(unreadable.Append(nil), []byte(`"mark"`), []byte("123456"), 1))
	backWant(t, "decoding", err, nil)
	b.Write(record.Assemble, unreadable)
	b.say("m2", "c2", "b", backWithFacts(func(f *record.Facts) { f.Route.CreateIfMissing = new(false) }))
	b.say("m3", "c2", "c")

	backWant(t, "retried", len(b.change(ops.InboundRetry)), 2)
	b.wantShown("re:c", "re:b")
	backWant(t, "still failed", b.Status().FailedEvents, 1)
	backWant(t, "why", b.trace("m1").Reason, schemas.ReasonRecordFailed)
}

func TestTranscriptKeepsTheNewestExchanges(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 2"})
	for _, text := range []string{"a", "b", "c", "d"} {
		b.say(text, "c1", text)
	}
	backWant(t, "transcript", backTranscript(b.helper.last().Transcript), []string{"user b", "assistant re:b", "user c", "assistant re:c"})
	backWant(t, "shown", len(b.session(backKey("c1")).Transcript), 8)
	b.say("e", "c2", "", func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
		c.Media = []schemas.Media{{Path: "a.png"}}
	})
	backWant(t, "another session's", b.helper.last().Transcript, nil)

	before := b.session(backKey("c1"))
	steptest.Rows[schemas.Change](b.Rig, ops.SessionsReset, schemas.OpRequest{DryRun: true})
	backWant(t, "after a dry run", b.session(backKey("c1")), before)
	b.change(ops.SessionsReset, backKey("c1"))
	b.say("f", "c1", "f")
	backWant(t, "after a reset", b.helper.last().SessionID != before.SessionID && len(b.helper.last().Transcript) == 0, true)
	backWant(t, "the other session", b.session(backKey("c2")).Transcript[0].Media[0].Path, "a.png")
}

func TestPausedSessionKeepsHistoryAndRunsNothing(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 9", account: "commands: {ack: ok}"})
	key, release := backKey("c1"), b.helper.hold("a")
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	backWant(t, "pause", b.change(ops.SessionsPause, key, "unknown"), []schemas.Change{{ID: key, Action: "pause", Channel: "demo", Account: "main", To: "c1"}})
	backWant(t, "again", b.change(ops.SessionsPause, key)[0].Reason, "already_paused")
	b.say("m3", "c1", "c")
	release()
	b.say("m4", "c1", "/new")
	b.say("m5", "c1", "d")
	b.say("m6", "c2", "e")
	for _, id := range []string{"m2", "m3", "m4", "m5"} {
		trace := b.trace(id)
		backWant(t, id, fmt.Sprint(trace.Admission, " ", trace.Reason, " ", strings.HasSuffix(trace.Hint, "chatweir sessions resume '"+key+"'")), "drop paused true")
	}
	paused := steptest.Rows[schemas.Session](b.Rig, ops.SessionsList, schemas.OpRequest{Filter: schemas.Filter{Status: []string{"paused"}}})
	backWant(t, "paused sessions", len(paused), 1)

	b.change(ops.SessionsResume)
	b.say("m7", "c1", "f")
	b.wantShown("re:e", "re:f")
	backWant(t, "transcript", backTranscript(b.helper.last().Transcript), []string{"user a", "user b", "user c", "user d"})
	b.wantNoJobs()
}

func TestSessionsAndTranscriptsExpire(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 1", top: "retention: {sessions: 1h}"})
	var events []*record.Record
	for i := range rowsPerExpiry + 10 {
		events = append(events, b.event(fmt.Sprint("m", i), fmt.Sprint("c", i), "a"))
	}
	b.Write(record.Assemble, events...)
	b.change(ops.SessionsPause, backKey("c2"))
	b.Now = b.Now.Add(50 * time.Minute)
	b.say("again", "c1", "b")
	b.Now = b.Now.Add(10 * time.Minute)
	b.Advance(3 * time.Minute)
	var keys []string
	for _, row := range steptest.Rows[schemas.Session](b.Rig, ops.SessionsShow, schemas.OpRequest{}) {
		keys = append(keys, fmt.Sprint(row.SessionKey, " ", len(row.Transcript)))
	}
	backWant(t, "sessions", keys, []string{backKey("c1") + " 2", backKey("c2") + " 0"})
	if rows := len(b.State(record.Dispatch)) + len(b.State(record.Recording)); rows > 20 {
		t.Errorf("%d rows are left for two sessions", rows)
	}
}
