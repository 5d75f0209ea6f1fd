package matrix

import (
	"context"
	"fmt"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Preflight looks up the two things that policy needs and an event does not
// say: whether an edit is by the message's own author, and whether a group
// message that names nobody is a reply to the bot. It keeps no text.
func (a *adapter) Preflight(ctx context.Context, event schemas.Event) (schemas.Event, error) {
	if event.Admission != nil {
		return event, nil
	}
	room := event.Conversation.ID
	if event.Revision != "" {
		// Servers pass on an edit of anyone's message, and only the original tells its thread.
		original, err := a.event(ctx, room, event.ID)
		if err != nil && !web.IsRejected(err) {
			return event, fmt.Errorf("fetch the message that was edited: %w", err)
		}
		if original.Sender != event.Sender.ID {
			event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: schemas.ReasonInvalid}
			return event, nil
		}
		event.OriginalTimestamp = timeOf(original.Time)
		noteRelation(&event, relationOf(original))
	}
	if event.Supplemental == nil || event.Mentions.Mentioned || event.Conversation.Kind == schemas.Direct {
		return event, nil
	}
	for _, excerpt := range []*schemas.Excerpt{event.Supplemental.Quote, event.Supplemental.ThreadStarter} {
		if excerpt != nil && !event.Mentions.Implicit {
			event.Mentions.Implicit = a.isOwn(ctx, room, excerpt.ID)
		}
	}
	return event, nil
}

// isOwn reports whether the bot wrote a message. The receiver notes the author
// of each one that it sees, so the server is asked only about an older one, and once.
func (a *adapter) isOwn(ctx context.Context, room, id string) bool {
	if own, known := a.ownMessages.Get(id); known {
		return own
	}
	me, err := a.me(ctx)
	var e roomEvent
	if err == nil {
		e, err = a.event(ctx, room, id)
	}
	if err != nil && !web.IsRejected(err) {
		a.log.Warn("can't tell whether a Matrix message replies to the bot", "room", room, "error", err)
		return false
	}
	own := err == nil && e.Sender == me
	a.ownMessages.Set(id, own)
	return own
}

func (a *adapter) NeedsContext(event schemas.Event) bool { return event.Supplemental != nil }

// FetchContext gets the quoted message and the thread's first, which an event names only by id.
func (a *adapter) FetchContext(ctx context.Context, event schemas.Event) (fetched schemas.Supplemental, err error) {
	room := event.Conversation.ID
	if fetched.Quote, err = a.excerpt(ctx, room, event.Supplemental.Quote); err != nil {
		return fetched, fmt.Errorf("fetch the quoted message: %w", err)
	}
	if fetched.ThreadStarter, err = a.excerpt(ctx, room, event.Supplemental.ThreadStarter); err != nil {
		return fetched, fmt.Errorf("fetch the thread's first message: %w", err)
	}
	return fetched, nil
}

// excerpt returns nil if named is nil, or is a message that the bot may not see.
func (a *adapter) excerpt(ctx context.Context, room string, named *schemas.Excerpt) (*schemas.Excerpt, error) {
	if named == nil {
		return nil, nil
	}
	me, err := a.me(ctx)
	if err != nil {
		return nil, err
	}
	e, err := a.event(ctx, room, named.ID)
	if web.IsRejected(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	excerpt := &schemas.Excerpt{ID: named.ID, Sender: sender(e.Sender, me)}
	c, _ := readMessage(e) // Part of a quote is better than none.
	if latest := e.Unsigned.Relations.Replace; latest != nil && latest.Sender == e.Sender {
		if edit, _ := readMessage(*latest); edit.NewContent != nil {
			c = *edit.NewContent
		}
	}
	excerpt.Text, excerpt.Media = c.text(), c.media(named.ID)
	if e.Type == typeEncrypted {
		excerpt.Text = "[An encrypted message]"
	}
	return excerpt, nil
}
