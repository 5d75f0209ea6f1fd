// Package farside holds what the tests' fake platforms share: the messages
// that they show, and the ways in which their answers go wrong.
package farside

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/chatweir/chatweir/channel/channeltest"
)

// Chat is what a fake platform shows. Its zero value is ready to use.
type Chat struct {
	mu     sync.Mutex
	shown  map[string][]channeltest.Message
	mishap func(*http.Request)
	script []scripted
}

type scripted struct {
	status int
	body   string
}

// Commit shows the message. If a mishap is due, the handler of r ends here with no answer.
func (c *Chat) Commit(r *http.Request, to string, m channeltest.Message) {
	c.mu.Lock()
	if c.shown == nil {
		c.shown = map[string][]channeltest.Message{}
	}
	c.shown[to] = append(c.shown[to], m)
	mishap := c.mishap
	c.mishap = nil
	c.mu.Unlock()
	if mishap != nil {
		mishap(r)
		panic(http.ErrAbortHandler)
	}
}

// Change applies change to a message, and reports whether there is one with that id.
func (c *Chat) Change(to, id string, change func(*channeltest.Message)) (found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.shown[to], func(m channeltest.Message) bool { return m.ID == id })
	if at >= 0 {
		change(&c.shown[to][at])
	}
	return at >= 0
}

// Edit replaces a message's text, and returns the one before.
func (c *Chat) Edit(to, id, text string) (before string, found bool) {
	found = c.Change(to, id, func(m *channeltest.Message) { before, m.Text = m.Text, text })
	return before, found
}

// React puts the bot's emoji on a message, unless it is there.
func (c *Chat) React(to, id, emoji string) (found bool) {
	return c.Change(to, id, func(m *channeltest.Message) {
		if !slices.Contains(m.Reactions, emoji) {
			m.Reactions = append(slices.Clip(m.Reactions), emoji)
		}
	})
}

// Delete removes a message.
func (c *Chat) Delete(to, id string) (found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.shown[to])
	c.shown[to] = slices.DeleteFunc(c.shown[to], func(m channeltest.Message) bool { return m.ID == id })
	return len(c.shown[to]) < before
}

// Shown returns a conversation's messages, oldest first.
func (c *Chat) Shown(to string) []channeltest.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.shown[to])
}

// Visible is Shown as [channeltest.Config] wants it.
func (c *Chat) Visible(_ context.Context, to string) ([]channeltest.Message, error) {
	return c.Shown(to), nil
}

// LoseNextAnswer closes the connection after the next commit.
func (c *Chat) LoseNextAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mishap = func(*http.Request) {}
}

// HoldNextAnswer keeps the caller of the next commit waiting until it goes away.
func (c *Chat) HoldNextAnswer() (committed func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var held atomic.Bool
	c.mishap = func(r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // until then the server doesn't watch the connection
		held.Store(true)
		<-r.Context().Done()
	}
	return held.Load
}

// Script queues an answer for Scripted, with a Retry-After of 7 seconds. Status 0 lets one request through.
func (c *Chat) Script(status int, body string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.script = append(c.script, scripted{status, body})
}

// Scripted gives the next answer of the script, and reports whether it did.
func (c *Chat) Scripted(w http.ResponseWriter) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.script) == 0 {
		return false
	}
	next := c.script[0]
	c.script = c.script[1:]
	if next.status == 0 {
		return false
	}
	w.Header().Set("Retry-After", "7")
	w.WriteHeader(next.status)
	_, _ = io.WriteString(w, next.body)
	return true
}
