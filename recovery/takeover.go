// Package recovery keeps a partition's working state and its logs in step: it
// brings the state up to the logs at a start, and takes the snapshots behind
// which the logs are trimmed. It applies what frames recorded and never decides
// again, so a new config, clock or release can't rewrite the past.
//
// It is wired by the node, and has nothing for other programs to call.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/streams"
)

// Snapshots is where a partition's snapshots are kept, each under a number that only grows.
type Snapshots interface {
	// List returns their numbers, newest first, and their total size.
	List(ctx context.Context) (numbers []uint64, size int64, err error)
	Put(ctx context.Context, number uint64, data io.Reader) error
	Open(ctx context.Context, number uint64) io.Reader
	Delete(ctx context.Context, number uint64) error
}

// Partition is all that one partition has stored.
type Partition struct {
	// StoreID tells these logs from any others. A state made from others is discarded.
	StoreID   string
	Raw       commit.Log
	Logs      [record.Stages]commit.Log
	Snapshots Snapshots
	// Dir, on FS, holds the working state.
	Dir   string
	FS    vfs.FS
	Cache *pebble.Cache
	// Parallel is how many logs are worked on at once. With 0 or 1 no goroutine is started.
	Parallel int
	Logger   *slog.Logger
}

// StateDir returns the folder of a partition's working state.
func StateDir(dataDir string, partition int) string {
	return filepath.Join(dataDir, "state", strconv.Itoa(partition))
}

// Stored returns the partition whose logs are in JetStream and whose state is on the local disk.
func Stored(bus *streams.Bus, logs *streams.Logs, dataDir string, logger *slog.Logger) *Partition {
	p := &Partition{
		StoreID: bus.StoreID, Raw: logs.Raw, Snapshots: logs.Snapshots,
		Dir: StateDir(dataDir, logs.Partition), FS: vfs.Default, Parallel: int(record.Stages), Logger: logger,
	}
	for stage, log := range logs.Stages {
		p.Logs[stage] = log
	}
	return p
}

// storeIDKey lies before every stage's keys. It is written once a snapshot is wholly loaded.
var storeIDKey = []byte("#store")

// errStale means that the state can't be brought up to the logs, and must be rebuilt.
var errStale = errors.New("the working state doesn't match the logs")

// Takeover makes writer the only one that can commit, and returns a state that
// has all that was committed before. With rebuild, the local state is not trusted.
func (p *Partition) Takeover(ctx context.Context, writer commit.Writer, rebuild bool) (*commit.Store, error) {
	// Catch up before fencing, so that a log that has lost its end is seen before anything is added to it.
	store, err := p.restore(ctx, rebuild)
	if err != nil {
		return nil, err
	}
	err = p.eachStage(func(stage record.Stage) error {
		fence, err := commit.Fence(ctx, p.Logs[stage], writer)
		if err != nil {
			return err
		}
		// No further: a frame behind the fence is a later owner's, and our first commit must run into it.
		return p.apply(ctx, store, stage, fence)
	})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func (p *Partition) eachStage(fn func(record.Stage) error) error {
	var group errgroup.Group
	group.SetLimit(max(1, p.Parallel))
	for stage := range record.Stages {
		named := func() error {
			if err := fn(stage); err != nil {
				return fmt.Errorf("the log of %s: %w", stage, err)
			}
			return nil
		}
		if p.Parallel > 1 {
			group.Go(named)
		} else if err := named(); err != nil {
			return err
		}
	}
	return group.Wait()
}

func (p *Partition) restore(ctx context.Context, rebuild bool) (*commit.Store, error) {
	if !rebuild {
		store, err := p.resume(ctx)
		if !errors.Is(err, errStale) && !errors.Is(err, commit.ErrStateDamaged) {
			return store, err
		}
		if !errors.Is(err, errNoState) {
			p.Logger.Warn("rebuilding the working state from the snapshot and the logs", "cause", err)
		}
	}
	numbers, _, err := p.Snapshots.List(ctx)
	if err != nil {
		return nil, err
	}
	// The newest may be unfinished. With none, 0, the logs must be whole.
	for _, number := range append(numbers, 0) {
		store, err := p.rebuild(ctx, number)
		if !errors.Is(err, errBadSnapshot) && !errors.Is(err, errStale) {
			return store, err
		}
	}
	if now, _, err := p.Snapshots.List(ctx); err != nil || !slices.Equal(now, numbers) {
		return nil, errors.Join(err, errors.New("the former owner trimmed the logs during the takeover"))
	}
	return nil, fmt.Errorf("%w: the logs were trimmed and no snapshot covers their start; restore a backup", commit.ErrDamaged)
}

var errNoState = fmt.Errorf("%w: there is none for these logs", errStale)

func (p *Partition) open() (*commit.Store, error) {
	store, err := commit.Open(p.Dir, p.FS, p.Cache, p.Logger)
	if err != nil && !errors.Is(err, commit.ErrDiskFull) {
		return nil, fmt.Errorf("%w: %w", commit.ErrStateDamaged, err)
	}
	return store, err
}

// resume brings the local state up to the logs.
func (p *Partition) resume(ctx context.Context) (*commit.Store, error) {
	store, err := p.open()
	if err != nil {
		return nil, err
	}
	id, closer, err := store.DB.Get(storeIDKey)
	switch {
	case errors.Is(err, pebble.ErrNotFound):
		err = errNoState
	case err != nil:
		err = fmt.Errorf("%w: %w", commit.ErrStateDamaged, err)
	default:
		ours := string(id) == p.StoreID
		closer.Close()
		if err = fmt.Errorf("%w: it is that of another store", errStale); ours {
			err = p.catchUp(ctx, store)
		}
	}
	if err != nil {
		store.Close()
		return nil, err
	}
	return store, nil
}

func (p *Partition) rebuild(ctx context.Context, snapshot uint64) (*commit.Store, error) {
	if err := p.FS.RemoveAll(p.Dir); err != nil {
		return nil, fmt.Errorf("%w: %w", commit.ErrStateDamaged, err)
	}
	store, err := p.open()
	if err != nil {
		return nil, err
	}
	if snapshot > 0 {
		err = loadSnapshot(store, p.Snapshots.Open(ctx, snapshot))
	}
	if err == nil {
		err = errors.Join(store.DB.Set(storeIDKey, []byte(p.StoreID), pebble.NoSync), p.catchUp(ctx, store))
	}
	if err != nil {
		store.Close()
		return nil, err
	}
	return store, nil
}

// catchUp applies all the frames that the state lacks, and checks that no log has lost what another has read.
func (p *Partition) catchUp(ctx context.Context, store *commit.Store) error {
	err := p.eachStage(func(stage record.Stage) error {
		last, err := p.verify(ctx, store, stage)
		if err != nil {
			return err
		}
		return p.apply(ctx, store, stage, last)
	})
	if err != nil {
		return err
	}
	return p.eachStage(func(stage record.Stage) error {
		at, err := position(store, stage)
		if err != nil {
			return err
		}
		source, name := p.Raw, "the raw stream"
		if before, ok := stage.Source(); ok {
			source, name = p.Logs[before], "that of "+before.String()
		}
		_, last, err := source.Bounds(ctx)
		if err == nil && at.Cursor.Next+min(at.Cursor.Skip, 1) > last+1 {
			return fmt.Errorf("%w: it has read sequence %d of %s, which now ends at %d; restore a backup", commit.ErrDamaged, at.Cursor.Next-1, name, last)
		}
		return err
	})
}

func position(store *commit.Store, stage record.Stage) (commit.Position, error) {
	at, err := commit.PositionOf(store.Reader(stage))
	if err != nil {
		return at, fmt.Errorf("%w: %w", commit.ErrStateDamaged, err)
	}
	return at, store.Err()
}

// verify checks that a stage's state is that of a frame in its log, and returns the log's last sequence.
func (p *Partition) verify(ctx context.Context, store *commit.Store, stage record.Stage) (uint64, error) {
	at, err := position(store, stage)
	if err != nil {
		return 0, err
	}
	first, last, err := p.Logs[stage].Bounds(ctx)
	switch {
	case err != nil:
		return 0, err
	case last > 0 && first > last: // trimming keeps the last frame
		return 0, fmt.Errorf("%w: it has lost all its frames, up to sequence %d; restore a backup", commit.ErrDamaged, last)
	case at.Seq > last:
		return 0, fmt.Errorf("%w: it ends at sequence %d, after acknowledging %d; restore a backup, or if you put older logs back on purpose, delete %s",
			commit.ErrDamaged, last, at.Seq, p.Dir)
	case at.Seq+1 < first:
		return 0, fmt.Errorf("%w: it was trimmed past sequence %d", errStale, at.Seq)
	case at.Seq < first:
		return last, nil
	}
	piece, err := p.Logs[stage].Get(ctx, at.Seq)
	if errors.Is(err, commit.ErrNoMessage) {
		return 0, p.gap(ctx, stage, at.Seq, fmt.Errorf("%w: the log has a gap at sequence %d", commit.ErrDamaged, at.Seq))
	} else if err == nil && commit.Hash(piece) != at.Hash {
		return 0, fmt.Errorf("%w: sequence %d differs", errStale, at.Seq)
	}
	return last, err
}

// apply applies a stage's frames through a sequence.
func (p *Partition) apply(ctx context.Context, store *commit.Store, stage record.Stage, through uint64) error {
	at, err := position(store, stage)
	if err != nil {
		return err
	}
	from := at.Seq + 1
	assembler := commit.Assembler{Next: from}
	err = p.Logs[stage].Read(ctx, from, through, func(seq uint64, message []byte) error {
		frame, err := assembler.Add(seq, message)
		if frame != nil {
			at, err = store.Apply(stage, at, frame)
		}
		return err
	})
	if err == nil && assembler.Next <= through {
		err = fmt.Errorf("%w: the log has a gap at sequence %d", commit.ErrDamaged, assembler.Next)
	}
	if errors.Is(err, commit.ErrDamaged) {
		return p.gap(ctx, stage, assembler.Next, err)
	}
	return err
}

// gap tells damage at a sequence from trimming by a former owner that is still alive.
func (p *Partition) gap(ctx context.Context, stage record.Stage, seq uint64, damage error) error {
	if first, _, err := p.Logs[stage].Bounds(ctx); err != nil {
		return err
	} else if first > seq {
		return fmt.Errorf("%w: it was trimmed past sequence %d", errStale, seq)
	}
	return fmt.Errorf("%w; restore a backup", damage)
}
