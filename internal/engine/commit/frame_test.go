package commit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/testkit/property"
)

func assemble(from uint64, pieces [][]byte) (frames []*Frame, _ error) {
	assembler := Assembler{Next: from}
	for i, piece := range pieces {
		frame, err := assembler.Add(from+uint64(i), piece)
		if err != nil {
			return nil, err
		}
		if frame != nil {
			frames = append(frames, frame)
		}
	}
	return frames, nil
}

func sameRecords(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }

func TestFramesSurviveAnyPieceLimit(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		want := &Frame{
			Writer: Writer{7}, Cursor: Cursor{rapid.Uint64().Draw(t, "next"), rapid.Uint64().Draw(t, "skip")}, Published: 3,
			Records: rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "records"), Changes: rapid.SliceOf(rapid.Byte()).Draw(t, "changes"),
		}
		if rapid.Bool().Draw(t, "packed") {
			want.Changes = append(want.Changes, make([]byte, packFrom)...)
		}
		limit := rapid.IntRange(pieceHeader+1, 200).Draw(t, "limit")
		pieces := want.Pieces(limit, nil)
		for _, piece := range pieces {
			if len(piece) > limit {
				t.Fatalf("a piece has %d bytes", len(piece))
			}
		}
		want.First, want.Last, want.Hash = 5, uint64(4+len(pieces)), Hash(pieces[len(pieces)-1])
		got, err := assemble(5, pieces)
		if diff := cmp.Diff([]*Frame{want}, got, cmp.Comparer(bytes.Equal), cmp.Comparer(sameRecords)); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestAbandonedPiecesCountForNothing(t *testing.T) {
	cut := (&Frame{Records: [][]byte{bytes.Repeat([]byte("x"), 100)}}).Pieces(50, nil)
	frames, err := assemble(1, append(cut[:2], (&Frame{Fence: true}).Pieces(50, nil)...))
	if err != nil || len(frames) != 1 || !frames[0].Fence || frames[0].First != 3 {
		t.Fatalf("frames = %+v, %v, want only the fence", frames, err)
	}
}

func TestReaderStopsAtAGapAndANewerFormat(t *testing.T) {
	piece := new(Frame).Pieces(100, nil)[0]
	if _, err := (&Assembler{Next: 4}).Add(6, piece); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "6 follows 3") {
		t.Errorf("gap: %v", err)
	}
	piece[0] = Format + 1
	_, err := (&Assembler{Next: 4}).Add(4, piece)
	if newer, ok := errors.AsType[*FormatError](err); !ok || newer.Found != Format+1 {
		t.Errorf("newer format: %v", err)
	}
}

func FuzzAssembler(f *testing.F) {
	f.Add((&Frame{Records: [][]byte{{1}}, Changes: AppendChange(nil, Set, "k", []byte("v"))}).Pieces(100, nil)[0])
	f.Fuzz(func(t *testing.T, piece []byte) {
		frames, err := assemble(1, [][]byte{piece})
		for _, frame := range frames {
			err = frame.EachChange(func(ChangeOp, []byte, []byte) error { return nil })
		}
		if _, newer := errors.AsType[*FormatError](err); err != nil && !newer && !errors.Is(err, ErrDamaged) {
			t.Fatalf("an error of no known kind: %v", err)
		}
	})
}

// BenchmarkFrame encodes and reads back a frame of 100 records.
func BenchmarkFrame(b *testing.B) {
	frame, buffers := new(Frame), new(Buffers)
	for i := range 100 {
		frame.Records = append(frame.Records, fmt.Appendf(nil, `{"id":"%d","text":"%s","n":%x}`, i, strings.Repeat("word ", 80), Hash([]byte{byte(i)})))
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := assemble(1, frame.Pieces(1<<20, buffers)); err != nil {
			b.Fatal(err)
		}
	}
}
