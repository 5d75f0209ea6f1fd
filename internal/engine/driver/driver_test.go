package driver_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// scripted is a machine whose start, pump and handling of a record are functions, each of which may be nil.
type scripted struct {
	start, pump step.Step
	take        func(step.Tx, *record.Record) error
}

func run(tx step.Tx, fn step.Step) error {
	if fn == nil {
		return nil
	}
	return fn(tx)
}

func (m scripted) Start(tx step.Tx) error                    { return run(tx, m.start) }
func (m scripted) Pump(tx step.Tx) error                     { return run(tx, m.pump) }
func (m scripted) Record(tx step.Tx, r *record.Record) error { return m.take(tx, r) }
func (scripted) Report(step.Tx, *schemas.Status) error       { return nil }

func (scripted) Fail(tx step.Tx, r *record.Record, _ error) error {
	tx.Set("failed "+r.Ref, []byte{1})
	return nil
}

func classifying(t *testing.T, m scripted) *steptest.Rig {
	return steptest.New(t, func(*commit.Store) []step.Unit { return []step.Unit{{Stage: record.Classify, Machine: m}} })
}

func TestAnInputThatFillsFramesIsTakenOnceAndInOrder(t *testing.T) {
	taken := ""
	rig := classifying(t, scripted{take: func(tx step.Tx, r *record.Record) error {
		taken += r.Ref
		tx.Set(r.Ref, make([]byte, 200<<10))
		return nil
	}})
	var records []*record.Record
	for _, ref := range strings.Split("abcde", "") {
		records = append(records, &record.Record{Ref: ref})
	}
	rig.Write(record.Ingest, records...)
	rig.Restart()
	if frames := rig.Logs[record.Classify].Last(); taken != "abcde" || frames != 3 {
		t.Errorf("took %q in %d frames, want abcde in 3", taken, frames)
	}
}

func TestANudgedStageSeesWhatWasCommitted(t *testing.T) {
	seen := false
	rig := steptest.New(t, func(store *commit.Store) []step.Unit {
		reader := scripted{pump: func(step.Tx) error {
			seen = store.Reader(record.Outbox).Get("feed") != nil
			return nil
		}}
		writer := scripted{take: func(tx step.Tx, _ *record.Record) error {
			tx.Set("feed", []byte{1})
			tx.Nudge(record.Classify)
			return nil
		}}
		return []step.Unit{{Stage: record.Classify, Machine: reader}, {Stage: record.Outbox, Machine: writer}}
	})
	if rig.Write(record.Dispatch, &record.Record{Ref: "a"}); !seen {
		t.Error("the earlier stage did not pump")
	}
}

func TestAFailingRowEndsAlone(t *testing.T) {
	rig := classifying(t, scripted{start: func(tx step.Tx) error {
		for _, row := range []string{"good", "bad"} {
			work := func(tx step.Tx) error {
				if tx.Set("done "+row, []byte{1}); row == "bad" {
					panic("a bug")
				}
				return nil
			}
			tx.Wake(row, tx.Now(), func(tx step.Tx) error {
				return step.Isolate(tx, work, func(tx step.Tx, _ error) error {
					tx.Set("failed "+row, []byte{1})
					return nil
				})
			})
		}
		return nil
	}})
	if state := rig.State(record.Classify); len(state) != 2 || state["done good"] == "" || state["failed bad"] == "" {
		t.Errorf("the state is %q", state)
	}
}

func TestALaterFormatStopsTheStageWithNothingCommitted(t *testing.T) {
	later := func(step.Tx) error { return fmt.Errorf("op 99: %w", step.ErrLaterFormat) }
	for name, meet := range map[string]step.Step{
		"returned":  later,
		"isolated":  func(tx step.Tx) error { return step.Isolate(tx, later, func(step.Tx, error) error { return nil }) },
		"swallowed": func(tx step.Tx) error { _ = tx.Try(later); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			rig := classifying(t, scripted{take: func(tx step.Tx, _ *record.Record) error {
				tx.Set("half done", []byte{1})
				return meet(tx)
			}})
			err := rig.TryWrite(record.Ingest, &record.Record{Ref: "a"})
			if frames := rig.Logs[record.Classify].Last(); !errors.Is(err, step.ErrLaterFormat) || frames != 0 {
				t.Errorf("got %v after %d frames", err, frames)
			}
		})
	}
}

func TestOnlySettledThingsGiveWay(t *testing.T) {
	var settled, lasting time.Time
	week := func() time.Duration { return 7 * 24 * time.Hour }
	note := func(into *time.Time) step.SweepFunc {
		return func(_ step.Tx, before time.Time) (bool, error) {
			*into = before
			return false, nil
		}
	}
	rig := classifying(t, scripted{start: func(tx step.Tx) error {
		step.SweepSettled(tx, "a", week, note(&settled))
		step.Sweep(tx, "b", week, note(&lasting))
		return nil
	}})
	since := rig.Now.Add(-time.Hour)
	if rig.SetRoom(step.Room{KeepSince: since}); !settled.Equal(since) {
		t.Errorf("settled things are at once swept up to %v, want %v", settled, since)
	}
	if rig.Advance(time.Second); !lasting.Equal(rig.Now.Add(-week())) {
		t.Errorf("lasting things are swept up to %v", lasting)
	}
}
