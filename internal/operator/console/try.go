package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxChats = 4
	chatIdle = 5 * time.Minute
	// tryTimeout bounds one message, with the start of its service and the account's debounce.
	tryTimeout = time.Minute
)

// Sandbox is a throw-away service: its agents echo, and it reaches no platform and none of the real state.
type Sandbox interface {
	admin.Doer
	// Run publishes an event in chatweir's own format and waits for its outcome.
	Run(ctx context.Context, channel, account string, event []byte) (schemas.Trace, error)
	// Buttons returns those of the delivery that it has just sent.
	Buttons(deliveryID string) []schemas.PartButton
	// Close stops the service and removes its data.
	Close()
}

// TryRequest is one step in a chat with a throw-away service.
type TryRequest struct {
	// Chat is that of an earlier answer. Without it a new chat starts, on a service of its own.
	Chat    string `json:"chat,omitempty"`
	Channel string `json:"channel"`
	Account string `json:"account"`
	// Event is a raw event in chatweir's own format.
	Event json.RawMessage `json:"event"`
	// Approve first approves a pairing code that was given out in this chat.
	Approve string `json:"approve,omitempty"`
}

// TryAnswer is what became of a [TryRequest]'s event.
type TryAnswer struct {
	Chat  string        `json:"chat"`
	Trace schemas.Trace `json:"trace"`
	// Deliveries are what the platform would have been sent.
	Deliveries []schemas.Delivery `json:"deliveries"`
	// Buttons holds, by delivery, those that the platform would show. An event of the kind interaction clicks one.
	Buttons map[string][]schemas.PartButton `json:"buttons"`
	// Pairings are the requests that are pending in this chat.
	Pairings []schemas.Pairing `json:"pairings"`
}

type chats struct {
	mu   sync.Mutex
	byID map[string]*chat
}

// chat is a sandbox and its one goroutine, which opens it and closes it once ctx ends.
type chat struct {
	id   string
	cfg  *config.Config
	ctx  context.Context
	end  context.CancelFunc
	idle *time.Timer
	// sandbox and err are set when opened is closed. gone is closed when the chat no longer takes a place.
	opened, gone chan struct{}
	sandbox      Sandbox
	err          error
}

var errChatEnded = refuse(http.StatusGone, "the chat has ended, after idle time or a reload; start a new one")

// chat finds a chat, or with no id starts one.
func (c *Console) chat(id string, cfg *config.Config) (*chat, error) {
	c.chats.mu.Lock()
	defer c.chats.mu.Unlock()
	if id != "" {
		found := c.chats.byID[id]
		if found != nil && found.cfg != cfg { // it would show a policy that no longer holds
			found.end()
		}
		if found == nil || found.ctx.Err() != nil {
			return nil, errChatEnded
		}
		found.idle.Reset(chatIdle)
		return found, nil
	}
	if len(c.chats.byID) >= maxChats {
		return nil, refuse(http.StatusTooManyRequests, "%d chats are open on this node; end one, or wait until one has been idle for %v", maxChats, chatIdle)
	}
	started := &chat{id: rand.Text(), cfg: cfg, opened: make(chan struct{}), gone: make(chan struct{})}
	started.ctx, started.end = context.WithCancel(c.ctx)
	started.idle, c.chats.byID[started.id] = time.AfterFunc(chatIdle, started.end), started
	c.work.Go(func() {
		started.sandbox, started.err = c.OpenSandbox(started.ctx, cfg)
		if close(started.opened); started.err == nil {
			<-started.ctx.Done()
			started.sandbox.Close()
		}
		started.idle.Stop()
		c.chats.mu.Lock()
		defer c.chats.mu.Unlock()
		delete(c.chats.byID, started.id)
		close(started.gone)
	})
	return started, nil
}

func (c *Console) serveTry(w http.ResponseWriter, r *http.Request, _ caller) error {
	request, err := readJSON[TryRequest](w, r)
	cfg := c.Config()
	switch {
	case err != nil:
		return err
	case !config.ValidName(request.Account) || cfg.Account(request.Channel, request.Account) == nil:
		return refuse(http.StatusBadRequest, "the config has no account %q on the channel %q", request.Account, request.Channel)
	case len(request.Event) == 0 || request.Event[0] != '{':
		return refuse(http.StatusBadRequest, "event: want one event, as a JSON object")
	}
	chat, err := c.chat(request.Chat, cfg)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), tryTimeout)
	defer cancel()
	defer context.AfterFunc(chat.ctx, cancel)()
	answer, err := chat.say(ctx, request)
	switch {
	case err == nil:
		return writeJSON(w, answer)
	case request.Chat == "": // nobody has learnt its id
		chat.end()
	case chat.ctx.Err() != nil:
		return errChatEnded
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return refuse(http.StatusGatewayTimeout, "the event had no outcome within %v; is the account's debounce that long?", tryTimeout)
	}
	return err
}

func (c *chat) say(ctx context.Context, request TryRequest) (answer TryAnswer, err error) {
	select {
	case <-ctx.Done():
		return answer, ctx.Err()
	case <-c.opened:
	}
	if c.err != nil {
		return answer, fmt.Errorf("start a throw-away service: %w", c.err)
	}
	if request.Approve != "" {
		if _, err := c.sandbox.Do(ctx, ops.PairingApprove, schemas.OpRequest{IDs: []string{request.Approve}}); err != nil {
			return answer, err
		}
	}
	answer = TryAnswer{Chat: c.id, Deliveries: []schemas.Delivery{}, Buttons: map[string][]schemas.PartButton{}}
	if answer.Trace, err = c.sandbox.Run(ctx, request.Channel, request.Account, request.Event); err != nil {
		return answer, err
	}
	deliveries, err := admin.AwaitDeliveries(ctx, c.sandbox, answer.Trace.Deliveries)
	if err != nil {
		return answer, err
	}
	for _, delivery := range deliveries {
		answer.Deliveries = append(answer.Deliveries, delivery)
		if buttons := c.sandbox.Buttons(delivery.ID); len(buttons) > 0 {
			answer.Buttons[delivery.ID] = buttons
		}
	}
	pending, err := admin.All[schemas.Pairing](ctx, c.sandbox, ops.PairingList, schemas.OpRequest{})
	answer.Pairings = append([]schemas.Pairing{}, pending...)
	return answer, err
}

// endChat answers once the chat's place is free for another.
func (c *Console) endChat(w http.ResponseWriter, r *http.Request, _ caller) error {
	c.chats.mu.Lock()
	found := c.chats.byID[r.PathValue("chat")]
	c.chats.mu.Unlock()
	if found != nil {
		found.end()
		<-found.gone
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
