package streams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/streams/names"
)

// BeginRestore opens an empty store and marks it as half restored, which keeps
// a service from starting on it. What an earlier restore left is removed.
func BeginRestore(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Bus, error) {
	b, err := open(ctx, cfg, log, true)
	if err != nil {
		return nil, err
	}
	if b.HalfRestored {
		err = b.empty(ctx)
	} else {
		err = errors.New("the store is not empty; restore into a new data_dir, or on an outside server into a new namespace")
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// empty leaves the logs to StartLogAt, and the raw stream in place, since that holds the mark.
func (b *Bus) empty(ctx context.Context) error {
	streams := []string{b.Space.RawStream()}
	for partition := range b.config.Partitions {
		streams = append(streams, names.ObjectStream(b.Space.SnapshotBucket(partition)), names.ObjectStream(b.Space.FileBucket(partition)))
	}
	if err := b.JS.DeleteStream(ctx, b.Space.ChatStream()); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("remove what an earlier restore left in %s: %w", b.Space.ChatStream(), err)
	}
	for _, name := range streams {
		stream, err := b.JS.Stream(ctx, name)
		if err == nil {
			err = stream.Purge(ctx)
		}
		if err != nil {
			return fmt.Errorf("remove what an earlier restore left in %s: %w", name, err)
		}
	}
	return nil
}

// markRestoring sets or clears the mark. While it is set the raw stream doesn't
// listen to publishers, whose messages would get among those that are restored.
func (b *Bus) markRestoring(raw *jetstream.StreamConfig, restoring bool) {
	delete(raw.Metadata, names.MetaRestoring)
	if raw.Subjects = []string{b.Space.Raw("*", "*")}; restoring {
		raw.Subjects, raw.Metadata[names.MetaRestoring] = []string{b.Space.Subject("in", "*", "*", "*")}, "true"
	}
}

// EndRestore lets a service start on the store.
func (b *Bus) EndRestore(ctx context.Context) error {
	return b.patiently(ctx, func(ctx context.Context) error {
		raw, err := b.JS.Stream(ctx, b.Space.RawStream())
		if err != nil {
			return err
		}
		config := raw.CachedInfo().Config
		b.markRestoring(&config, false)
		_, err = b.JS.UpdateStream(ctx, config)
		return err
	})
}

// StartLogAt replaces a log by an empty one that begins at a sequence.
func (b *Bus) StartLogAt(ctx context.Context, partition int, stage record.Stage, first uint64) error {
	config := b.logConfig(partition, stage)
	config.FirstSeq = first
	if err := b.JS.DeleteStream(ctx, config.Name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return b.patiently(ctx, func(ctx context.Context) error { return b.ensureStream(ctx, config) })
}

// RestoreRaw stores a raw message in a store that is being restored.
func (l *Logs) RestoreRaw(ctx context.Context, raw *RawMessage) error {
	_, err := l.publishRaw(ctx, l.space.Subject("in", fmt.Sprint(l.Partition), raw.Channel, raw.Account), raw)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return fmt.Errorf("%w; is limits.disk as large as where the backup was taken?", err)
	}
	return err
}
