package stages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// The limits and names that the stages are expected to keep.
const (
	maxBusyMessages  = 50
	jobsPerStep      = 128
	maxReplyContexts = 8 << 20
	transcriptPrefix = "c"
)

// backRig runs record, dispatch and finalize on what assemble would write.
type backRig struct {
	*steptest.Rig
	live roster.Live
	// helper answers, and watcher is a second agent.
	helper, watcher *backAgent
	adapter         channel.Adapter
	dispatchers     map[string]agents.Dispatcher
	files           *filetest.Store
	refs            map[string]string // by message id
}

// backConfig holds YAML keys, in flow style, for the agent helper, each account, and the top level.
type backConfig struct {
	agent, account, top string
	noHelper            bool
}

type backScript func(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error)

// backAgent follows its script, or else answers "re:" and the text.
type backAgent struct {
	script   backScript
	away     bool
	requests []schemas.Context
}

func (a *backAgent) Run(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
	if a.requests = append(a.requests, *request); a.script != nil {
		return a.script(ctx, request, stream)
	}
	return backEcho(request)
}

func (a *backAgent) Ping(ctx context.Context) error {
	if a.away {
		return steptest.Hang(ctx)
	}
	return nil
}

// texts returns the text of each request so far.
func (a *backAgent) texts() (texts []string) {
	for _, request := range a.requests {
		texts = append(texts, request.BodyForAgent)
	}
	return texts
}

func (a *backAgent) last() schemas.Context { return a.requests[len(a.requests)-1] }

// hold makes the agent sit on these texts until release is called.
func (a *backAgent) hold(texts ...string) (release func()) {
	released := false
	a.script = func(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		if slices.Contains(texts, request.BodyForAgent) {
			if err := steptest.Wait(ctx, func() bool { return released }); err != nil {
				return nil, err
			}
		}
		return backEcho(request)
	}
	return func() { released = true }
}

func (a *backAgent) answer(payloads []schemas.Payload, err error) {
	a.script = func(context.Context, *schemas.Context, agents.Stream) ([]schemas.Payload, error) {
		return payloads, err
	}
}

func backEcho(request *schemas.Context) ([]schemas.Payload, error) {
	return []schemas.Payload{{Text: "re:" + request.BodyForAgent}}, nil
}

// backAdapter can do everything; no stage here calls it.
type backAdapter struct {
	channel.Adapter
	channel.Editor
	channel.Deleter
	channel.Typer
}

func backStart(t testing.TB, cfg backConfig) *backRig {
	b := &backRig{helper: new(backAgent), watcher: new(backAgent), adapter: backAdapter{}, files: new(filetest.Store), refs: map[string]string{}}
	b.load(t, cfg)
	b.Rig = steptest.New(t, func(store *commit.Store) []step.Unit {
		return allUnits(Env{Roster: &b.live, State: store.Reader})[record.Recording:]
	})
	return b
}

func (b *backRig) load(t testing.TB, cfg backConfig) {
	t.Helper()
	helper := "helper: {type: fake, " + cfg.agent + "}"
	if cfg.noHelper {
		helper = ""
	}
	if !strings.Contains(cfg.account, "error_reply") {
		cfg.account = `error_reply: "", ` + cfg.account
	}
	steptest.Load(t, &b.live, roster.Registry{
		Dispatchers: b.dispatchers, Files: b.files,
		Connectors: map[string]channel.Connector{"fake": {Open: func(channel.Account) (channel.Adapter, error) { return b.adapter, nil }}},
		Agents: map[string]agents.Type{"fake": {Open: func(c agents.Config) (agents.Agent, error) {
			return map[string]*backAgent{"helper": b.helper, "watcher": b.watcher}[c.Name], nil
		}}},
	}, fmt.Sprintf(`
agents: {watcher: {type: fake}, %s}
default_agent: watcher
channels:
  demo: {main: {connector: fake, %[2]s}, other: {connector: fake}}
  blue: {main: {connector: fake, %[2]s}}
%s`, helper, cfg.account, cfg.top))
}

// backEdit changes an event before it is written.
type backEdit func(r *record.Record, facts *record.Facts, c *schemas.Context)

func backKey(conversation string) string { return "agent:helper:" + conversation }

// event makes a direct message whose sender is named like its conversation.
func (b *backRig) event(id, conversation, text string, edits ...backEdit) *record.Record {
	b.refs[id] = fmt.Sprintf("%s-7000-8000-%012x", step.FirstID(b.Now), len(b.refs))
	r := &record.Record{
		Ref: b.refs[id], Channel: "demo", Account: "main", ConversationID: conversation, MessageID: id, SenderID: conversation,
		Agent: "helper", SessionKey: backKey(conversation), Admission: schemas.Dispatch, Preview: fit.Text(text, 40), Accepted: b.Now.UnixMicro(),
	}
	for stage := range record.Recording {
		r.Passed[stage] = r.Accepted
	}
	facts := &record.Facts{Route: schemas.Route{Agent: r.Agent, SessionKey: r.SessionKey}, Reply: schemas.ReplyPlan{To: conversation}}
	c := &schemas.Context{
		Sender: schemas.Sender{ID: conversation}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: conversation},
		Body: "[demo] " + text, RawBody: text, BodyForAgent: text, CommandBody: text,
	}
	if slices.Contains([]string{"/new", "/reset", "/stop"}, text) {
		facts.Command, facts.CommandAuthorized = record.Command(text[1:]), true
	}
	for _, edit := range edits {
		edit(r, facts, c)
	}
	r.Facts.Set(facts)
	r.SetContext(c)
	return r
}

func (b *backRig) say(id, conversation, text string, edits ...backEdit) {
	b.T.Helper()
	b.Write(record.Assemble, b.event(id, conversation, text, edits...))
}

// backInGroup makes the event a group message, with its anchor.
func backInGroup(sender string) backEdit {
	return func(r *record.Record, facts *record.Facts, c *schemas.Context) {
		r.SenderID, c.Sender.ID, c.Conversation.Kind, facts.Reply.ReplyToID = sender, sender, schemas.Group, r.MessageID
	}
}

func backWithFacts(edit func(*record.Facts)) backEdit {
	return func(_ *record.Record, facts *record.Facts, _ *schemas.Context) { edit(facts) }
}

var backObserved = backWithFacts(func(f *record.Facts) {
	f.Observers = []record.Observer{{Agent: "watcher", SessionKey: "agent:watcher:all"}}
})

// replies returns all that dispatch has handed to the outbox.
func (b *backRig) replies() (all []record.Reply) {
	for _, r := range b.Records(record.Dispatch) {
		replies, err := r.Replies.Get()
		if err != nil {
			b.T.Fatal(err)
		}
		all = append(all, *replies...)
	}
	return all
}

// wantShown checks the replies: a delivery is its text, anything else "(op)" and its text.
func (b *backRig) wantShown(want ...string) {
	b.T.Helper()
	var got []string
	for _, reply := range b.replies() {
		if reply.Op != record.Deliver {
			reply.Payload.Text = "(" + string(reply.Op) + ")" + reply.Payload.Text
		}
		got = append(got, reply.Payload.Text)
	}
	backWant(b.T, "replies", got, want)
}

// wantEnds checks finalize's events, each as message id, event, admission and reason.
func (b *backRig) wantEnds(want ...string) {
	b.T.Helper()
	var got []string
	for _, e := range b.Events(record.Finalize) {
		got = append(got, strings.TrimSpace(fmt.Sprint(e.MessageID, " ", e.Event, " ", e.Admission, " ", e.Reason)))
	}
	backWant(b.T, "outcomes", got, want)
}

func (b *backRig) traces(filter schemas.Filter, refs ...string) []schemas.Trace {
	b.T.Helper()
	return steptest.Rows[schemas.Trace](b.Rig, ops.Trace, schemas.OpRequest{Filter: filter, IDs: refs})
}

func (b *backRig) trace(id string) schemas.Trace {
	b.T.Helper()
	rows := b.traces(schemas.Filter{MessageID: id})
	if len(rows) != 1 {
		b.T.Fatalf("%s has %d traces", id, len(rows))
	}
	return rows[0]
}

func (b *backRig) change(op string, ids ...string) []schemas.Change {
	b.T.Helper()
	return steptest.Rows[schemas.Change](b.Rig, op, schemas.OpRequest{IDs: ids})
}

func (b *backRig) session(key string) schemas.Session {
	b.T.Helper()
	rows := steptest.Rows[schemas.Session](b.Rig, ops.SessionsShow, schemas.OpRequest{IDs: []string{key}})
	if len(rows) != 1 {
		b.T.Fatalf("%s has %d rows", key, len(rows))
	}
	return rows[0]
}

// wantNoJobs checks that dispatch has nothing left but its counters and conversations.
func (b *backRig) wantNoJobs() {
	b.T.Helper()
	for key := range b.State(record.Dispatch) {
		lasting := []string{"qg", "fg", "y", "!", "^", transcriptPrefix}
		if !slices.ContainsFunc(lasting, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			b.T.Errorf("dispatch still holds %q", key)
		}
	}
}

func backTranscript(entries []schemas.TranscriptEntry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, string(e.Role)+" "+e.Text)
	}
	return lines
}

func backWant[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// BenchmarkRecordDispatchFinalize is the plain path through all three stages and
// their commits, with a thousand sessions. The rig's coroutine for each run is part of it.
func BenchmarkRecordDispatchFinalize(t *testing.B) {
	b := backStart(t, backConfig{})
	const batch = 250
	t.ReportAllocs()
	for done := 0; done < t.N; done += batch {
		t.StopTimer()
		events := make([]*record.Record, min(batch, t.N-done))
		for i := range events {
			event := b.event(fmt.Sprint("m", done+i), fmt.Sprint("c", (done+i)%1000), "hello there")
			events[i], _ = record.Decode(event.Append(nil))
		}
		b.helper.requests, b.Now = b.helper.requests[:0], b.Now.Add(time.Millisecond)
		t.StartTimer()
		b.Write(record.Assemble, events...)
	}
}
