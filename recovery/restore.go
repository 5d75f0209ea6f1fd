package recovery

import (
	"bytes"
	"context"
	crypto "crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/files"
)

// Restore fills the empty store of cfg from a backup, while no service runs on
// it. The outbox is left paused, since what was sent after the backup would be sent again.
func Restore(ctx context.Context, cfg config.Config, file io.ReaderAt, size int64, logger *slog.Logger) (summary Summary, err error) {
	r, err := openArchive(file, size)
	if err != nil {
		return summary, err
	}
	if r.kind != entrySummary || codec.Unmarshal(r.body, &summary) != nil {
		return summary, errBadBackup
	}
	if summary.Partitions != cfg.Partitions {
		return summary, fmt.Errorf("the backup was taken with partitions: %d; set that in the config", summary.Partitions)
	}
	cfg.NATS.Listen = "127.0.0.1:0" // where no connector finds it
	bus, err := streams.BeginRestore(ctx, &cfg, logger)
	if err != nil {
		return summary, err
	}
	defer bus.Close()
	if err := r.next(); err != nil {
		return summary, err
	}
	for partition := range cfg.Partitions {
		logs, err := bus.Logs(ctx, partition)
		if err != nil {
			return summary, err
		}
		err = restorer{r, bus, logs, Stored(bus, logs, cfg.DataDir, logger), &summary}.partition(ctx)
		if logs.Close(); err != nil {
			return summary, fmt.Errorf("restore partition %d: %w", partition, err)
		}
	}
	chatLogs := bus.Chats(func() time.Duration { return cfg.Retention.Sessions })
	for r.kind == entryChat {
		tag, data, _ := bytes.Cut(r.body, []byte(" "))
		if err := chatLogs.Append(ctx, string(tag), data); err != nil {
			return summary, err
		}
		if err := r.next(); err != nil {
			return summary, err
		}
	}
	if r.kind != entryEnd {
		return summary, errBadBackup
	}
	return summary, bus.EndRestore(ctx)
}

type restorer struct {
	*archiveReader
	bus     *streams.Bus
	logs    *streams.Logs
	stored  *Partition
	summary *Summary
}

func (r restorer) partition(ctx context.Context) error {
	if r.kind != entryPartition || r.number != uint64(r.logs.Partition) || r.next() != nil {
		return errBadBackup
	}
	if err := r.logs.Snapshots.Put(ctx, r.number, run{r.archiveReader, entrySnapshot}); err != nil {
		return err
	}
	var ingest lastFrame // the last log in the file
	for range record.Stages {
		var err error
		if ingest, err = r.log(ctx); err != nil {
			return err
		}
	}

	// The raw messages get new sequences, so ingest is given a cursor that points at the first of them.
	var writer commit.Writer
	crypto.Read(writer[:])
	_, last, err := r.logs.Raw.Bounds(ctx)
	if err != nil {
		return err
	}
	moved := &commit.Frame{Writer: writer, Cursor: commit.Cursor{Next: last + 1, Skip: ingest.frame.Cursor.Skip}, Published: ingest.frame.Published}
	for r.kind == entryRaw {
		var raw streams.RawMessage
		if codec.Unmarshal(r.body, &raw) != nil {
			return errBadBackup
		}
		if err := r.logs.RestoreRaw(ctx, &raw); err != nil {
			return err
		}
		if err := r.next(); err != nil {
			return err
		}
	}
	if err := commit.Append(ctx, r.logs.Stages[record.Ingest], ingest.Next-1, moved, moved.Pieces(r.logs.PieceLimit(), nil)); err != nil {
		return err
	}
	if err := r.files(ctx); err != nil {
		return err
	}
	return r.pause(ctx, writer)
}

// files restores the files that come next.
func (r restorer) files(ctx context.Context) error {
	bucket, err := files.OpenBucket(ctx, r.bus.JS, r.bus.Space, r.logs.Partition)
	if err != nil {
		return err
	}
	for r.kind == entryFile {
		var object files.Object
		if codec.Unmarshal(r.body, &object) != nil || r.next() != nil {
			return errBadBackup
		}
		if err := bucket.Restore(ctx, &object, run{r.archiveReader, entryFileData}); err != nil {
			return fmt.Errorf("file %s: %w", object.Name, err)
		}
		r.summary.countFile(object.Size)
	}
	return nil
}

// log restores the log that comes next in the file.
func (r restorer) log(ctx context.Context) (frames lastFrame, _ error) {
	stage := record.Stage(r.number)
	if r.kind != entryLog || r.number >= uint64(record.Stages) || r.next() != nil {
		return frames, errBadBackup
	}
	frames.Next = r.number
	if err := r.bus.StartLogAt(ctx, r.logs.Partition, stage, r.number); err != nil {
		return frames, err
	}
	for r.kind == entryMessage {
		if len(r.body) > r.logs.PieceLimit() {
			return frames, errors.New("this NATS server's max_payload is below that of the one the backup came from")
		}
		if err := frames.add(r.number, r.body); err != nil {
			return frames, err
		}
		if err := commit.Append(ctx, r.logs.Stages[stage], r.number-1, new(commit.Frame), [][]byte{r.body}); err != nil {
			return frames, err
		}
		if err := r.next(); err != nil {
			return frames, err
		}
	}
	if frames.frame == nil {
		return frames, errBadBackup
	}
	return frames, nil
}

// pause builds the state, which proves that what was restored is whole, and pauses the outbox.
func (r restorer) pause(ctx context.Context, writer commit.Writer) error {
	store, err := r.stored.Takeover(ctx, writer, true)
	if err != nil {
		return err
	}
	defer store.Close()
	stage, err := commit.Start(step.Unit{Stage: record.Outbox, Machine: pauser{}}, commit.Options{
		Store: store, Log: r.logs.Stages[record.Outbox], Writer: writer, PieceLimit: r.logs.PieceLimit(),
		Now: time.Now, Random: rand.NewPCG(rand.Uint64(), rand.Uint64()), Logger: r.stored.Logger,
	})
	if err != nil {
		return err
	}
	_, _, err = stage.Commit(ctx, stage.Position().Published, false)
	return err
}

// pauser stands in for the outbox for one frame, so that nothing is sent.
type pauser struct{ step.Machine }

func (pauser) Start(tx step.Tx) error { return outbox.PauseAll(tx) }
func (pauser) Pump(step.Tx) error     { return nil }
