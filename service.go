// Package chatweir embeds the whole service in a Go program: the log, the nine
// stages, the outbox and the operator API. Every accepted message gets one
// recorded outcome, and no reply is lost or doubled silently, whatever crashes.
//
// Platforms are connected through package channel, and agents written with package agents.
package chatweir

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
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
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/console"
	"github.com/chatweir/chatweir/internal/operator/telemetry"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/remote"
)

// Service is one node of chatweir. It runs once.
type Service struct {
	node   string
	log    *slog.Logger
	roster roster.Live
	peers  *remote.Remote
	finals finals

	// These are set by Start.
	bus      *streams.Bus
	admin    *admin.Server
	cache    *pebble.Cache
	metrics  *telemetry.Metrics
	tracing  *telemetry.Tracing // nil when it is off
	listener net.Listener
	httpTLS  atomic.Pointer[tls.Config]
	stop     context.CancelCauseFunc
	done     chan struct{}
	err      error

	// settled is true once the node has claimed what it can, and starting counts the claimed partitions that don't run yet.
	settled  atomic.Bool
	starting atomic.Int32
	stopping atomic.Bool
	up       chan struct{} // closed when it is first ready
	upOnce   sync.Once

	mu    sync.Mutex // held during a reload
	ended bool
	owned map[int]*partition
	// stateLocks has a lock for each partition's folder, held while the node has its lease.
	stateLocks []sync.Mutex
}

// handoverGrace is how long a node that has handed its partitions over goes on with the requests that it has taken.
const handoverGrace = 5 * time.Second

// New checks that every connector and agent that cfg names is registered and
// accepts its options. It starts nothing and touches no file.
func New(cfg *Config, options ...Option) (*Service, error) {
	peers, err := remote.New(nil, cfg.settings.Namespace)
	if err != nil {
		return nil, err
	}
	registered, err := newRegistry(peers, options)
	if err != nil {
		return nil, err
	}
	opened, err := roster.New(cfg.settings, registered, nil)
	if err != nil {
		return nil, err
	}
	s := &Service{node: nodeName(), log: opened.Log, peers: peers, owned: map[int]*partition{}, up: make(chan struct{})}
	s.stateLocks = make([]sync.Mutex, opened.Config.Partitions)
	s.roster.Store(opened)
	return s, nil
}

// nodeName is new for each process, so that a restarted node isn't taken for its former self.
func nodeName() string {
	host, _ := os.Hostname() // without it the random part is enough
	host = regexp.MustCompile(`[^A-Za-z0-9-]`).ReplaceAllString(host, "-")
	return strings.ToLower(host[:min(len(host), 64)] + "-" + rand.Text()[:6])
}

func (s *Service) config() *config.Config { return s.roster.Load().Config }

// Run starts the service and returns when it has stopped: after ctx ends and
// the work under way has drained, or with an error if it can't go on.
func (s *Service) Run(ctx context.Context) error {
	if err := s.Start(ctx); err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	select {
	case <-ctx.Done():
	case <-s.done:
	}
	return s.Stop()
}

// Start returns once the service takes events, or stands by for another node. ctx bounds only the start.
func (s *Service) Start(ctx context.Context) error {
	if s.done != nil {
		return errors.New("a service runs only once")
	}
	s.done = make(chan struct{})
	running, stop := context.WithCancelCause(context.Background())
	s.stop = stop
	abort := context.AfterFunc(ctx, func() { stop(nil) })
	defer abort()
	go func() {
		defer close(s.done)
		s.err = s.serve(running)
	}()
	select {
	case <-s.up:
		return nil
	case <-s.done:
		return cmp.Or(s.err, ctx.Err(), errors.New("the service was stopped"))
	}
}

// Stop lets the work under way end, for at most drain_timeout, and shuts down.
// It returns the error that stopped the service before, if one did.
func (s *Service) Stop() error {
	if s.done == nil {
		return nil
	}
	s.stop(nil)
	<-s.done
	return s.err
}

// serve is the service's whole life. Each part is closed after those that use it.
func (s *Service) serve(ctx context.Context) (err error) {
	cfg := s.config()
	defer func() { s.roster.Load().Close(nil) }()
	defer s.refuseReloads()
	bus, err := streams.Open(ctx, cfg, s.log)
	if err != nil {
		return err
	}
	defer bus.Close()
	defer s.refuseReloads() // already here, since a reload reaches into the bus
	s.mu.Lock()
	s.bus, err = bus, bus.Reload(s.config()) // there may have been a reload since cfg was read
	s.mu.Unlock()
	if err != nil {
		return err
	}
	defer context.AfterFunc(bus.Failed, func() { s.stop(context.Cause(bus.Failed)) })()
	if s.bus.HalfRestored {
		return errors.New("a restore into this store did not finish; run `chatweir restore` again")
	}
	if err := s.peers.Bind(s.bus.Conn); err != nil {
		return err
	}
	defer s.peers.Close()
	s.cache = pebble.NewCache(int64(s.config().Limits.Cache) + int64(s.config().Partitions)*commit.MemtablesBytes)
	defer s.cache.Unref()
	stopTelemetry, err := s.startTelemetry(ctx)
	if err != nil {
		return err
	}
	defer stopTelemetry()

	s.admin, err = admin.Start(admin.Options{
		Conn: s.bus.Conn, Space: s.bus.Space, Partitions: cfg.Partitions, Node: s.node, Units: s.units(nil),
		Reload: s.Reload, ForgetState: s.forgetState, Nodes: s.nodes, Doctor: s.doctor, Logger: s.log,
	})
	if err != nil {
		return fmt.Errorf("start the operator API: %w", err)
	}
	grace := handoverGrace
	if s.bus.Embedded() {
		grace = 0 // no other node will own what the requests wait for
	}
	defer s.admin.Close(grace)
	stopHTTP, err := s.serveHTTP()
	if err != nil {
		return err
	}
	defer stopHTTP()

	defer context.AfterFunc(ctx, func() {
		s.stopping.Store(true)
		s.log.Info("stopping")
	})()
	claimed := func(*streams.Lease) { s.starting.Add(1) }
	settled := func() { s.settled.Store(true); s.checkUp() }
	if err := s.bus.Share(ctx, s.node, claimed, s.own, settled); err != nil {
		return err
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// ready reports whether the node takes events, or stands by.
func (s *Service) ready() bool {
	return s.settled.Load() && s.starting.Load() == 0 && !s.stopping.Load() && s.bus.Conn.IsConnected()
}

func (s *Service) checkUp() {
	if s.ready() {
		s.upOnce.Do(func() {
			s.log.Info("ready", "node", s.node, "nats", s.NATSURL(), "http", s.HTTPAddr())
			close(s.up)
		})
	}
}

// nodes names the live nodes, this one among them.
func (s *Service) nodes(ctx context.Context) ([]string, error) {
	if s.bus.Embedded() {
		return []string{s.node}, nil
	}
	nodes, err := s.bus.Nodes(ctx)
	if !slices.Contains(nodes, s.node) {
		nodes = append(nodes, s.node)
	}
	return nodes, err
}

// NATSURL returns where connectors and agents reach a started service.
func (s *Service) NATSURL() string { return s.bus.URL() }

// HTTPAddr returns the host and port of a started service's console, metrics and health checks.
func (s *Service) HTTPAddr() string { return s.listener.Addr().String() }

// Client returns a client of a started service, on the service's own connection.
func (s *Service) Client() *Client {
	if s.bus == nil {
		panic("chatweir: Service.Client was called before Start")
	}
	return &Client{api: admin.Client{Conn: s.bus.Conn, Space: s.bus.Space}, js: s.bus.JS, finals: &s.finals}
}

// Reload reads the config file again, with its secrets. If the new config is bad, the old one stays.
func (s *Service) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.reload(); err != nil {
		s.log.Error("the config was not reloaded; the old one stays", "error", err)
		return err
	}
	s.log.Info("the config was reloaded")
	return nil
}

func (s *Service) refuseReloads() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
}

func (s *Service) reload() error {
	old := s.roster.Load()
	if s.ended {
		return errors.New("the service has stopped")
	}
	if old.Config.Path == "" {
		return errors.New("the service was started without a config file")
	}
	cfg, err := config.Load(old.Config.Path)
	if err != nil {
		return err
	}
	if err := old.Config.Frozen(cfg); err != nil {
		return err
	}
	secure, err := console.ServerTLS(cfg.HTTP.TLS)
	if err != nil {
		return err
	}
	next, err := roster.New(cfg, old.Registry, old)
	if err != nil {
		return err
	}
	if s.bus != nil {
		if err := s.bus.Reload(cfg); err != nil {
			next.Close(old)
			return err
		}
	}
	s.roster.Store(next)
	s.httpTLS.Store(secure)
	for _, p := range s.owned {
		p.receivers.match(next)
		p.Poke()
	}
	old.Close(next)
	return nil
}
