package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/version"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/chats"
	"github.com/chatweir/chatweir/streams/files"
	"github.com/chatweir/chatweir/streams/names"
)

// Backup copies a running store. It reads only JetStream, so it works from anywhere.
type Backup struct {
	JS         jetstream.JetStream
	Space      names.Space
	Partitions int
	// Hold asks a partition's owner to trim nothing, or to go on doing so. Release ends that.
	Hold    func(ctx context.Context, partition int, renew bool) error
	Release func(ctx context.Context, partition int)
}

// Write writes the backup. Partitions share nothing, so each is copied as of its own moment.
func (b Backup) Write(ctx context.Context, file io.Writer) (Summary, error) {
	summary := Summary{Time: time.Now().UTC(), Version: version.String(), Partitions: b.Partitions}
	w, err := newArchiveWriter(file)
	if err != nil {
		return summary, err
	}
	if err := w.add(entrySummary, 0, codec.Marshal(&summary)); err != nil {
		return summary, err
	}
	for partition := range b.Partitions {
		copyAll := func(ctx context.Context) error {
			if err := b.copyLogs(ctx, w, partition); err != nil {
				return err
			}
			return b.copyFiles(ctx, w, partition, &summary)
		}
		if err := b.held(ctx, partition, copyAll); err != nil {
			return summary, fmt.Errorf("back up partition %d: %w", partition, err)
		}
	}
	// These come last, so they show every reply that the backup's outbox holds as sent.
	err = (&chats.Store{JS: b.JS, Space: b.Space}).Each(ctx, func(tag string, data []byte) error {
		return w.add(entryChat, 0, append([]byte(tag+" "), data...))
	})
	if err != nil {
		return summary, fmt.Errorf("back up the chat logs: %w", err)
	}
	return summary, w.close()
}

// held runs fn under a hold, and fails unless the hold lasted to the end.
func (b Backup) held(ctx context.Context, partition int, fn func(context.Context) error) error {
	if err := b.Hold(ctx, partition, false); err != nil {
		return err
	}
	defer b.Release(context.WithoutCancel(ctx), partition)
	copying, stop := context.WithCancelCause(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		stop(every(copying, holdTime/6, func() error { return b.Hold(copying, partition, true) }))
	}()
	err := fn(copying)
	stop(nil)
	<-renewing
	if lost := b.Hold(ctx, partition, true); lost != nil { // which would explain err
		return lost
	}
	return err
}

// copyLogs copies the logs from the last stage to the first, and the raw
// stream after them. So no stage in the backup has read more than the backup holds.
func (b Backup) copyLogs(ctx context.Context, w *archiveWriter, partition int) error {
	logs, err := streams.ReadLogs(ctx, b.JS, b.Space, partition, b.Partitions)
	if err != nil {
		return err
	}
	numbers, _, err := logs.Snapshots.List(ctx)
	if err != nil || len(numbers) == 0 {
		return errors.Join(err, errors.New("there is no snapshot to copy"))
	}
	if err := w.add(entryPartition, uint64(partition), nil); err != nil {
		return err
	}
	copied := io.TeeReader(logs.Snapshots.Open(ctx, numbers[0]), runWriter{w, entrySnapshot, numbers[0]})
	if err := readSnapshot(copied, func(_, _ []byte) error { return nil }); err != nil {
		return err
	}

	var newest *commit.Frame
	for i := range record.Stages {
		stage := record.Stages - 1 - i
		first, last, err := logs.Stages[stage].Bounds(ctx)
		if err != nil {
			return err
		}
		if err := w.add(entryLog, uint64(stage), nil); err != nil {
			return err
		}
		frames := lastFrame{Assembler: commit.Assembler{Next: first}}
		if err := logs.Stages[stage].Read(ctx, first, last, func(seq uint64, message []byte) error {
			return errors.Join(frames.add(seq, message), w.add(entryMessage, seq, message))
		}); err != nil {
			return err
		}
		if newest = frames.frame; newest == nil {
			return fmt.Errorf("%w: the log of %s holds no frame", commit.ErrDamaged, stage)
		}
	}
	return logs.ReadRaw(ctx, newest.Cursor.Next, func(raw *streams.RawMessage) error { return w.add(entryRaw, 0, codec.Marshal(raw)) })
}

// copyFiles comes last. A file is stored before anything names it, and none is removed under a hold, so the backup has all that it names.
func (b Backup) copyFiles(ctx context.Context, w *archiveWriter, partition int, summary *Summary) error {
	bucket, err := files.OpenBucket(ctx, b.JS, b.Space, partition)
	if err != nil {
		return err
	}
	all, err := bucket.List(ctx)
	if err != nil {
		return err
	}
	for _, file := range all {
		if file.ID == "" {
			continue
		}
		object, err := bucket.Describe(ctx, file.ID)
		if errors.Is(err, channel.ErrNoFile) { // its upload failed at the last step
			continue
		} else if err != nil {
			return err
		}
		if err := w.add(entryFile, 0, codec.Marshal(object)); err != nil {
			return err
		}
		if _, err := io.Copy(runWriter{w, entryFileData, 0}, bucket.Read(ctx, object)); err != nil {
			return fmt.Errorf("copy file %s: %w", file.ID, err)
		}
		summary.countFile(object.Size)
	}
	return nil
}

// lastFrame checks a log's messages, and keeps the last frame that is no fence.
type lastFrame struct {
	commit.Assembler
	frame *commit.Frame
}

func (l *lastFrame) add(seq uint64, message []byte) error {
	frame, err := l.Add(seq, message)
	if frame != nil && !frame.Fence {
		l.frame = frame
	}
	return err
}
