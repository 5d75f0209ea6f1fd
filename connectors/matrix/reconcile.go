package matrix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// clockSkew is how far the homeserver's clock may be behind ours.
	clockSkew      = time.Hour
	maxSearchPages = 50
)

// Reconcile looks in the room for the part's transaction id.
func (a *adapter) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	wanted := sendTransaction(part)
	if part.MessageID != "" {
		wanted = editTransaction(part)
	}
	id, err := a.search(ctx, part, wanted)
	switch {
	case err != nil: // A refused search says nothing about the send, so its class must not show through.
		return channel.Result{}, channel.Unknown("search_failed", fmt.Errorf("search the room: %w", err))
	case id == "":
		return channel.Result{}, channel.NotDispatched("not_found", errors.New("the room does not have the message"))
	}
	return channel.Result{MessageIDs: []string{cmp.Or(part.MessageID, id)}, ThreadID: part.ThreadID}, nil
}

// search returns the id of the bot's event with that transaction id, or "" if there is none.
//
// It reads back to an event of the bot's own that is older than the first
// attempt. The times of others' events prove nothing, since a bridge dates an
// event as it likes, even on the bot's own server.
func (a *adapter) search(ctx context.Context, part schemas.Part, transaction string) (string, error) {
	room, err := a.room(ctx, part.To)
	if err != nil {
		return "", err
	}
	me, err := a.me(ctx)
	if err != nil {
		return "", err
	}
	from := ""
	for range maxSearchPages {
		p, err := a.older(ctx, room, from, pageSize)
		if err != nil {
			return "", err
		}
		if p.Chunk == nil && p.End == "" && from == "" {
			return "", errors.New("the answer has no chunk")
		}
		for _, data := range p.Chunk {
			e := web.Lenient[roomEvent](data)
			switch {
			case e.Sender != me:
			// A redacted message has lost its content, but it was sent.
			case cmp.Or(web.Lenient[content](e.Content).Transaction, e.Unsigned.TransactionID) == transaction:
				return e.ID, nil
			case time.UnixMilli(e.Time).Before(part.FirstAttemptAt.Add(-clockSkew)):
				return "", nil
			}
		}
		from = p.End
		if from == "" {
			return "", nil
		}
	}
	return "", errors.New("too much has been said there since")
}
