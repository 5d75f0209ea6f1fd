// Package commit is the logic that makes a stage's work exactly-once: frames,
// the fenced append, the working state and the transaction over it. It starts
// no goroutine and reads no clock, so that tests can drive it step by step.
package commit

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Format is the version of frames, records, rows and snapshots that this release writes.
// It reads every earlier one: the frames of format 1 are laid out alike, and the machines read its rows.
const Format = 2

// FormatError means that something was stored by a later release.
type FormatError struct {
	What  string
	Found int
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("%s has format %d, and this chatweir reads up to format %d: run the release that wrote it, or a later one", e.What, e.Found, Format)
}

// Is makes a FormatError count as [step.ErrLaterFormat].
func (e *FormatError) Is(target error) bool { return target == step.ErrLaterFormat }

// Writer identifies one ownership of a partition.
type Writer [16]byte

// Cursor is how far a stage has read its input.
type Cursor struct {
	// Next is the sequence to read from, and Skip how many records of the input there are done.
	Next uint64 `json:"next"`
	Skip uint64 `json:"skip"`
}

// Frame is one commit: a stage's output, its state changes and its cursor, all or none.
type Frame struct {
	Writer Writer
	// Fence marks the empty frame with which a writer takes a log over. It leaves the cursors as they were.
	Fence  bool
	Cursor Cursor
	// Published is the sequence of this log up to which stage events are known to be out.
	Published uint64
	Records   [][]byte
	Changes   []byte

	// First and Last are the sequences of the frame's pieces, and Hash is that of the last piece.
	First, Last uint64
	Hash        uint32
}

// A frame is stored as one message, a piece, unless it is larger than a message
// may be. A piece is: format, flags, writer, then its share of the body. The
// pieces of a frame whose writer died midway are followed by a first piece, and count for nothing.
const (
	flagFirst = 1 << iota
	flagLast
	flagFence
	flagPacked // the body is one S2 block

	pieceHeader = 2 + len(Writer{})
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Hash returns the checksum that ties the working state to a piece of the log.
func Hash(piece []byte) uint32 { return crc32.Checksum(piece, castagnoli) }

// packFrom is the size from which a frame's body is compressed. Its records are
// much alike, and each byte is copied, hashed, synced and perhaps replicated.
const packFrom = 4 << 10

// keptBytes bounds a buffer that is reused, so that one huge frame doesn't keep its memory.
const keptBytes = 4 * frameBudget

// Buffers is memory that encoding one frame after another can reuse.
type Buffers struct{ plain, packed []byte }

// Pieces encodes the frame as messages of at most limit bytes. They are valid until buffers, which may be nil, is used again.
func (f *Frame) Pieces(limit int, buffers *Buffers) [][]byte {
	if buffers == nil {
		buffers = new(Buffers)
	}
	whole := append(append(buffers.plain[:0], Format, flagFirst|flagLast), f.Writer[:]...)
	if f.Fence {
		whole[1] |= flagFence
		return [][]byte{whole}
	}
	whole = codec.AppendUints(whole, f.Cursor.Next, f.Cursor.Skip, f.Published, uint64(len(f.Records)))
	for _, r := range f.Records {
		whole = codec.AppendBytes(whole, r)
	}
	whole = append(whole, f.Changes...)
	buffers.plain = whole
	if body := whole[pieceHeader:]; len(body) >= packFrom {
		buffers.packed = slices.Grow(append(buffers.packed[:0], whole[:pieceHeader]...), s2.MaxEncodedLen(len(body)))
		if packed := s2.Encode(buffers.packed[pieceHeader:cap(buffers.packed)], body); len(packed) < len(body)/8*7 {
			whole = buffers.packed[:pieceHeader+len(packed)]
			whole[1] |= flagPacked
		}
	}
	if cap(buffers.plain) > keptBytes {
		*buffers = Buffers{}
	}
	if len(whole) <= limit {
		return [][]byte{whole}
	}

	var pieces [][]byte
	for body := whole[pieceHeader:]; len(body) > 0; {
		n := min(len(body), limit-pieceHeader)
		pieces = append(pieces, append(append([]byte{Format, whole[1] & flagPacked}, f.Writer[:]...), body[:n]...))
		body = body[n:]
	}
	pieces[0][1] |= flagFirst
	pieces[len(pieces)-1][1] |= flagLast
	return pieces
}

// ErrDamaged means that a log or the working state can't be trusted.
var ErrDamaged = errors.New("the store is damaged")

// Assembler turns the messages of a log back into frames.
type Assembler struct {
	// Next is the sequence that must come next.
	Next uint64
	// Reuse lets each frame overwrite the one before, which keeps a stage's input in the processor's cache.
	Reuse bool

	first          uint64
	body, unpacked []byte
}

// Add takes the next message, and returns the frame that it completes or nil. The frame points into piece.
func (a *Assembler) Add(seq uint64, piece []byte) (*Frame, error) {
	switch {
	case seq != a.Next:
		return nil, fmt.Errorf("%w: the log has a gap: sequence %d follows %d", ErrDamaged, seq, a.Next-1)
	case len(piece) > 0 && piece[0] > Format:
		return nil, &FormatError{What: fmt.Sprint("the frame at sequence ", seq), Found: int(piece[0])}
	case len(piece) < pieceHeader || piece[0] == 0 || (piece[1]&flagFirst == 0 && a.first == 0):
		return nil, fmt.Errorf("%w: the message at sequence %d is no frame", ErrDamaged, seq)
	}
	a.Next++
	flags, body := piece[1], piece[pieceHeader:len(piece):len(piece)]
	if flags&flagFirst != 0 {
		a.first, a.body = seq, body
	} else {
		a.body = append(a.body, body...)
	}
	if flags&flagLast == 0 {
		return nil, nil
	}

	f := &Frame{Writer: Writer(piece[2:]), Fence: flags&flagFence != 0, First: a.first, Last: seq, Hash: Hash(piece)}
	in := codec.Reader{Rest: a.body}
	a.first, a.body = 0, nil
	if f.Fence {
		return f, nil
	}
	if flags&flagPacked != 0 {
		if in.Rest, in.Err = unpack(a.unpacked, in.Rest); a.Reuse && len(in.Rest) <= keptBytes {
			a.unpacked = in.Rest
		}
	}
	f.Cursor, f.Published = Cursor{Next: in.Uint(), Skip: in.Uint()}, in.Uint()
	f.Records = make([][]byte, in.Count())
	for i := range f.Records {
		f.Records[i] = in.Bytes()
	}
	if f.Changes = in.Rest; in.Err != nil {
		return nil, fmt.Errorf("%w: the frame at sequence %d: %w", ErrDamaged, seq, in.Err)
	}
	return f, nil
}

// maxFrameBytes is far above any frame that a stage writes.
const maxFrameBytes = 1 << 30

func unpack(spare, packed []byte) ([]byte, error) {
	if size, err := s2.DecodedLen(packed); err != nil || size > maxFrameBytes {
		return nil, s2.ErrCorrupt
	}
	return s2.Decode(spare[:cap(spare)], packed)
}

// ChangeOp is what a change does to the state.
type ChangeOp uint64

// The changes. DeleteRange's value is the key that it ends before.
const (
	Set ChangeOp = iota
	Delete
	DeleteRange
)

// AppendChange adds a change to a frame's Changes.
func AppendChange(changes []byte, op ChangeOp, key string, value []byte) []byte {
	return codec.AppendBytes(codec.AppendBytes(append(changes, byte(op)), key), value)
}

// EachChange calls fn for each of the frame's changes, in order.
func (f *Frame) EachChange(fn func(op ChangeOp, key, value []byte) error) error {
	for in := (codec.Reader{Rest: f.Changes}); len(in.Rest) > 0; {
		op, key, value := ChangeOp(in.Uint()), in.Bytes(), in.Bytes()
		if in.Err != nil || op > DeleteRange {
			return fmt.Errorf("%w: the frame at sequence %d has an unreadable change", ErrDamaged, f.Last)
		}
		if err := fn(op, key, value); err != nil {
			return err
		}
	}
	return nil
}
