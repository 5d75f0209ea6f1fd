package ingress

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
)

// Limits bound what strangers can make the public port hold.
type Limits struct {
	// Connections is how many may be open. One more takes the place of one of the client that has most, or else is closed.
	Connections int64
	HeaderBytes int
	// HeaderTime is how long a request's head may take to arrive, and RequestTime all of it.
	HeaderTime, RequestTime time.Duration
	// BodyBytes is the limit of a body, unless the mount has its own.
	BodyBytes int64
	// BufferedBytes bounds the bodies of all requests under way. Each counts up to BodyBytes: a longer one is streamed.
	// No client gets more than it leaves for the others.
	BufferedBytes int64
}

// DefaultLimits are those of a node.
var DefaultLimits = Limits{
	Connections: 16384, HeaderBytes: 16 << 10, HeaderTime: 10 * time.Second, RequestTime: 30 * time.Second,
	BodyBytes: 4 << 20, BufferedBytes: 256 << 20,
}

var errBusy = errors.New("the public port holds too many requests; try again")

// limitBody returns a mount's handler behind the limits on bodies.
func (s *Server) limitBody(mount channel.Mount, client netip.Prefix) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limit := s.Limits.BodyBytes
		if mount.MaxBody != nil {
			limit = mount.MaxBody(r)
		}
		switch {
		case r.ContentLength > limit:
			w.Header().Set("Connection", "close")
			http.Error(w, fmt.Sprintf("the body is larger than %d bytes", limit), http.StatusRequestEntityTooLarge)
			return
		case r.ContentLength != 0 && !s.hasRoom(client):
			w.Header().Set("Connection", "close")
			w.Header().Set("Retry-After", "1")
			http.Error(w, errBusy.Error(), http.StatusServiceUnavailable)
			return
		}
		body := &countedBody{ReadCloser: http.MaxBytesReader(w, r.Body, limit), server: s, client: client}
		defer func() { s.bodies.add(client, -body.counted.Load()) }()
		r.Body = body
		mount.Handler.ServeHTTP(w, r)
	})
}

// bodies counts the bytes that handlers may be holding, in all and for each client that has some.
type bodies struct {
	mu       sync.Mutex
	total    int64
	byClient map[netip.Prefix]int64
}

// add changes a client's count, and returns it with the total.
func (b *bodies) add(client netip.Prefix, bytes int64) (own, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byClient == nil {
		b.byClient = map[netip.Prefix]int64{}
	}
	b.total += bytes
	if own = b.byClient[client] + bytes; own == 0 {
		delete(b.byClient, client)
	} else {
		b.byClient[client] = own
	}
	return own, b.total
}

// overShare reports whether a client holds more than one body's worth, and more than is left for all others.
func (l Limits) overShare(own, total int64) bool {
	return own > l.BodyBytes && own > l.BufferedBytes-total
}

// hasRoom reports whether a client may start on another body.
func (s *Server) hasRoom(client netip.Prefix) bool {
	own, total := s.bodies.add(client, 0)
	return total < s.Limits.BufferedBytes && !s.Limits.overShare(own+1, total+1)
}

// countedBody counts bytes as they arrive, so that a length that is only announced takes no room.
type countedBody struct {
	io.ReadCloser
	server  *Server
	client  netip.Prefix
	counted atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	limits := b.server.Limits
	if more := min(int64(n), limits.BodyBytes-b.counted.Load()); more > 0 {
		b.counted.Add(more)
		own, total := b.server.bodies.add(b.client, more)
		if total > 2*limits.BufferedBytes || limits.overShare(own, total) { // requests that were let in while they were still small
			return n, errBusy
		}
	}
	return n, err
}
