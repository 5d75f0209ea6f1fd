// Package console serves all that is at http.listen: the web console, the
// operator API as JSON, the feed of stage events and the health checks.
package console

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// API is the operator API of a node: an [admin.Server].
type API interface {
	admin.Doer
	Send(ctx context.Context, channel, account string, body []byte, actor string) *schemas.SendAnswer
}

// Options is what a [Console] needs of its node.
type Options struct {
	API API
	// Config returns the present config. It is asked on each request, so that a reload applies.
	Config func() *config.Config
	// NotReady answers /readyz: it returns why the node takes no events, or "" if it does.
	NotReady func() string
	// NATS says how to connect. Each watcher of stage events has a connection
	// of its own, so that one that falls behind can't cost the service its own.
	NATS nats.Options
	Node string
	// OpenAPI is the description of the API that is served.
	OpenAPI []byte
	// Metrics answers GET /metrics.
	Metrics http.Handler
	// Files is the store that /api/v1/media reads and writes.
	Files channel.FileStore
	// SignedFiles answers all under /files/: the download and upload addresses that agents are given.
	SignedFiles http.Handler
	// ReplyWindow returns how long after someone's last message an account's platform takes free-form replies, or 0 for always.
	ReplyWindow func(channel, account string) time.Duration
	// OpenSandbox starts a throw-away service with the accounts of a config.
	OpenSandbox func(context.Context, *config.Config) (Sandbox, error)
}

// Console is the handler. It must be closed.
type Console struct {
	Options
	space   names.Space
	handler http.Handler

	// ctx ends on Close, and with it every request and all that work holds.
	ctx      context.Context
	cancel   context.CancelFunc
	work     sync.WaitGroup
	starting sync.RWMutex // held to join work, so that nothing joins after Close

	keyring   keyring
	tickets   usedTickets
	watcher   watcher
	chats     chats
	feedSlots chan struct{}
	// playing is held while a what-if runs.
	playing sync.Mutex
}

// New returns a console. It holds nothing until it is asked for something.
func New(options Options) *Console {
	c := &Console{Options: options, space: names.Space(options.Config().Namespace), feedSlots: make(chan struct{}, maxFeeds)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.watcher.recallBytes = defaultRecallBytes
	c.chats.byID = map[string]*chat{}
	c.tickets.first = map[string]time.Time{}

	// This makes the token's file at the start. Should that fail, every request that needs a token says why.
	_, _ = c.keyring.of(options.Config())

	site := http.NewServeMux()
	serveAssets(site)
	for pattern, handle := range c.routes() {
		site.Handle(pattern, handle)
	}
	site.Handle("GET /debug/pprof/{name...}", c.allow(serveProfile, operator))
	site.Handle("/api/", handler(func(_ http.ResponseWriter, r *http.Request) error {
		return refuse(http.StatusNotFound, "there is no %s %s; /api/v1/openapi.json lists what there is", r.Method, r.URL.Path)
	}))

	// Probes come by any address, and learn nothing that needs guarding.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if cause := c.NotReady(); cause != "" {
			http.Error(w, "not ready: "+cause, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	// A signed address is its own permission, whichever name the agent knows this node by.
	mux.Handle("/files/", c.SignedFiles)
	mux.Handle("/mcp", handler(c.serveMCP))
	mux.Handle("/", c.guard(site))
	c.handler = mux
	return c
}

// routes returns the API by pattern.
func (c *Console) routes() map[string]handler {
	return map[string]handler{
		"GET /sign-in":              c.followLink,
		"POST /api/v1/sign-in":      c.signIn,
		"POST /api/v1/sign-out":     signOut,
		"GET /api/v1/openapi.json":  c.serveOpenAPI,
		"GET /api/v1/info":          c.allow(c.serveInfo, operator, readOnly, person),
		"GET /api/v1/ops/{op}":      c.allow(c.serveOp, operator, readOnly, person),
		"POST /api/v1/ops/{op}":     c.allow(c.serveOp, operator, readOnly, person),
		"GET /api/v1/inbox":         c.allow(c.serveInbox, operator, readOnly, person),
		"GET /api/v1/inbox/thread":  c.allow(c.serveThread, operator, readOnly, person),
		"POST /api/v1/send":         c.allow(c.serveSend, operator, sender),
		"POST /api/v1/media":        c.allow(c.serveUpload, operator, person, sender),
		"GET /api/v1/media/{id}":    c.allow(c.serveDownload, operator, readOnly, person),
		"GET /api/v1/events":        c.allow(c.serveFeed, operator, readOnly),
		"GET /api/v1/activity":      c.allow(c.serveActivity, operator, readOnly),
		"GET /api/v1/whatif/policy": c.allow(c.servePolicy, operator),
		"POST /api/v1/whatif":       c.allow(c.serveWhatIf, operator),
		"POST /api/v1/try":          c.allow(c.serveTry, operator, readOnly),
		"DELETE /api/v1/try/{chat}": c.allow(c.endChat, operator, readOnly),
		"GET /metrics":              c.serveMetrics,
	}
}

// serveMetrics asks for a token only once http.tokens has one. Until then the
// config keeps the listener on loopback, and the metrics hold no message text.
func (c *Console) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	serve := func(w http.ResponseWriter, r *http.Request, _ caller) error {
		c.Metrics.ServeHTTP(w, r)
		return nil
	}
	if c.Config().HTTP.Tokens.IsZero() {
		return serve(w, r, caller{})
	}
	return c.allow(serve, operator, readOnly)(w, r)
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.starting.RLock()
	open := c.ctx.Err() == nil
	if open {
		c.work.Add(1)
		defer c.work.Done()
	}
	c.starting.RUnlock()
	if !open {
		http.Error(w, "chatweir is stopping", http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	c.handler.ServeHTTP(w, r.WithContext(ctx))
}

// Close ends the requests under way, the watch on stage events and the chats, and waits for them.
func (c *Console) Close() {
	c.starting.Lock()
	c.cancel()
	c.starting.Unlock()
	c.work.Wait()
}
