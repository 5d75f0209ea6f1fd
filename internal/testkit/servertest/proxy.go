package servertest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands before a server, so that a send can arrive and its answer get lost.
type Proxy struct {
	// Address is where clients connect.
	Address string

	// trap looks for its marker in requests, and answerTrap in answers.
	trap, answerTrap atomic.Pointer[trap]

	mu      sync.Mutex
	sockets []net.Conn
}

type trap struct {
	marker   []byte
	hangUp   bool
	answered chan struct{}
}

// NewProxy forwards to the server at target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Address: listener.Addr().String()}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			p.mu.Lock()
			p.sockets = append(p.sockets, client, server)
			p.mu.Unlock()
			p.forward(&copying, client, server)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.Cut()
		copying.Wait()
	})
	return p
}

// Withhold lets the next request that holds marker through, and nothing more
// back on its connection. The channel is closed when the server has answered.
func (p *Proxy) Withhold(marker string) <-chan struct{} { return p.arm(marker, false) }

// Drop is [Proxy.Withhold], but it hangs up in place of the answer.
func (p *Proxy) Drop(marker string) <-chan struct{} { return p.arm(marker, true) }

func (p *Proxy) arm(marker string, hangUp bool) <-chan struct{} {
	next := &trap{marker: []byte(marker), hangUp: hangUp, answered: make(chan struct{})}
	p.trap.Store(next)
	return next.answered
}

// StallAfter lets an answer through up to the end of the next marker, and nothing
// more on its connection. The channel is closed when that has happened.
func (p *Proxy) StallAfter(marker string) <-chan struct{} {
	next := &trap{marker: []byte(marker), answered: make(chan struct{})}
	p.answerTrap.Store(next)
	return next.answered
}

// Cut ends every connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, socket := range p.sockets {
		socket.Close()
	}
	p.sockets = nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (p *Proxy) forward(group *sync.WaitGroup, client, server net.Conn) {
	var sprung atomic.Pointer[trap]
	var once sync.Once
	pipe := func(from net.Conn, write writerFunc) {
		group.Go(func() {
			_, _ = io.Copy(write, from)
			client.Close()
			server.Close()
		})
	}
	pipe(client, func(data []byte) (int, error) {
		if armed := p.trap.Load(); armed != nil && bytes.Contains(data, armed.marker) && p.trap.CompareAndSwap(armed, nil) {
			sprung.Store(armed)
		}
		return server.Write(data)
	})
	pipe(server, func(data []byte) (int, error) {
		caught := sprung.Load()
		if armed := p.answerTrap.Load(); caught == nil && armed != nil {
			if before, _, found := bytes.Cut(data, armed.marker); found && p.answerTrap.CompareAndSwap(armed, nil) {
				sprung.Store(armed)
				caught = armed
				_, _ = client.Write(data[:len(before)+len(armed.marker)]) // A client that has left misses nothing.
			}
		}
		if caught == nil {
			return client.Write(data)
		}
		once.Do(func() { close(caught.answered) })
		if caught.hangUp {
			return 0, net.ErrClosed
		}
		return len(data), nil
	})
}
