package streams

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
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
	// raw is true for the raw stream.
	raw bool
	// bytes is the size that Bounds last saw, plus what was appended since.
	bytes atomic.Int64
	// appended counts the bytes that this owner has written.
	appended atomic.Int64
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
		return cmp.Or(l.lostEnd(ctx, answer.Data), fmt.Errorf("JetStream answered %s", answer.Data))
	}
	l.appended.Add(int64(len(message)))
	l.bytes.Add(int64(len(message) + len(l.subject) + messageOverhead))
	return nil
}

var wrongLastSequence = regexp.MustCompile(`wrong last sequence: (\d+)`)

// lostEnd returns the damage that the refusal of an append reveals, or nil. A server that finds a corrupt file
// cuts it short, but goes on counting from the old end, so that it would refuse every append for ever.
// A replicated stream is not judged, since its leader also counts messages that are not stored yet.
func (l *Log) lostEnd(ctx context.Context, refusal []byte) error {
	match := wrongLastSequence.FindSubmatch(refusal)
	if match == nil {
		return nil
	}
	counted, _ := strconv.ParseUint(string(match[1]), 10, 64) // They are digits.
	stream, err := l.open(ctx)
	if err != nil {
		return nil //nolint:nilerr // the next try asks again
	}
	if info := stream.CachedInfo(); info.Config.Replicas <= 1 && info.State.LastSeq < counted {
		return fmt.Errorf("%w: %s ends at sequence %d, after acknowledging %d; restore a backup", commit.ErrDamaged, l.stream, info.State.LastSeq, counted)
	}
	return nil
}

// messageOverhead is about what JetStream stores with a frame, beyond its subject.
const messageOverhead = 90

// open returns a handle on the stream, and notes its size.
func (l *Log) open(ctx context.Context) (jetstream.Stream, error) {
	stream, err := openStream(ctx, l.js, l.stream)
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
	// The raw stream can have holes among the messages that were read. Partitions trim it in the middle. And to
	// empty it, the server first deletes its last message and then the rest, so a crash in between leaves one.
	// A hole among unread messages is found when ingest comes to it.
	if state := info.State; !l.raw && state.Msgs < state.LastSeq-state.FirstSeq+1 {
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
		var failure error
		err := l.follow(ctx, from, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
			if meta.Sequence.Stream != from {
				return ErrEnough
			}
			from++
			failure = fn(meta.Sequence.Stream, message.Data())
			if failure != nil || from >= through || meta.NumPending == 0 {
				return ErrEnough
			}
			return nil
		})
		if err := cmp.Or(failure, err); err != nil {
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

// follow visits each message from a sequence on, through every outage, until visit or ctx ends it.
func (l *Log) follow(ctx context.Context, from uint64, visit Visit) error {
	reader := Reader{JS: l.js, Stream: l.stream, From: from, Follow: true, patient: true}
	if l.filter == "" {
		reader.gapless = l
	} else {
		reader.Subjects = []string{l.filter} // other partitions' messages and trims leave gaps here
	}
	return reader.Each(ctx, visit)
}

// Pause implements [commit.Log].
func (l *Log) Pause(ctx context.Context, err error) error {
	if errors.Is(err, commit.ErrDamaged) {
		return err
	}
	return pauseAfter(ctx, l.stream, err)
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
