package ingress

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/chatweir/chatweir/channel/web"
)

// sharedListener bounds the open connections, and shares them out among clients once there are no more.
// It has no bound for one client, since a proxy that names nobody is one client and may need them all.
type sharedListener struct {
	net.Listener
	most int64

	mu   sync.Mutex
	open int64
	// byClient holds each client's connections, starting with the one that has gone longest without a request.
	byClient map[netip.Prefix]*list.List
}

func newSharedListener(listener net.Listener, most int64) *sharedListener {
	return &sharedListener{Listener: listener, most: most, byClient: map[netip.Prefix]*list.List{}}
}

// Accept closes a connection that it has no place for at once, so that its client tries another node and doesn't wait.
func (l *sharedListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn := &connection{TCPConn: accepted.(*net.TCPConn), listener: l}
		loser := l.admit(conn, web.ClientNetwork(&http.Request{RemoteAddr: accepted.RemoteAddr().String()}))
		if loser != nil {
			loser.Close()
		}
		if loser != conn {
			return conn, nil
		}
	}
}

// admit counts a new connection. If that is one too many, it returns the one to close, which may be the new one.
func (l *sharedListener) admit(conn *connection, client netip.Prefix) (loser *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(conn, client)
	if l.open <= l.most {
		return nil
	}
	loser, largest := conn, l.byClient[client].Len()
	for _, theirs := range l.byClient {
		if theirs.Len() > largest {
			loser, largest = theirs.Front().Value.(*connection), theirs.Len()
		}
	}
	return loser
}

func (l *sharedListener) add(conn *connection, client netip.Prefix) {
	if l.byClient[client] == nil {
		l.byClient[client] = list.New()
	}
	conn.client, conn.place = client, l.byClient[client].PushBack(conn)
	l.open++
}

// remove reports whether the connection still counted.
func (l *sharedListener) remove(conn *connection) bool {
	if conn.place == nil {
		return false
	}
	theirs := l.byClient[conn.client]
	theirs.Remove(conn.place)
	if theirs.Len() == 0 {
		delete(l.byClient, conn.client)
	}
	conn.place = nil
	l.open--
	return true
}

// connection counts for its peer at first, and then for the client of its last request, whom a proxy may name.
type connection struct {
	*net.TCPConn
	listener *sharedListener
	// The listener's lock guards these. place is nil once the connection is closed.
	client netip.Prefix
	place  *list.Element
}

func (c *connection) countFor(client netip.Prefix) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	if c.listener.remove(c) {
		c.listener.add(c, client)
	}
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	c.listener.remove(c)
	c.listener.mu.Unlock()
	return c.TCPConn.Close()
}

type connectionKey struct{}

// withConnection lets [connectionOf] find the connection of a request.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}
