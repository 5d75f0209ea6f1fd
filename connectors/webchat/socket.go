package webchat

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/chatweir/chatweir/channel/web"
)

const (
	// helloTime is how long a new socket has to send its credential.
	helloTime = 10 * time.Second
	// idleTime ends a socket that has stopped pinging. A hidden tab's timers may run only once a minute.
	idleTime  = 150 * time.Second
	writeTime = 10 * time.Second
	// A visitor's oldest socket gives way to a new one, and an address past its number is refused. Their browsers then poll.
	socketsPerVisitor, socketsPerAddress = 20, 500
)

// signal is what a socket tells a browser. It holds no message, so one that is lost only delays the next read.
type signal struct {
	// Changed says that there is history to read.
	Changed bool  `json:"changed,omitzero"`
	Typing  *bool `json:"typing,omitempty"`
	// Notice says why a click did not count.
	Notice string `json:"notice,omitempty"`
}

// note is a signal on its way to every node.
type note struct {
	Visitor string `json:"visitor"`
	Signal  signal `json:"signal"`
}

func (s *site) announce(n note) {
	_ = s.port.Announce(web.JSON(n)) // browsers also read after each reconnect, and once a minute
}

func (s *site) hear(data []byte) {
	var n note
	if json.Unmarshal(data, &n) != nil {
		return
	}
	for _, one := range s.sockets.of(n.Visitor) {
		one.tell(n.Signal)
	}
}

// socket is the connection of one tab.
type socket struct {
	conn *websocket.Conn

	mu sync.Mutex
	// waiting is all that has yet to be written, merged into one signal. So a slow browser costs no memory and holds nobody up.
	waiting *signal
	writing bool
}

// tell returns at once.
func (s *socket) tell(next signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = new(signal)
	}
	s.waiting.Changed = s.waiting.Changed || next.Changed
	if next.Typing != nil {
		s.waiting.Typing = next.Typing
	}
	if next.Notice != "" {
		s.waiting.Notice = next.Notice
	}
	if !s.writing {
		s.writing = true
		go s.write()
	}
}

// write ends when nothing waits. Once the socket is closed its writes fail at once.
func (s *socket) write() {
	for {
		s.mu.Lock()
		next := s.waiting
		s.waiting, s.writing = nil, next != nil
		s.mu.Unlock()
		if next == nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), writeTime)
		if s.conn.Write(ctx, websocket.MessageText, web.JSON(next)) != nil {
			_ = s.conn.CloseNow()
		}
		cancel()
	}
}

// sockets holds the open sockets of a site.
type sockets struct {
	mu        sync.Mutex
	byVisitor map[string][]*socket
	byAddress map[netip.Prefix]int
}

// count adds n to the sockets of an address, and reports whether that was within its number.
// Loopback has none, since it is what all visitors look like behind a proxy that doesn't name them.
func (all *sockets) count(address netip.Prefix, n int) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	total := all.byAddress[address] + n
	switch {
	case total > socketsPerAddress && !address.Addr().IsLoopback() && !address.Addr().IsUnspecified():
		return false
	case total == 0:
		delete(all.byAddress, address)
	default:
		all.byAddress[address] = total
	}
	return true
}

func (all *sockets) add(visitor string, one *socket) {
	all.mu.Lock()
	defer all.mu.Unlock()
	theirs := append(all.byVisitor[visitor], one)
	if len(theirs) > socketsPerVisitor {
		go theirs[0].conn.CloseNow() //nolint:errcheck // it may be closed already
		theirs = theirs[1:]
	}
	all.byVisitor[visitor] = theirs
}

func (all *sockets) remove(visitor string, one *socket) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byVisitor[visitor] = slices.DeleteFunc(all.byVisitor[visitor], func(other *socket) bool { return other == one })
	if len(all.byVisitor[visitor]) == 0 {
		delete(all.byVisitor, visitor)
	}
}

func (all *sockets) of(visitor string) []*socket {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Clone(all.byVisitor[visitor])
}

func (s *site) serveSocket(w http.ResponseWriter, r *http.Request) {
	address := web.ClientNetwork(r)
	if !s.sockets.count(address, 1) {
		writeError(w, tooFast(time.Minute))
		return
	}
	conn, err := websocket.Accept(smallBuffers{w}, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // guard has checked the origin
	if err != nil {
		s.sockets.count(address, -1)
		return // Accept has answered
	}
	// The handler returns, so that an idle visitor holds one small goroutine and nothing of the request. The site's context ends it.
	go func() {
		defer s.sockets.count(address, -1)
		defer conn.CloseNow() //nolint:errcheck // it may be closed already
		s.keep(conn)
	}()
}

// smallBuffers gives a socket buffers that fit its signals. The HTTP server's own would be most of what an idle visitor costs.
type smallBuffers struct{ http.ResponseWriter }

func (s smallBuffers) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	const size = 128
	conn, buffers, err := http.NewResponseController(s.ResponseWriter).Hijack()
	if err != nil || buffers.Reader.Buffered() > 0 || buffers.Writer.Buffered() > 0 {
		return conn, buffers, err
	}
	return conn, bufio.NewReadWriter(bufio.NewReaderSize(conn, size), bufio.NewWriterSize(conn, size)), nil
}

// keep reads a socket's credential, and then answers its pings until it is closed.
func (s *site) keep(conn *websocket.Conn) {
	read := func(patience time.Duration) ([]byte, error) {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		_, data, err := conn.Read(ctx)
		return data, err
	}
	conn.SetReadLimit(8 << 10)
	credential, err := read(helloTime)
	if err != nil {
		return
	}
	who, err := s.identify(string(credential), time.Now())
	if err != nil {
		return
	}
	one := &socket{conn: conn}
	s.sockets.add(who.id, one)
	defer s.sockets.remove(who.id, one)
	one.tell(signal{Changed: true}) // whatever was stored before this was not announced to it
	for {
		if _, err := read(idleTime); err != nil || s.reads.take(who.id, time.Now(), 1) > 0 {
			return
		}
		one.tell(signal{})
	}
}
