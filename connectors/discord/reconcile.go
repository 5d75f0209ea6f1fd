package discord

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// clockSkew is how far Discord's clock may be behind ours.
const clockSkew = 5 * time.Minute

// echo is a message of the bot's own, as the gateway or the answer to its send reported it.
type echo struct {
	Nonce string    `json:"nonce"`
	ID    snowflake `json:"id"`
}

// echoes are the latest few. The checkpoint carries them over a restart.
type echoes struct {
	mu   sync.Mutex
	list []echo
}

func (e *echoes) add(more ...echo) {
	const keep = 64
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, next := range more {
		if !slices.Contains(e.list, next) {
			e.list = append(e.list[max(0, len(e.list)+1-keep):], next)
		}
	}
}

func (e *echoes) all() []echo {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.list)
}

// Reconcile proves a send by its echo, since history shows no nonces.
// History can prove the opposite: that every message of the bot's since the
// first attempt is known to be another part.
func (a *adapter) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	if part.MessageID != "" {
		return channel.Result{}, channel.Unknown("not_provable", errors.New("an edit leaves no proof"))
	}
	echoes := a.echoes.all()
	if i := slices.IndexFunc(echoes, func(e echo) bool { return e.Nonce == nonce(part.Key) }); i >= 0 {
		return receipt(part, message{ID: echoes[i].ID}, nil)
	}
	if err := a.proveAbsent(ctx, part, echoes); err != nil {
		// A refused search says nothing about the send, so its class must not show through.
		return channel.Result{}, channel.Unknown("not_provable", err)
	}
	return channel.Result{}, channel.NotDispatched("not_found", errors.New("the channel does not have the message"))
}

func (a *adapter) proveAbsent(ctx context.Context, part schemas.Part, others []echo) error {
	const maxPages = 10
	me, err := a.me(ctx)
	if err != nil {
		return err
	}
	path, err := a.channelPath(ctx, part)
	if err != nil {
		return err
	}
	since, before := snowflakeAt(part.FirstAttemptAt.Add(-clockSkew)), ""
	for range maxPages {
		var page []message
		if err := a.read(ctx, fmt.Sprintf("%s/messages?limit=%d%s", path, pageSize, before), &page); err != nil {
			return err
		}
		if len(page) == 0 && before == "" {
			return errors.New("the channel's history is empty, which it also is to a bot without Read Message History")
		}
		for _, m := range page {
			if m.ID < since {
				return nil
			}
			if m.Author.ID == me.ID && !slices.ContainsFunc(others, func(e echo) bool { return e.ID == m.ID }) {
				return fmt.Errorf("message %d may be the one", m.ID)
			}
			before = "&before=" + m.ID.String()
		}
		if len(page) < pageSize {
			return nil
		}
	}
	return errors.New("too much has been said in the channel since")
}
