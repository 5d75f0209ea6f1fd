package recovery

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/s2"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
)

// A snapshot is a magic line and a format byte, then an S2 stream, whose blocks
// are checksummed, of length-prefixed keys and values. An empty key ends it,
// so one that was cut short is never taken for whole.
const snapshotMagic = "chatweir snapshot\n"

var errBadSnapshot = errors.New("the snapshot is unfinished or damaged")

// maxEntry is far above any key or value that a stage writes.
const maxEntry = 256 << 20

// Snapshot stores the state as it is now, and reads it back: only then may the
// older snapshots go. It returns each stage's position in it.
func (p *Partition) Snapshot(ctx context.Context, store *commit.Store) (positions [record.Stages]commit.Position, err error) {
	state := store.Snapshot()
	defer state.Close()
	var number uint64 // every frame makes it grow, on whichever node
	for stage := range record.Stages {
		if positions[stage], err = commit.PositionOf(store.ReaderAt(state, stage)); err != nil {
			return positions, err
		}
		number += positions[stage].Seq
	}
	if existing, _, err := p.Snapshots.List(ctx); err != nil {
		return positions, err
	} else if len(existing) > 0 && existing[0] >= number {
		return positions, errors.New("nothing was committed since the last snapshot")
	}

	in, out := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := writeSnapshot(out, state)
		out.CloseWithError(err)
		written <- err
	}()
	err = p.Snapshots.Put(ctx, number, in)
	in.Close()
	if err = cmp.Or(err, <-written, store.Err()); err == nil {
		err = readSnapshot(p.Snapshots.Open(ctx, number), func(_, _ []byte) error { return nil })
	}
	if err != nil {
		_ = p.Snapshots.Delete(ctx, number) // or the next snapshot does
		return positions, fmt.Errorf("snapshot: %w", err)
	}
	return positions, nil
}

func writeSnapshot(w io.Writer, state pebble.Reader) (err error) {
	if _, err := w.Write(append([]byte(snapshotMagic), commit.Format)); err != nil {
		return err
	}
	it, err := state.NewIter(&pebble.IterOptions{LowerBound: []byte{'A'}})
	if err != nil {
		return err
	}
	out := s2.NewWriter(w, s2.WriterConcurrency(1))
	var entry []byte
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		entry = codec.AppendBytes(codec.AppendBytes(entry[:0], it.Key()), it.Value())
		_, err = out.Write(entry)
	}
	if closeErr := it.Close(); closeErr != nil {
		return fmt.Errorf("%w: %w", commit.ErrStateDamaged, closeErr)
	}
	if err == nil {
		_, err = out.Write([]byte{0})
	}
	return errors.Join(err, out.Close())
}

// readSnapshot calls fn for each entry. Its arguments are valid only during the call.
func readSnapshot(r io.Reader, fn func(key, value []byte) error) error {
	bad := func(err error) error {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, s2.ErrCorrupt) || errors.Is(err, s2.ErrCRC) || errors.Is(err, s2.ErrUnsupported) {
			return errBadSnapshot
		}
		return err
	}
	header := make([]byte, len(snapshotMagic)+1)
	if _, err := io.ReadFull(r, header); err != nil {
		return bad(err)
	}
	if string(header[:len(snapshotMagic)]) != snapshotMagic {
		return errBadSnapshot
	}
	if format := int(header[len(snapshotMagic)]); format > commit.Format {
		return &commit.FormatError{What: "the snapshot", Found: format}
	}

	in := bufio.NewReader(s2.NewReader(r))
	var key, value []byte
	for {
		var err error
		if key, err = readBytes(in, key); err != nil || len(key) == 0 {
			return bad(err)
		}
		if value, err = readBytes(in, value); err != nil {
			return bad(err)
		}
		if err := fn(key, value); err != nil {
			return err
		}
	}
}

// readBytes reads length-prefixed bytes, reusing into.
func readBytes(in *bufio.Reader, into []byte) ([]byte, error) {
	n, err := binary.ReadUvarint(in)
	if err != nil {
		return nil, err
	} else if n > maxEntry {
		return nil, io.ErrUnexpectedEOF
	}
	into = slices.Grow(into[:0], int(n))[:n]
	_, err = io.ReadFull(in, into)
	return into, err
}

// loadSnapshot fills an empty store.
func loadSnapshot(store *commit.Store, r io.Reader) error {
	batch := store.DB.NewBatch()
	defer batch.Close()
	write := func() error {
		if err := store.Err(); err != nil {
			return err
		}
		return batch.Commit(pebble.NoSync)
	}
	err := readSnapshot(r, func(key, value []byte) error {
		if batch.Len() >= 2<<20 {
			if err := write(); err != nil {
				return err
			}
			batch.Reset()
		}
		return batch.Set(key, value, nil)
	})
	if err != nil {
		return err
	}
	return write()
}
