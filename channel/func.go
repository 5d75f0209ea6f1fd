package channel

import (
	"context"

	"github.com/chatweir/chatweir/schemas"
)

// SendFunc makes an [Adapter] of a plain send function, which returns the
// platform's id for the message, or "" if the platform gives none. Its errors
// mean what those of [Adapter.Send] mean.
type SendFunc func(ctx context.Context, part schemas.Part) (messageID string, err error)

// Send calls f.
func (f SendFunc) Send(ctx context.Context, part schemas.Part) (Result, error) {
	id, err := f(ctx, part)
	if err != nil || id == "" {
		return Result{}, err
	}
	return Result{MessageIDs: []string{id}}, nil
}

// NewConnector returns a connector that has no options and serves each of its
// accounts with the same adapter. If that is an [io.Closer], it is closed
// whenever one of those accounts goes away.
func NewConnector(name string, adapter Adapter) Connector {
	return Connector{Name: name, Open: func(account Account) (Adapter, error) {
		if account.Options != nil {
			if err := account.Options.Decode(&struct{}{}); err != nil {
				return nil, err
			}
		}
		return adapter, nil
	}}
}
