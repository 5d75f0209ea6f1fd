package streams

import (
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
)

func TestOnlyTheFirstAndLastStageGatherInputAndOnlyUnderLoad(t *testing.T) {
	for stage := range record.Stages {
		if wait := gatherTime(stage, 1, 1); wait != 0 {
			t.Errorf("%s waits %v after a lone message", stage, wait)
		}
		gathers := stage == record.Ingest || stage == record.Finalize
		if wait := gatherTime(stage, 10_000, 0); (wait > 0) != gathers || wait > 100*time.Millisecond {
			t.Errorf("%s waits %v after a large frame", stage, wait)
		}
	}
	// A wait gathers the next frame, which sets the next wait. At 1,000 events a second that must die away.
	records := 200
	for range 10 {
		records = int(gatherTime(record.Ingest, records, 0) / time.Millisecond)
	}
	if records > 0 {
		t.Errorf("at 1,000 events a second, %d still wait for each frame", records)
	}
	if wait := gatherTime(record.Ingest, 2, 2); wait != gatherForPublishers {
		t.Errorf("ingest waits %v after two messages of one event each", wait)
	}
}
