package streams

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/names"
	"github.com/chatweir/chatweir/internal/record"
)

// BeginRestore marks an empty store as half restored, which keeps a service
// from starting on it. A store that is so marked already is emptied first.
func (b *Bus) BeginRestore(ctx context.Context) error {
	streams := []string{b.Space.RawStream()}
	for partition := range b.config.Partitions {
		for stage := range record.Stages {
			streams = append(streams, b.Space.LogStream(partition, stage))
		}
	}
	if b.HalfRestored {
		// The raw stream holds the mark, so it goes last.
		for _, name := range append(streams[1:], "OBJ_"+b.Space.SnapshotBucket(), streams[0]) {
			if err := b.JS.DeleteStream(ctx, name); err != nil {
				return fmt.Errorf("remove what an earlier restore left in %s: %w", name, err)
			}
		}
		if err := b.ensureStreams(ctx); err != nil {
			return err
		}
	}
	for _, name := range streams {
		stream, err := b.JS.Stream(ctx, name)
		if err != nil {
			return err
		}
		if stream.CachedInfo().State.LastSeq > 0 {
			return errors.New("the store is not empty; restore into a new data_dir, or on an outside server into a new namespace")
		}
	}
	return b.markRestoring(ctx, true)
}

// EndRestore lets a service start on the store.
func (b *Bus) EndRestore(ctx context.Context) error { return b.markRestoring(ctx, false) }

func (b *Bus) markRestoring(ctx context.Context, restoring bool) error {
	raw, err := b.JS.Stream(ctx, b.Space.RawStream())
	if err != nil {
		return err
	}
	config := raw.CachedInfo().Config
	if delete(config.Metadata, names.MetaRestoring); restoring {
		config.Metadata[names.MetaRestoring] = "true"
	}
	_, err = b.JS.UpdateStream(ctx, config)
	return err
}

// StartLogAt makes an empty log begin at a sequence.
func (b *Bus) StartLogAt(ctx context.Context, partition int, stage record.Stage, first uint64) error {
	config := b.logConfig(partition, stage)
	config.FirstSeq = first
	if err := b.JS.DeleteStream(ctx, config.Name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return b.patiently(ctx, func(ctx context.Context) error { return b.ensureStream(ctx, config) })
}
