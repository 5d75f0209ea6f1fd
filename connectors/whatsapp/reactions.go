package whatsapp

import (
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// reactions remembers each person's reaction to a message. A person has only one, and when they change it
// Meta reports just the new emoji. Like [chats], it knows only what came while this node owned the account.
type reactions struct {
	mu     sync.Mutex
	latest web.Cache[reactionPlace, reaction]
}

type reactionPlace struct{ senderID, messageID string }

type reaction struct {
	eventID, emoji string
	at             time.Time
	// replaced is the emoji that it took the place of. A webhook that is repeated gives the same events by it.
	replaced string
}

// replacedBy notes an event, and returns the emoji whose place it takes, or "". Webhooks come in any order.
func (r *reactions) replacedBy(event schemas.Event) string {
	if event.Reaction == nil {
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	place := reactionPlace{event.Sender.ID, event.Reaction.MessageID}
	last, _ := r.latest.Get(place)
	switch {
	case event.ID == last.eventID:
		return last.replaced
	case !event.Timestamp.After(last.at): // within one second, either may be the newer
		return ""
	}
	next := reaction{eventID: event.ID, emoji: event.Reaction.Emoji, at: event.Timestamp}
	if !event.Reaction.Removed && next.emoji != last.emoji {
		next.replaced = last.emoji
	}
	r.latest.Set(place, next)
	return next.replaced
}
