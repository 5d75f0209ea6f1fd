package telemetry_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/schemas"
)

// secret is in every message's text and in every error, and must reach no metric, span or log.
const secret = "swordfish"

// node is a running service.
type node struct {
	*chatweir.Service
	t   *testing.T
	ctx context.Context
	nc  *nats.Conn
	log *lockedBuffer
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// serve doesn't use Config.Isolated, which turns tracing off.
func serve(t *testing.T, yaml string, options ...chatweir.Option) *node {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // for the whole test, on a loaded machine too
	t.Cleanup(cancel)
	n := &node{t: t, ctx: ctx, log: new(lockedBuffer)}
	cfg := must(chatweir.ParseConfig(fmt.Appendf(nil, "data_dir: %q\ndrain_timeout: 100ms\nnats: {listen: 127.0.0.1:0}\nhttp: {listen: 127.0.0.1:0}\n%s", t.TempDir(), yaml)))
	logger := slog.New(slog.NewTextHandler(n.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	n.Service = must(chatweir.New(cfg, append(options, chatweir.WithLogger(logger))...))
	if err := n.Start(ctx); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.stop)
	n.nc = must(nats.Connect(n.NATSURL()))
	t.Cleanup(n.nc.Close)
	return n
}

func (n *node) stop() {
	if err := n.Stop(); err != nil {
		n.t.Error(err)
	}
}

// event returns a direct message from a sender of its own, with more fields.
func event(id, more string) []byte {
	return fmt.Appendf(nil, `{"id":%q,"text":%q,"sender":{"id":"u-%[1]s"},"conversation":{"kind":"direct","id":%[1]q}%[3]s}`, id, secret, more)
}

func (n *node) run(channel, account string, raw []byte) schemas.Trace {
	return must(n.Client().Run(n.ctx, channel, account, raw))
}

func (n *node) publish(raw []byte, header nats.Header) {
	must(must(jetstream.New(n.nc)).PublishMsg(n.ctx, &nats.Msg{Subject: "chatweir.raw.shop.main", Data: raw, Header: header}))
}

func (n *node) scrape() string {
	response, err := http.Get("http://" + n.HTTPAddr() + "/metrics")
	if err != nil {
		n.t.Fatal(err)
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}
