package stages

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func (f *frontRig) failed() []schemas.FailedEvent {
	return steptest.Rows[schemas.FailedEvent](f.Rig, ops.InboundList, schemas.OpRequest{})
}

func (f *frontRig) retry() {
	steptest.Rows[schemas.Change](f.Rig, ops.InboundRetry, schemas.OpRequest{})
}

func TestIngestQuarantinesOnlyTheBadNeighbour(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send("["+frontDM("a", "ana", "a")+`,{"id":"bad","text":"private","sender":{"id":"ana"}},`+frontDM("b", "ana", "b")+"]",
		"\uFEFF"+frontDM("c", "ana", "c")+"\r\n\r\n{\"id\":private}\r\n"+frontDM("d", "ana", "d"))
	f.wantOutcomes("a dispatch", "bad drop invalid", "b dispatch", "c dispatch", "drop invalid", "d dispatch")

	failed := f.failed()
	frontWant(t, "causes", []string{failed[0].Error, failed[1].Error},
		[]string{"conversation: is required, with its kind and id", "the event is not valid JSON: it breaks at byte 7 of 14"})
	frontWant(t, "whose", []string{failed[0].Ref, failed[0].MessageID, failed[0].SenderID}, []string{f.results()[1].Ref, "bad", "ana"})
	frontWant(t, "failed events", f.Status().FailedEvents, 2)
}

func TestIngestRetryAfterTheConfigIsCorrected(t *testing.T) {
	for _, tc := range []struct{ name, before, event, reason, hint string }{
		{"unknown account", strings.Replace(frontConfig(frontOpen), "main:", "other:", 1), frontDM("m1", "ana", "hi"), "unknown_account", "channels.demo.main"},
		{"untrusted route", frontConfig(frontOpen), frontDM("m1", "ana", "hi", `"route":{"agent":"desk"}`), "invalid", "trust_routes: true"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := startFront(t, tc.before)
			f.PublishRaw(&record.Record{Channel: "demo", Account: "main", Ref: "chosen"}, []byte(tc.event))
			frontWantIn(t, "hint", f.last().Hint, tc.hint)
			frontWantIn(t, "hint", f.last().Hint, "chatweir inbound retry chosen")

			f.load(t, frontConfig(frontOpen+", trust_routes: true"))
			f.Restart()
			f.retry()
			f.wantOutcomes("m1 drop "+tc.reason, "m1 dispatch")
			frontWant(t, "ref and error", []string{f.last().Ref, f.last().Error}, []string{"chosen", ""})
			frontWant(t, "still failed", len(f.failed()), 0)
		})
	}
}

// frontIngester reads a payload as the ids of its messages.
type frontIngester struct{ frontAdapter }

func (frontIngester) Ingest(ctx context.Context, raw channel.Raw) (events []schemas.Event, err error) {
	switch string(raw.Data) {
	case "refuse":
		return nil, errors.New("not an update")
	case "panic":
		panic("bug")
	case "hang":
		return nil, steptest.Hang(ctx)
	case "slow":
		err = steptest.Sleep(ctx, time.Second)
	}
	for id := range strings.FieldsSeq(string(raw.Data)) {
		event := schemas.Event{ID: id, Text: raw.Meta["text"], Sender: schemas.Sender{ID: "ana"}, Conversation: schemas.Conversation{Kind: "DIRECT", ID: "c1"}}
		if id == "bad" {
			event.Conversation.ID = ""
		}
		events = append(events, event)
	}
	return events, err
}

func (f *frontRig) sendPayloads(payloads ...string) {
	for _, payload := range payloads {
		raw := &record.Record{Channel: "demo", Account: "main", Ref: "ref " + payload}
		raw.Meta.Set(&map[string]string{"text": "from meta"})
		f.PublishRaw(raw, []byte(payload))
	}
}

func TestIngester(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go"), frontIngester{})
	f.sendPayloads("a bad b", " ", "refuse", "panic", "c")
	f.wantOutcomes("a dispatch", "bad drop invalid", "b dispatch", "handled not_a_message", "drop invalid", "drop adapter_error", "c dispatch")
	f.wantTexts("from meta", "from meta", "from meta")
	results := f.results()
	if results[0].Ref != "ref a bad b" || results[1].Ref == results[0].Ref || results[2].Ref == results[1].Ref {
		t.Errorf("refs = %q, %q, %q, want the payload's and then new ones", results[0].Ref, results[1].Ref, results[2].Ref)
	}
	frontWant(t, "causes", []string{results[1].Error, results[4].Error}, []string{"conversation.id: is required", "not an update"})
}

func TestIngesterKeepsOrderAndHoldsUpNoOtherAccount(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go", "    plain: {"+frontOpen+"}"), frontIngester{})
	f.sendPayloads("slow", "a", "hang", "b")
	f.Publish("demo", "plain", []byte(frontDM("x", "bo", "hi")))
	f.wantOutcomes("x dispatch")
	f.Restart()
	f.Advance(2 * time.Minute)
	f.wantOutcomes("x dispatch", "slow dispatch", "a dispatch", "drop adapter_error", "b dispatch")
}

func TestIngesterPayloadsShareCommits(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go"), frontIngester{})
	var payloads, want []string
	for i := range 600 {
		payloads, want = append(payloads, fmt.Sprint("m", i)), append(want, fmt.Sprint("m", i, " drop empty"))
	}
	before := f.Logs[record.Ingest].Last()
	f.send(strings.Join(payloads, "\n"))
	f.wantOutcomes(want...)
	if frames := f.Logs[record.Ingest].Last() - before; frames > 5 {
		t.Errorf("600 payloads took %d commits", frames)
	}
}

func frontCall[Row, Body any](f *frontRig, op, account string, body Body) ([]Row, error) {
	call := step.Call{Op: op, Body: codec.Marshal(&body)}
	call.Channel, call.Account = "demo", account
	return steptest.Try[Row](f.Rig, call)
}

func TestCheckpoints(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	if _, err := frontCall[schemas.Change](f, ops.SetCheckpoint, "main", ops.Checkpoint{Data: []byte("41")}); err != nil {
		t.Fatal(err)
	}
	if _, err := frontCall[schemas.Change](f, ops.SetCheckpoint, "main", ops.Checkpoint{Data: make([]byte, maxCheckpointBytes+1)}); err == nil {
		t.Error("an oversized checkpoint was stored")
	}
	f.Restart()
	for account, want := range map[string][]byte{"main": []byte("41"), "other": nil} {
		rows, err := frontCall[ops.Checkpoint](f, ops.GetCheckpoint, account, ops.Checkpoint{})
		if err != nil {
			t.Fatal(err)
		}
		frontWant(t, "checkpoint of "+account, rows, []ops.Checkpoint{{Data: want}})
	}
}

func frontPrepared(id string) ops.Prepared {
	return ops.Prepared{Context: schemas.Context{
		MessageID: id, Sender: schemas.Sender{ID: "ana"}, Conversation: schemas.Conversation{Kind: schemas.Group, ID: "g1"},
		Body: "my own body", RawBody: "raw", BodyForAgent: "for the agent",
	}}
}

func TestPreparedEventsAreOnlyDeduplicated(t *testing.T) {
	f := startFront(t, frontConfig("debounce: 1s")) // it would deny the group
	owned := frontPrepared("m2")
	owned.Dispatcher, owned.Context.SessionKey, owned.Context.Reply.ReplyTarget = "own", "ticket-7", "elsewhere"
	var refs []string
	for _, prepared := range []ops.Prepared{frontPrepared("m1"), frontPrepared("m1"), owned} {
		rows, err := frontCall[schemas.Change](f, ops.Prepare, "main", prepared)
		if err != nil {
			t.Fatal(err)
		}
		refs = append(refs, rows[0].ID)
	}
	f.wantOutcomes("m1 dispatch", "m1 drop duplicate", "m2 dispatch")
	frontWant(t, "ref", f.last().Ref, refs[2])
	frontWant(t, "dispatcher", f.facts(f.last()).Dispatcher, "own")
	var got [][]string
	for _, c := range f.runs() {
		got = append(got, []string{c.Agent, c.SessionKey, c.Reply.To, c.Body, c.RawBody, c.BodyForAgent, c.CommandBody})
	}
	frontWant(t, "runs", got, [][]string{
		{"helper", "agent:helper:demo:main:group:g1", "g1", "my own body", "raw", "for the agent", ""},
		{"dispatcher:own", "ticket-7", "elsewhere", "my own body", "raw", "for the agent", ""},
	})
}

func TestPrepareRefuses(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	for cause, spoil := range map[string]func(*ops.Prepared){
		"message_id":      func(p *ops.Prepared) { p.Context.MessageID = "" },
		"conversation.id": func(p *ops.Prepared) { p.Context.Conversation.ID = "" },
		"admission":       func(p *ops.Prepared) { p.Context.Admission = schemas.Drop },
		`"nobody"`:        func(p *ops.Prepared) { p.Context.Agent = "nobody" },
		"dispatcher:none": func(p *ops.Prepared) { p.Dispatcher = "none" },
		"route.account":   func(p *ops.Prepared) { p.Context.Route.Account = "gone" },
		"1 MiB":           func(p *ops.Prepared) { p.Context.Body = strings.Repeat("x", maxPreparedBytes) },
	} {
		prepared := frontPrepared("m1")
		spoil(&prepared)
		_, err := frontCall[schemas.Change](f, ops.Prepare, "main", prepared)
		usage, _ := errors.AsType[step.UsageError](err)
		frontWantIn(t, "refusal", string(usage), cause)
	}
	if _, err := frontCall[schemas.Change](f, ops.Prepare, "gone", frontPrepared("m1")); err == nil {
		t.Error("an unknown account took a prepared event")
	}
	f.wantOutcomes()
}

func TestClassify(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(
		frontDM("m1", "ana", "hi", `"kind":"Message"`), frontDM("m2", "ana", "go", `"kind":"COMMAND"`),
		frontDM("m3", "ana", "+1", `"kind":"reaction"`), frontDM("m4", "ana", "?", `"kind":"novel"`),
		frontDM("m5", "ana", "", `"kind":"interaction","can_start_run":true`), frontDM("m6", "ana", "hi", `"can_start_run":false`),
		`{"id":"m7","kind":"lifecycle","conversation":{"kind":"group","id":"g1"}}`,
	)
	f.wantOutcomes("m1 dispatch", "m2 dispatch", "m3 handled not_a_message", "m4 handled not_a_message", "m5 dispatch", "m6 handled not_a_message", "m7 handled not_a_message")
}

type frontClassifier struct{ frontAdapter }

func (frontClassifier) Classify(ctx context.Context, e schemas.Event, class channel.Class) (channel.Class, error) {
	switch e.Text {
	case "slow":
		return class, steptest.Sleep(ctx, time.Second)
	case "reset":
		return channel.Class{Kind: schemas.KindCommand, CanStartRun: true}, nil
	case "fail":
		return class, errors.New("no class")
	}
	return channel.Class{Kind: class.Kind, CanStartRun: !class.CanStartRun}, nil
}

func TestClassifier(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go"), frontClassifier{})
	f.send(frontDM("m1", "ana", "slow"), frontDM("m2", "ana", "hi"), frontDM("m3", "bo", "+1", `"kind":"reaction"`), frontDM("m4", "bo", "fail"), frontDM("m5", "bo", "reset"))
	frontWant(t, "command", f.facts(f.last()).Command, record.CommandReset)
	f.Advance(time.Second)
	f.wantOutcomes("m3 dispatch", "m4 drop adapter_error", "m5 dispatch", "m1 dispatch", "m2 handled not_a_message")
}

func TestAPayloadIsQuarantinedOnce(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go"), frontIngester{})
	f.sendPayloads("bad a bad bad")
	f.wantOutcomes("bad drop invalid", "a dispatch", "bad drop invalid", "bad drop invalid")
	if last, kept := f.last(), f.results()[0].Ref; last.Error == "" || !strings.Contains(last.Hint, kept) {
		t.Errorf("the last event has the error %q and the hint %q, want its cause and the ref %s", last.Error, last.Hint, kept)
	}
	f.retry()
	f.retry()
	frontWant(t, "kept copies of the payload", len(f.failed()), 1)
}
