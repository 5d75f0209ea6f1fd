package natsserve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

// The pause before Receive is called again doubles from the first to the last of these.
const firstPause, lastPause = 250 * time.Millisecond, 30 * time.Second

// inbox is a [channel.Inbox] on an account's raw subject.
type inbox struct {
	*connector
	js           jetstream.JetStream
	subject, key string
	store        jetstream.KeyValue
	remembered   atomic.Pointer[[]byte] // the checkpoint, when there is no store
}

func newInbox(c *connector, store jetstream.KeyValue) (*inbox, error) {
	js, err := jetstream.New(c.nc)
	if err != nil {
		return nil, fmt.Errorf("natsserve: %w", err)
	}
	key := c.channel + "." + c.account
	return &inbox{connector: c, js: js, subject: c.namespace + ".raw." + key, key: key, store: store}, nil
}

func (in *inbox) receive(receiver channel.Receiver) {
	for pauses := web.NewBackoff(firstPause, lastPause); ; {
		began := time.Now()
		err := in.guard(func() error { return receiver.Receive(in.receiving, in) })
		if in.receiving.Err() != nil {
			return
		}
		if time.Since(began) > lastPause {
			pauses.Reset()
		}
		pause := pauses.NextBackOff().Round(time.Millisecond)
		in.log.Warn("the receiver stopped and will be started again", "error", err, "after", pause)
		if web.Sleep(in.receiving, pause) != nil {
			return
		}
	}
}

// Accept stores the checkpoint last, so that a crash repeats events and loses none.
func (in *inbox) Accept(ctx context.Context, checkpoint []byte, events ...channel.Raw) error {
	messages := in.messages(ctx, events)
	if ctx.Err() != nil { // Ingest may have failed for that reason alone
		return ctx.Err()
	}
	for _, message := range messages {
		if _, err := in.js.Publish(ctx, in.subject, message); err != nil {
			return fmt.Errorf("publish on %s: %w", in.subject, err)
		}
	}
	if checkpoint == nil {
		return nil
	}
	if in.store == nil {
		in.remembered.Store(new(bytes.Clone(checkpoint)))
	} else if _, err := in.store.Put(ctx, in.key, checkpoint); err != nil {
		return fmt.Errorf("store the checkpoint: %w", err)
	}
	return nil
}

func (in *inbox) Checkpoint(ctx context.Context) ([]byte, error) {
	if in.store == nil {
		if checkpoint := in.remembered.Load(); checkpoint != nil {
			return bytes.Clone(*checkpoint), nil
		}
		return nil, nil
	}
	entry, err := in.store.Get(ctx, in.key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the checkpoint: %w", err)
	}
	return entry.Value(), nil
}

// messages returns what to publish: payloads that are events already as they
// are, and otherwise their events one a line, many to a message.
func (in *inbox) messages(ctx context.Context, payloads []channel.Raw) (messages [][]byte) {
	ingester, ok := in.adapter.(channel.Ingester)
	for _, payload := range payloads {
		if !ok {
			messages = append(messages, payload.Data)
			continue
		}
		for _, line := range in.ingest(ctx, ingester, payload) {
			if last := len(messages) - 1; last >= 0 && len(messages[last])+len(line) < schemas.MaxEventBytes {
				messages[last] = append(append(messages[last], '\n'), line...)
			} else {
				messages = append(messages, line)
			}
		}
	}
	return messages
}

// unreadable stands in for a payload that gave no events to publish. Having no
// id, it is quarantined: it gets an outcome, and doesn't hold up those behind it.
type unreadable struct {
	Error   string `json:"ingest_error"`
	Payload string `json:"payload"`
}

// maxUnreadable is how much of such a payload fits an event, however much escaping it needs.
const maxUnreadable = schemas.MaxEventBytes / 8

func (in *inbox) ingest(ctx context.Context, ingester channel.Ingester, payload channel.Raw) (lines [][]byte) {
	err := in.guard(func() error {
		events, err := ingester.Ingest(ctx, payload)
		if err != nil {
			return err
		}
		for i := range events {
			lines = append(lines, codec.Marshal(&events[i]))
			if int64(len(lines[i])) > in.nc.MaxPayload() {
				lines[i] = standIn(payload, errors.New("an event is larger than the NATS server's max_payload"))
			}
		}
		return nil
	})
	if err != nil {
		return [][]byte{standIn(payload, err)}
	}
	return lines
}

func standIn(payload channel.Raw, why error) []byte {
	return codec.Marshal(&unreadable{Error: fmt.Sprintf("%.1000v", why), Payload: string(payload.Data[:min(len(payload.Data), maxUnreadable)])})
}
