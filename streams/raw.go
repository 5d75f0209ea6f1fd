package streams

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/names"
)

// last returns the sequence of the newest message that a reader of the log would get, or 0.
func (l *Log) last(ctx context.Context) (uint64, error) {
	stream, err := l.open(ctx)
	if err != nil {
		return 0, err
	}
	if l.filter == "" {
		return stream.CachedInfo().State.LastSeq, nil
	}
	message, err := stream.GetLastMsgForSubject(ctx, l.filter)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return message.Sequence, nil
}

// RawMessage is a message of the raw stream, as its publisher gave it.
type RawMessage struct {
	Channel string      `json:"channel"`
	Account string      `json:"account"`
	Header  nats.Header `json:"header,omitempty"`
	Data    []byte      `json:"data"`
}

// ReadRaw calls fn for the partition's raw messages from a sequence up to the newest now.
func (l *Logs) ReadRaw(ctx context.Context, from uint64, fn func(*RawMessage) error) error {
	last, err := l.Raw.last(ctx)
	if err != nil || last < from {
		return err
	}
	return l.Raw.follow(ctx, from, func(message jetstream.Msg, meta *jetstream.MsgMetadata) (bool, error) {
		raw := &RawMessage{Header: nats.Header{}, Data: message.Data()}
		raw.Channel, raw.Account = names.Address(message.Subject())
		for name, values := range message.Headers() {
			if !strings.HasPrefix(name, "Nats-") { // those were conditions on its first publish
				raw.Header[name] = values
			}
		}
		return meta.Sequence.Stream < last, fn(raw)
	})
}

// PublishRaw stores a raw message and returns its sequence.
func (l *Logs) PublishRaw(ctx context.Context, raw *RawMessage) (uint64, error) {
	ack, err := l.Raw.js.PublishMsg(ctx, &nats.Msg{Subject: l.space.Raw(raw.Channel, raw.Account), Header: raw.Header, Data: raw.Data})
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", l.Raw.stream, err)
	}
	return ack.Sequence, nil
}

// PadRaw publishes a block's worth of blank lines on an account, which ingest
// reads as no event. It returns the sequence of the last: that one lies in a
// later file than any message before the padding. trim is called when the stream is full.
func (l *Logs) PadRaw(ctx context.Context, channel, account string, trim func() error) (last uint64, err error) {
	padding := &RawMessage{Channel: channel, Account: account, Data: bytes.Repeat([]byte{' '}, min(l.PieceLimit(), 256<<10))}
	for written := 0; written <= BlockBytes+len(padding.Data); {
		if last, err = l.PublishRaw(ctx, padding); err == nil {
			written += len(padding.Data)
		} else if stopped := errors.Join(trim(), sleep(ctx, 20*time.Millisecond)); stopped != nil {
			return 0, errors.Join(err, stopped)
		}
	}
	return last, nil
}
