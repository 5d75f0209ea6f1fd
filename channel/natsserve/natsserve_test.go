package natsserve_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/natsserve"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/natstest"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/remote"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rig calls a served peer the way chatweir does.
type rig struct {
	t       *testing.T
	nc      *nats.Conn
	options natsserve.Options
	adapter channel.Adapter
	agent   agents.Agent
}

func setup(t *testing.T) *rig {
	server := natstest.Start(t)
	caller := must(remote.New(natstest.Connect(t, server), "cw"))
	t.Cleanup(caller.Close)
	return &rig{
		t: t, nc: natstest.Connect(t, server), options: natsserve.Options{Namespace: "cw", Log: slog.New(slog.DiscardHandler)},
		adapter: must(caller.Connector().Open(channel.Account{Channel: "demo", Name: "main"})),
		agent:   must(caller.AgentType().Open(agents.Config{Name: "bot"})),
	}
}

func (r *rig) own(service *natsserve.Service, err error) *natsserve.Service {
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = service.Shutdown(r.t.Context()) })
	return service
}

func (r *rig) serve(adapter channel.Adapter) *natsserve.Service {
	return r.own(natsserve.Adapter(r.nc, "demo", "main", adapter, r.options))
}

func verdict(result channel.Result, err error) string {
	a := channel.Answer(result, err)
	return strings.Join(strings.Fields(string(a.Status)+" "+a.Code+" "+a.Scope+" "+strings.Join(a.MessageIDs, " ")), " ")
}

// wall is a platform that posts whatever it is given, even late.
type wall struct {
	mu     sync.Mutex
	shown  []channeltest.Message
	byKey  map[string]string
	typing []bool
}

func (w *wall) locked(fn func()) { w.mu.Lock(); defer w.mu.Unlock(); fn() }

func (w *wall) Send(_ context.Context, p schemas.Part) (result channel.Result, _ error) {
	w.locked(func() {
		w.byKey[p.Key] = strconv.Itoa(len(w.shown))
		w.shown = append(w.shown, channeltest.Message{ID: w.byKey[p.Key], Text: p.Text})
		result.MessageIDs = []string{w.byKey[p.Key]}
	})
	return result, nil
}

func (w *wall) Edit(_ context.Context, p schemas.Part) (channel.Result, error) {
	w.locked(func() { w.shown[must(strconv.Atoi(p.MessageID))].Text = p.Text })
	return channel.Result{}, nil
}

func (w *wall) Delete(_ context.Context, p schemas.Part) error {
	w.locked(func() { w.shown[must(strconv.Atoi(p.MessageID))].Text = "" })
	return nil
}

func (w *wall) Reconcile(_ context.Context, p schemas.Part) (result channel.Result, err error) {
	w.locked(func() { result.MessageIDs = []string{w.byKey[p.Key]} })
	if result.MessageIDs[0] == "" {
		return result, channel.NotDispatched("not_found", nil)
	}
	return result, nil
}

func (w *wall) Typing(_ context.Context, typing schemas.Typing) error {
	w.locked(func() { w.typing = append(w.typing, typing.Active) })
	return nil
}

func (w *wall) Admit(_ channel.Phase, to channel.Destination) error {
	if to.To == "denied" {
		return errors.New("denied")
	}
	return nil
}

func TestConformsWithTwoReplicas(t *testing.T) {
	r, w := setup(t), &wall{byKey: map[string]string{}}
	r.serve(w)
	r.serve(w)
	channeltest.Run(t, channeltest.Config{
		Adapter: r.adapter, To: "c1", RejectedTo: "denied",
		Profile: &channel.Profile{Capabilities: []schemas.Capability{"edit", "delete", "reconcile", "typing"}},
		Typing:  func(string) (shown bool) { w.locked(func() { shown = len(w.typing) > 0 }); return shown },
		Visible: func(context.Context, string) (shown []channeltest.Message, _ error) {
			w.locked(func() { shown = slices.Clone(w.shown) })
			return shown, nil
		},
	})
}

func TestTypingKeepsItsOrder(t *testing.T) {
	r, w := setup(t), &wall{byKey: map[string]string{}}
	service := r.serve(w)
	var want []bool
	for i := range 200 {
		want = append(want, i%2 == 0)
		_ = r.adapter.(channel.Typer).Typing(t.Context(), schemas.Typing{To: "c1", Active: want[i]})
	}
	must(r.adapter.Send(t.Context(), schemas.Part{})) // it arrives behind them
	if err := service.Shutdown(t.Context()); err != nil || !slices.Equal(w.typing, want) {
		t.Errorf("%v, %v", w.typing, err)
	}
}

type adapterFunc func(context.Context, schemas.Part) (channel.Result, error)

func (f adapterFunc) Send(ctx context.Context, p schemas.Part) (channel.Result, error) {
	return f(ctx, p)
}

func (f adapterFunc) Reconcile(ctx context.Context, p schemas.Part) (channel.Result, error) {
	return f(ctx, p)
}

func TestOutcomes(t *testing.T) {
	r := setup(t)
	r.serve(adapterFunc(func(_ context.Context, p schemas.Part) (channel.Result, error) {
		switch p.Text {
		case "panic":
			panic("boom")
		case "absent":
			return channel.Result{}, channel.ErrAbsent
		}
		return channel.Result{MessageIDs: []string{"early"}, Finalization: func(context.Context) (channel.Result, error) {
			if p.Text == "late panic" {
				panic("boom")
			}
			return channel.Result{MessageIDs: []string{"late"}}, nil
		}}, nil
	}))
	send, reconcile, edit := r.adapter.Send, r.adapter.(channel.Reconciler).Reconcile, r.adapter.(channel.Editor).Edit
	past := time.Now().Add(-time.Second)
	for _, tc := range []struct {
		call adapterFunc
		part schemas.Part
		want string
	}{
		{send, schemas.Part{Text: "panic"}, "unknown unclassified"},
		{send, schemas.Part{Text: "absent"}, "not_dispatched absent account"},
		{send, schemas.Part{}, "sent late"},
		{send, schemas.Part{Text: "late panic"}, "sent early"},
		{send, schemas.Part{Deadline: past}, "not_dispatched deadline"},
		{reconcile, schemas.Part{Text: "absent"}, "unknown not_searched"},
		{reconcile, schemas.Part{Deadline: past}, "unknown not_searched"},
		{edit, schemas.Part{}, "rejected unsupported"},
	} {
		if got := verdict(tc.call(t.Context(), tc.part)); got != tc.want {
			t.Errorf("%+v: %s, want %s", tc.part, got, tc.want)
		}
	}
}

func TestWhileEverySlotIsBusy(t *testing.T) {
	r := setup(t)
	r.options.Concurrency = 1
	began, release := make(chan struct{}), make(chan struct{})
	service := r.serve(adapterFunc(func(context.Context, schemas.Part) (channel.Result, error) {
		began <- struct{}{}
		<-release
		return channel.Result{}, nil
	}))
	first := make(chan string)
	go func() { first <- verdict(r.adapter.Send(t.Context(), schemas.Part{Key: "k"})) }()
	<-began

	got := []string{
		verdict(channel.Result{}, r.adapter.(channel.Pinger).Ping(t.Context())),
		verdict(r.adapter.Send(t.Context(), schemas.Part{Deadline: time.Now().Add(50 * time.Millisecond)})),
		verdict(r.adapter.(channel.Reconciler).Reconcile(t.Context(), schemas.Part{Key: "k"})),
	}
	stopped := make(chan error)
	go func() { stopped <- service.Shutdown(t.Context()) }()
	for r.adapter.(channel.Pinger).Ping(t.Context()) == nil { // until it has stopped listening
	}
	close(release)
	got = append(got, <-first, verdict(channel.Result{}, <-stopped), verdict(r.adapter.Send(t.Context(), schemas.Part{})))
	if diff := cmp.Diff([]string{"sent", "not_dispatched deadline", "unknown in_flight", "sent", "sent", "not_dispatched absent"}, got); diff != "" {
		t.Error(diff)
	}
}

// poller offers two payloads, fails, and then reports the checkpoint that it is restarted with.
type poller struct {
	channel.SendFunc
	resumed chan string
}

func (p poller) Receive(ctx context.Context, inbox channel.Inbox) error {
	if checkpoint := must(inbox.Checkpoint(ctx)); checkpoint != nil {
		p.resumed <- string(checkpoint)
		<-ctx.Done()
		return nil
	}
	return errors.Join(errors.New("lost the socket"), inbox.Accept(ctx, []byte("2"), channel.Raw{Data: []byte("m1")}, channel.Raw{Data: []byte("?")}))
}

func (poller) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	if raw.Data[0] != 'm' {
		return nil, errors.New("no message")
	}
	return []schemas.Event{{ID: string(raw.Data), Conversation: schemas.Conversation{Kind: "direct", ID: "c1"}}}, nil
}

func TestReceiver(t *testing.T) {
	for _, stored := range []bool{false, true} {
		r := setup(t)
		js := must(jetstream.New(r.nc))
		raw := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "raw", Subjects: []string{"cw.raw.demo.main"}}))
		if stored {
			r.options.Checkpoints = must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "checkpoints"}))
		}
		p := poller{resumed: make(chan string)}
		service := r.serve(p)
		if got := <-p.resumed; got != "2" {
			t.Errorf("resumed from %q", got)
		}
		if stored {
			_ = service.Shutdown(t.Context())
			r.serve(p)
			<-p.resumed
		}
		last := must(raw.GetLastMsgForSubject(t.Context(), "cw.raw.demo.main"))
		const want = `{"id":"m1","conversation":{"kind":"direct","id":"c1"}}` + "\n" + `{"ingest_error":"no message","payload":"?"}`
		if string(last.Data) != want || last.Sequence != 1 {
			t.Errorf("message %d is %s", last.Sequence, last.Data)
		}
	}
}

type agentFunc func(context.Context, *schemas.Context, agents.Stream) ([]schemas.Payload, error)

func (f agentFunc) Run(ctx context.Context, c *schemas.Context, s agents.Stream) ([]schemas.Payload, error) {
	return f(ctx, c, s)
}

func TestAgent(t *testing.T) {
	r := setup(t)
	r.own(natsserve.Agent(r.nc, "bot", agentFunc(func(ctx context.Context, c *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
		switch c.Body {
		case "checkpoint":
			return nil, agents.AttemptOf(ctx).SaveCheckpoint([]byte("about to pay"))
		case "stream":
			return nil, errors.Join(stream("a"), stream(""), stream("b"))
		case "busy":
			return nil, agents.Retry(errors.New("busy"))
		case "panic":
			panic("boom")
		case "huge":
			return []schemas.Payload{{Text: strings.Repeat("x", 2<<20)}}, nil
		}
		return []schemas.Payload{{Text: c.Body}}, nil
	}), r.options))
	for body, want := range map[string]string{
		"hi": "hi", "stream": "ab", "busy": "retry: the agent failed: busy", "panic": "the agent failed: panic: boom",
		"checkpoint": "the agent failed: an agent that is served over NATS can't save a checkpoint; add its type to the service itself",
		"huge":       "the reply is larger than the NATS server's max_payload",
	} {
		var got string
		payloads, err := r.agent.Run(t.Context(), &schemas.Context{Body: body}, func(delta string) error { got += delta; return nil })
		if agents.IsRetry(err) {
			got += "retry: "
		}
		if err != nil {
			got += err.Error()
		} else if len(payloads) > 0 {
			got += payloads[0].Text
		}
		if got != want {
			t.Errorf("%s: %q, want %q", body, got, want)
		}
	}
}

func TestRunEndsWhenCancelledOrShutDown(t *testing.T) {
	r := setup(t)
	ended := make(chan struct{}, 2)
	service := r.own(natsserve.Agent(r.nc, "bot", agentFunc(func(ctx context.Context, _ *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
		_ = stream("")
		<-ctx.Done()
		ended <- struct{}{}
		return nil, ctx.Err()
	}), r.options))

	_, _ = r.agent.Run(t.Context(), &schemas.Context{RunID: "r1", Attempt: 1}, func(string) error { return step.ErrCancelled })
	<-ended

	over, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.agent.Run(t.Context(), &schemas.Context{RunID: "r2"}, func(string) error {
		if err := service.Shutdown(over); !errors.Is(err, context.Canceled) {
			t.Errorf("Shutdown gave %v", err)
		}
		return nil
	})
	if !agents.IsRetry(err) {
		t.Errorf("a run cut by a shutdown gave %v, want a retry", err)
	}
}

func TestBadName(t *testing.T) {
	if _, err := natsserve.Adapter(nil, "demo", "Main.x", nil, natsserve.Options{}); err == nil || !strings.Contains(err.Error(), "Main.x") {
		t.Errorf("got %v", err)
	}
}
