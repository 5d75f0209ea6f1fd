package console

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/testkit/natstest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// bus is a site on a NATS server that has the stream of stage events.
type bus struct {
	*site
	server *server.Server
	js     jetstream.JetStream
	events int
}

func newBus(t *testing.T, yaml string) *bus {
	b := &bus{server: natstest.Start(t)}
	nc := natstest.Connect(t, b.server, nats.NoReconnect())
	b.site = newSite(t, yaml, func(c *Console) { c.NATS = nc.Opts })
	var err error
	b.js, err = jetstream.New(nc)
	rig.Must(t, err)
	_, err = b.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "CHATWEIR_EVENTS", Subjects: []string{"chatweir.events.>"}, Storage: jetstream.MemoryStorage})
	rig.Must(t, err)
	return b
}

// message returns n copies of an event, with ids that count up from first.
func message(event schemas.StageEvent, first, n int) (subject string, data []byte) {
	events := make([]schemas.StageEvent, n)
	event.Channel, event.Account, event.Time = "demo", "main", event.Time.UTC()
	for i := range events {
		events[i], events[i].ID = event, fmt.Sprint("e", first+i)
	}
	return "chatweir.events." + event.Stage + ".demo.main", codec.Marshal(&events)
}

func (b *bus) publish(event schemas.StageEvent, n int) {
	subject, data := message(event, b.events, n)
	b.events += n
	_, err := b.js.Publish(b.t.Context(), subject, data)
	rig.Must(b.t, err)
}

// follow opens a feed, and returns what reads its next event.
func (b *bus) follow(query string, headers ...string) func() (name, data string) {
	response, err := (&http.Client{Timeout: rig.Patience}).Do(b.request("GET /api/v1/events"+query, "", headers...))
	rig.Must(b.t, err)
	b.t.Cleanup(func() { response.Body.Close() })
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		b.t.Fatalf("the feed is %s %s", response.Status, kind)
	}
	lines := bufio.NewScanner(response.Body)
	return func() (name, data string) {
		for lines.Scan() {
			if field, value, _ := strings.Cut(lines.Text(), ": "); field == "event" {
				name = value
			} else if field == "data" {
				return name, value
			}
		}
		b.t.Fatalf("the feed ended: %v", lines.Err())
		return "", ""
	}
}

func TestFeedFilters(t *testing.T) {
	b := newBus(t, "")
	feeds := map[string][]string{
		"":                                  {"e0", "e1", "e2", "e3"},
		"?stage=Finalize&channel=demo":      {"e1", "e2", "e3"},
		"?stage=outbox&stage=ingest":        {"e0"},
		"?event=drop&reason=bot&reason=old": {"e3"},
	}
	readers := map[string]func() (string, string){}
	for query := range feeds {
		readers[query] = b.follow(query)
	}
	b.publish(schemas.StageEvent{Stage: "ingest", Event: "done"}, 1)
	b.publish(schemas.StageEvent{Stage: "finalize", Event: "drop", Reason: "self", MessageID: "a\n\ndata: b"}, 2)
	b.publish(schemas.StageEvent{Stage: "finalize", Event: "drop", Reason: "bot"}, 1)
	for query, ids := range feeds {
		for _, id := range ids {
			var event schemas.StageEvent
			if name, data := readers[query](); name != "" || json.Unmarshal([]byte(data), &event) != nil || event.ID != id {
				t.Errorf("%q gave %s %s, want %s", query, name, data, id)
			}
		}
	}
}

func TestFeedCountsWhatASlowClientMisses(t *testing.T) {
	b := newBus(t, "")
	next := b.follow("")
	for range 100 { // 24 MB: more than the backlog and the sockets hold
		b.publish(schemas.StageEvent{Stage: "ingest", Event: "done", MessageID: strings.Repeat("x", 24_000)}, 10)
	}
	got, missed := 0, 0
	for got+missed < b.events {
		var dropped struct{ Events int }
		switch name, data := next(); name {
		case "":
			got++
		case "dropped":
			rig.Must(t, json.Unmarshal([]byte(data), &dropped))
			missed += dropped.Events
		default:
			t.Fatal(name, data)
		}
	}
	if missed == 0 || got+missed != b.events {
		t.Errorf("got %d and missed %d of %d", got, missed, b.events)
	}
}

func TestFeedsAreBoundedAndSayWhyTheyEnd(t *testing.T) {
	b := newBus(t, allTokens)
	revoked := b.follow("", bearer(readOnlyToken))
	var cut func() (string, string)
	for range maxFeeds - 1 {
		cut = b.follow("?stage=outbox", bearer(operatorToken))
	}
	b.want(429, "GET /api/v1/events", "", bearer(operatorToken))

	b.configure("http: {tokens: {operator: " + operatorToken + "}}")
	b.publish(schemas.StageEvent{Stage: "ingest"}, 1)
	if name, data := revoked(); name != "end" || !strings.Contains(data, "token") {
		t.Errorf("after its token was removed, a feed gave %s %s", name, data)
	}
	b.server.Shutdown()
	if name, data := cut(); name != "end" || !strings.Contains(data, "NATS") {
		t.Errorf("without NATS, a feed gave %s %s", name, data)
	}
	b.want(503, "GET /api/v1/activity", "", bearer(operatorToken))
}

func (b *bus) activity() (a Activity) {
	rig.Must(b.t, json.Unmarshal([]byte(b.want(200, "GET /api/v1/activity", "").body), &a))
	return a
}

func TestActivityJoinsThePastAndThePresent(t *testing.T) {
	b := newBus(t, "")
	event := schemas.StageEvent{Stage: "ingest", Event: "done", Time: time.Now().Add(-10 * time.Second)}
	for range 300 { // several stretches
		b.publish(event, 2)
	}
	if n := b.server.NumClients(); n != 1 {
		t.Fatalf("with nobody watching, %d are connected", n)
	}
	published := make(chan struct{})
	go func() { // these may come both ways
		defer close(published)
		for range 300 {
			b.publish(event, 1)
		}
	}()
	b.activity()
	<-published
	<-b.watcher.current.recalled
	event.Stage = "classify"
	b.publish(event, 1)
	wait.Until(t, "the last event", func() bool { return b.activity().Stages[1].Total == 1 })
	if a := b.activity(); a.Stages[0].Total != 900 || a.To.Sub(a.From) != 300*time.Second {
		t.Errorf("counted %d from %v to %v, want 900 in 5 minutes", a.Stages[0].Total, a.From, a.To)
	}

	b.watcher.current.idle.Reset(0)
	wait.Until(t, "the idle watch to hang up", func() bool { return b.server.NumClients() == 1 })
	wait.Until(t, "a new watch", func() bool { return b.activity().Stages[0].Total == 900 })
}

func TestActivitySaysWhereALargePastStarts(t *testing.T) {
	b := newBus(t, "")
	const eventBytes, affordable = 8 << 10, 128
	b.watcher.recallBytes = affordable * eventBytes
	for range affordable + 8 {
		b.publish(schemas.StageEvent{Stage: "ingest", Event: "done", Time: time.Now(), MessageID: strings.Repeat("x", eventBytes)}, 1)
	}
	b.activity()
	<-b.watcher.current.recalled
	if a := b.activity(); a.To.Sub(a.From) >= 300*time.Second {
		t.Errorf("the figures claim to reach back to %v", a.From)
	}
}

func TestTally(t *testing.T) {
	now := time.Unix(1_800_000_000, 0).UTC()
	tally, id := newTally(now.Add(-time.Hour)), 0
	add := func(ago time.Duration, n int, event schemas.StageEvent) {
		event.Time = now.Add(-ago)
		subject, data := message(event, id, n)
		tally.add(subject, data, now)
		id += n
	}
	for _, ago := range []time.Duration{time.Second, 10 * time.Second, 121 * time.Second, (maxWindow + maxLead + 1) * time.Second, -time.Hour} {
		add(ago, 10, schemas.StageEvent{Stage: "ingest", Event: "done", MessageID: `"time":"2027-01-15T07:59:59Z"`})
	}
	add(time.Second, 3, schemas.StageEvent{Stage: "authorize", Event: "drop", Reason: "bot", MessageID: `"event":"done"`})
	add(time.Second, 90, schemas.StageEvent{Stage: "finalize", Event: "done", DurationMS: new(int64(0))})
	add(time.Second, 8, schemas.StageEvent{Stage: "finalize", Event: "drop", DurationMS: new(int64(16))})
	add(time.Second, 2, schemas.StageEvent{Stage: "finalize", Event: "error", DurationMS: new(int64(1000))})
	for _, event := range []string{"queued", "retrying", "replayed", "sent", "failed"} {
		add(time.Second, 5, schemas.StageEvent{Stage: "outbox", Event: event})
	}
	tally.add("chatweir.events.ingest.demo.main", []byte(`{"time":"x`), now)

	a := tally.activity(120, now)
	latency := &Latency{P50: 0, P95: 16, P99: 1024}
	for _, diff := range []string{
		cmp.Diff(StageActivity{"ingest", 2, 20, []ReasonCount{}}, a.Stages[0]),
		cmp.Diff([]ReasonCount{{"drop", "bot", 3}}, a.Stages[4].Reasons),
		cmp.Diff(StageActivity{"outbox", 2, 10, []ReasonCount{{"failed", "", 5}}}, a.Stages[9]),
		cmp.Diff(Point{Time: now.Add(-2 * time.Second), Seconds: 2, Received: 10, Sent: 5, Done: 90, Drop: 8, Error: 2, Latency: latency}, a.Points[59]),
		cmp.Diff(latency, a.Latency),
	} {
		if diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}

	for i := range 1000 {
		add(time.Second, 1, schemas.StageEvent{Stage: "preflight", Event: "drop", Reason: fmt.Sprint("made_up_", i)})
	}
	if n := len(tally.at(now.Unix()-1, now).reasons); n > maxReasons+1 {
		t.Errorf("one second keeps %d reasons", n)
	}
}

// BenchmarkTally counts the eleven stage events of a message that is answered.
func BenchmarkTally(b *testing.B) {
	const batch = 500
	now := time.Now()
	tally := newTally(now)
	tally.seen = nil
	var subjects []string
	var messages [][]byte
	for _, step := range strings.Fields("ingest classify preflight resolve authorize assemble record dispatch finalize outbox:queued outbox:sent") {
		stage, event, _ := strings.Cut(step+":done", ":")
		subject, data := message(schemas.StageEvent{
			Time: now, Stage: stage, Event: strings.TrimSuffix(event, ":done"), Ref: "01a2af04-c0e8-7000-ba99-2f1bc720d2ec", ConversationID: "c123", MessageID: "m123456",
			Agent: "helper", SessionKey: "agent:helper:demo:main:direct:c123", Admission: schemas.Dispatch,
		}, 0, batch)
		subjects, messages = append(subjects, subject), append(messages, data)
	}
	for b.Loop() {
		for i, data := range messages {
			tally.add(subjects[i], data, now)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/message")
}

func TestActivityCountsTokensAndNoSessionEvents(t *testing.T) {
	now := time.Now()
	counts := newTally(now.Add(-time.Minute))
	for _, event := range []schemas.StageEvent{
		{Stage: "dispatch", Event: "done", Agent: "helper", Usage: schemas.Usage{InputTokens: 100, OutputTokens: 7}},
		{Stage: "dispatch", Event: "done", Agent: "other"},
		{Stage: "record", Event: "paused"},
		{Stage: "outbox", Event: "reach", Reason: "read"},
	} {
		event.Time = now.Add(-5 * time.Second)
		subject, data := message(event, 0, 3)
		counts.add(subject, data, now)
	}
	activity := counts.activity(60, now)
	if diff := cmp.Diff(map[string]schemas.Usage{"helper": {InputTokens: 300, OutputTokens: 21}}, activity.Tokens); diff != "" {
		t.Errorf("tokens (-want +got):\n%s", diff)
	}
	for _, stage := range activity.Stages {
		if want := map[string]int{"dispatch": 6}[stage.Stage]; stage.Total != want || len(stage.Reasons) > 0 {
			t.Errorf("%+v, want a total of %d and no reasons", stage, want)
		}
	}
}
