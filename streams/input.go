package streams

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/streams/names"
)

// inboxBytes is how much input is read ahead of a stage, as it is stored. The log holds the rest.
const inboxBytes = 2 << 20

// arrival is a message of the log before a stage.
type arrival struct {
	message jetstream.Msg
	meta    *jetstream.MsgMetadata
}

// inbox is the input that has arrived while a stage was committing.
type inbox struct {
	mu     sync.Mutex
	inputs []arrival
	size   int
	// unread is how many messages the log had behind the newest that was read.
	unread uint64
	room   chan struct{}
}

func (b *inbox) put(ctx context.Context, in arrival, arrived func()) error {
	b.mu.Lock()
	b.inputs, b.size, b.unread = append(b.inputs, in), b.size+len(in.message.Data())+512, in.meta.NumPending
	full := b.size >= inboxBytes
	b.mu.Unlock()
	arrived()
	for full {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-b.room:
		}
		b.mu.Lock()
		full = b.size >= inboxBytes
		b.mu.Unlock()
	}
	return nil
}

func (b *inbox) take() (inputs []arrival) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size >= inboxBytes {
		signal(b.room)
	}
	inputs, b.inputs, b.size = b.inputs, nil, 0
	return inputs
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// read fills the runner's inbox from the log before its stage.
func (r *runner) read(ctx context.Context, from uint64) error {
	err := r.source.follow(ctx, from, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
		return r.inbox.put(ctx, arrival{message, meta}, r.Poke)
	})
	return fmt.Errorf("read %s: %w", r.source.stream, err)
}

// nextInput returns the next input that has arrived whole, or nil. It overwrites the one before.
func (r *runner) nextInput() (in *commit.Input, err error) {
	for in == nil {
		if len(r.pending) == 0 {
			r.pending = r.inbox.take()
		}
		if len(r.pending) == 0 {
			return nil, nil
		}
		if in, err = r.open(r.pending[0]); err != nil {
			return nil, fmt.Errorf("read %s: %w", r.source.stream, err)
		}
		r.pending[0], r.pending = arrival{}, r.pending[1:]
	}
	return in, nil
}

// open returns the input that a message completes, or nil.
func (r *runner) open(next arrival) (*commit.Input, error) {
	seq, size := next.meta.Sequence.Stream, int64(len(next.message.Data()))
	if seq > r.inherited {
		r.readBytes.Add(size)
	}
	if r.unit.Stage == record.Ingest {
		if r.source.filter == "" && seq != r.assembler.Next {
			return nil, fmt.Errorf("%w: the log has a gap: sequence %d follows %d", commit.ErrDamaged, seq, r.assembler.Next-1)
		}
		r.assembler.Next++
		r.allowance.Add(-size)
		return r.rawInput(next.message, next.meta), nil
	}
	frame, err := r.assembler.Add(seq, next.message.Data())
	if frame == nil {
		return nil, err
	}
	return &commit.Input{First: frame.First, Last: frame.Last, Records: frame.Records}, nil
}

var traceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

func (r *runner) rawInput(message jetstream.Msg, meta *jetstream.MsgMetadata) *commit.Input {
	raw := &record.Record{Kind: record.Raw, Accepted: meta.Timestamp.UnixMicro()}
	raw.Channel, raw.Account = names.Address(message.Subject())
	for name, values := range message.Headers() { // publishers differ in the case of header names
		switch value := values[0]; {
		case strings.EqualFold(name, names.TraceHeader) && traceparent.MatchString(value):
			raw.Traceparent = value
		case strings.EqualFold(name, names.RefHeader):
			// Refs order the stored traces by time, so one from a clock that is far off is not used.
			if id, err := uuid.Parse(value); err == nil && id.Version() == 7 && meta.Timestamp.Sub(time.Unix(id.Time().UnixTime())).Abs() < names.RefSkew {
				raw.Ref = id.String()
			}
		case strings.EqualFold(name, names.MetaHeader):
			facts := map[string]string{}
			_ = codec.Unmarshal([]byte(value), &facts) // an adapter must do without them anyway
			raw.Meta.Set(&facts)
		}
	}
	in := &commit.Input{First: meta.Sequence.Stream, Last: meta.Sequence.Stream, Raw: raw, Records: [][]byte{message.Data()}}
	if sizes := message.Headers().Get(names.SizesHeader); sizes != "" {
		in.Records = cutPayloads(message.Data(), sizes)
	} else if raw.Meta.IsZero() && r.unit.Split != nil {
		in.Records = r.unit.Split(message.Data())
	}
	return in
}
