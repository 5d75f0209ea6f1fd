package stages

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func backDropped(r *record.Record, _ *record.Facts, _ *schemas.Context) {
	r.End(record.Preflight, schemas.EventDrop, schemas.Drop, schemas.ReasonDuplicate)
}

func TestFinalizeTellsEachEventsWay(t *testing.T) {
	b := backStart(t, backConfig{account: "delivery: {capabilities: [typing]}"})
	b.say("m1", "c1", "a", backObserved)
	b.say("m2", "c1", "b", backDropped)
	way := func(id string) (stages []string) {
		for _, s := range b.trace(id).Stages {
			stages = append(stages, s.Stage+" "+s.Event)
		}
		return stages
	}
	backWant(t, "a run", way("m1"), []string{
		"ingest done", "classify done", "preflight done", "resolve done", "authorize done", "assemble done", "record done", "dispatch done", "finalize done",
	})
	backWant(t, "a drop", way("m2"), []string{"ingest done", "classify done", "preflight drop", "finalize drop"})
	records := b.Records(record.Finalize)
	backWant(t, "records", len(records), 2)
	for _, r := range records {
		backWant(t, "it is a header alone", r.Facts.IsZero() && r.Context.IsZero() && r.Replies.IsZero(), true)
	}
}

func TestTraceFilters(t *testing.T) {
	b := backStart(t, backConfig{})
	start := b.Now
	b.helper.answer(nil, errors.New("broken"))
	b.say("late", "c1", "a")
	b.helper.script = nil
	b.say("m1", "c1", "a")
	b.Advance(time.Hour)
	b.say("m11", "c2", "b", backDropped)
	b.Advance(time.Hour)
	b.Restart()
	b.say("m2", "c2", "c")
	b.change(ops.InboundRetry)
	for name, tc := range map[string]struct {
		request schemas.OpRequest
		want    []string
	}{
		"all":          {schemas.OpRequest{Limit: 1}, []string{"late", "m1", "m11", "m2"}},
		"newest first": {schemas.OpRequest{Limit: 1, NewestFirst: true}, []string{"m2", "m11", "m1", "late"}},
		"refs":         {schemas.OpRequest{IDs: []string{b.refs["m2"], "unknown"}}, []string{"m2"}},
		"ref":          {schemas.OpRequest{Filter: schemas.Filter{Ref: b.refs["m11"]}}, []string{"m11"}},
		"message id":   {schemas.OpRequest{Filter: schemas.Filter{MessageID: "m1"}}, []string{"m1"}},
		"conversation": {schemas.OpRequest{Filter: schemas.Filter{Conversation: "c2", Status: []string{"dispatch"}}}, []string{"m2"}},
		"reason":       {schemas.OpRequest{Filter: schemas.Filter{Reason: "duplicate"}}, []string{"m11"}},
		"since":        {schemas.OpRequest{Filter: schemas.Filter{Since: start.Add(90 * time.Minute)}}, []string{"late", "m2"}},
		"until":        {schemas.OpRequest{Filter: schemas.Filter{Until: start.Add(time.Hour)}}, []string{"m1", "m11"}},
		"the future":   {schemas.OpRequest{Filter: schemas.Filter{Since: start.Add(9 * time.Hour)}}, nil},
	} {
		var got []string
		for _, row := range steptest.Rows[schemas.Trace](b.Rig, ops.Trace, tc.request) {
			got = append(got, row.MessageID)
		}
		backWant(t, name, got, tc.want)
	}
}

func TestTracesExpire(t *testing.T) {
	b := backStart(t, backConfig{top: "retention: {traces: 1h}"})
	b.say("m1", "c1", "a")
	b.Advance(30 * time.Minute)
	b.say("m2", "c1", "b")
	b.Advance(32 * time.Minute)
	backWant(t, "traces", b.traces(schemas.Filter{}), []schemas.Trace{b.trace("m2")})
	b.Advance(time.Hour)
	backWant(t, "state", b.State(record.Finalize), nil)
	frames := b.Logs[record.Finalize].Last()
	b.Advance(time.Hour)
	backWant(t, "frames while idle", b.Logs[record.Finalize].Last(), frames)
}

type backFinalizer struct {
	backAdapter
	call func(context.Context, schemas.Trace)
}

func (f backFinalizer) OnFinalize(ctx context.Context, outcome schemas.Trace) { f.call(ctx, outcome) }

func TestOnFinalizeComesAtLeastOnceAndChangesNothing(t *testing.T) {
	b := backStart(t, backConfig{})
	var told []string
	b.adapter = backFinalizer{call: func(ctx context.Context, outcome schemas.Trace) {
		told = append(told, outcome.MessageID+" "+outcome.Event)
		if b.Store.Reader(record.Finalize).Get(tracePrefix+outcome.Ref) == nil {
			t.Error("OnFinalize came before the outcome was committed")
		}
		switch outcome.MessageID {
		case "hangs":
			_ = steptest.Hang(ctx)
		case "panics":
			panic("oops")
		}
	}}
	b.load(t, backConfig{})
	b.say("hangs", "c1", "a")
	b.say("panics", "c2", "b", backDropped)
	b.say("waits", "c1", "c")
	b.wantEnds("hangs done dispatch", "panics drop drop duplicate", "waits done dispatch")
	b.Restart()
	b.Advance(time.Minute)
	backWant(t, "calls", told, []string{"hangs done", "panics drop", "hangs done", "waits done"})
	b.wantEnds("hangs done dispatch", "panics drop drop duplicate", "waits done dispatch")
	backWant(t, "failed events", b.Status().FailedEvents, 0)
}

func TestOnFinalizeOutlastsATimeOutBeforeItsCall(t *testing.T) {
	b := backStart(t, backConfig{})
	calls := 0
	b.adapter = backFinalizer{call: func(context.Context, schemas.Trace) { calls++ }}
	b.load(t, backConfig{})
	b.Stalled = true
	b.say("m1", "c1", "a", backDropped)
	b.Advance(callbackTimeout + time.Second)
	b.Stalled = false
	b.Run()
	backWant(t, "calls", calls, 1)
}
