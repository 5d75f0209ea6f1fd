package rig

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// DM returns a direct message, in a conversation whose id is also its sender's.
func DM(id, from, text string) schemas.Event {
	return schemas.Event{ID: id, Text: text, Sender: schemas.Sender{ID: from}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: from}}
}

// Publish stores events on "<channel>.<account>" in one message, trying until they are acknowledged. Any goroutine may call it.
func (n *Node) Publish(address string, events ...schemas.Event) {
	data, err := json.Marshal(events)
	for began := time.Now(); time.Since(began) < Patience && n.T.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(n.T.Context(), 2*time.Second)
		_, err = n.JS.Publish(ctx, "chatweir.raw."+address, data, jetstream.WithRetryAttempts(0))
		if cancel(); err == nil {
			return
		}
	}
	if n.T.Context().Err() == nil {
		n.T.Errorf("publish to %s: %v", address, err)
	}
}

type eventCache struct {
	events []schemas.StageEvent
	seen   map[string]bool
	read   uint64
}

// Events returns the stored events of a stage, each id once, in order.
func (n *Node) Events(stage string) []schemas.StageEvent {
	ctx, cancel := context.WithTimeout(n.T.Context(), 10*time.Second)
	defer cancel()
	cache := &n.events
	if cache.seen == nil {
		cache.seen = map[string]bool{}
	}
	stream, err := n.JS.Stream(ctx, "CHATWEIR_EVENTS")
	for err == nil {
		var message *jetstream.RawStreamMsg
		if message, err = stream.GetMsg(ctx, cache.read+1, jetstream.WithGetMsgSubject("chatweir.events.>")); err != nil {
			break
		}
		var batch []schemas.StageEvent
		Must(n.T, json.Unmarshal(message.Data, &batch))
		for _, event := range batch {
			if !cache.seen[event.ID] {
				cache.seen[event.ID], cache.events = true, append(cache.events, event)
			}
		}
		cache.read = message.Sequence
	}
	return slices.DeleteFunc(slices.Clone(cache.events), func(e schemas.StageEvent) bool { return e.Stage != stage })
}

// Outcome waits for a message's first finalize event.
func (n *Node) Outcome(messageID string) (outcome schemas.StageEvent) {
	n.T.Helper()
	wait.Until(n.T, "the outcome of "+messageID, func() bool {
		for _, outcome = range n.Events("finalize") {
			if outcome.MessageID == messageID {
				return true
			}
		}
		return false
	})
	return outcome
}
