package chatweir_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

const goAgentConfig = `
agents:
  helper: {type: go}
channels:
  shop:
    main: {connector: mine, dm: {policy: open}}
`

func built(id, text string) schemas.Context {
	return channel.BuildContext(channel.Facts{Channel: "shop", Account: "main", Event: schemas.Event{
		ID: id, Text: text, Sender: schemas.Sender{ID: "u1", Name: "Ada"}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "c1"},
	}})
}

func TestRunReturnsEveryKindOfOutcome(t *testing.T) {
	t.Parallel()
	agent := agents.Func(func(_ context.Context, c *schemas.Context) (string, error) {
		switch c.BodyForAgent {
		case "fail":
			return "", errors.New("no")
		case "panic":
			panic("no")
		}
		return c.BodyForAgent, nil
	})
	client := serve(t, t.TempDir(), goAgentConfig, chatweir.WithAgent("go", agent), mine(make(screen, 9))).Client()
	for _, tc := range []struct{ name, account, raw, want string }{
		{"answered", "main", string(direct("1", "c1", "hi")), "done dispatch "},
		{"on many lines, with a BOM", "main", "\ufeff" + strings.ReplaceAll(string(direct("2", "c1", "hi")), ",", ",\r\n"), "done dispatch "},
		{"silent", "main", string(direct("3", "c1", "NO_REPLY")), "done dispatch silent"},
		{"failed", "main", string(direct("4", "c1", "fail")), "error dispatch agent_error"},
		{"panicked", "main", string(direct("5", "c1", "panic")), "error dispatch agent_error"},
		{"command", "main", string(direct("6", "c1", "/new")), "handled handled command"},
		{"malformed", "main", `{"id":`, "drop drop invalid"},
		{"an array", "main", "[" + string(direct("7", "c1", "hi")) + "]", "drop drop invalid"},
		{"too large", "main", string(direct("8", "c1", strings.Repeat("x", schemas.MaxEventBytes))), "drop drop invalid"},
		{"unknown account", "other", string(direct("9", "c1", "hi")), "drop drop unknown_account"},
	} {
		got := run(t, client, tc.account, []byte(tc.raw))
		if summary := fmt.Sprint(got.Event, " ", string(got.Admission), " ", got.Reason); summary != tc.want {
			t.Errorf("%s: got %q (%s), want %q", tc.name, summary, got.Error, tc.want)
		}
	}
}

func TestConcurrentRunsEachGetTheirOwnOutcome(t *testing.T) {
	t.Parallel()
	const calls = 500
	service := serve(t, t.TempDir(), shopConfig, mine(make(screen, calls)))
	nc, err := nats.Connect(service.NATSURL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	client, err := chatweir.NewClient(nc, "")
	if err != nil {
		t.Fatal(err)
	}
	ctx, began := within(t), time.Now()
	var all sync.WaitGroup
	for i := range calls {
		all.Go(func() {
			id := fmt.Sprint(i)
			if got, err := client.Run(ctx, "shop", "main", direct(id, "c"+id, "hi")); err != nil || got.MessageID != id || len(got.Deliveries) != 1 {
				t.Errorf("call %s: got %+v, %v", id, got, err)
			}
		})
	}
	all.Wait()
	// Each call needs an acknowledgement and a trace, and at worst a stage event message of its own and a few polls.
	// On a slow machine it polls on, with two answers each time.
	laterPolls := uint64(time.Since(began) / (4 * time.Second))
	if got := nc.Stats().InMsgs; got > (12+2*laterPolls)*calls {
		t.Errorf("%d calls took %d messages", calls, got)
	}
	if got := nc.NumSubscriptions(); got > 1 {
		t.Errorf("%d subscriptions are left, want only that for answers", got)
	}
}

// held is an agent that answers once it is released.
func held(running chan<- string, release <-chan struct{}) agents.Agent {
	return agents.Func(func(ctx context.Context, c *schemas.Context) (string, error) {
		running <- c.RunID
		select {
		case <-release:
			return "at last", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
}

func TestAnEventGoesOnWhenItsCallerGivesUp(t *testing.T) {
	t.Parallel()
	running, release, shown := make(chan string, 1), make(chan struct{}), make(screen, 1)
	client := serve(t, t.TempDir(), goAgentConfig, chatweir.WithAgent("go", held(running, release)), mine(shown)).Client()
	ctx, cancel := context.WithCancel(within(t))
	go func() { <-running; cancel() }()
	got, err := client.Run(ctx, "shop", "main", direct("m1", "c1", "hi"))
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}
	close(release)
	expect(t, shown, "c1: at last")
	run(t, client, "main", direct("m1", "c1", "hi")) // it follows the first through finalize
	if traces := rows[schemas.Trace](t, client, "trace", schemas.OpRequest{IDs: []string{got.Ref}}); len(traces) != 1 || traces[0].MessageID != "m1" {
		t.Errorf("the ref %q finds %+v", got.Ref, traces)
	}
}

func TestAPreparedReplyOutlastsARestart(t *testing.T) {
	t.Parallel()
	dir, running, release, shown := t.TempDir(), make(chan string, 2), make(chan struct{}), make(screen, 1)
	options := []chatweir.Option{chatweir.WithDispatchers(agents.Dispatcher{Name: "slow", Agent: held(running, release)}), mine(shown)}
	const yaml = shopConfig + "drain_timeout: 50ms\n"
	service := serve(t, dir, yaml, options...)
	returned := make(chan error)
	go func() {
		_, err := service.Client().RunPreparedReply(context.Background(), "slow", built("m1", "hi"))
		returned <- err
	}()
	runID := next(t, running)
	stop(t, service)
	if err := next(t, returned); !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("the call ended with %v, want a closed connection", err)
	}

	close(release)
	serve(t, dir, yaml, options...)
	expect(t, running, runID)
	expect(t, shown, "c1: at last")
}

func TestDispatchReplyHandsOverTheContextAsBuilt(t *testing.T) {
	t.Parallel()
	seen := make(chan schemas.Context, 2)
	agent := agents.Func(func(_ context.Context, c *schemas.Context) (string, error) { seen <- *c; return "ok", nil })
	client := serve(t, t.TempDir(), goAgentConfig, chatweir.WithAgent("go", agent), mine(make(screen, 2))).Client()
	want := built("m1", "hello")
	want.Body, want.ChannelContext, want.Traceparent = "my own envelope", []byte(`{"order":17}`), "no\r\ntrace context"
	outcome, err := client.DispatchReply(within(t), want)
	if err != nil {
		t.Fatal(err)
	}
	got := next(t, seen)
	if got.Body != want.Body || got.BodyForAgent != "hello" || got.Sender.Name != "Ada" || string(got.ChannelContext) != `{"order":17}` || got.Traceparent != "" {
		t.Errorf("the agent got %+v", got)
	}
	sessions := rows[schemas.Session](t, client, "sessions.list", schemas.OpRequest{})
	if len(sessions) != 1 || sessions[0].SessionKey != outcome.SessionKey || sessions[0].SessionID != got.SessionID || sessions[0].To != "c1" {
		t.Errorf("the sessions are %+v, for the outcome %+v", sessions, outcome)
	}
	if again, err := client.DispatchReply(within(t), want); err != nil || again.Reason != schemas.ReasonDuplicate || len(seen) > 0 {
		t.Errorf("the same context again: got %+v, %v", again, err)
	}
}

func TestWrongCallsAreRefusedByName(t *testing.T) {
	t.Parallel()
	client, ctx := serve(t, t.TempDir(), shopConfig, mine(make(screen))).Client(), within(t)
	only := func(_ schemas.Trace, err error) error { return err }
	dispatch := func(change func(*schemas.Context)) error {
		c := built("m1", "hi")
		change(&c)
		return only(client.DispatchReply(ctx, c))
	}
	_, badSend := client.SendBatch(ctx, "shop", "*", schemas.SendRequest{})
	_, badOp := client.Op(ctx, "outbox.lst", schemas.OpRequest{})
	_, badNamespace := chatweir.NewClient(nil, "a.b")
	for want, err := range map[string]error{
		`"Shop"`:          client.Publish(ctx, "Shop", "main", direct("m1", "c1", "hi")),
		"maximum payload": client.Publish(ctx, "shop", "main", make([]byte, 65<<20)),
		"empty":           only(client.Run(ctx, "shop", "main", []byte(" \n"))),
		"a dispatcher":    only(client.RunPreparedReply(ctx, "", built("m1", "hi"))),
		"nobody":          only(client.RunPreparedReply(ctx, "nobody", built("m1", "hi"))),
		"message_id":      dispatch(func(c *schemas.Context) { c.MessageID = "" }),
		"conversation":    dispatch(func(c *schemas.Context) { c.Conversation = schemas.Conversation{} }),
		"unknown_account": dispatch(func(c *schemas.Context) { c.Account = "other" }),
		"stranger":        dispatch(func(c *schemas.Context) { c.Agent = "stranger" }),
		"channel_context": dispatch(func(c *schemas.Context) { c.ChannelContext = []byte("{") }),
		`account "*"`:     badSend,
		`op "outbox.lst"`: badOp,
		`namespace "a.b"`: badNamespace,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
	if got := send(t, client, schemas.SendRequest{Text: "to nobody"}); got.Status != schemas.Failed || got.Reason != schemas.ReasonInvalid {
		t.Errorf("a send with no destination: got %+v", got)
	}
}
