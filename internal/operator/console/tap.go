package console

import (
	"context"
	"errors"
	"net/http"

	"github.com/nats-io/nats.go"
)

// tapPendingBytes bounds the stage events that a tap has received and not yet handled.
const tapPendingBytes = 32 << 20

// tap is a subscription to stage events, on a connection of its own.
type tap struct {
	conn *nats.Conn
	// ctx ends as soon as the tap may have missed something. It never reconnects, since that would hide a gap.
	ctx context.Context
	end context.CancelCauseFunc
}

// openTap returns once the server knows of the subscription. The tap must be closed.
func (c *Console) openTap(ctx context.Context, subject string, handle nats.MsgHandler) (*tap, error) {
	t := new(tap)
	t.ctx, t.end = context.WithCancelCause(ctx)
	options := c.NATS
	options.Name, options.AllowReconnect, options.RetryOnFailedConnect = "chatweir console", false, false
	options.DisconnectedErrCB = func(*nats.Conn, error) { t.end(errors.New("the connection to NATS was lost")) }
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) { t.end(err) }
	var (
		subscription *nats.Subscription
		err          error
	)
	if t.conn, err = options.Connect(); err == nil {
		subscription, err = t.conn.Subscribe(subject, handle)
	}
	if err == nil {
		err = errors.Join(subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, tapPendingBytes), t.conn.Flush())
	}
	if err != nil {
		t.close()
		return nil, refuse(http.StatusServiceUnavailable, "stage events can't be watched: %v", err)
	}
	return t, nil
}

func (t *tap) close() {
	t.end(nil)
	t.conn.Close()
}
