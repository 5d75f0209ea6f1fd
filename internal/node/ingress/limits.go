package ingress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
)

// Limits bound what strangers can make the public port hold.
type Limits struct {
	// Connections is how many may be open. One more is closed at once.
	Connections int64
	HeaderBytes int
	// HeaderTime is how long a request's head may take to arrive, and RequestTime all of it.
	HeaderTime, RequestTime time.Duration
	// BodyBytes is the limit of a body, unless the mount has its own.
	BodyBytes int64
	// BufferedBytes bounds the bodies of all requests under way. Each counts up to BodyBytes: a longer one is streamed.
	BufferedBytes int64
}

// DefaultLimits are those of a node.
var DefaultLimits = Limits{
	Connections: 16384, HeaderBytes: 16 << 10, HeaderTime: 10 * time.Second, RequestTime: 30 * time.Second,
	BodyBytes: 4 << 20, BufferedBytes: 256 << 20,
}

var errBusy = errors.New("the public port holds too many requests; try again")

// limitBody returns a mount's handler behind the limits on bodies.
func (s *Server) limitBody(mount channel.Mount) http.Handler {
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
		case r.ContentLength != 0 && s.buffered.Load() >= s.Limits.BufferedBytes:
			w.Header().Set("Connection", "close")
			w.Header().Set("Retry-After", "1")
			http.Error(w, errBusy.Error(), http.StatusServiceUnavailable)
			return
		}
		body := &countedBody{ReadCloser: http.MaxBytesReader(w, r.Body, limit), server: s}
		defer func() { s.buffered.Add(-body.counted.Load()) }()
		r.Body = body
		mount.Handler.ServeHTTP(w, r)
	})
}

// countedBody counts bytes as they arrive, so that a length that is only announced takes no room.
type countedBody struct {
	io.ReadCloser
	server  *Server
	counted atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	limits := b.server.Limits
	if more := min(int64(n), limits.BodyBytes-b.counted.Load()); more > 0 {
		b.counted.Add(more)
		if b.server.buffered.Add(more) > 2*limits.BufferedBytes { // requests that were let in while they were still small
			return n, errBusy
		}
	}
	return n, err
}

// cappedListener closes connections beyond a number at once, so that their clients try another node and don't wait.
type cappedListener struct {
	net.Listener
	most int64
	open atomic.Int64
}

func (l *cappedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.most {
			l.open.Add(1)
			return &countedConn{TCPConn: conn.(*net.TCPConn), closed: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		conn.Close()
	}
}

type countedConn struct {
	*net.TCPConn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.TCPConn.Close()
}
