package remote_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/natstest"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/remote"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fullAdapter interface {
	channel.Adapter
	channel.Reconciler
	channel.Editor
	channel.Deleter
	channel.Typer
	channel.Pinger
}

type rig struct {
	testing.TB
	*remote.Remote
	server   *server.Server
	nc, peer *nats.Conn
	adapter  fullAdapter
	agent    agents.Agent
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unbound(t testing.TB) *rig {
	r := &rig{TB: t, Remote: must(remote.New(nil, "cw")), server: natstest.Start(t)}
	r.nc, r.peer = natstest.Connect(t, r.server, nats.ReconnectWait(10*time.Millisecond), nats.MaxReconnects(-1)), natstest.Connect(t, r.server)
	r.adapter = must(r.Connector().Open(channel.Account{Channel: "demo", Name: "main"})).(fullAdapter)
	r.agent = must(r.AgentType().Open(agents.Config{Name: "bot"}))
	t.Cleanup(r.Close)
	return r
}

func setup(t testing.TB) *rig {
	r := unbound(t)
	if err := r.Bind(r.nc); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) serve(subject string, handle nats.MsgHandler) {
	must(r.peer.Subscribe(subject, handle))
	if err := r.peer.Flush(); err != nil {
		r.Fatal(err)
	}
}

// watch collects the requests on a subject, for the test to answer.
func (r *rig) watch(subject string) <-chan *nats.Msg {
	requests := make(chan *nats.Msg, 16)
	r.serve(subject, func(m *nats.Msg) { requests <- m })
	return requests
}

// parrot answers each request with the lines of one of its fields.
func (r *rig) parrot(subject, field string) {
	r.serve(subject, func(m *nats.Msg) {
		var fields map[string]json.RawMessage
		var script string
		_ = json.Unmarshal(m.Data, &fields)
		_ = json.Unmarshal(fields[field], &script)
		for line := range strings.SplitSeq(script, "\n") {
			_ = m.Respond([]byte(line))
		}
	})
}

func TestConnectorAnswers(t *testing.T) {
	r := setup(t)
	r.parrot("cw.out.demo.main.send", "text")
	type answer = schemas.ConnectorAnswer
	unreadable := func(why string) answer { return answer{Status: "unknown", Code: "unreadable_answer", Error: why} }
	for wire, want := range map[string]answer{
		`{"status":"sent"}`: {Status: "sent"},
		"\ufeff" + `{"status":" Sent","message_id":12345678901234567890,"thread_id":1700000000.000100,"text":"x","new":1}` + "\r": {
			Status: "sent", MessageIDs: []string{"12345678901234567890"}, ThreadID: "1700000000.000100", Text: "x"},
		`{"status":"sent","message_id":"b","message_ids":[1,"b",null],"error":null}`:    {Status: "sent", MessageIDs: []string{"1", "b"}},
		`{"status":"sent","message_id":"a\u0062","message_ids":["c"]}`:                  {Status: "sent", MessageIDs: []string{"ab", "c"}},
		`{"status":"sent"}` + "\n" + `{"status":"rejected"}`:                            {Status: "sent"},
		`{"status":"suppressed","code":"muted"}`:                                        {Status: "suppressed", Code: "muted"},
		`{"status":"NOT_DISPATCHED","retry_after_ms":1.5,"code":429,"error":"slow"}`:    {Status: "not_dispatched", RetryAfterMS: 2, Code: "429", Error: "slow"},
		`{"status":"not_dispatched","retry_after_ms":1e300,"error":"e"}`:                {Status: "not_dispatched", RetryAfterMS: 365 * 86400_000, Error: "e"},
		`{"status":"not_dispatched","retry_after_ms":-1,"scope":"Account","error":"e"}`: {Status: "not_dispatched", Scope: "account", Error: "e"},
		`{"status":"rejected","code":"Ada has left"}`:                                   {Status: "rejected", Error: "Ada has left"},
		`{"status":"partial","message_id":7,"error":{"a":1}}`:                           {Status: "partial", MessageIDs: []string{"7"}, Error: `{"a":1}`},
		`{"status":"unknown","code":"c","error":"e"}`:                                   {Status: "unknown", Code: "c", Error: "e"},
		`{"status":"ok"}`:                   unreadable(`the answer's status "ok" is none that chatweir knows`),
		`{"status":1}`:                      unreadable(`the answer's field "status" has the wrong type`),
		`{"status":"sent","message_id":{}}`: unreadable("an id in the answer is neither a string nor a number"),
		`{"status":"sent"`:                  unreadable("the answer is not valid JSON"),
		``:                                  unreadable("the answer is not a JSON object"),
	} {
		if diff := cmp.Diff(want, channel.Answer(r.adapter.Send(t.Context(), schemas.Part{Text: wire}))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", wire, diff)
		}
	}
}

func TestOnlyPlainNotDispatchedClearsAPartForResend(t *testing.T) {
	r := setup(t)
	r.parrot("cw.out.demo.main.reconcile", "text")
	for wire, want := range map[string]schemas.AttemptStatus{
		`{"status":"sent"}`:                              "sent",
		`{"status":"not_dispatched"}`:                    "not_dispatched",
		`{"status":"not_dispatched","retry_after_ms":5}`: "unknown",
		`{"status":"not_dispatched","scope":"account"}`:  "unknown",
		`{"status":"rejected"}`:                          "unknown",
		`{"status":"suppressed"}`:                        "unknown",
	} {
		if got := channel.Answer(r.adapter.Reconcile(t.Context(), schemas.Part{Text: wire})).Status; got != want {
			t.Errorf("%s: %s, want %s", wire, got, want)
		}
	}
}

func TestOpsOnTheWire(t *testing.T) {
	r := setup(t)
	requests := make(chan *nats.Msg, 8)
	r.serve("cw.out.demo.main.*", func(m *nats.Msg) { requests <- m; _ = m.Respond([]byte(`{"status":"sent"}`)) })
	part := schemas.Part{Traceparent: "00-ab-cd-01", Deadline: time.Unix(0, 0).In(time.FixedZone("", 3600))}
	_, err := r.adapter.Edit(t.Context(), part)
	if err := errors.Join(err, r.adapter.Delete(t.Context(), part), r.adapter.Ping(t.Context()), r.adapter.Typing(t.Context(), schemas.Typing{To: "c"})); err != nil {
		t.Fatal(err)
	}
	edit := <-requests
	if edit.Header.Get("traceparent") != part.Traceparent || !strings.HasPrefix(edit.Reply, "cw.answer.") || !strings.Contains(string(edit.Data), `"deadline":"1970-01-01T00:00:00Z"`) {
		t.Errorf("edit: header %v, reply %s, data %s", edit.Header, edit.Reply, edit.Data)
	}
	got := strings.ReplaceAll(edit.Subject+(<-requests).Subject+(<-requests).Subject+(<-requests).Subject, "cw.out.demo.main", "")
	if got != ".edit.delete.ping.typing" {
		t.Errorf("ops %s", got)
	}
}

func (r *rig) wantAbsent(when string) {
	r.Helper()
	_, send := r.adapter.Send(r.Context(), schemas.Part{})
	_, run := r.agent.Run(r.Context(), &schemas.Context{}, nil)
	_, hook := r.Hooks().MessageSending(r.Context(), schemas.HookRequest{})
	for _, err := range []error{send, run, hook} {
		if !errors.Is(err, channel.ErrAbsent) {
			r.Errorf("%s: %v, want ErrAbsent", when, err)
		}
	}
}

func TestNobodyThere(t *testing.T) {
	r := unbound(t)
	r.wantAbsent("unbound")
	if err := r.Bind(r.nc); err != nil {
		t.Fatal(err)
	}
	if r.Bind(r.nc) == nil {
		t.Error("a second Bind was taken")
	}
	r.wantAbsent("no responders")
	for _, pinger := range []channel.Pinger{r.adapter, r.agent.(channel.Pinger)} {
		if err := pinger.Ping(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("ping: %v, want ErrUnsupported", err)
		}
	}
	down := r.nc.StatusChanged(nats.RECONNECTING)
	r.server.Shutdown()
	<-down
	r.wantAbsent("disconnected")
	if err := r.adapter.Ping(t.Context()); !errors.Is(err, channel.ErrAbsent) {
		t.Errorf("ping while disconnected: %v, want ErrAbsent", err)
	}
	r.Close()
	r.wantAbsent("closed")
}

func TestSendWithoutAnswer(t *testing.T) {
	r := setup(t)
	requests := r.watch("cw.out.demo.main.send")
	send := func(ctx context.Context, text string) string {
		answer := channel.Answer(r.adapter.Send(ctx, schemas.Part{Text: text}))
		return string(answer.Status) + " " + answer.Code
	}
	if got := send(t.Context(), strings.Repeat("x", 2<<20)); got != "rejected too_large" {
		t.Errorf("over max_payload: %s", got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		first := <-requests
		cancel()
		second := <-requests
		_ = first.Respond([]byte(`{"status":"sent","code":"late"}`))
		_ = second.Respond([]byte(`{"status":"sent","code":"own"}`))
		<-requests
		r.Close()
	}()
	got := []string{send(ctx, ""), send(t.Context(), ""), send(t.Context(), "")}
	if diff := cmp.Diff([]string{"unknown timeout", "sent own", "unknown connection_lost"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestSendOutlastsAReconnect(t *testing.T) {
	r := setup(t)
	requests := r.watch("cw.out.demo.main.send")
	go func() {
		m, up := <-requests, r.nc.StatusChanged(nats.CONNECTED)
		_ = r.nc.ForceReconnect()
		<-up
		_ = r.nc.Flush()
		_ = m.Respond([]byte(`{"status":"sent"}`))
	}()
	if _, err := r.adapter.Send(t.Context(), schemas.Part{}); err != nil {
		t.Error(err)
	}
}

func TestConformanceCatchesAConnectorThatSendsLate(t *testing.T) {
	r := setup(t)
	r.serve("cw.out.demo.main.send", func(m *nats.Msg) { _ = m.Respond([]byte(`{"status":"sent"}`)) })
	var failed []string
	for _, finding := range channeltest.Check(t.Context(), channeltest.Config{Adapter: r.adapter, To: "c1"}) {
		if finding.Level == "error" {
			failed = append(failed, finding.Check)
		}
	}
	if diff := cmp.Diff([]string{"deadline"}, failed); diff != "" {
		t.Error(diff)
	}
}

func TestHooks(t *testing.T) {
	r := setup(t)
	r.parrot("cw.hook.reply_payload_sending", "text")
	for wire, want := range map[string]schemas.HookAnswer{
		`{"action":"Allow"}`:              {Action: "allow"},
		`{"action":"rewrite","text":"x"}`: {Action: "rewrite", Text: "x"},
		`{"action":"hold"}`:               {Action: "hold"},
		`{"action":"permit"}`:             {},
		`{}`:                              {},
		`allow`:                           {},
	} {
		got, err := r.Hooks().ReplyPayloadSending(t.Context(), schemas.HookRequest{Text: wire})
		if got != want || (err == nil) != (want.Action != "") {
			t.Errorf("%s: %+v, %v; want %+v", wire, got, err, want)
		}
	}
	_, err := r.Hooks().ReplyPayloadSending(t.Context(), schemas.HookRequest{Text: strings.Repeat("x", 2<<20)})
	if got := channel.Answer(channel.Result{}, err); got.Status != schemas.AttemptRejected || got.Code != "too_large" {
		t.Errorf("a request over max_payload: %+v", got)
	}
	sent := r.watch("cw.hook.message_sent")
	for _, text := range []string{"hi", strings.Repeat("x", 2<<20)} {
		r.Hooks().MessageSent(t.Context(), schemas.MessageSent{HookRequest: schemas.HookRequest{Text: text}, Success: true})
		if data := string((<-sent).Data); !strings.Contains(data, `"success":true`) {
			t.Errorf("message_sent: %s", data)
		}
	}
}

func BenchmarkRunAndSend(b *testing.B) {
	r := setup(b)
	r.serve("cw.agent.bot", func(m *nats.Msg) { _ = m.Respond([]byte(`{"text":"hello"}`)) })
	r.serve("cw.out.demo.main.send", func(m *nats.Msg) { _ = m.Respond([]byte(`{"status":"sent","message_id":"m1"}`)) })
	b.ReportAllocs()
	b.SetParallelism(128)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		request := &schemas.Context{Body: "hello"}
		for pb.Next() {
			must(r.agent.Run(b.Context(), request, nil))
			must(r.adapter.Send(b.Context(), schemas.Part{To: "c1", Text: "hello"}))
		}
	})
}
