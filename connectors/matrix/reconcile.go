package matrix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// clockSkew is how far the homeserver's clock may be behind ours.
	clockSkew      = time.Hour
	maxSearchPages = 50
)

// Reconcile reads the room back to before the first attempt.
func (a *adapter) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	events, err := plan(part)
	if part.MessageID != "" {
		events = []outgoing{{content: replacement(part)}}
	}
	var found map[string]string
	if err == nil {
		found, err = a.search(ctx, part, events[0].Transaction)
	}
	if err != nil {
		// A refused search says nothing about the send, so its class must not show through.
		return channel.Result{}, channel.Unknown("search_failed", fmt.Errorf("search the room: %w", err))
	}
	result := channel.Result{ThreadID: part.ThreadID}
	for _, e := range events {
		if id := found[e.Transaction]; id != "" {
			result.MessageIDs = append(result.MessageIDs, cmp.Or(part.MessageID, id))
		}
	}
	switch len(result.MessageIDs) {
	case 0:
		return channel.Result{}, channel.NotDispatched("not_found", errors.New("the room does not have the message"))
	case len(events):
		return result, nil
	}
	return channel.Result{}, channel.Partial(result, "incomplete", errors.New("the room has only some of the part's messages"))
}

// search returns event ids by transaction. It stops at first, the part's oldest event.
func (a *adapter) search(ctx context.Context, part schemas.Part, first string) (map[string]string, error) {
	room, err := a.room(ctx, part.To)
	if err != nil {
		return nil, err
	}
	me, err := a.me(ctx)
	if err != nil {
		return nil, err
	}
	found, from := map[string]string{}, ""
	for range maxSearchPages {
		p, err := a.older(ctx, room, from, pageSize)
		if err != nil {
			return nil, err
		}
		if p.Chunk == nil && p.End == "" && from == "" {
			return nil, errors.New("the answer has no chunk")
		}
		for _, data := range p.Chunk {
			e := lenient[roomEvent](data)
			if e.Sender == me { // a redacted message has lost its content, but it was sent
				found[cmp.Or(lenient[content](e.Content).Transaction, e.Unsigned.TransactionID)] = e.ID
			}
			// Another server's events bear that server's time, which proves nothing.
			isLocal := serverName(e.Sender) == serverName(me)
			if found[first] != "" || isLocal && time.UnixMilli(e.Time).Before(part.FirstAttemptAt.Add(-clockSkew)) {
				return found, nil
			}
		}
		if from = p.End; from == "" {
			return found, nil
		}
	}
	return nil, errors.New("too much has been said there since")
}

func serverName(userID string) string {
	_, name, _ := strings.Cut(userID, ":")
	return name
}
