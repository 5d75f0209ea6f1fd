package chatweir_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// receiving is an adapter whose Receive is a function.
type receiving struct {
	screen
	receive func(context.Context, channel.Inbox) error
}

func (r receiving) Receive(ctx context.Context, inbox channel.Inbox) error {
	return r.receive(ctx, inbox)
}

func TestAReceiverStartsAgainFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	from := make(chan string, 3)
	adapter := receiving{make(screen, 3), func(ctx context.Context, inbox channel.Inbox) error {
		checkpoint, err := inbox.Checkpoint(ctx)
		from <- fmt.Sprintf("%q %v", checkpoint, err)
		switch calls.Add(1) {
		case 1:
			return errors.Join(inbox.Accept(ctx, []byte("\xff1"), channel.Raw{Data: direct("m1", "c1", "one")}), errors.New("the socket closed"))
		case 2:
			panic(inbox.Accept(ctx, nil, channel.Raw{Data: direct("m1", "c1", "one")}, channel.Raw{Data: direct("m2", "c1", "two")}))
		}
		<-ctx.Done()
		return nil
	}}
	serve(t, t.TempDir(), shopConfig, mine(adapter))
	expect(t, from, `"" <nil>`, `"\xff1" <nil>`, `"\xff1" <nil>`)
	expect(t, adapter.screen, "c1: one", "c1: two")
}

func TestDoctorNamesAConnectorThatCantReceive(t *testing.T) {
	t.Parallel()
	calls := make(chan bool)
	adapter := receiving{make(screen), func(ctx context.Context, _ channel.Inbox) error {
		select {
		case calls <- true:
		case <-ctx.Done():
		}
		return errors.New("the port is taken")
	}}
	client := serve(t, t.TempDir(), shopConfig, mine(adapter)).Client()
	expect(t, calls, true, true)
	findings := rows[schemas.Finding](t, client, "doctor", schemas.OpRequest{})
	if text := fmt.Sprint(findings); !strings.Contains(text, "can't receive: the port is taken") {
		t.Errorf("the findings are %s", text)
	}
}

// metaPager takes the sender from a payload's Meta.
type metaPager struct{ receiving }

func (metaPager) Ingest(ctx context.Context, raw channel.Raw) ([]schemas.Event, error) {
	return pager{}.Ingest(ctx, channel.Raw{Data: fmt.Appendf(nil, "%s|%s|%s", raw.Meta["id"], raw.Meta["from"], raw.Data)})
}

func TestAcceptKeepsPayloadsWholeAndQuarantinesAHugeOne(t *testing.T) {
	t.Parallel()
	accepted := make(chan error, 2)
	adapter := metaPager{receiving{make(screen, 1), func(ctx context.Context, inbox channel.Inbox) error {
		accepted <- inbox.Accept(ctx, []byte("2"),
			channel.Raw{Data: []byte(strings.Repeat("x", 9<<20)), Meta: map[string]string{"id": "huge", "from": "Zoë"}},
			channel.Raw{Data: []byte("two\nlines"), Meta: map[string]string{"id": "small", "from": "Zoë"}})
		accepted <- inbox.Accept(ctx, make([]byte, 64<<10+1))
		<-ctx.Done()
		return nil
	}}}
	client := serve(t, t.TempDir(), shopConfig, mine(adapter)).Client()
	expect(t, accepted, nil)
	if err := next(t, accepted); err == nil || !strings.Contains(err.Error(), "64 KiB") {
		t.Errorf("a checkpoint past the limit: got %v", err)
	}
	expect(t, adapter.screen, "Zoë: two\nlines")
	if failed := rows[schemas.FailedEvent](t, client, "inbound.list", schemas.OpRequest{}); len(failed) != 1 || failed[0].Reason != schemas.ReasonInvalid {
		t.Errorf("quarantined: %+v", failed)
	}
}

func TestPayloadsThatShareAWriteKeepTheirOrderAndMetaAndFailAlone(t *testing.T) {
	t.Parallel()
	const count, broken = 300, 7 // the first desk has more bytes than one write takes
	var raws []channel.Raw
	var want []string
	for i := range count {
		text := fmt.Sprint("page ", i, "\n[", strings.Repeat("é", i*4), "]")
		desk := fmt.Sprint("desk", i/280)
		raws = append(raws, channel.Raw{Data: fmt.Appendf(nil, "m%d|ada|%s", i, text), Meta: map[string]string{"desk": desk}})
		if i == broken {
			raws = append(raws, channel.Raw{Data: []byte("no bars"), Meta: raws[i].Meta}, channel.Raw{Meta: raws[i].Meta})
		}
		want = append(want, "ada: "+text+desk)
	}
	adapter := deskPager{receiving{make(screen, count), func(ctx context.Context, inbox channel.Inbox) error {
		if err := inbox.Accept(ctx, nil, raws...); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
		return nil
	}}}
	client := serve(t, t.TempDir(), shopConfig, mine(adapter)).Client()
	expect(t, adapter.screen, want...)
	if failed := rows[schemas.FailedEvent](t, client, "inbound.list", schemas.OpRequest{}); len(failed) != 2 {
		t.Errorf("want the broken and the empty payload quarantined, got %+v", failed)
	}
}

// deskPager ends each text with the desk in its payload's Meta.
type deskPager struct{ receiving }

func (deskPager) Ingest(ctx context.Context, raw channel.Raw) ([]schemas.Event, error) {
	return pager{}.Ingest(ctx, channel.Raw{Data: append(raw.Data, raw.Meta["desk"]...)})
}

func TestReceiversFollowTheConfig(t *testing.T) {
	t.Parallel()
	dir, changes := t.TempDir(), make(chan string, 9)
	path := filepath.Join(dir, "chatweir.yaml")
	write := func(accounts string) {
		yaml := fmt.Sprintf("data_dir: %q\npartitions: 2\nnats: {listen: 127.0.0.1:0}\nhttp: {listen: 127.0.0.1:0}\nagents: {helper: {type: echo}}\nchannels: {shop: {%s}}\n", dir, accounts)
		if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	connector := channel.Connector{Name: "mine", Open: func(account channel.Account) (channel.Adapter, error) {
		var options struct {
			Token string `yaml:"token"`
		}
		return receiving{receive: func(ctx context.Context, _ channel.Inbox) error {
			changes <- "start " + account.Name + options.Token
			<-ctx.Done()
			changes <- "stop " + account.Name + options.Token
			return nil
		}}, account.Options.Decode(&options)
	}}
	write("a: {connector: mine, token: '1'}")
	cfg, err := chatweir.LoadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	service, err := chatweir.New(cfg, chatweir.WithConnectors(connector), quiet)
	if err != nil {
		t.Fatal(err)
	}
	if err := service.Start(within(t)); err != nil {
		t.Fatal(err)
	}
	defer stop(t, service)
	expect(t, changes, "start a1")

	reload := func(accounts string, want ...string) {
		t.Helper()
		write(accounts)
		if err := service.Reload(); err != nil {
			t.Fatal(err)
		}
		expect(t, changes, want...)
	}
	reload("a: {connector: mine, token: '1', debounce: 1s}, b: {connector: mine, token: '1'}", "start b1")
	reload("a: {connector: mine, token: '2'}, b: {connector: mine, token: '1'}", "stop a1", "start a2")
	reload("'*': {connector: mine, token: '1'}, a: {token: '2'}", "stop b1")
	stop(t, service)
	expect(t, changes, "stop a2")
	if len(changes) > 0 {
		t.Errorf("and also: %s", <-changes)
	}
}
