package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	callTimeout = 30 * time.Second
	pingEvery   = 30 * time.Second
	maxFrame    = 8 << 20
)

// errRefresh ends a socket that Slack is about to close, as it does every few hours.
var errRefresh = errors.New("a new socket is wanted")

// Receive takes events from one socket after another, and from history for the times between.
func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	if !a.options.Receive {
		<-ctx.Done()
		return ctx.Err()
	}
	for {
		began := time.Now()
		err := a.listen(ctx, inbox)
		wait := web.Failure(err).RetryAfter
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errRefresh):
			wait = time.Second - time.Since(began)
		case wait == 0:
			return err
		}
		if err := web.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// ticket is the answer of apps.connections.open.
type ticket struct {
	status
	URL string `json:"url"`
}

func (a *adapter) openSocket(ctx context.Context) (t ticket, err error) {
	if err := a.callAs(ctx, a.AppToken, "apps.connections.open", nil, &t); err != nil {
		return t, fmt.Errorf("app_token: %w", err)
	}
	return t, nil
}

// session is one socket's life.
type session struct {
	*adapter
	conn  *websocket.Conn
	inbox channel.Inbox
	self  *identity
	// opened is when the socket was asked for, by our clock and by Slack's.
	opened, openedAtSlack time.Time
	gap                   gap
}

// listen runs one socket, and always returns why that ended.
func (a *adapter) listen(ctx context.Context, inbox channel.Inbox) error {
	s := &session{adapter: a, inbox: inbox}
	if err := s.connect(ctx); err != nil {
		return err
	}
	defer s.conn.CloseNow() //nolint:errcheck // the socket is done with either way
	if err := s.findGap(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.read(ctx) })
	group.Go(func() error { return s.fillGap(ctx) })
	group.Go(func() error { return s.keepAlive(ctx) })
	return group.Wait()
}

func (s *session) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if s.self, err = s.identify(ctx); err != nil {
		return err
	}
	t, err := s.openSocket(ctx)
	if err != nil {
		return err
	}
	s.opened = time.Now()
	if s.openedAtSlack, err = http.ParseTime(t.header.Get("Date")); err != nil {
		s.openedAtSlack = s.opened
	}
	s.conn, _, err = websocket.Dial(ctx, t.URL, &websocket.DialOptions{HTTPClient: s.HTTP}) //nolint:bodyclose // Dial owns the body
	if err != nil {
		_, query, _ := strings.Cut(t.URL, "?")
		return web.Redact(fmt.Errorf("open the socket: %w", err), query)
	}
	s.conn.SetReadLimit(maxFrame)
	// From hello on, Slack sends events here, so history need only reach to now.
	var hello envelope
	if err = wsjson.Read(ctx, s.conn, &hello); err == nil && hello.Type != "hello" {
		err = fmt.Errorf("it began with %.40q %.40q, not hello", hello.Type, hello.Reason)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("open the socket: %w", err), s.conn.CloseNow())
	}
	return nil
}

type envelope struct {
	Type    string          `json:"type"`
	ID      string          `json:"envelope_id"`
	Reason  string          `json:"reason"`
	Payload json.RawMessage `json:"payload"`
}

func (s *session) meta() map[string]string {
	return map[string]string{metaBotUserID: s.self.UserID, metaBotID: s.self.BotID, metaBotName: s.self.Name, metaTeam: s.self.TeamID}
}

// read stores each payload and only then acknowledges it. After a crash in
// between, Slack's retry or the backfill brings it again.
func (s *session) read(ctx context.Context) error {
	for {
		_, frame, err := s.conn.Read(ctx)
		if err != nil {
			return fmt.Errorf("read the socket: %w", err)
		}
		var e envelope
		unreadable := web.Unmarshal(frame, &e) != nil
		switch {
		case e.Type == "disconnect" && e.Reason == "link_disabled":
			return errors.New("the app has Socket Mode turned off")
		case e.Type == "disconnect" && e.Reason != "warning":
			return errRefresh
		case e.ID == "" && !unreadable:
			continue
		case len(e.Payload) == 0:
			e.Payload = frame // stored as it is, for the operator to find
		}
		s.fillBefore(ctx, e.Payload)
		meta := s.meta()
		if channelType := s.channelTypeOf(ctx, e.Payload); channelType != "" {
			meta[metaChannelType] = channelType
		}
		if err := s.inbox.Accept(ctx, nil, channel.Raw{Data: e.Payload, Meta: meta}); err != nil {
			return fmt.Errorf("store an event: %w", err)
		}
		if e.ID == "" {
			continue
		}
		if err := wsjson.Write(ctx, s.conn, map[string]string{"envelope_id": e.ID}); err != nil {
			return fmt.Errorf("acknowledge an event: %w", err)
		}
	}
}

// keepAlive finds a dead link. A pong is read after all that Slack sent before
// it, so it also lets the checkpoint move on.
func (s *session) keepAlive(ctx context.Context) error {
	for {
		if err := web.Sleep(ctx, pingEvery); err != nil {
			return err
		}
		asked := time.Now()
		pingCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err := s.conn.Ping(pingCtx)
		cancel()
		if err != nil {
			return fmt.Errorf("ping the socket: %w", err)
		}
		if s.gap.filled.Load() {
			if err := s.advance(ctx, asked); err != nil {
				return err
			}
		}
	}
}
