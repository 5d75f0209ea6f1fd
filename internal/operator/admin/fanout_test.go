package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
	"github.com/chatweir/chatweir/schemas"
)

// Whatever the partitions hold, and wherever their scans stop, the pages give each row once and in order, and fit a message.
func TestMergedPagesAreOneOrderedList(t *testing.T) {
	big := make([]byte, 300<<10)
	property.Check(t, func(t *rapid.T) {
		type stored struct {
			step.Row
			matches bool
		}
		partitions := make([][]stored, rapid.IntRange(1, 4).Draw(t, "partitions"))
		var want, got []string
		for n := range rapid.IntRange(0, 60).Draw(t, "rows") {
			size := rapid.SampledFrom([]int{1, 1, 1, len(big)}).Draw(t, "size")
			row := stored{step.Row{Key: fmt.Appendf(nil, "%03d", n), Value: big[:size]}, rapid.Bool().Draw(t, "matches")}
			in := rapid.IntRange(0, len(partitions)-1).Draw(t, "in")
			if partitions[in] = append(partitions[in], row); row.matches {
				want = append(want, string(row.Key))
			}
		}
		scan := rapid.IntRange(1, 8).Draw(t, "scan")
		ask := func(_ context.Context, t target) (page step.Page, _ error) {
			scanned := 0
			for _, row := range partitions[t.Partition] {
				if bytes.Compare(row.Key, t.After) <= 0 {
					continue
				}
				if row.matches {
					page.Rows = append(page.Rows, row.Row)
				}
				if scanned++; scanned == scan {
					page.Next = row.Key
					break
				}
			}
			return page, nil
		}
		var g gathered
		for partition := range partitions {
			g.next = append(g.next, target{Partition: partition})
		}
		for pages := 0; len(g.next) > 0; pages++ {
			targets, size := g.next, 0
			g = gathered{}
			if err := g.merged(context.Background(), targets, ask, bytes.Compare); err != nil || pages > 200 {
				t.Fatalf("page %d: %v", pages, err)
			}
			for _, row := range g.rows {
				got, size = append(got, string(row.Key)), size+len(row.Value)
			}
			if size > 2*pageBytes {
				t.Fatalf("a page has %d bytes", size)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestOnlyHarmlessCallsAreRepeatedAfterSilence(t *testing.T) {
	for _, c := range []struct {
		call step.Call
		want error
	}{
		{step.Call{Op: ops.OutboxList}, nil},
		{step.Call{Op: ops.OutboxReplay, OpRequest: schemas.OpRequest{DryRun: true}}, nil},
		{step.Call{Op: ops.Send, Body: []byte(`{"idempotency_key":"k"}`)}, nil},
		{step.Call{Op: ops.Send, Body: []byte(`{"idempotency_key":7}`)}, nil},
		{step.Call{Op: ops.Send, Body: []byte(`{"idempotency_key":null}`)}, ErrNoAnswer},
		{step.Call{Op: ops.Send, Body: []byte(`{"idempotency_key":""}`)}, ErrNoAnswer},
		{step.Call{Op: ops.Send, Body: []byte(`{}`)}, ErrNoAnswer},
		{step.Call{Op: ops.OutboxReplay}, ErrNoAnswer},
		{step.Call{Op: ops.Prepare}, ErrNoAnswer},
	} {
		answers := []error{ErrUnreachable, ErrNoAnswer, nil}
		_, err := untilOwned(t.Context(), time.Minute, c.call, func() (_ step.Page, err error) {
			err, answers = answers[0], answers[1:]
			return step.Page{}, err
		})
		if !errors.Is(err, c.want) {
			t.Errorf("%s %s: %v, want %v", c.call.Op, c.call.Body, err, c.want)
		}
	}
}

// A send that may be on disk must not be reported as one that had no effect.
func TestDoubtOutlastsALaterAbsence(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	answer := ErrNoAnswer
	_, err := untilOwned(ctx, time.Minute, step.Call{Op: ops.Send, Body: []byte(`{"idempotency_key":"k"}`)}, func() (_ step.Page, err error) {
		if err, answer = answer, ErrUnreachable; errors.Is(err, ErrUnreachable) {
			cancel()
		}
		return step.Page{}, err
	})
	if !errors.Is(err, ErrNoAnswer) {
		t.Errorf("got %v", err)
	}
}
