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
	for {
		message, err := messages.Next(jetstream.NextMaxWait(5 * time.Second))
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, nats.ErrTimeout) && r.follow:
			continue
		case errors.Is(err, nats.ErrTimeout): // what was left may have been trimmed meanwhile
			if info, err := consumer.Info(ctx); err != nil || info.NumPending == 0 {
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
