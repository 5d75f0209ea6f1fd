package streams

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

func TestReadAheadIsBounded(t *testing.T) {
	logs, err := mustOpen(t, "").Logs(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	const frames, size = 12, inboxBytes / 4
	log := logs.Stages[record.Ingest]
	for after := range uint64(frames) {
		frame := &commit.Frame{Records: [][]byte{make([]byte, size)}}
		rand.Read(frame.Records[0]) // so that it doesn't pack
		if err := commit.Append(t.Context(), log, after, frame, frame.Pieces(logs.PieceLimit(), nil)); err != nil {
			t.Fatal(err)
		}
	}

	r := &runner{unit: step.Unit{Stage: record.Classify}, source: log, wakeup: make(chan struct{}, 1), inbox: inbox{room: make(chan struct{}, 1)}}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.read(ctx, 1) }()
	held, full := 0, false
	for !full && held < frames {
		select {
		case err := <-ended:
			t.Fatal(err)
		case <-r.wakeup:
		}
		r.inbox.mu.Lock()
		held, full = len(r.inbox.inputs), r.inbox.size >= inboxBytes
		r.inbox.mu.Unlock()
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("reading ended with %v", err)
	}
	if held*size > inboxBytes+size {
		t.Errorf("%d bytes were read ahead, want about %d", held*size, inboxBytes)
	}
}
