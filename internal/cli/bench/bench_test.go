package bench_test

import (
	"os"
	"testing"

	"github.com/chatweir/chatweir/internal/cli/bench"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// Run fails unless each reply comes once and in order, so this also shows that a hung agent and an absent connector hold up no other.
func TestEveryPhaseReportsAndLeavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a real process")
	}
	const few = 100
	options := bench.Options{
		Binary: rig.Binary(t), Dir: t.TempDir(), Config: "partitions: 2", Events: 5 * few, Batch: 10, Window: few,
		Conversations: 50, Accounts: 3, TextBytes: 100, Stuck: 400, Backlog: 2 * few, Failures: 2 * few,
	}
	figures := map[string]float64{}
	rig.Must(t, bench.Run(t.Context(), options, func(f bench.Figure) { figures[f.Name] = f.Value }))
	for _, name := range []string{"backlog_restart", "failures_list", "failures_replay", "tenth_10_rate", "rate", "idle_p99"} {
		if figures[name] <= 0 {
			t.Errorf("%s = %v", name, figures[name])
		}
	}
	if left, err := os.ReadDir(options.Dir); err != nil || len(left) > 0 {
		t.Errorf("it left %v, %v", left, err)
	}
}
