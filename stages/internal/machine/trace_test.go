package machine

import (
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// The console counts a drop in the second of its stage event, and links to the traces of that stage and span.
func TestAStageFilterUsesThatStagesTime(t *testing.T) {
	edge := time.Date(2026, 1, 31, 14, 5, 0, 0, time.UTC)
	dropped := new(record.Record)
	dropped.End(record.Authorize, schemas.EventDrop, schemas.Drop, schemas.ReasonMissingMention)
	dropped.Passed[record.Authorize] = edge.Add(-time.Millisecond).UnixMicro()
	dropped.Passed[record.Finalize] = edge.Add(time.Millisecond).UnixMicro()

	for _, c := range []struct {
		filter schemas.Filter
		want   bool
	}{
		{schemas.Filter{Stage: "authorize", Until: edge}, true},
		{schemas.Filter{Stage: "authorize", Since: edge}, false},
		{schemas.Filter{Until: edge}, false},
		{schemas.Filter{Since: edge}, true},
	} {
		if got := MatchingTrace(TraceOf(dropped), c.filter) != nil; got != c.want {
			t.Errorf("stage %q since %v until %v: matched is %v, want %v", c.filter.Stage, c.filter.Since, c.filter.Until, got, c.want)
		}
	}
}
