package streams

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// eventForm is what the messages of one stage's events have in common.
type eventForm struct {
	stage record.Stage
	space names.Space
	limit int // the largest message
}

// eventBatch is the stage events of consecutive frames, as arrays that are each of one account and in order.
type eventBatch struct {
	eventForm
	first, last uint64 // the frames' sequences
	messages    []*nats.Msg
	size        int

	open   map[[2]string]*nats.Msg // by channel and account
	record record.Record
	event  schemas.StageEvent
	one    []byte
}

// eventMessages holds the messages that were acknowledged, for the sake of their memory.
var eventMessages = sync.Pool{New: func() any { return new(nats.Msg) }}

// recycle gives up the batch's messages, which are out.
func (b *eventBatch) recycle() {
	for _, message := range b.messages {
		*message = nats.Msg{Data: message.Data[:0]}
		eventMessages.Put(message)
	}
	b.messages, b.open = nil, nil
}

// add takes the next frame. observe, unless nil, sees each record that makes an event.
func (b *eventBatch) add(frame *commit.Frame, observe func(record.Stage, *record.Record)) error {
	r, event := &b.record, &b.event
	id := hex.EncodeToString(frame.Writer[10:]) + "-" + strconv.Itoa(int(b.stage)) + "-" + strconv.FormatUint(frame.Last, 10) + "-"
	for i, data := range frame.Records {
		if err := r.Load(data); err != nil {
			return fmt.Errorf("%w: %s's frame %d: %w", commit.ErrDamaged, b.stage, frame.Last, err)
		}
		var ok bool
		if *event, ok = r.StageEvent(b.stage); !ok {
			continue
		}
		if observe != nil {
			observe(b.stage, r)
		}
		event.ID = id + strconv.Itoa(i)
		if b.one = codec.Append(b.one[:0], event); len(b.one) > b.limit-2 { // ids as long as a whole event
			event.ConversationID, event.MessageID, event.SessionKey, event.Deliveries = "", "", "", nil
			b.one = codec.Append(b.one[:0], event)
		}
		b.put(r.Channel, r.Account, b.one)
	}
	b.last = frame.Last
	return nil
}

// put adds an event to the account's array.
func (b *eventBatch) put(channel, account string, event []byte) {
	address := [2]string{channel, account}
	message := b.open[address]
	if message == nil || len(message.Data)+len(event)+1 > b.limit {
		if b.open == nil {
			b.open = map[[2]string]*nats.Msg{}
		}
		message = eventMessages.Get().(*nats.Msg)
		message.Subject, message.Data = b.space.Subject("events", b.stage.String(), token(channel), token(account)), append(message.Data, '[')
		b.open[address], b.messages = message, append(b.messages, message)
	} else {
		message.Data[len(message.Data)-1] = ','
	}
	message.Data = append(append(message.Data, event...), ']')
	b.size += len(event)
}

// token cuts a name that no account can have, so that the subject stays within
// a protocol line. The server would answer a longer one by closing the connection.
func token(name string) string { return name[:min(len(name), 256)] }
