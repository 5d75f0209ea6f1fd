package chatweir_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// moody is a pager that does as a message's text says: "panic in resolve", "hang in send", "fail in ingest".
type moody struct {
	pager
	hanging chan string
	release chan struct{}
}

func newMoody() moody {
	return moody{pager{make(screen, 99), make(chan schemas.Trace, 99)}, make(chan string, 9), make(chan struct{})}
}

func (m moody) act(text, place string) error {
	switch {
	case strings.HasSuffix(text, "panic in "+place):
		panic("as asked")
	case strings.HasSuffix(text, "fail in "+place):
		return errors.New("as asked")
	case strings.HasSuffix(text, "hang in "+place): // deaf to its context, too
		m.hanging <- place
		<-m.release
	}
	return nil
}

func (m moody) Ingest(ctx context.Context, raw channel.Raw) ([]schemas.Event, error) {
	if err := m.act(string(raw.Data), "ingest"); err != nil {
		return nil, err
	}
	return m.pager.Ingest(ctx, raw)
}

func (m moody) Classify(_ context.Context, e schemas.Event, class channel.Class) (channel.Class, error) {
	return class, m.act(e.Text, "classify")
}

func (m moody) Preflight(_ context.Context, e schemas.Event) (schemas.Event, error) {
	return e, m.act(e.Text, "preflight")
}

func (m moody) Resolve(_ context.Context, e schemas.Event, decided channel.Resolution) (channel.Resolution, error) {
	return decided, m.act(e.Text, "resolve")
}

func (m moody) OnFinalize(_ context.Context, outcome schemas.Trace) {
	_ = m.act(outcome.Preview, "finalize") // it has no error to return
	m.outcomes <- outcome
}

func (m moody) Admit(_ channel.Phase, to channel.Destination) error { return m.act(to.To, "admit") }

func (m moody) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	if err := m.act(part.Text, "send"); err != nil {
		return channel.Result{}, err
	}
	result, err := m.screen.Send(ctx, part)
	result.Finalization = func(context.Context) (channel.Result, error) {
		return channel.Result{}, m.act(part.Text, "finalization")
	}
	return result, err
}

func (m moody) OnDelivered(_ context.Context, sent schemas.MessageSent) {
	_ = m.act(sent.Text, "delivered") // it has no error to return
}

func TestAFailingCallbackEndsOnlyItsOwnEvent(t *testing.T) {
	t.Parallel()
	adapter := newMoody()
	client := serve(t, t.TempDir(), shopConfig, mine(adapter)).Client()
	for _, place := range []string{"ingest", "classify", "preflight", "resolve"} {
		for _, mood := range []string{"fail", "panic"} {
			text, want := mood+" in "+place, schemas.ReasonAdapterError
			if text == "fail in ingest" {
				want = schemas.ReasonInvalid
			}
			got := run(t, client, "main", []byte(text+"|ada|"+text))
			if got.Reason != want || !strings.Contains(got.Error, "as asked") {
				t.Errorf("%s: got %+v, want %s", text, got, want)
			}
			if told := next(t, adapter.outcomes); told.Ref != got.Ref || told.Reason != want {
				t.Errorf("%s: OnFinalize got %+v", text, told)
			}
		}
	}
	if failed := rows[schemas.FailedEvent](t, client, "inbound.list", schemas.OpRequest{}); len(failed) != 8 {
		t.Errorf("%d events can be retried, want 8", len(failed))
	}
	run(t, client, "main", []byte("1|ada|panic in finalize"))
	run(t, client, "main", []byte("2|ada|fine"))
	expect(t, adapter.screen, "ada: panic in finalize", "ada: fine")
	if told := next(t, adapter.outcomes); told.MessageID != "2" {
		t.Errorf("after its panic, OnFinalize got %+v", told)
	}
}

func TestAFailingSendEndsOnlyItsOwnDelivery(t *testing.T) {
	t.Parallel()
	client := serve(t, t.TempDir(), shopConfig, mine(newMoody())).Client()
	for _, tc := range []struct {
		to, text string
		want     schemas.DeliveryStatus
	}{
		{"ada", "fail in send", schemas.Unknown},
		{"ada", "panic in send", schemas.Unknown},
		{"ada", "fail in finalization", schemas.Sent},
		{"ada", "panic in finalization", schemas.Sent},
		{"ada", "panic in delivered", schemas.Sent},
		{"panic in admit", "hi", schemas.Failed},
		{"ada", "fine", schemas.Sent},
	} {
		if got := send(t, client, schemas.SendRequest{To: tc.to, Text: tc.text, Wait: true}); got.Status != tc.want {
			t.Errorf("%s to %s: got %+v, want %s", tc.text, tc.to, got, tc.want)
		}
	}
}

func TestAHungCallbackDelaysOnlyItsOwnEvents(t *testing.T) {
	t.Parallel()
	adapter := newMoody()
	client := serve(t, t.TempDir(), shopConfig+"    other: {connector: mine, dm: {policy: open}}\n", mine(adapter)).Client()
	places := []string{"ingest", "classify", "preflight", "resolve", "finalize", "send", "finalization", "delivered"}
	for _, place := range places {
		account := "main"
		if place == "ingest" { // no conversation is known yet, so the whole account keeps its order
			account = "other"
		}
		publish(t, client, account, []byte("1|"+place+"|hang in "+place))
		expect(t, adapter.hanging, place)
	}
	publish(t, client, "main", []byte("1|ada|fine"))
	var shown []string
	for !slices.Contains(shown, "ada: fine") {
		shown = append(shown, next(t, adapter.screen))
	}

	close(adapter.release)
	for len(shown) <= len(places) {
		shown = append(shown, next(t, adapter.screen))
	}
	for _, place := range places {
		if !slices.Contains(shown, place+": hang in "+place) {
			t.Errorf("the reply that hung in %s is not among %q", place, shown)
		}
	}
}

// lateRelay finalizes when it is told to, and reports each call.
type lateRelay struct {
	calls chan string
	final chan string
}

func (r lateRelay) Send(context.Context, schemas.Part) (channel.Result, error) {
	r.calls <- "send"
	return channel.Result{MessageIDs: []string{"early"}, Finalization: func(ctx context.Context) (channel.Result, error) {
		r.calls <- "finalization"
		select {
		case id := <-r.final:
			return channel.Result{MessageIDs: []string{id}}, nil
		case <-ctx.Done():
			return channel.Result{}, ctx.Err()
		}
	}}, nil
}

func (r lateRelay) OnDelivered(_ context.Context, sent schemas.MessageSent) {
	r.calls <- "delivered " + sent.MessageID
}

func TestALateFinalizationIsTheSameAttempt(t *testing.T) {
	t.Parallel()
	dir, adapter := t.TempDir(), lateRelay{make(chan string, 9), make(chan string)}
	yaml := strings.Replace(shopConfig, "mine", "mine, hooks: [message_sent]", 1) + "drain_timeout: 50ms\n"
	hooks := chatweir.WithHooks(channel.Hooks{MessageSent: func(_ context.Context, sent schemas.MessageSent) {
		adapter.calls <- "message_sent " + sent.MessageID
	}})
	service := serve(t, dir, yaml, mine(adapter), hooks)
	send(t, service.Client(), schemas.SendRequest{To: "ada", Text: "one"})
	expect(t, adapter.calls, "send", "finalization")
	adapter.final <- "late"
	expect(t, adapter.calls, "message_sent late", "delivered late")

	// A stop before the finalization keeps the early receipt, and sends nothing again.
	request := schemas.SendRequest{To: "ada", Text: "two", IdempotencyKey: "two"}
	send(t, service.Client(), request)
	expect(t, adapter.calls, "send", "finalization")
	stop(t, service)
	request.Wait = true
	got := send(t, serve(t, dir, yaml, mine(adapter), hooks).Client(), request)
	if got.Status != schemas.Sent || got.Receipt.PrimaryPlatformMessageID != "early" {
		t.Errorf("after the restart: got %+v", got)
	}
	expect(t, adapter.calls, "message_sent early", "delivered early")
}

// gate is a platform that is away, and admits nothing in recovery.
type gate struct{ phases chan channel.Phase }

func (gate) Send(context.Context, schemas.Part) (channel.Result, error) {
	return channel.Result{}, channel.ErrAbsent
}

func (g gate) Admit(phase channel.Phase, _ channel.Destination) error {
	if g.phases <- phase; phase == channel.Recovery {
		return errors.New("too late")
	}
	return nil
}

func TestAdmitIsAskedAgainAfterARestart(t *testing.T) {
	t.Parallel()
	dir, adapter := t.TempDir(), gate{make(chan channel.Phase, 9)}
	service := serve(t, dir, shopConfig, mine(adapter))
	request := schemas.SendRequest{To: "ada", Text: "hi", IdempotencyKey: "k"}
	send(t, service.Client(), request)
	stop(t, service)
	request.Wait = true
	if got := send(t, serve(t, dir, shopConfig, mine(adapter)).Client(), request); got.Status != schemas.Failed || got.Reason != schemas.ReasonAdmissionRejected {
		t.Errorf("got %+v", got)
	}
	expect(t, adapter.phases, channel.Live, channel.Recovery)
}

func TestAPayloadWaitsForAHookThatPanics(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	shown := make(screen, 1)
	hooks := channel.Hooks{ReplyPayloadSending: func(context.Context, schemas.HookRequest) (schemas.HookAnswer, error) {
		if calls.Add(1) == 1 {
			panic("once")
		}
		return schemas.HookAnswer{Action: schemas.HookRewrite, Text: "checked"}, nil
	}}
	yaml := strings.Replace(shopConfig, "mine", "mine, hooks: [reply_payload_sending]", 1)
	publish(t, serve(t, t.TempDir(), yaml, mine(shown), chatweir.WithHooks(hooks)).Client(), "main", direct("m1", "c1", "unchecked"))
	expect(t, shown, "c1: checked")
}
