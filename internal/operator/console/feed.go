package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxFeeds = 16
	// What waits for one client. Beyond it, events are dropped and counted.
	feedMessages, feedBytes = 4096, 4 << 20
	// feedPulse is how often a quiet feed shows that it is alive, and has its token checked again.
	feedPulse = 10 * time.Second
)

// feedFields are the feed's filters, each with the field that it tests.
var feedFields = map[string]func(*schemas.StageEvent) string{
	"stage":           func(e *schemas.StageEvent) string { return e.Stage },
	"channel":         func(e *schemas.StageEvent) string { return e.Channel },
	"account":         func(e *schemas.StageEvent) string { return e.Account },
	"event":           func(e *schemas.StageEvent) string { return e.Event },
	"reason":          func(e *schemas.StageEvent) string { return e.Reason },
	"agent":           func(e *schemas.StageEvent) string { return e.Agent },
	"ref":             func(e *schemas.StageEvent) string { return e.Ref },
	"message_id":      func(e *schemas.StageEvent) string { return e.MessageID },
	"conversation_id": func(e *schemas.StageEvent) string { return e.ConversationID },
	"delivery_id":     func(e *schemas.StageEvent) string { return e.DeliveryID },
}

// feedFilter is a feed's parameters. An event must have one of the values of each.
type feedFilter struct {
	// tokens are the stage, channel and account that the subject selects, and fields the rest.
	tokens []string
	fields url.Values
}

func parseFeedFilter(query string) (f feedFilter, err error) {
	if f.fields, err = url.ParseQuery(query); err != nil {
		return f, refuse(http.StatusBadRequest, "the query is unreadable: %v", err)
	}
	for name := range f.fields {
		if feedFields[name] == nil {
			return f, refuse(http.StatusBadRequest, "there is no parameter %q", name)
		}
	}
	for _, name := range []string{"stage", "channel", "account"} {
		values, token := f.fields[name], "*"
		for i := range values {
			values[i] = strings.ToLower(values[i])
			if _, isStage := record.ParseStage(values[i]); !config.ValidName(values[i]) || len(values[i]) > 255 || (name == "stage" && !isStage) {
				return f, refuse(http.StatusBadRequest, "there is no %s %q", name, values[i])
			}
		}
		if len(values) == 1 {
			token = values[0]
			delete(f.fields, name)
		}
		f.tokens = append(f.tokens, token)
	}
	return f, nil
}

func (f feedFilter) passes(data []byte) bool {
	if len(f.fields) == 0 {
		return true
	}
	var event schemas.StageEvent
	if codec.Unmarshal(data, &event) != nil {
		return false
	}
	for name, values := range f.fields {
		if !slices.Contains(values, feedFields[name](&event)) {
			return false
		}
	}
	return true
}

// appendEvents adds those of a message's events that pass, as server-sent events.
func (f feedFilter) appendEvents(out, message []byte) []byte {
	var events []json.RawMessage
	_ = codec.Unmarshal(message, &events) // what is not an array was not published by chatweir, and neither was a line break
	for _, event := range events {
		if !bytes.ContainsAny(event, "\r\n") && f.passes(event) {
			out = append(append(append(out, "data: "...), event...), "\n\n"...)
		}
	}
	return out
}

// backlog holds the messages that a client has yet to get. Offering one never blocks.
type backlog struct {
	messages      chan []byte
	size, dropped atomic.Int64
}

func (b *backlog) offer(message *nats.Msg) {
	// Only this goroutine adds, so there is still room after the test.
	if len(b.messages) == cap(b.messages) || b.size.Load() >= feedBytes {
		b.dropped.Add(int64(bytes.Count(message.Data, timeField)))
		return
	}
	b.size.Add(int64(len(message.Data)))
	b.messages <- message.Data
}

func (c *Console) serveFeed(w http.ResponseWriter, r *http.Request, _ caller) error {
	filter, err := parseFeedFilter(r.URL.RawQuery)
	if err != nil {
		return err
	}
	select {
	case c.feedSlots <- struct{}{}:
		defer func() { <-c.feedSlots }()
	default:
		return refuse(http.StatusTooManyRequests, "%d feeds are open on this node; close one, or subscribe to %s", maxFeeds, c.space.Subject("events", ">"))
	}
	waiting := &backlog{messages: make(chan []byte, feedMessages)}
	tap, err := c.openTap(r.Context(), c.space.Subject(append([]string{"events"}, filter.tokens...)...), waiting.offer)
	if err != nil {
		return err
	}
	defer tap.close()

	w.Header().Set("Content-Type", "text/event-stream")
	pulse := time.NewTicker(feedPulse)
	defer pulse.Stop()
	checked := c.Config()
	for out := []byte(": open\n\n"); r.Method == http.MethodGet && (len(out) == 0 || writeNow(w, out)); {
		var ended error
		select {
		case <-tap.ctx.Done():
			ended = context.Cause(tap.ctx)
		case <-pulse.C:
			out, checked = append(out[:0], ": alive\n\n"...), nil
		case message := <-waiting.messages:
			waiting.size.Add(-int64(len(message)))
			out = filter.appendEvents(out[:0], message)
		}
		if cfg := c.Config(); cfg != checked {
			checked = cfg
			if who, err := c.identify(r); err != nil || (who.role != operator && who.role != readOnly) {
				ended = cmp.Or(ended, refuse(http.StatusUnauthorized, "the token is no longer valid"))
			}
		}
		if ended != nil {
			writeNow(w, fmt.Appendf(nil, "event: end\ndata: %s\n\n", codec.Marshal(&Problem{Error: ended.Error()})))
			break
		}
		if n := waiting.dropped.Swap(0); n > 0 {
			out = fmt.Appendf(out, "event: dropped\ndata: {\"events\":%d}\n\n", n)
		}
	}
	return nil
}
