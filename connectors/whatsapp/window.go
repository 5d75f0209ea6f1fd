package whatsapp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	// window is how long after a person's last message the business may write freely.
	window = 24 * time.Hour
	// typingRenewal is below the 25 seconds for which the sign shows.
	typingRenewal = 20 * time.Second
	// keptChats bounds the memory: chats holds at most twice as many.
	keptChats = 50_000
)

var errWindowClosed = errors.New("the 24-hour window is closed: until this person writes again, WhatsApp takes only a template")

// ReplyWindow lets the inbox show when the window closes, and the outbox refuse what a session shows to be too late.
func (a *adapter) ReplyWindow() time.Duration { return window }

// Receive has nothing to fetch, since Meta calls the public port. It ends when another
// node takes the account over, and from then on what this one knows of the chats is stale.
func (a *adapter) Receive(ctx context.Context, _ channel.Inbox) error {
	<-ctx.Done()
	a.chats.byID.Clear()
	a.reactions.latest.Clear()
	return nil
}

// chats remembers the last message of those who have written while this node owned the account.
// Of anyone else it knows nothing, and Meta decides whether their window is open.
type chats struct {
	byID web.Cache[string, *chat]
	// mu is held while a chat is replaced, or its typing is read or changed.
	mu sync.Mutex
}

type chat struct {
	lastMessageID string
	lastWritten   time.Time
	typingSince   time.Time
}

// heard notes a person's message. Webhooks come in any order.
func (c *chats) heard(id, messageID string, written time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.byID.Get(id); !ok || !known.lastWritten.After(written) {
		c.byID.Set(id, &chat{lastMessageID: messageID, lastWritten: written})
	}
}

// windowClosed reports whether the window is known to be closed. Meta may accept such a message and only later report that it failed.
func (c *chats) windowClosed(id string) bool {
	known, ok := c.byID.Get(id)
	return ok && time.Since(known.lastWritten) > window
}

// renewTyping returns the message by which to show typing, or "" if there is none or the sign still shows.
func (c *chats) renewTyping(id string) (messageID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.byID.Get(id)
	if !ok || time.Since(known.typingSince) < typingRenewal {
		return ""
	}
	known.typingSince = time.Now()
	return known.lastMessageID
}

func (c *chats) typingEnded(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.byID.Get(id); ok {
		known.typingSince = time.Time{}
	}
}
