package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// reading is a pass through one of the service's streams. It leaves nothing behind, and takes nothing from the stages.
type reading struct {
	stream string
	from   jetstream.OrderedConsumerConfig
	// follow goes on past what the stream held at the start, until the context ends.
	follow bool
}

func (r reading) run(ctx context.Context, a *app, visit func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	err := r.pass(ctx, a, visit)
	if errors.Is(err, errEnough) || (r.follow && errors.Is(context.Cause(ctx), context.Canceled)) {
		return nil
	}
	return err
}

func (r reading) pass(ctx context.Context, a *app, visit func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	stream, err := a.stream(ctx, r.stream)
	if err != nil {
		return err
	}
	last := stream.CachedInfo().State.LastSeq
	if r.from.DeliverPolicy == jetstream.DeliverNewPolicy { // by sequence, so that a reconnect misses nothing
		r.from.DeliverPolicy, r.from.OptStartSeq = jetstream.DeliverByStartSequencePolicy, last+1
	}
	for {
		if err := r.consume(ctx, a, stream, last, visit); !errors.Is(err, errLost) {
			return err
		}
	}
}

// errLost means that a consumer has delivered a message that never came. The library sees that only when another follows it.
var errLost = errors.New("a delivery was lost")

// consume reads through one ordered consumer, and keeps r.from at the place where the next would start.
func (r *reading) consume(ctx context.Context, a *app, stream jetstream.Stream, last uint64, visit func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	consumer, err := stream.OrderedConsumer(ctx, r.from)
	if err != nil {
		return err
	}
	if !r.follow && consumer.CachedInfo().NumPending == 0 {
		return nil
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(4<<20, 2*int(a.conn.MaxPayload()))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for newest := new(jetstream.MsgMetadata); ; {
		message, err := messages.Next(jetstream.NextMaxWait(5 * time.Second))
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, nats.ErrTimeout):
			info, err := consumer.Info(ctx)
			if err == nil && info.Delivered.Consumer > 0 && (info.Name != newest.Consumer || info.Delivered.Consumer > newest.Sequence.Consumer) {
				return errLost
			}
			if !r.follow && (err != nil || info.NumPending == 0) { // what was left may have been trimmed meanwhile
				return err
			}
			continue
		case err != nil:
			return err
		}
		meta, err := message.Metadata()
		if err != nil {
			return err
		}
		if err := visit(message, meta); err != nil {
			return err
		}
		newest = meta
		r.from.DeliverPolicy, r.from.OptStartSeq, r.from.OptStartTime = jetstream.DeliverByStartSequencePolicy, meta.Sequence.Stream+1, nil
		if !r.follow && (meta.NumPending == 0 || meta.Sequence.Stream >= last) {
			return nil
		}
		if meta.NumPending == 0 {
			if err := a.Flush(); err != nil {
				return err
			}
		}
	}
}
