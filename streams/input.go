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

	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/commit"
	"github.com/chatweir/chatweir/internal/names"
	"github.com/chatweir/chatweir/internal/record"
)

// inboxBytes is how much input is read ahead of a stage, once unpacked. The log holds the rest.
const inboxBytes = 2 << 20

// inbox is the input that has arrived while a stage was committing.
type inbox struct {
	mu     sync.Mutex
	inputs []*commit.Input
	size   int
	// unread is how many messages the log had behind the newest that was read.
	unread uint64
	room   chan struct{}
}

func (b *inbox) put(ctx context.Context, in *commit.Input, size int, unread uint64, arrived func()) error {
	b.mu.Lock()
	b.inputs, b.size, b.unread = append(b.inputs, in), b.size+size+256, unread
	full := b.size >= inboxBytes
	b.mu.Unlock()
	for arrived(); full; {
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

func (b *inbox) take() (inputs []*commit.Input) {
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
	assembler := commit.Assembler{Next: from}
	err := r.source.follow(ctx, from, func(message jetstream.Msg, meta *jetstream.MsgMetadata) (bool, error) {
		seq := meta.Sequence.Stream
		if r.unit.Stage == record.Ingest {
			if r.source.filter == "" && seq != assembler.Next {
				return false, fmt.Errorf("%w: the log has a gap: sequence %d follows %d", commit.ErrDamaged, seq, assembler.Next-1)
			}
			assembler.Next++
			r.rawBytes.Add(int64(len(message.Data())))
			return true, r.inbox.put(ctx, r.rawInput(message, meta), len(message.Data()), meta.NumPending, r.poke)
		}
		frame, err := assembler.Add(seq, message.Data())
		if frame == nil {
			return true, err
		}
		in := &commit.Input{First: frame.First, Last: frame.Last, Records: frame.Records}
		return true, r.inbox.put(ctx, in, frameSize(frame)+len(frame.Changes), meta.NumPending, r.poke)
	})
	return fmt.Errorf("read %s: %w", r.source.stream, err)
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
	if raw.Meta.IsZero() && r.unit.Split != nil {
		in.Records = r.unit.Split(message.Data())
	}
	return in
}
