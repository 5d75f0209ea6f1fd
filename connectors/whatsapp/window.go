package whatsapp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel"
)

const (
	// window is how long after a person's last message the business may write freely.
	window = 24 * time.Hour
	// typingRenewal is below the 25 seconds for which the sign shows.
	typingRenewal = 20 * time.Second
	// chatsPerGeneration bounds the memory: chats holds at most twice as many.
	chatsPerGeneration = 50_000
)

var errWindowClosed = errors.New("the 24-hour window is closed: until this person writes again, WhatsApp takes only a template")

// ReplyWindow lets the inbox show when the window closes, and the outbox refuse what a session shows to be too late.
func (a *adapter) ReplyWindow() time.Duration { return window }

// Receive has nothing to fetch, since Meta calls the public port. It ends when another
// node takes the account over, and from then on what this one knows of the chats is stale.
func (a *adapter) Receive(ctx context.Context, _ channel.Inbox) error {
	<-ctx.Done()
	a.chats.forget()
	return nil
}

// chats remembers the last message of those who have written while this node owned the account.
// Of anyone else it knows nothing, and Meta decides whether their window is open.
type chats struct {
	mu           sync.Mutex
	newer, older map[string]*chat
}

type chat struct {
	lastMessageID string
	lastWritten   time.Time
	typingSince   time.Time
}

func (c *chats) find(id string) *chat {
	if known := c.newer[id]; known != nil {
		return known
	}
	return c.older[id]
}

// heard notes a person's message. Webhooks come in any order.
func (c *chats) heard(id, messageID string, written time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.find(id); known != nil && known.lastWritten.After(written) {
		return
	}
	if c.newer == nil || len(c.newer) >= chatsPerGeneration {
		c.older, c.newer = c.newer, map[string]*chat{}
	}
	c.newer[id] = &chat{lastMessageID: messageID, lastWritten: written}
}

func (c *chats) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newer, c.older = nil, nil
}

// windowClosed reports whether the window is known to be closed. Meta may accept such a message and only later report that it failed.
func (c *chats) windowClosed(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.find(id)
	return known != nil && time.Since(known.lastWritten) > window
}

// renewTyping returns the message by which to show typing, or "" if there is none or the sign still shows.
func (c *chats) renewTyping(id string) (messageID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.find(id)
	if known == nil || time.Since(known.typingSince) < typingRenewal {
		return ""
	}
	known.typingSince = time.Now()
	return known.lastMessageID
}

func (c *chats) typingEnded(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.find(id); known != nil {
		known.typingSince = time.Time{}
	}
}
