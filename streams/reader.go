package streams

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/commit"
)

// Reader is a pass through a stream, in order. It is the one way in which chatweir reads streams. It needs no
// acks, takes nothing from other readers, and reads on through a new consumer when one breaks or loses a delivery.
// The library's ordered consumer does much the same, but can take ten seconds to replace one whose server died.
type Reader struct {
	JS     jetstream.JetStream
	Stream string
	// Subjects, unless empty, selects the messages.
	Subjects []string
	// The pass starts at the sequence From, or else at the time Since, or else with the oldest message.
	From  uint64
	Since time.Time
	// Follow goes on past what the stream held at the start, until the context ends.
	Follow bool

	// patient outlasts every outage of NATS, also one at the start.
	patient bool
	// gapless, unless nil, is the log that is read, in which a missing sequence is damage.
	gapless *Log
}

// Visit takes a message. Its error ends the pass.
type Visit func(jetstream.Msg, *jetstream.MsgMetadata) error

// ErrEnough, from a [Visit], ends the pass with no error.
var ErrEnough = errors.New("enough has been read")

// errUndelivered means that the stream holds a message that its consumer has not brought.
var errUndelivered = errors.New("a delivery was lost")

// stallTime is how long a reader waits for a sequence before it asks the stream about it.
const stallTime = 3 * time.Second

// Each calls visit for each message. When ctx ends, it returns the cause.
func (r Reader) Each(ctx context.Context, visit Visit) error {
	p := &pass{Reader: r, visit: visit}
	if !r.Follow {
		stream, err := openStream(ctx, r.JS, r.Stream)
		if err != nil {
			return err
		}
		p.last = stream.CachedInfo().State.LastSeq
	}
	for {
		broken, err := p.consume(ctx)
		switch {
		case errors.Is(err, ErrEnough):
			return nil
		case !broken:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case r.JS.Conn().IsClosed():
			return nats.ErrConnectionClosed
		case !r.patient && !p.consuming && (!r.Follow || !p.started):
			return err
		}
		if err := pauseAfter(ctx, r.Stream, err); err != nil {
			return err
		}
	}
}

// pass is a Reader under way. Its From is the next sequence to read.
type pass struct {
	Reader
	visit Visit
	last  uint64 // of the stream at the start, unless it is followed
	// started is true once a consumer has been made, and consuming if the latest try made one.
	started, consuming bool
}

// consume reads through one consumer. If that broke, another can go on.
func (p *pass) consume(ctx context.Context) (broken bool, err error) {
	consumer, err := p.createConsumer(ctx)
	p.consuming = err == nil
	if err != nil {
		return true, err
	}
	p.started = true
	info := consumer.CachedInfo()
	defer func() { _ = p.JS.Conn().Publish("$JS.API.CONSUMER.DELETE."+p.Stream+"."+info.Name, nil) }() // or it expires
	if p.From == 0 {
		p.From = info.Delivered.Stream + 1
	}
	if !p.Follow && info.NumPending == 0 {
		return false, ErrEnough
	}

	// A pull smaller than the next message would stall. With a byte limit alone, the client sets aside room for a million messages.
	pull := jetstream.PullMaxMessagesWithBytesLimit(512, int(p.JS.Conn().MaxPayload())+1<<20)
	messages, err := consumer.Messages(pull, jetstream.PullExpiry(10*time.Second),
		jetstream.PullHeartbeat(time.Second), jetstream.WithMessagesErrOnMissingHeartbeat(true))
	if err != nil {
		return true, err
	}
	defer messages.Stop()
	var awaited atomic.Uint64
	watched, unwatch := p.watchStall(ctx, &awaited)
	defer unwatch()
	defer context.AfterFunc(watched, messages.Stop)()

	for delivered := uint64(1); ; delivered++ {
		awaited.Store(p.From)
		message, err := messages.Next()
		awaited.Store(0)
		if err != nil {
			if cause := context.Cause(watched); errors.Is(cause, commit.ErrDamaged) || errors.Is(cause, ErrEnough) {
				return false, cause
			}
			return true, err
		}
		meta, err := message.Metadata()
		if err != nil || meta.Sequence.Consumer != delivered {
			return true, errors.Join(err, errUndelivered)
		}
		if err := p.visit(message, meta); err != nil {
			return false, err
		}
		p.From = meta.Sequence.Stream + 1
		if !p.Follow && (meta.NumPending == 0 || p.From > p.last) {
			return false, ErrEnough
		}
	}
}

func (p *pass) createConsumer(ctx context.Context) (jetstream.Consumer, error) {
	config := jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second}
	switch {
	case p.From > 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, p.From
	case !p.Since.IsZero():
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &p.Since
	}
	if len(p.Subjects) == 1 {
		config.FilterSubject = p.Subjects[0]
	} else {
		config.FilterSubjects = p.Subjects
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return p.JS.CreateConsumer(ctx, p.Stream, config)
}

// watchStall returns a context that ends if the awaited sequence (0 for none) is waited for in vain. A consumer
// reports no such thing: it falls silent at a corrupt file, and a delivery that died with a server or a link
// shows only when the next one arrives.
func (p *pass) watchStall(ctx context.Context, awaited *atomic.Uint64) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for before := uint64(0); web.Sleep(ctx, stallTime) == nil; {
			seq := awaited.Load()
			if seq != 0 && seq == before {
				if cause := p.whyStalled(ctx, seq); cause != nil && awaited.Load() == seq {
					cancel(cause)
				}
			}
			before = seq
		}
	})
	return ctx, func() {
		cancel(nil)
		watching.Wait()
	}
}

// whyStalled returns why waiting for a sequence is in vain, or nil if a message may yet come or the stream can't say.
func (p *pass) whyStalled(ctx context.Context, seq uint64) error {
	if p.gapless != nil {
		return p.gapless.whyStalled(ctx, seq)
	}
	stream, err := openStream(ctx, p.JS, p.Stream)
	if err != nil {
		return nil //nolint:nilerr // it is asked again
	}
	subjects := p.Subjects
	if len(subjects) == 0 {
		subjects = []string{">"}
	}
	for _, subject := range subjects {
		_, err := fetch(ctx, stream, seq, jetstream.WithGetMsgSubject(subject))
		if err == nil {
			return errUndelivered
		}
		if !errors.Is(err, commit.ErrNoMessage) {
			return nil
		}
	}
	if !p.Follow {
		return ErrEnough // what was left has been trimmed meanwhile
	}
	return nil
}

// whyStalled is that of a pass, for a log in which every sequence must be there.
func (l *Log) whyStalled(ctx context.Context, seq uint64) error {
	within := func() bool {
		first, last, err := l.Bounds(ctx)
		return errors.Is(err, commit.ErrDamaged) || (err == nil && first <= seq && seq <= last)
	}
	if !within() {
		return nil
	}
	switch _, err := l.Get(ctx, seq); {
	case err == nil:
		return errUndelivered
	case errors.Is(err, commit.ErrNoMessage) && within(): // and so not trimmed meanwhile
		return fmt.Errorf("%w: the log has a gap at sequence %d", commit.ErrDamaged, seq)
	}
	return nil
}

// openStream returns a handle of the caller's own, since a handle isn't safe to share.
func openStream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return js.Stream(ctx, name)
}

// pauseAfter waits before another try on a stream, unless err or ctx shows that none can succeed.
func pauseAfter(ctx context.Context, stream string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("stream %s: %w", stream, err)
	}
	return web.Sleep(ctx, 100*time.Millisecond)
}
