package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
)

const (
	// eventBacklogBytes of a stage's events are kept in memory for the publisher. Beyond that it reads the log.
	eventBacklogBytes = 2 << 20
	// Stage events wait for a lull, but no longer than eventDelay, so that
	// their syncs are shared and don't compete with a message on its way.
	eventLull, eventDelay = 20 * time.Millisecond, 250 * time.Millisecond
	// eventWindow is how many messages may await their acknowledgement.
	eventWindow = 256
)

// eventLog tracks how much of one stage's log has been turned into stage events.
//
// Stage events are derived from committed frames, and each frame records how
// far they were out. After a crash they go on from there, so one may repeat but none is missed.
type eventLog struct {
	form      eventForm
	log       *Log
	arrived   chan<- struct{}
	observe   func(record.Stage, *record.Record)
	published atomic.Uint64

	mu    sync.Mutex
	batch *eventBatch // the events of the newest frames, or nil
	last  uint64      // of the log
}

// add takes a frame that was just committed, while its records are still in the processor's cache.
func (l *eventLog) add(frame *commit.Frame) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.batch == nil || l.batch.size >= eventBacklogBytes {
		l.batch = &eventBatch{eventForm: l.form, first: frame.First}
	}
	l.last = frame.Last
	signal(l.arrived)
	return l.batch.add(frame, l.observe)
}

// take returns the next events to publish, or nil.
func (l *eventLog) take(ctx context.Context) (*eventBatch, error) {
	next := l.published.Load() + 1
	l.mu.Lock()
	batch, through := l.batch, l.last
	if batch != nil && batch.first <= next {
		l.batch = nil
		l.mu.Unlock()
		return batch, nil
	} else if batch != nil {
		through = batch.first - 1
	}
	l.mu.Unlock()
	if next > through {
		return nil, nil
	}

	first, _, err := l.log.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	if first > next { // trimming stays behind what is really out, which can be ahead of what a frame recorded
		next = first
		l.published.Store(next - 1)
	}
	batch = &eventBatch{eventForm: l.form, first: next}
	assembler := commit.Assembler{Next: next, Reuse: true}
	err = l.log.Read(ctx, next, through, func(seq uint64, message []byte) error {
		frame, err := assembler.Add(seq, message)
		if frame != nil {
			if err = batch.add(frame, nil); err == nil && batch.size >= 2*eventBacklogBytes {
				return ErrEnough
			}
		}
		return err
	})
	signal(l.arrived)
	if errors.Is(err, ErrEnough) {
		err = nil
	}
	return batch, err
}

// done notes that a batch is out.
func (l *eventLog) done(batch *eventBatch) {
	l.published.Store(max(l.published.Load(), batch.last))
	batch.recycle()
}

func (l *eventLog) caughtUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.published.Load() >= l.last
}

// publisher writes a partition's stage events.
type publisher struct {
	js      jetstream.JetStream
	logs    [record.Stages]*eventLog
	arrived chan struct{}
}

func (p *publisher) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.arrived:
		}
		for waited := time.Duration(0); waited < eventDelay; waited += eventLull {
			if web.Sleep(ctx, eventLull) != nil || len(p.arrived) == 0 {
				break
			}
			<-p.arrived
		}
		for _, l := range p.logs {
			if err := p.round(ctx, l); errors.Is(err, commit.ErrDamaged) || ctx.Err() != nil {
				return err
			} else if err != nil {
				signal(p.arrived)
				if err := l.log.Pause(ctx, err); err != nil {
					return err
				}
			}
		}
	}
}

// round publishes what one stage has committed. After an error the same events are read from the log again.
func (p *publisher) round(ctx context.Context, l *eventLog) error {
	batch, err := l.take(ctx)
	if err != nil || batch == nil {
		return err
	}
	for window := range slices.Chunk(batch.messages, eventWindow) {
		if err := p.publish(ctx, window); err != nil {
			return fmt.Errorf("publish stage events: %w", err)
		}
	}
	l.done(batch)
	return nil
}

func (p *publisher) publish(ctx context.Context, messages []*nats.Msg) error {
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i, message := range messages {
		var err error
		if acks[i], err = p.js.PublishMsgAsync(message, jetstream.WithRetryAttempts(0)); err != nil {
			return err
		}
	}
	for _, ack := range acks {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-ack.Err():
			return err
		case <-ack.Ok():
		}
	}
	return nil
}
