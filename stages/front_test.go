package stages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// The limits and names that the stages are expected to keep.
const (
	pairingPending     = "pending"
	botRunsPerMinute   = 20
	tracePrefix        = "t"
	callbackTimeout    = 30 * time.Second
	maxCheckpointBytes = 64 << 10
	maxBurstBytes      = 128 << 10
	maxBurstMessages   = 100
	albumGap           = time.Second
	rowsPerExpiry      = 4096
	maxPreparedBytes   = 1 << 20
)

// frontRig runs the first six stages. What leaves assemble is their result.
type frontRig struct {
	*steptest.Rig
	live roster.Live
	// adapter serves the accounts of the connector "go".
	adapter channel.Adapter
	// sent holds our own messages, as "destination/id".
	sent  map[string]bool
	files channel.FileStore
}

// frontAdapter is an adapter with no callbacks.
type frontAdapter struct{}

func (frontAdapter) Send(context.Context, schemas.Part) (channel.Result, error) {
	return channel.Result{}, nil
}

// frontConfig has the agents helper and desk, and the account demo.main with these keys.
func frontConfig(account string, more ...string) string {
	return "agents: {helper: {}, desk: {}}\ndefault_agent: helper\nchannels:\n  demo:\n    main: {" + account + "}\n" + strings.Join(more, "\n")
}

const frontOpen = "dm: {policy: open}, groups: {policy: open}"

// allUnits returns fresh machines for one partition, in order.
func allUnits(env Env) (units []step.Unit) {
	for stage := range record.Outbox {
		units = append(units, Unit(stage, env))
	}
	return units
}

func startFront(t testing.TB, yaml string, adapter ...channel.Adapter) *frontRig {
	t.Helper()
	f := &frontRig{sent: map[string]bool{}, adapter: append(adapter, frontAdapter{})[0]}
	f.load(t, yaml)
	f.Rig = steptest.New(t, func(store *commit.Store) []step.Unit {
		return withOverwrite(allUnits(Env{
			Roster: &f.live,
			State:  func(stage record.Stage) step.Reader { return store.Reader(stage) },
			Sent: func(_ time.Time, _, _, to, id string) (string, string, bool) {
				return "", "", len(f.sent) > 0 && f.sent[to+"/"+id]
			},
		}))[:record.Recording]
	})
	return f
}

func (f *frontRig) load(t testing.TB, yaml string) {
	t.Helper()
	steptest.Load(t, &f.live, roster.Registry{
		Connectors: map[string]channel.Connector{
			"nats": {Open: func(channel.Account) (channel.Adapter, error) { return frontAdapter{}, nil }},
			"go":   {Open: func(channel.Account) (channel.Adapter, error) { return f.adapter, nil }},
		},
		Agents:      map[string]agents.Type{"nats": {Open: func(agents.Config) (agents.Agent, error) { return nil, nil }}},
		Files:       f.files,
		Dispatchers: map[string]agents.Dispatcher{"own": {}},
	}, yaml)
}

// frontDM is a direct message in the conversation of its sender's name. A field in more is read over the earlier ones.
func frontDM(id, sender, text string, more ...string) string {
	return frontEvent(id, sender, "direct", sender, text, more)
}

// frontGroup is a message in the group g1.
func frontGroup(id, sender, text string, more ...string) string {
	return frontEvent(id, sender, "group", "g1", text, more)
}

const frontMention = `"mentions":{"mentioned":true}`

func frontEvent(id, sender, kind, conversation, text string, more []string) string {
	fields := fmt.Sprintf(`"id":%q,"text":%q,"sender":{"id":%q},"conversation":{"kind":%q,"id":%q}`, id, text, sender, kind, conversation)
	return "{" + strings.Join(append([]string{fields}, more...), ",") + "}"
}

func (f *frontRig) send(events ...string) {
	f.T.Helper()
	for _, event := range events {
		f.Publish("demo", "main", []byte(event))
	}
}

func (f *frontRig) results() []*record.Record { return f.Records(record.Assemble) }

func (f *frontRig) last() *record.Record {
	f.T.Helper()
	results := f.results()
	if len(results) == 0 {
		f.T.Fatal("no event has left assemble")
	}
	return results[len(results)-1]
}

// wantOutcomes checks each result's "message-id admission reason", and what must hold of any.
func (f *frontRig) wantOutcomes(want ...string) {
	f.T.Helper()
	var got []string
	for _, r := range f.results() {
		got = append(got, strings.TrimSpace(r.MessageID+" "+string(r.Admission)+" "+r.Reason))
		if r.Kind != record.Inbound || r.Ref == "" || len(r.Body) > 0 || !r.Event.IsZero() || r.Context.IsZero() != r.Ended() {
			f.T.Errorf("%s left assemble with the wrong sections: %+v", r.MessageID, r)
		}
		if r.Ended() && r.Outcome != schemas.EventError && r.Reason != schemas.ReasonErased && r.Hint == "" {
			f.T.Errorf("%s ended as %s with no hint", r.MessageID, r.Reason)
		}
	}
	frontWant(f.T, "outcomes", got, want)
}

// runs returns the contexts of the events that are still open.
func (f *frontRig) runs() (runs []*schemas.Context) {
	f.T.Helper()
	for _, r := range f.results() {
		if !r.Ended() {
			c, err := r.FullContext()
			if err != nil {
				f.T.Fatal(err)
			}
			runs = append(runs, c)
		}
	}
	return runs
}

func (f *frontRig) wantTexts(want ...string) {
	f.T.Helper()
	var got []string
	for _, c := range f.runs() {
		got = append(got, c.RawBody)
	}
	frontWant(f.T, "texts of the runs", got, want)
}

func (f *frontRig) facts(r *record.Record) *record.Facts {
	f.T.Helper()
	facts, err := r.Facts.Get()
	if err != nil {
		f.T.Fatal(err)
	}
	return facts
}

// holds reports whether any of the six stages' state has text in it.
func (f *frontRig) holds(text string) bool {
	for stage := range record.Recording {
		for _, value := range f.State(stage) {
			if strings.Contains(value, text) {
				return true
			}
		}
	}
	return false
}

func frontWant[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func frontWantIn(t testing.TB, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s = %q, want %q in it", what, got, part)
	}
}

func TestFrontDirectMessage(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.PublishRaw(&record.Record{Channel: "demo", Account: "main", Traceparent: "00-ab-cd-01"},
		[]byte(`{"id":"m1","text":"hello","sender":{"id":"u1","name":"Ada"},"conversation":{"kind":"direct","id":"c1"},"channel_context":{"n":12345678901234567891}}`))

	const key = "agent:helper:demo:main:direct:u1"
	frontWant(t, "runs", f.runs(), []*schemas.Context{{
		Kind: schemas.KindMessage, Agent: "helper", SessionKey: key, Channel: "demo", Account: "main", MessageID: "m1", MessageIDs: []string{"m1"},
		Admission: schemas.Dispatch, Sender: schemas.Sender{ID: "u1", Name: "Ada"}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "c1"},
		Route: schemas.Route{Agent: "helper", Account: "main", SessionKey: key}, Reply: schemas.ReplyPlan{To: "c1"},
		Body: "[demo Ada id:u1 Mon 2026-03-09T08:10:00Z] Ada: hello", RawBody: "hello", BodyForAgent: "hello", CommandBody: "hello",
		ChannelContext: []byte(`{"n":12345678901234567891}`), Traceparent: "00-ab-cd-01",
	}})
	r := f.last()
	frontWant(t, "header", []string{r.ConversationID, r.SenderID, r.Preview}, []string{"c1", "u1", "hello"})
	for stage := range record.Recording {
		if events := f.Events(stage); len(events) != 1 || events[0].Event != schemas.EventDone || events[0].Ref != r.Ref {
			t.Errorf("stage events of %s = %+v, want one done with the event's ref", stage, events)
		}
	}
}

func TestFrontDropMakesNoLaterStageEvents(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontDM("m1", "ana", ""))
	var got []string
	for stage := range record.Recording {
		for _, event := range f.Events(stage) {
			got = append(got, event.Stage+" "+event.Event)
		}
	}
	frontWant(t, "stage events", got, []string{"ingest done", "classify done", "preflight drop"})
}

func TestFrontAccountRemovedMidway(t *testing.T) {
	config := frontConfig(frontOpen + ", debounce: 1s")
	f := startFront(t, config)
	f.send(frontDM("m1", "ana", "hi"))
	f.load(t, strings.Replace(config, "main:", "other:", 1))
	f.Advance(time.Second)
	f.wantOutcomes("m1 drop unknown_account")

	f.load(t, config)
	steptest.Rows[schemas.Change](f.Rig, "inbound.retry", schemas.OpRequest{})
	f.wantOutcomes("m1 drop unknown_account", "m1 dispatch")
}

func TestFrontErase(t *testing.T) {
	f := startFront(t, frontConfig("groups: {policy: open}, debounce: 1s"))
	f.send(frontGroup("h1", "ana", "ana-secret history"), frontGroup("h2", "bo", "bo stays"), frontDM("p1", "ana", "hi", `"sender":{"name":"ana-secret"}`))
	f.Advance(time.Second)
	f.send(frontGroup("w1", "ana", "ana-secret waiting"), frontGroup("q1", "ana", "ana-secret bad", `"media":7`))

	request := schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: "ana"}, DryRun: true}
	kinds := func() (got []string) {
		for _, row := range steptest.Rows[schemas.Change](f.Rig, "erase", request) {
			got = append(got, row.Reason)
		}
		return slices.Sorted(slices.Values(got))
	}
	want := []string{"failed_event", "pairing_name", "pending_history", "waiting_burst"}
	frontWant(t, "dry run", kinds(), want)
	request.DryRun = false
	frontWant(t, "erased", kinds(), want)
	if f.holds("ana-secret") {
		t.Error("the state still holds the sender's text")
	}
	frontWant(t, "the waiting event", []string{f.last().MessageID, f.last().Reason, f.last().Preview}, []string{"w1", "erased", ""})

	f.send(frontGroup("m1", "bo", "now", frontMention))
	f.Advance(time.Second)
	frontWant(t, "history", frontHistory(f.runs()[0]), []string{"bo stays"})
}

func frontHistory(c *schemas.Context) (texts []string) {
	for _, entry := range c.History {
		texts = append(texts, entry.Text)
	}
	return texts
}

// BenchmarkFrontDirectMessage measures one plain message through the six stages, with frames and Pebble.
func BenchmarkFrontDirectMessage(b *testing.B) {
	const batch = 1000
	f := startFront(b, frontConfig(frontOpen))
	var messages [][]byte
	for i := range b.N {
		if i%batch == 0 {
			messages = append(messages, nil)
		}
		messages[i/batch] = append(messages[i/batch], frontDM(fmt.Sprint("m", i), fmt.Sprint("u", i%500), "hello, is anybody there today?")+"\n"...)
	}
	b.ReportAllocs()
	b.ResetTimer()
	for _, message := range messages {
		f.Publish("demo", "main", message)
	}
}
