package whatif

import (
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// oneWake is a transaction that has only a clock, and room for one wake.
type oneWake struct {
	step.Tx
	now, at time.Time
	fn      step.Step
}

func (tx *oneWake) Now() time.Time                            { return tx.now }
func (tx *oneWake) Wake(_ string, at time.Time, fn step.Step) { tx.at, tx.fn = at, fn }

func TestRowsThatExpireAreSweptEachRecordedHour(t *testing.T) {
	tx, sweeps := new(oneWake), 0
	sweep := func(step.Tx, time.Time) (bool, error) { sweeps++; return false, nil }
	retention := func() time.Duration { return time.Hour }
	if step.SweepSettled(sweepPacer{tx}, "~sessions", retention, sweep); tx.fn != nil {
		t.Fatal("settled rows are swept")
	}
	step.Sweep(sweepPacer{tx}, "~requests", retention, sweep)
	for end := tx.now.Add(24 * time.Hour); !tx.at.After(end); {
		tx.now = tx.at
		if err := tx.fn(tx); err != nil {
			t.Fatal(err)
		}
	}
	if sweeps != 24 {
		t.Errorf("a day had %d sweeps, want 24", sweeps)
	}
}
