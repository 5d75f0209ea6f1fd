package streams

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// NATS drops a connection that sends a line over 4 KiB, and an event's subject is longer than the raw one that it came on.
func TestEventsOfAnOverlongAccountNameArePublished(t *testing.T) {
	logs, err := mustOpen(t, "").Logs(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	p := &publisher{js: logs.Raw.js}
	batch := &eventBatch{eventForm: eventForm{record.Finalize, logs.space, logs.PieceLimit()}}
	r := &record.Record{Ref: "r1", Channel: "demo", Account: strings.Repeat("a", 4060)}
	err = batch.add(&commit.Frame{Records: [][]byte{r.Append(nil)}}, nil)
	messages := batch.messages
	if err != nil || len(messages) != 1 || !strings.Contains(string(messages[0].Data), r.Account) {
		t.Fatalf("got %d messages and the error %v, want one that names the account", len(messages), err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
	defer cancel()
	if err := p.publish(ctx, messages); err != nil {
		t.Fatal(err)
	}
}

func TestEventsBeyondTheBacklogComeFromTheLogOnceAndInOrder(t *testing.T) {
	logs, err := mustOpen(t, "").Logs(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	observed := 0
	l := &eventLog{
		form: eventForm{record.Classify, logs.space, logs.PieceLimit()}, log: logs.Stages[record.Classify],
		arrived: make(chan struct{}, 1), observe: func(record.Stage, *record.Record) { observed++ },
	}
	const frames, perFrame, idBytes = 40, 100, 2000 // four times the backlog
	for after := range uint64(frames) {
		frame := new(commit.Frame)
		for i := range perFrame {
			r := &record.Record{Ref: strconv.Itoa(int(after)*perFrame + i), Channel: "demo", Account: "main", MessageID: strings.Repeat("m", idBytes)}
			frame.Records = append(frame.Records, r.Append(nil))
		}
		if err := errors.Join(commit.Append(t.Context(), l.log, after, frame, frame.Pieces(logs.PieceLimit(), nil)), l.add(frame)); err != nil {
			t.Fatal(err)
		}
		if l.batch.size > eventBacklogBytes+2*perFrame*idBytes {
			t.Fatalf("%d bytes of events are in memory", l.batch.size)
		}
	}

	next := 0
	for !l.caughtUp() {
		batch, err := l.take(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, message := range batch.messages {
			var events []schemas.StageEvent
			if err := json.Unmarshal(message.Data, &events); err != nil {
				t.Fatal(err)
			}
			for _, event := range events {
				if event.Ref != strconv.Itoa(next) {
					t.Fatalf("got event %s, want %d", event.Ref, next)
				}
				next++
			}
		}
		l.done(batch)
	}
	if next != frames*perFrame || observed != next {
		t.Errorf("%d events are out and %d were observed, want %d", next, observed, frames*perFrame)
	}
}
