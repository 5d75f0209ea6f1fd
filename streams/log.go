package streams

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/commit"
)

// Log is a stream as a [commit.Log]: a stage's log, or one partition's share of the raw stream.
type Log struct {
	js     jetstream.JetStream
	stream string
	// subject is what a stage's log is written on. filter selects a partition of the raw stream.
	subject, filter string
	// bytes is the size that Bounds last saw, plus what was appended since.
	bytes atomic.Int64
}

// Append implements [commit.Log].
func (l *Log) Append(ctx context.Context, after uint64, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := l.js.Conn().RequestMsgWithContext(ctx, &nats.Msg{
		Subject: l.subject, Data: message,
		Header: nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(after, 10)}},
	})
	if err != nil {
		return err
	}
	if bytes.Contains(answer.Data, []byte(`"error"`)) || !bytes.Contains(answer.Data, []byte(`"seq"`)) {
		return fmt.Errorf("JetStream answered %s", answer.Data)
	}
	l.bytes.Add(int64(len(message) + len(l.subject) + messageOverhead))
	return nil
}

// messageOverhead is about what JetStream stores with a frame, beyond its subject.
const messageOverhead = 90

// open returns a handle of the caller's own, since a handle isn't safe to share.
func (l *Log) open(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, l.stream)
	if err == nil {
		l.bytes.Store(int64(stream.CachedInfo().State.Bytes))
	}
	return stream, err
}

// Get implements [commit.Log].
func (l *Log) Get(ctx context.Context, seq uint64) ([]byte, error) {
	stream, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	return fetch(ctx, stream, seq)
}

// fetch asks the stream's leader for one message.
func fetch(ctx context.Context, stream jetstream.Stream, seq uint64, options ...jetstream.GetMsgOpt) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	message, err := stream.GetMsg(ctx, seq, options...)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, commit.ErrNoMessage
	} else if err != nil {
		return nil, err
	}
	return message.Data, nil
}

// Bounds implements [commit.Log].
func (l *Log) Bounds(ctx context.Context) (first, last uint64, err error) {
	stream, err := l.open(ctx)
	if err != nil {
		return 0, 0, fmt.Errorf("stream %s: %w", l.stream, err)
	}
	info := stream.CachedInfo()
	if info.Cluster != nil && info.Cluster.Leader == "" && info.Config.Replicas > 1 { // a follower's answer may be behind
		return 0, 0, fmt.Errorf("stream %s has no leader", l.stream)
	}
	if info.State.Msgs == 0 {
		return info.State.LastSeq + 1, info.State.LastSeq, nil
	}
	// Only a raw stream that partitions share is trimmed in the middle.
	if state := info.State; l.filter == "" && state.Msgs < state.LastSeq-state.FirstSeq+1 {
		return 0, 0, fmt.Errorf("%w: %s has a gap: of the sequences %d to %d it holds %d; restore a backup", commit.ErrDamaged, l.stream, state.FirstSeq, state.LastSeq, state.Msgs)
	}
	return info.State.FirstSeq, info.State.LastSeq, nil
}

// Bytes returns about how much the stream holds.
func (l *Log) Bytes() int64 { return l.bytes.Load() }

// shortRun is the most messages that are read without a consumer.
const shortRun = 64

// Read implements [commit.Log].
func (l *Log) Read(ctx context.Context, from, through uint64, fn func(uint64, []byte) error) error {
	if from > through {
		return nil
	}
	// A short run is fetched, which is quicker than making a consumer, above all on a cluster. So is the end of
	// a long one: a missing message is then seen and not waited for, and a consumer may sit on a replica that is behind.
	if through-from >= shortRun {
		err := l.follow(ctx, from, func(message jetstream.Msg, meta *jetstream.MsgMetadata) (bool, error) {
			if meta.Sequence.Stream != from {
				return false, nil
			}
			from++
			return from < through && meta.NumPending > 0, fn(meta.Sequence.Stream, message.Data())
		})
		if err != nil {
			return err
		}
	}
	stream, err := l.open(ctx)
	if err != nil {
		return err
	}
	for seq := from; seq <= through; seq++ {
		message, err := fetch(ctx, stream, seq)
		if errors.Is(err, commit.ErrNoMessage) {
			return fmt.Errorf("%w: the log has a gap at sequence %d", commit.ErrDamaged, seq)
		} else if err != nil {
			return err
		}
		if err := fn(seq, message); err != nil {
			return err
		}
	}
	return nil
}

// follow hands fn each message from a sequence on, through an ordered consumer, until fn wants no more.
func (l *Log) follow(ctx context.Context, from uint64, fn func(jetstream.Msg, *jetstream.MsgMetadata) (more bool, err error)) error {
	for {
		next, err := l.consume(ctx, from, fn)
		if stopped, ok := errors.AsType[stop](err); ok {
			return stopped.err
		}
		if err := l.Pause(ctx, err); err != nil {
			return err
		}
		from = next
	}
}

// stop is the end of following that the reader chose, as opposed to a consumer that broke.
type stop struct{ err error }

func (stop) Error() string { return "stopped" }

// consume reads through one consumer, without acks, until it breaks or loses a delivery.
// The library's ordered consumer does the same, but can take ten seconds to replace one whose server died.
func (l *Log) consume(ctx context.Context, from uint64, fn func(jetstream.Msg, *jetstream.MsgMetadata) (bool, error)) (next uint64, err error) {
	try, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := l.js.CreateConsumer(try, l.stream, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, FilterSubject: l.filter,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return from, err
	}
	name := consumer.CachedInfo().Name
	defer func() { _ = l.js.Conn().Publish("$JS.API.CONSUMER.DELETE."+l.stream+"."+name, nil) }() // or it expires
	// A pull smaller than the next message would stall. With a byte limit alone, the client sets aside room for a million messages.
	pull := jetstream.PullMaxMessagesWithBytesLimit(512, int(l.js.Conn().MaxPayload())+1<<20)
	messages, err := consumer.Messages(pull, jetstream.PullExpiry(10*time.Second),
		jetstream.PullHeartbeat(time.Second), jetstream.WithMessagesErrOnMissingHeartbeat(true))
	if err != nil {
		return from, err
	}
	defer messages.Stop()
	var awaited atomic.Uint64
	watched, unwatch := l.watchStall(ctx, &awaited)
	defer unwatch()
	defer context.AfterFunc(watched, messages.Stop)()

	for delivered := uint64(1); ; delivered++ {
		awaited.Store(from)
		message, err := messages.Next()
		if awaited.Store(0); err != nil {
			if gap := context.Cause(watched); errors.Is(gap, commit.ErrDamaged) {
				return from, stop{gap}
			}
			return from, err
		}
		meta, err := message.Metadata()
		if err != nil || meta.Sequence.Consumer != delivered {
			return from, errors.Join(err, errUndelivered)
		}
		if more, err := fn(message, meta); err != nil || !more {
			return from, stop{err}
		}
		from = meta.Sequence.Stream + 1
	}
}

// Pause implements [commit.Log].
func (l *Log) Pause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("stream %s: %w", l.stream, err)
	}
	return sleep(ctx, 100*time.Millisecond)
}

// Trim deletes the messages before a sequence.
func (l *Log) Trim(ctx context.Context, before uint64) error {
	if before <= 1 { // to JetStream, 0 means everything
		return nil
	}
	stream, err := l.open(ctx)
	if err != nil || stream.CachedInfo().State.FirstSeq >= before {
		return err
	}
	options := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSequence(before)}
	if l.filter != "" {
		options = append(options, jetstream.WithPurgeSubject(l.filter))
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := stream.Purge(ctx, options...); err != nil {
		return fmt.Errorf("trim %s: %w", l.stream, err)
	}
	_, err = l.open(ctx)
	return err
}
