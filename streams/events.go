package streams

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/commit"
	"github.com/chatweir/chatweir/internal/names"
	"github.com/chatweir/chatweir/internal/record"
)

const (
	// eventBacklogBytes of a stage's frames are kept in memory for the publisher. Beyond that it reads the log.
	eventBacklogBytes = 4 << 20
	// Stage events wait for a lull, but no longer than eventDelay, so that
	// their syncs are shared and don't compete with a message on its way.
	eventLull, eventDelay = 20 * time.Millisecond, 100 * time.Millisecond
	// eventWindow is how many messages may await their acknowledgement.
	eventWindow = 256
)

// eventLog tracks how much of one stage's log has been turned into stage events.
//
// Stage events are derived from committed frames, and each frame records how
// far they were out. After a crash they go on from there, so one may repeat but none is missed.
type eventLog struct {
	stage     record.Stage
	log       *Log
	arrived   chan<- struct{}
	published atomic.Uint64

	mu     sync.Mutex
	frames []*commit.Frame
	size   int
	last   uint64 // of the log
}

func frameSize(frame *commit.Frame) (size int) {
	for _, data := range frame.Records {
		size += len(data)
	}
	return size + 128
}

func (l *eventLog) add(frame *commit.Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size >= eventBacklogBytes {
		l.frames, l.size = nil, 0
	}
	l.frames, l.size, l.last = append(l.frames, frame), l.size+frameSize(frame), frame.Last
	signal(l.arrived)
}

var errEnough = errors.New("enough for one round")

// take returns the next frames to publish.
func (l *eventLog) take(ctx context.Context) ([]*commit.Frame, error) {
	next := l.published.Load() + 1
	l.mu.Lock()
	frames, through := l.frames, l.last
	if len(frames) > 0 && frames[0].First <= next {
		l.frames, l.size = nil, 0
		l.mu.Unlock()
		return frames, nil
	} else if len(frames) > 0 {
		through = frames[0].First - 1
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
	frames, size, assembler := nil, 0, commit.Assembler{Next: next}
	err = l.log.Read(ctx, next, through, func(seq uint64, message []byte) error {
		frame, err := assembler.Add(seq, message)
		if frame != nil {
			if frames, size = append(frames, frame), size+frameSize(frame); size >= 2*eventBacklogBytes {
				return errEnough
			}
		}
		return err
	})
	if signal(l.arrived); errors.Is(err, errEnough) {
		err = nil
	}
	return frames, err
}

func (l *eventLog) caughtUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.published.Load() >= l.last
}

// publisher writes a partition's stage events.
type publisher struct {
	js      jetstream.JetStream
	space   names.Space
	limit   int
	logs    [record.Stages]*eventLog
	arrived chan struct{}
	observe func(record.Stage, *record.Record)

	spare [][]byte // buffers of messages that were acknowledged
}

func (p *publisher) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.arrived:
		}
		for waited := time.Duration(0); waited < eventDelay; waited += eventLull {
			if time.Sleep(eventLull); len(p.arrived) == 0 {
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
	frames, err := l.take(ctx)
	if err != nil || len(frames) == 0 {
		return err
	}
	messages, err := p.encode(l.stage, frames)
	if err != nil {
		return err
	}
	for window := range slices.Chunk(messages, eventWindow) {
		if err := p.publish(ctx, window); err != nil {
			return fmt.Errorf("publish stage events: %w", err)
		}
	}
	for _, message := range messages[:min(len(messages), 4-len(p.spare))] {
		p.spare = append(p.spare, message.Data[:0])
	}
	l.published.Store(max(l.published.Load(), frames[len(frames)-1].Last))
	return nil
}

// encode returns the frames' events as arrays, each of one account and in order.
func (p *publisher) encode(stage record.Stage, frames []*commit.Frame) (messages []*nats.Msg, _ error) {
	open := map[[2]string]*nats.Msg{}
	var one []byte
	r := new(record.Record)
	for _, frame := range frames {
		id := hex.EncodeToString(frame.Writer[10:]) + "-" + strconv.Itoa(int(stage)) + "-" + strconv.FormatUint(frame.Last, 10) + "-"
		for i, data := range frame.Records {
			if err := r.Load(data); err != nil {
				return nil, fmt.Errorf("%w: %s's frame %d: %w", commit.ErrDamaged, stage, frame.Last, err)
			}
			event, ok := r.StageEvent(stage)
			if !ok {
				continue
			}
			if p.observe != nil {
				p.observe(stage, r)
			}
			event.ID = id + strconv.Itoa(i)
			if one = appendEvent(one[:0], &event); len(one) > p.limit-2 { // ids as long as a whole event
				event.ConversationID, event.MessageID, event.SessionKey, event.Deliveries = "", "", "", nil
				one = appendEvent(one[:0], &event)
			}
			address := [2]string{r.Channel, r.Account}
			message := open[address]
			if message == nil || len(message.Data)+len(one)+1 > p.limit {
				message = &nats.Msg{Subject: p.space.Subject("events", stage.String(), token(r.Channel), token(r.Account)), Data: append(p.buffer(), '[')}
				open[address], messages = message, append(messages, message)
			}
			message.Data = append(append(message.Data, one...), ',')
		}
	}
	for _, message := range messages {
		message.Data[len(message.Data)-1] = ']'
	}
	return messages, nil
}

// token cuts a name that no account can have, so that the subject stays within
// a protocol line. The server would answer a longer one by closing the connection.
func token(name string) string { return name[:min(len(name), 256)] }

func (p *publisher) buffer() (buffer []byte) {
	if n := len(p.spare); n > 0 {
		buffer, p.spare = p.spare[n-1], p.spare[:n-1]
	}
	return buffer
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
