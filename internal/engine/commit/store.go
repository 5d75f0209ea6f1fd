package commit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Store is a partition's working state: one Pebble, each key behind the letter
// of the stage that alone writes it. It is never synced, because the logs can
// always bring it back.
type Store struct {
	// DB may lack the newest frames: read it through Reader or Snapshot.
	DB     *pebble.DB
	stages [record.Stages]pending
	fault  atomic.Pointer[error]
}

// Position says which frame of its log a stage's state reflects. It is written in the same batch as that frame's changes.
type Position struct {
	// First and Seq are the sequences of the frame's first and last piece.
	First     uint64 `json:"first"`
	Seq       uint64 `json:"seq"`
	Hash      uint32 `json:"hash"`
	Cursor    Cursor `json:"cursor"`
	Published uint64 `json:"published"`
}

// MemtablesBytes is what a store takes of its block cache for the memtable that it fills and the one that it flushes.
const MemtablesBytes = 2 * memtableBytes

const memtableBytes = 8 << 20

const positionKey = "\x00position"

// Open opens the state in dir, or makes an empty one. fs and cache may be nil.
func Open(dir string, fs vfs.FS, cache *pebble.Cache, log *slog.Logger) (*Store, error) {
	s := new(Store)
	if fs == nil {
		fs = vfs.Default
	}
	// Pebble panics at the write after one that failed, so the store must hear of it first and write no more.
	// If it was changing journals it panics at once, and what is logged here is all that explains it.
	fs = vfs.OnDiskFull(fs, func() {
		if s.fault.CompareAndSwap(nil, &ErrDiskFull) {
			log.Error(ErrDiskFull.Error())
		}
	})
	options := &pebble.Options{
		FS: fs, Cache: cache, Logger: pebbleLog{log}, Cleaner: noReuse{},
		// Named, so that a newer Pebble doesn't rewrite the folder unasked.
		FormatMajorVersion:    pebble.FormatTableFormatV6,
		MemTableSize:          memtableBytes,
		L0CompactionThreshold: 8,
		L0StopWritesThreshold: 1000,
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { s.fail(pebble.ErrCorruption) },
		},
	}
	// The levels below inherit both. Most blocks are read by compactions and snapshots, which large ones suit.
	options.Levels[0].FilterPolicy, options.Levels[0].BlockSize = bloom.FilterPolicy(10), 16<<10
	// A few live rows lie before and behind those of a backlog. With small tables at the top,
	// Pebble cuts a flush around the backlog, and doesn't rewrite all of that to merge the few.
	copy(options.TargetFileSizes[:], []int64{512 << 10, 1 << 20, 4 << 20})
	options.Experimental.SpanPolicyFunc = tablePerPrefix
	var err error
	if s.DB, err = pebble.Open(dir, options); err != nil {
		return nil, cmp.Or(s.Err(), fmt.Errorf("open state: %w", err))
	}
	for stage := range record.Stages {
		s.stages[stage] = pending{stored: reader{s, s.DB, letter(stage)}, rows: map[string]*row{}, filters: map[string]*keyFilter{}}
	}
	return s, nil
}

// tablePerPrefix ends a table where the stage or its kind of row changes. The largest kinds
// grow only at their end, so a table of one kind overlaps few others and is seldom rewritten.
func tablePerPrefix(first []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	return pebble.SpanPolicy{}, []byte(step.End(string(first[:min(len(first), 2)]))), nil
}

// Flush gives Pebble all that has been applied.
func (s *Store) Flush() (err error) {
	for stage := range s.stages {
		err = cmp.Or(err, s.stages[stage].flush())
	}
	return err
}

// Snapshot returns the state as it is now. If that fails, Err says so.
func (s *Store) Snapshot() *pebble.Snapshot {
	_ = s.Flush()
	return s.DB.NewSnapshot()
}

// Close flushes and closes the Pebble.
func (s *Store) Close() error {
	_ = s.Flush() // what it couldn't write is in the logs
	return s.DB.Close()
}

// Err returns the first read that failed. Reads report absence when they fail,
// so nothing decided after one may be committed or answered.
func (s *Store) Err() error {
	if err := s.fault.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) fail(err error) {
	s.fault.CompareAndSwap(nil, new(fmt.Errorf("%w: %w", ErrStateDamaged, err)))
}

// ErrStateDamaged means that the working state must be rebuilt from the snapshot and the logs.
var ErrStateDamaged = errors.New("the working state is unusable")

// ErrDiskFull means that the working state could not be written for lack of room.
var ErrDiskFull = errors.New("the disk of data_dir is full; nothing accepted is lost: free some of it, then start chatweir again")

// Reader returns a live, read-only view of one stage's state.
func (s *Store) Reader(stage record.Stage) step.Reader { return &s.stages[stage] }

// ReaderAt is Reader on a Pebble snapshot.
func (s *Store) ReaderAt(source pebble.Reader, stage record.Stage) step.Reader {
	return reader{s, source, letter(stage)}
}

// PositionOf returns the position of the stage that r reads.
func PositionOf(r step.Reader) (Position, error) {
	position, err := step.Load[Position](r, positionKey)
	if position == nil {
		return Position{Cursor: Cursor{Next: 1}}, err
	}
	return *position, nil
}

// Apply takes a committed frame's changes behind the position before it, and returns the new position.
func (s *Store) Apply(stage record.Stage, before Position, f *Frame) (Position, error) {
	changes, err := changesOf(f)
	if err != nil {
		s.fail(err)
		return before, fmt.Errorf("apply frame %d of %s: %w", f.Last, stage, err)
	}
	return s.keep(stage, before, f, changes)
}

// keep is Apply for a frame whose changes are at hand.
func (s *Store) keep(stage record.Stage, before Position, f *Frame, changes *overlay) (Position, error) {
	after := Position{First: f.First, Seq: f.Last, Hash: f.Hash, Cursor: f.Cursor, Published: f.Published}
	if f.Fence {
		after.Cursor, after.Published = before.Cursor, before.Published
	}
	if err := s.stages[stage].add(changes, after); err != nil {
		return before, fmt.Errorf("apply frame %d of %s: %w", f.Last, stage, err)
	}
	return after, nil
}

func letter(stage record.Stage) byte { return 'A' + byte(stage) }

func upper(letter byte, hi string) []byte {
	if hi == "" {
		return []byte{letter + 1}
	}
	return append([]byte{letter}, hi...)
}

type reader struct {
	store  *Store
	source pebble.Reader
	letter byte
}

func (r reader) Get(key string) []byte {
	value, closer, err := r.source.Get(append(append(make([]byte, 0, 1+len(key)), r.letter), key...))
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			r.store.fail(err)
		}
		return nil
	}
	defer closer.Close()
	return bytes.Clone(value)
}

func (r reader) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if hi != "" && lo >= hi {
			return
		}
		it, err := r.source.NewIter(&pebble.IterOptions{LowerBound: append([]byte{r.letter}, lo...), UpperBound: upper(r.letter, hi)})
		if err != nil {
			r.store.fail(err)
			return
		}
		defer func() {
			if err := it.Close(); err != nil {
				r.store.fail(err)
			}
		}()
		first, next := it.First, it.Next
		if order == step.Descending {
			first, next = it.Last, it.Prev
		}
		for ok := first(); ok && yield(string(it.Key()[1:]), it.Value()); {
			ok = next()
		}
	}
}

// noReuse deletes Pebble's old files as usual, but keeps it from setting old
// WAL files aside for reuse, with erased text still in them. Pebble doesn't
// reuse when its cleaner is an archiver; the shallower Clean is the one that runs.
type noReuse struct {
	pebble.DeleteCleaner
	archiver
}

type archiver struct{ pebble.ArchiveCleaner }

// pebbleLog keeps Pebble's chatter out of the service's log.
type pebbleLog struct{ log *slog.Logger }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.log.Error("pebble: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// Fatalf must not return: Pebble can't go on, and the next start recovers from the logs.
func (l pebbleLog) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	panic("the working state can't be written; free or repair the disk, then start chatweir again")
}
