package matrix

import (
	"context"
	"fmt"

	"github.com/chatweir/chatweir/schemas"
)

// Preflight fetches the messages that an event names only by id.
func (a *adapter) Preflight(ctx context.Context, event schemas.Event) (schemas.Event, error) {
	room := event.Conversation.ID
	if event.Revision != "" {
		// Servers pass on an edit of anyone's message, and only the original tells its thread.
		var original roomEvent
		if err := a.read(ctx, path("rooms", room, "event", event.ID), &original); err != nil && !isRejected(err) {
			return event, fmt.Errorf("fetch the message that was edited: %w", err)
		}
		if original.Sender != event.Sender.ID {
			event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: schemas.ReasonInvalid}
			return event, nil
		}
		relate(&event, lenient[content](original.Content).RelatesTo)
	}
	if event.Supplemental == nil {
		return event, nil
	}
	refers := *event.Supplemental
	for _, excerpt := range []**schemas.Excerpt{&refers.Quote, &refers.ThreadStarter} {
		if *excerpt == nil {
			continue
		}
		fetched, err := a.excerpt(ctx, room, (*excerpt).ID)
		if err != nil { // the message is still worth an answer
			a.log.Warn("a Matrix message goes on without the one that it refers to", "message_id", event.ID, "error", err)
			continue
		}
		*excerpt, event.Mentions.Implicit = fetched, event.Mentions.Implicit || fetched.Sender.IsSelf
	}
	event.Supplemental = &refers
	return event, nil
}

func (a *adapter) excerpt(ctx context.Context, room, id string) (*schemas.Excerpt, error) {
	me, err := a.me(ctx)
	if err != nil {
		return nil, err
	}
	var e roomEvent
	if err := a.read(ctx, path("rooms", room, "event", id), &e); err != nil {
		return nil, err
	}
	return &schemas.Excerpt{ID: id, Text: lenient[content](e.Content).text(), Sender: sender(e.Sender, me)}, nil
}
