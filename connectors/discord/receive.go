package discord

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/coder/websocket"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	// identifyReserve of the day's Identifies are never used.
	identifyReserve = 20
	// refusedPause follows a close code that only the operator can cure.
	refusedPause = 5 * time.Minute
	// maxPause is short, because Discord keeps a broken session only for some minutes.
	maxPause = 5 * time.Second
	// After resumeElsewhere of failures, every other try is at the gateway's main
	// address, in case the session's own is gone. The answer there is Discord's word too.
	resumeElsewhere = time.Minute
	// stuckAfter ends a session whose every connection opens and then fails, as on a frame that can't be read.
	stuckAfter = 10 * time.Minute
)

// firstPause follows the first of the connections that fail in a row. Tests shorten it.
var firstPause = 100 * time.Millisecond

// session is what it takes to have the gateway repeat everything after Seq.
type session struct {
	ID  string `json:"id"`
	URL string `json:"url"`
	Seq int64  `json:"seq"`
	// Intents are those that the session was started with.
	Intents int `json:"intents"`
}

// checkpoint is stored with, or after, the messages up to Session.Seq.
type checkpoint struct {
	// Login is a digest of base_url and token, so that a token goes to no other's gateway.
	Login   string  `json:"login"`
	Session session `json:"session,omitzero"`
	Bot     user    `json:"bot"`
	// Started is when the bot first connected, and Newest the newest message that the gateway has brought.
	Started snowflake `json:"started"`
	Newest  snowflake `json:"newest"`
	Behind  behind    `json:"behind,omitzero"`
	// Direct are the latest direct chats. Discord gives a bot no list of them.
	Direct []snowflake `json:"direct,omitempty"`
	Echoes []echo      `json:"echoes,omitempty"`
}

// receiver is the state of one call of Receive.
type receiver struct {
	*adapter
	checkpoint
	inbox channel.Inbox
	// unstored are the messages that the next commit takes.
	unstored []channel.Raw
	botRoles map[snowflake]string
}

// storeError is a failure on our side. The state in memory is then ahead of the
// checkpoint, so Receive has to start over.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	stored, err := inbox.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	r := &receiver{adapter: a, inbox: inbox, checkpoint: web.Lenient[checkpoint](stored), botRoles: map[snowflake]string{}}
	sum := sha256.Sum256([]byte(a.base + " " + a.token))
	if login := hex.EncodeToString(sum[:8]); login != r.Login {
		r.Login, r.Session = login, session{}
	}
	a.echoes.add(r.Echoes...)
	a.botID.Store(uint64(r.Bot.ID))

	return r.run(ctx)
}

// run makes one connection after another. A session outlasts any number of
// failed dials: a new one would miss each first direct message of the break.
func (r *receiver) run(ctx context.Context) (err error) {
	pauses := web.NewBackoff(firstPause, maxPause)
	var (
		failures     int
		failingSince time.Time
	)
	for {
		s := r.Session
		if s.ID == "" {
			if s.URL, err = r.awaitIdentify(ctx); err != nil {
				return err
			}
		} else if failures%2 == 1 && time.Since(failingSince) > resumeElsewhere {
			if main, err := r.findGateway(ctx); err == nil {
				s.URL = main.URL
			}
		}
		progressed, err := r.listen(ctx, s)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = web.Redact(err, r.token)
		if _, ours := errors.AsType[storeError](err); ours {
			return err
		}
		if progressed || failures == 0 {
			failures, failingSince = 0, time.Now()
			pauses.Reset()
		}
		failures++

		stuck := time.Since(failingSince) > stuckAfter && !errors.Is(err, errUnreachable)
		switch code := websocket.CloseStatus(err); {
		case code == 4004 || 4010 <= code && code <= 4014:
			r.identifyAt.Store(new(time.Now().Add(refusedPause)))
			if code == 4014 {
				err = errNoIntent
			}
			return fmt.Errorf("the gateway refused the bot (%d): %w", int(code), err)
		case code == 4003 || code == 4007 || code == 4009 || errors.Is(err, errSessionLost) || stuck:
			r.Session = session{}
		}
		if failures%12 == 1 && !errors.Is(err, errReconnect) { // about once a minute
			r.log.Warn("the Discord gateway is disconnected; connecting again", "error", err)
		}
		if err := web.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

// gatewayInfo is the answer of /gateway/bot.
type gatewayInfo struct {
	URL   string `json:"url"`
	Limit struct {
		Total        int     `json:"total"`
		Remaining    int     `json:"remaining"`
		ResetAfterMS float64 `json:"reset_after"`
	} `json:"session_start_limit"`
}

func (r *receiver) findGateway(ctx context.Context) (info gatewayInfo, err error) {
	if err := r.read(ctx, "/gateway/bot", &info); err != nil {
		return info, fmt.Errorf("find the gateway: %w", err)
	}
	return info, nil
}

// awaitIdentify returns the gateway's address once a new session may be started.
func (r *receiver) awaitIdentify(ctx context.Context) (string, error) {
	if at := r.identifyAt.Load(); at != nil {
		if err := web.Sleep(ctx, time.Until(*at)); err != nil {
			return "", err
		}
	}
	answer, err := r.findGateway(ctx)
	if err != nil {
		return "", err
	}
	if limit := answer.Limit; limit.Total > 0 && limit.Remaining <= identifyReserve {
		wait := web.Seconds(limit.ResetAfterMS / 1000)
		r.identifyAt.Store(new(time.Now().Add(wait)))
		return "", fmt.Errorf("the bot has nearly used up its gateway sessions for today; connecting again in %s", wait.Round(time.Second))
	}
	r.identifyAt.Store(new(time.Now().Add(identifyGap)))
	return answer.URL, nil
}

// identifyGap is the least time between two Identifies that Discord takes.
const identifyGap = 5 * time.Second

// listen stores what one connection brings, and returns why it ended.
func (r *receiver) listen(ctx context.Context, s session) (progressed bool, err error) {
	g, err := r.dial(ctx, s, func(click frame) { r.takeClick(ctx, click) })
	if err != nil {
		return false, err
	}
	defer g.close()
	if s.ID != "" { // the last connection may have ended while it was catching up
		if err := r.catchUpDirect(ctx); err != nil {
			return false, storeError{err}
		}
	}
	for f := range g.dispatches {
		if err := r.dispatch(ctx, f); err != nil {
			return progressed, storeError{fmt.Errorf("%s: %w", f.Type, err)}
		}
		r.Session.Seq, progressed = max(r.Session.Seq, f.Seq), true
		// With RESUMED all that was missed is in, and only a new session can ask for other events.
		outdated := f.Type == "RESUMED" && r.Session.Intents != r.intents()
		// One commit takes whatever arrived during the last. READY's can't wait, or a fault would cost another Identify.
		if len(g.dispatches) == 0 || len(r.unstored) >= pageSize || f.Type == "READY" || outdated {
			if err := r.commit(ctx); err != nil {
				return progressed, storeError{err}
			}
			g.stored.Store(r.Session.Seq)
		}
		if err := r.catchUpDirect(ctx); err != nil {
			return progressed, storeError{err}
		}
		if outdated {
			return progressed, errSessionLost
		}
	}
	return progressed, g.err
}

func (r *receiver) commit(ctx context.Context) error {
	r.Echoes = r.echoes.all()
	err := r.inbox.Accept(ctx, web.JSON(r.checkpoint), r.unstored...)
	r.unstored = nil
	return err
}
