package discord

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/chatweir/chatweir/channel/web"
)

const (
	intentGuilds          = 1 << 0
	intentGuildMessages   = 1 << 9
	intentGuildReactions  = 1 << 10
	intentDirectMessages  = 1 << 12
	intentDirectReactions = 1 << 13
	intentMessageContent  = 1 << 15

	maxFrame = 32 << 20
	// maxWaiting dispatches may wait to be stored. Beyond that Discord has to hold them.
	maxWaiting = 128
)

var (
	errReconnect   = errors.New("the gateway asked for a new connection")
	errSessionLost = errors.New("the gateway session has ended")
	errUnreachable = errors.New("the gateway can't be reached")
	errSilent      = errors.New("the gateway stopped answering heartbeats")
)

// gateway is one connection. It reads and beats by itself, so that slow storing doesn't end it.
type gateway struct {
	socket *websocket.Conn
	// dispatches is closed when the connection has ended, with the cause in err.
	dispatches chan frame
	err        error
	// stored is the sequence number that heartbeats report.
	stored atomic.Int64
	acked  atomic.Bool

	cancel context.CancelCauseFunc
	group  sync.WaitGroup
}

func writeCommand(ctx context.Context, socket *websocket.Conn, op int, data any) error {
	return wsjson.Write(ctx, socket, web.Object{"op": op, "d": data})
}

func (a *adapter) intents() int {
	intents := intentGuilds | intentGuildMessages | intentGuildReactions | intentDirectMessages | intentDirectReactions
	if a.options.MessageContent {
		intents |= intentMessageContent
	}
	return intents
}

// dial connects, and resumes the session if there is one. takeClick is called
// for each interaction as soon as it is read, ahead of the dispatches that wait.
func (a *adapter) dial(ctx context.Context, s session, takeClick func(frame)) (*gateway, error) {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	//nolint:bodyclose // the library owns the response's body
	socket, _, err := websocket.Dial(limited, strings.TrimSuffix(s.URL, "/")+"/?v=10&encoding=json",
		&websocket.DialOptions{HTTPClient: a.HTTP, HTTPHeader: http.Header{"User-Agent": {userAgent}}})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	socket.SetReadLimit(maxFrame)
	var hello struct {
		Op   int `json:"op"`
		Data struct {
			IntervalMS float64 `json:"heartbeat_interval"`
		} `json:"d"`
	}
	err = wsjson.Read(limited, socket, &hello)
	interval := web.Seconds(hello.Data.IntervalMS / 1000)
	switch {
	case err != nil:
	case hello.Op != opHello || interval <= 0:
		err = errors.New("the gateway did not say hello")
	case s.ID != "":
		err = writeCommand(limited, socket, opResume, web.Object{"token": a.token, "session_id": s.ID, "seq": s.Seq})
	default:
		properties := web.Object{"os": runtime.GOOS, "browser": "chatweir", "device": "chatweir"}
		err = writeCommand(limited, socket, opIdentify, web.Object{"token": a.token, "intents": a.intents(), "properties": properties})
	}
	if err != nil {
		_ = socket.CloseNow()
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}

	g := &gateway{socket: socket, dispatches: make(chan frame, maxWaiting)}
	g.stored.Store(s.Seq)
	g.acked.Store(true)
	ctx, g.cancel = context.WithCancelCause(ctx)
	g.group.Go(func() { g.beat(ctx, interval) })
	g.group.Go(func() {
		defer close(g.dispatches)
		g.cancel(g.read(ctx, takeClick))
		g.err = context.Cause(ctx)
	})
	return g, nil
}

// close sends no close frame: the codes of a normal closure would end the session, and the next start resumes it.
func (g *gateway) close() {
	g.cancel(context.Canceled)
	_ = g.socket.CloseNow()
	g.group.Wait()
}

func (g *gateway) read(ctx context.Context, takeClick func(frame)) error {
	for {
		_, data, err := g.socket.Read(ctx)
		if err != nil {
			return err
		}
		f := frame{whole: data}
		if err := web.Unmarshal(data, &f); err != nil {
			return fmt.Errorf("read a gateway frame: %w", err)
		}
		switch f.Op {
		case opDispatch:
			if f.Type == interactionCreate {
				f.stored = make(chan error, 1)
				g.group.Go(func() { takeClick(f) })
			}
			select {
			case g.dispatches <- f:
			case <-ctx.Done():
				return ctx.Err()
			}
		case opHeartbeat:
			g.heartbeat(ctx)
		case opHeartbeatAck:
			g.acked.Store(true)
		case opReconnect:
			return errReconnect
		case opInvalidSession:
			if resumable := web.Lenient[bool](f.Data); resumable {
				return errReconnect
			}
			return errSessionLost
		}
	}
}

func (g *gateway) beat(ctx context.Context, interval time.Duration) {
	for wait := rand.N(interval); web.Sleep(ctx, wait) == nil; wait = interval {
		// While the queue is full, the answer may only be unread.
		if !g.acked.Swap(false) && len(g.dispatches) < maxWaiting {
			g.cancel(errSilent)
			return
		}
		g.heartbeat(ctx)
	}
}

// heartbeat leaves a failed write for the reader to notice, which may yet get the close code.
func (g *gateway) heartbeat(ctx context.Context) {
	var last *int64
	if seq := g.stored.Load(); seq > 0 {
		last = &seq
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_ = writeCommand(ctx, g.socket, opHeartbeat, last)
}
