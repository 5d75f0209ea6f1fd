package streams

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/streams/names"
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
	return l.Raw.follow(ctx, from, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
		raw := &RawMessage{Header: nats.Header{}, Data: message.Data()}
		raw.Channel, raw.Account = names.Address(message.Subject())
		for name, values := range message.Headers() {
			if !strings.HasPrefix(name, "Nats-") { // those were conditions on its first publish
				raw.Header[name] = values
			}
		}
		if err := fn(raw); err != nil || meta.Sequence.Stream < last {
			return err
		}
		return ErrEnough
	})
}

func (l *Logs) publishRaw(ctx context.Context, subject string, raw *RawMessage) (uint64, error) {
	ack, err := l.Raw.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Header: raw.Header, Data: raw.Data})
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", l.Raw.stream, err)
	}
	return ack.Sequence, nil
}

// PadRaw publishes a block's worth of empty arrays, filled with blanks, on an
// account. It returns the sequence of the last: that one lies in a
// later file than any message before the padding. trim is called when the stream is full.
func (l *Logs) PadRaw(ctx context.Context, channel, account string, trim func(context.Context) error) (last uint64, err error) {
	padding := &RawMessage{Data: fmt.Appendf(nil, "[%*s]", min(l.PieceLimit()-2, 256<<10), "")}
	for written := 0; written <= BlockBytes+len(padding.Data); {
		if last, err = l.publishRaw(ctx, l.space.Raw(channel, account), padding); err == nil {
			written += len(padding.Data)
		} else if stopped := errors.Join(trim(ctx), web.Sleep(ctx, 20*time.Millisecond)); stopped != nil {
			return 0, errors.Join(err, stopped)
		}
	}
	return last, nil
}

// FreeRaw reports whether every partition has trimmed the raw stream up to a sequence, and if so removes the files before it.
func (l *Logs) FreeRaw(ctx context.Context, before uint64) (bool, error) {
	first, _, err := l.Raw.Bounds(ctx)
	if err != nil || first < before {
		return false, err
	}
	stream, err := l.Raw.open(ctx)
	if err != nil {
		return false, err
	}
	// A trim by subject can leave a file that it has emptied. This one deletes no message, but such files.
	return true, stream.Purge(ctx, jetstream.WithPurgeSequence(first))
}
