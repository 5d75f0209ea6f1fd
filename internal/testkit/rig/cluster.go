package rig

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// Servers is an outside NATS, in the test's process: one server, or a cluster.
type Servers struct {
	// Addrs are where clients connect.
	Addrs []string

	t       testing.TB
	options []*server.Options
	running []*server.Server
}

// NewServers prepares count servers. They don't sync, which only a power cut would show.
func NewServers(t testing.TB, count int) *Servers {
	s := &Servers{t: t}
	var routes []string
	for i := range count {
		s.Addrs, routes = append(s.Addrs, FreeAddr()), append(routes, FreeAddr())
		s.options = append(s.options, &server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: port(s.Addrs[i]), NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 40, JetStreamMaxMemory: 64 << 20,
		})
	}
	for i, options := range s.options {
		if count > 1 { // advertised addresses would lead a client around its Link
			options.Cluster = server.ClusterOpts{Name: "rig", Host: "127.0.0.1", Port: port(routes[i]), NoAdvertise: true}
			options.Routes = server.RoutesFromStr("nats://" + strings.Join(routes, ",nats://"))
		}
	}
	t.Cleanup(s.Stop)
	return s
}

// StartServers returns count servers that are ready.
func StartServers(t testing.TB, count int) *Servers {
	t.Helper()
	s := NewServers(t, count)
	s.Start()
	return s
}

func port(addr string) int { return int(netip.MustParseAddrPort(addr).Port()) }

// URL returns the value for nats.url.
func (s *Servers) URL() string { return "nats://" + strings.Join(s.Addrs, ",nats://") }

// Start starts the servers on what they have stored, and waits for a leader.
func (s *Servers) Start() {
	s.t.Helper()
	for _, options := range s.options {
		wait.Until(s.t, "a NATS server to get its port", func() bool {
			started, err := server.NewServer(options.Clone())
			Must(s.t, err)
			if started.Start(); started.Addr() == nil {
				started.Shutdown()
				return false
			}
			s.running = append(s.running, started)
			return true
		})
	}
	wait.Until(s.t, "a leader among the NATS servers", func() bool {
		return slices.ContainsFunc(s.running, func(one *server.Server) bool {
			return len(s.running) == 1 || len(one.JetStreamClusterPeers()) == len(s.running)
		})
	})
}

// Stop shuts all the servers down.
func (s *Servers) Stop() {
	var stopping sync.WaitGroup
	for _, one := range s.running {
		stopping.Go(func() { one.Shutdown(); one.WaitForShutdown() })
	}
	stopping.Wait()
	s.running = nil
}

// LinkState is what a [Link] does with bytes.
type LinkState int

// The states of a link.
const (
	LinkUp LinkState = iota
	// LinkClosed ends every connection, and each new one.
	LinkClosed
	// LinkSilent holds all bytes back and ends nothing. As with TCP, they arrive when the link is up again.
	LinkSilent
)

// Link is a network between clients and servers that a test can cut.
type Link struct {
	// URL is the value for nats.url that leads through it.
	URL string

	mu      sync.Mutex
	changed sync.Cond
	state   LinkState
	conns   []net.Conn
	work    sync.WaitGroup
}

// Link returns a new link to the servers.
func (s *Servers) Link() *Link {
	s.t.Helper()
	l := &Link{}
	l.changed.L = &l.mu
	s.t.Cleanup(func() { l.Set(LinkClosed); l.work.Wait() })
	var urls []string
	for _, addr := range s.Addrs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Must(s.t, err)
		s.t.Cleanup(func() { listener.Close() })
		urls = append(urls, "nats://"+listener.Addr().String())
		l.work.Go(func() {
			for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
				l.join(near, addr)
			}
		})
	}
	l.URL = strings.Join(urls, ",")
	return l
}

// Set changes the link's state.
func (l *Link) Set(state LinkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state = state; state == LinkClosed {
		for _, conn := range l.conns {
			conn.Close()
		}
		l.conns = nil
	}
	l.changed.Broadcast()
}

func (l *Link) join(near net.Conn, addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != LinkClosed {
		if far, err := net.Dial("tcp", addr); err == nil {
			l.conns = append(l.conns, near, far)
			l.work.Go(func() { l.carry(near, far) })
			l.work.Go(func() { l.carry(far, near) })
			return
		}
	}
	near.Close()
}

func (l *Link) carry(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		l.mu.Lock()
		for l.state == LinkSilent {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
