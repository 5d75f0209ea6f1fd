// Package node puts one node of chatweir together: its NATS, partitions, receivers and listeners.
package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/node/client"
	"github.com/chatweir/chatweir/internal/node/ingress"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/telemetry"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/chats"
	"github.com/chatweir/chatweir/streams/files"
	"github.com/chatweir/chatweir/streams/remote"
)

// Node is one node of chatweir. It runs once.
type Node struct {
	name    string
	openAPI []byte
	log     *slog.Logger
	roster  roster.Live
	peers   *remote.Remote
	files   files.Store
	chats   *chats.Store
	finals  client.Finals

	// These are set by Start.
	started             time.Time
	bus                 *streams.Bus
	admin               *admin.Server
	cache               *pebble.Cache
	metrics             *telemetry.Metrics
	tracing             *telemetry.Tracing // nil when it is off
	httpAddr            atomic.Pointer[net.TCPAddr]
	ingress             atomic.Pointer[ingress.Server]
	httpTLS, ingressTLS atomic.Pointer[tls.Config]
	stop                context.CancelCauseFunc
	done                chan struct{}
	err                 error

	// settled is true once the node has claimed what it can, and starting counts the claimed partitions that don't run yet.
	settled              atomic.Bool
	starting             atomic.Int32
	stopping, stopCalled atomic.Bool
	up                   chan struct{} // closed when it is first ready
	upOnce               sync.Once

	mu     sync.Mutex // held during a reload
	mounts map[roster.Address]*mounted
	ended  bool
	// owned is changed under both mu and ownedMu, so that a probe never waits for a reload.
	owned   map[int]*partition
	ownedMu sync.Mutex
	// stateLocks has a lock for each partition's folder, held while the node has its lease.
	stateLocks []sync.Mutex
}

// handoverGrace is how long a node that has handed its partitions over goes on with the requests that it has taken.
const handoverGrace = 5 * time.Second

// Options is what a [Node] is made of.
type Options struct {
	Config *config.Config
	// Register adds Go code to the connector and the agent types that are always there.
	Register func(*roster.Registry)
	// OpenAPI is the description of the HTTP API that the console serves.
	OpenAPI []byte
}

// New checks that every connector and agent that the config names is registered and
// accepts its options. It starts nothing and touches no file.
func New(options Options) (*Node, error) {
	peers, err := remote.New(nil, options.Config.Namespace)
	if err != nil {
		return nil, err
	}
	n := &Node{name: nodeName(), openAPI: options.OpenAPI, peers: peers, owned: map[int]*partition{}, up: make(chan struct{})}
	registry, err := n.newRegistry(options.Register)
	if err != nil {
		return nil, err
	}
	opened, err := roster.New(options.Config, registry, nil)
	if err != nil {
		return nil, err
	}
	n.log = opened.Log
	n.stateLocks = make([]sync.Mutex, opened.Config.Partitions)
	n.roster.Store(opened)
	return n, nil
}

// nodeName is new for each process, so that a restarted node isn't taken for its former self.
func nodeName() string {
	host, _ := os.Hostname() // without it the random part is enough
	host = regexp.MustCompile(`[^A-Za-z0-9-]`).ReplaceAllString(host, "-")
	return strings.ToLower(host[:min(len(host), 64)] + "-" + rand.Text()[:6])
}

func (n *Node) config() *config.Config { return n.roster.Load().Config }

// Run starts the service, unless Start has, and returns when it has stopped: after ctx ends and
// the work under way has drained, or with an error if it can't go on.
func (n *Node) Run(ctx context.Context) error {
	if !n.isUp() {
		if err := n.Start(ctx); err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil
		} else if err != nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
	case <-n.done:
	}
	return n.Stop()
}

// isUp reports whether the node has started, and nobody has stopped it.
func (n *Node) isUp() bool {
	select {
	case <-n.up:
		return !n.stopCalled.Load()
	default:
		return false
	}
}

// Start returns once the service takes events, or stands by for another node. ctx bounds only the start.
func (n *Node) Start(ctx context.Context) error {
	if n.done != nil {
		return errors.New("a service runs only once")
	}
	n.started, n.done = time.Now(), make(chan struct{})
	running, stop := context.WithCancelCause(context.Background())
	n.stop = stop
	abort := context.AfterFunc(ctx, func() { stop(nil) })
	defer abort()
	go func() {
		defer close(n.done)
		n.err = n.serve(running)
	}()
	select {
	case <-n.up:
		return nil
	case <-n.done:
		return cmp.Or(n.err, ctx.Err(), errors.New("the service was stopped"))
	}
}

// Stop lets the work under way end, for at most drain_timeout, and shuts down.
// It returns the error that stopped the service before, if one did.
func (n *Node) Stop() error {
	if n.done == nil {
		return nil
	}
	n.stopCalled.Store(true)
	n.stop(nil)
	<-n.done
	return n.err
}

// serve is the service's whole life. Each part is closed after those that use it.
func (n *Node) serve(ctx context.Context) (err error) {
	cfg := n.config()
	defer func() { n.roster.Load().Close(nil) }()
	defer n.refuseReloads()
	bus, err := streams.Open(ctx, cfg, n.log)
	if err != nil {
		return err
	}
	defer bus.Close()
	defer n.refuseReloads() // already here, since a reload reaches into the bus
	n.mu.Lock()
	n.bus, err = bus, bus.Reload(n.config()) // there may have been a reload since cfg was read
	n.mu.Unlock()
	if err != nil {
		return err
	}
	defer context.AfterFunc(bus.Failed, func() { n.stop(context.Cause(bus.Failed)) })()
	if n.bus.HalfRestored {
		return errors.New("a restore into this store did not finish; run `chatweir restore` again")
	}
	if err := n.peers.Bind(n.bus.Conn); err != nil {
		return err
	}
	defer n.peers.Close()
	n.chats = n.bus.Chats(func() time.Duration { return n.config().Retention.Sessions })
	closeFiles, err := n.bindFiles(ctx)
	if err != nil {
		return err
	}
	defer closeFiles()
	n.cache = pebble.NewCache(int64(n.config().Limits.Cache) + int64(n.config().Partitions)*commit.MemtablesBytes)
	defer n.cache.Unref()
	stopTelemetry, err := n.startTelemetry(ctx)
	if err != nil {
		return err
	}
	defer stopTelemetry()

	n.admin, err = admin.Start(admin.Options{
		Conn: n.bus.Conn, Space: n.bus.Space, Partitions: cfg.Partitions, Node: n.name, Units: n.units(nil),
		Files: &n.files, Config: n.config, Reload: n.Reload, ForgetState: n.forgetState, Nodes: n.nodes, Doctor: n.doctor, Logger: n.log,
	})
	if err != nil {
		return fmt.Errorf("start the operator API: %w", err)
	}
	grace := handoverGrace
	if n.bus.Embedded() {
		grace = 0 // no other node will own what the requests wait for
	}
	defer n.admin.Close(grace)
	stopHTTP, err := n.serveHTTP()
	if err != nil {
		return err
	}
	defer stopHTTP()
	closeIngress, err := n.openIngress()
	if err != nil {
		return err
	}
	defer closeIngress()

	defer context.AfterFunc(ctx, func() {
		n.stopping.Store(true)
		n.log.Info("stopping")
	})()
	claimed := func(*streams.Lease) { n.starting.Add(1) }
	settled := func() { n.settled.Store(true); n.checkUp() }
	if err := n.bus.Share(ctx, n.name, claimed, n.own, settled); err != nil {
		return err
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// ready reports whether the node takes events, or stands by.
func (n *Node) ready() bool {
	return n.settled.Load() && n.starting.Load() == 0 && !n.stopping.Load() && n.bus.Conn.IsConnected()
}

// whyNotReady answers /readyz. It returns "" if the node takes events, or stands by.
func (n *Node) whyNotReady() string {
	switch {
	case n.stopping.Load():
		return "the node is stopping"
	case !n.bus.Conn.IsConnected():
		return "NATS is not reachable"
	case !n.ready():
		return "a partition is starting"
	}
	for _, p := range n.ownedPartitions() {
		if p.keeper.IntakePaused() {
			return fmt.Sprintf("intake is paused for lack of disk in partition %d", p.Logs.Partition)
		}
	}
	return ""
}

// ownedPartitions returns the partitions that this node runs.
func (n *Node) ownedPartitions() []*partition {
	n.ownedMu.Lock()
	defer n.ownedMu.Unlock()
	return slices.Collect(maps.Values(n.owned))
}

func (n *Node) checkUp() {
	if n.ready() {
		n.upOnce.Do(func() {
			n.log.Info("ready", "node", n.name, "nats", n.NATSURL(), "http", n.HTTPAddr())
			close(n.up)
		})
	}
}

// nodes names the live nodes, this one among them.
func (n *Node) nodes(ctx context.Context) ([]string, error) {
	if n.bus.Embedded() {
		return []string{n.name}, nil
	}
	nodes, err := n.bus.Nodes(ctx)
	if !slices.Contains(nodes, n.name) {
		nodes = append(nodes, n.name)
	}
	return nodes, err
}

// NATSURL returns where connectors and agents reach a started service.
func (n *Node) NATSURL() string { return n.bus.URL() }

// HTTPAddr returns the host and port of a started service's console, metrics and health checks.
func (n *Node) HTTPAddr() string { return n.httpAddr.Load().String() }

// Client returns a client of a started service, on the service's own connection.
func (n *Node) Client() *client.Client {
	if n.bus == nil {
		panic("chatweir: Service.Client was called before Start")
	}
	return client.New(n.bus.JS, n.bus.Space, &n.finals)
}
