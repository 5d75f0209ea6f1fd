package sim

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

var (
	oneSeed   = flag.Uint64("sim.seed", 0, "run only this seed, and print its history")
	firstSeed = flag.Uint64("sim.from", 1, "the first seed to run")
	seedCount = flag.Uint64("sim.seeds", 0, "how many seeds to run (default 500, or 20 with -short or -race)")
)

const (
	usualSeeds = 500
	shortSeeds = 20
	// maxFailures ends a long run early. Only the first gets its history printed.
	maxFailures = 20
)

var raceDetector bool

func short() bool { return testing.Short() || raceDetector }

func setup(t testing.TB) *stock {
	shared := newStock()
	t.Cleanup(shared.close)
	// A run keeps little and allocates much, so by default the collector would take a third of the time.
	// Pooled buffers count as live, so without the limit each cycle of a long run would be larger than the last.
	percent, limit := debug.SetGCPercent(1000), debug.SetMemoryLimit(1<<30)
	t.Cleanup(func() { debug.SetGCPercent(percent); debug.SetMemoryLimit(limit) })
	return shared
}

func TestSeeds(t *testing.T) {
	shared, from, count := setup(t), *firstSeed, *seedCount
	switch {
	case *oneSeed != 0:
		from, count = *oneSeed, 1
	case count == 0 && short():
		count = shortSeeds
	case count == 0:
		count = usualSeeds
	}
	injected, failures := map[string]int{}, 0
	for seed := from; seed < from+count && failures < maxFailures; seed++ {
		w := run(seed, shared, sabotage{})
		if *oneSeed != 0 || (len(w.violations) > 0 && failures == 0) {
			fmt.Fprint(t.Output(), w.story())
		}
		if len(w.violations) > 0 {
			failures++
			t.Error(w.verdict())
		}
		for fault, n := range w.injected {
			injected[fault] += n
		}
		if (seed-from+1)%10_000 == 0 {
			t.Logf("%d seeds done", seed-from+1)
		}
	}
	if count >= usualSeeds && failures == 0 {
		for _, fault := range expected() {
			if injected[fault] == 0 {
				t.Errorf("in %d seeds this never happened: %s", count, fault)
			}
		}
	}
}

// expected lists what the usual number of seeds must reach, so that the simulator can't go soft unnoticed.
func expected() []string {
	all := []string{
		"lost append", "lost acknowledgement", "late acknowledgement", "append lands after its time-out", "a frame is not readable yet",
		"freeze", "fenced", "clean stop", "snapshot", "trim", "a snapshot is acknowledged and cut short", "reload", "duplicate",
		"the clock jumps forward", "the clock jumps back", "a frame fills within an input", "a failed run is told",
		"a question ends, expired: true", "a question ends, expired: false", "buttons give way to the choice",
		"outcome drop question_closed", "outcome drop not_asked",
		"a file is stored, and the answer is lost", "a download fails", "a file is swept", "a needed file outlives a sweep",
		"observed run", "callback fails",
		"hook: rewrite", "hook: cancel", "hook: hold", "hook: silence", "agent: silence", "agent: retry", "edit: " + string(answerLost),
		"deduplicated by key", "reconcile finds it", "reconcile finds nothing", "a copy that was asked for",
		"outcome handled merged", "outcome done cancelled", "outcome error interrupted", "delivery failed expired", "delivery unknown unconfirmed",
		ops.OutboxReplay, ops.OutboxResolve, ops.OutboxCancel, ops.OutboxApprove, ops.OutboxPause, ops.OutboxDeny, ops.InboundRetry, ops.Erase,
	}
	for _, peer := range []string{agentPeer, connectorPeer, hookPeer} {
		for _, shows := range []symptom{nobodyThere, refusing, doubtful} {
			all = append(all, peer+" outage: "+string(shows))
		}
	}
	for _, fate := range mishaps {
		all = append(all, "send: "+string(fate))
	}
	for _, fate := range []diskFate{killed, powerLost, torn, holed, replaced} {
		all = append(all, "crash: "+string(fate))
	}
	for _, at := range []boundary{inCall, inTakeover, inSnapshot, inTrim} {
		all = append(all, "dies "+string(at), "freezes "+string(at))
	}
	for _, at := range []boundary{beforeAppend, betweenPieces, beforeApply, beforeEffect} {
		all = append(all, "dies "+string(at)+" in dispatch", "dies "+string(at)+" in outbox")
	}
	return all
}

// digest covers the history and every byte that was committed.
func digest(w *world) string {
	sum := sha256.New()
	fmt.Fprint(sum, w.story())
	for stage := range record.Stages {
		for _, frame := range w.logs[stage].frames {
			fmt.Fprintf(sum, "%d %s %s", frame.Last, frame.Records, frame.Changes)
		}
	}
	return string(sum.Sum(nil))
}

func TestSeedRepeatsExactly(t *testing.T) {
	shared, count, seen := setup(t), uint64(60), map[string]bool{}
	if short() {
		count /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+max(count, *seedCount); seed++ {
		first, second := run(seed, shared, sabotage{}), run(seed, shared, sabotage{})
		sum := digest(first)
		if sum != digest(second) {
			t.Fatalf("seed %d ran in two ways:\n%s\nand\n%s", seed, first.story(), second.story())
		}
		if seen[sum] {
			t.Fatalf("seed %d ran like an earlier one", seed)
		}
		seen[sum] = true
	}
}

// mustBreak requires that some seed violates a property without a safeguard, does so again the same way, and passes with it.
func mustBreak(t *testing.T, broken sabotage, want property) {
	t.Helper()
	shared := setup(t)
	for seed := uint64(1); seed <= usualSeeds; seed++ {
		w := run(seed, shared, broken)
		if !w.violated(want) {
			continue
		}
		t.Log(w.verdict())
		if again := run(seed, shared, broken); digest(again) != digest(w) {
			t.Errorf("the failure of seed %d did not repeat", seed)
		}
		if whole := run(seed, shared, sabotage{}); len(whole.violations) > 0 {
			t.Errorf("it fails with the safeguard too:\n%s", whole.verdict())
		}
		return
	}
	t.Errorf("none of %d seeds violates %q", usualSeeds, want)
}

func TestFailsWithoutTheFence(t *testing.T) { mustBreak(t, sabotage{noFence: true}, oneOutcome) }

func TestFailsWithoutTheAttemptRecord(t *testing.T) {
	mustBreak(t, forgetting(record.Outbox, func(_ string, value []byte) bool {
		return strings.HasPrefix(string(value), `{"s":"sending"`) && !strings.Contains(string(value), `"sent"`)
	}), noDouble)
}

func TestFailsWithoutTheDedupe(t *testing.T) {
	mustBreak(t, forgetting(record.Preflight, func(key string, _ []byte) bool { return strings.HasPrefix(key, "se") }), oneRun)
}

func TestOnlyChoicesCountAsAQuestion(t *testing.T) {
	for text, want := range map[string]bool{"c1.1 c1.2": false, "c1.1\n\n1. YES": false, "c1.1\n\n1. YES\n2. NO": true} {
		// A draft's edit is the last of one part, and may land when the whole reply has turned out to be a question.
		if got := (&request{Part: schemas.Part{Key: "d:preview:2", Parts: 1, Text: text}}).showsChoices(); got != want {
			t.Errorf("%q shows choices: %t, want %t", text, got, want)
		}
	}
}

func TestAPreviewStandsForAQuestionOnlyOnAnOperatorsWord(t *testing.T) {
	preview := &message{request: &request{Part: schemas.Part{Key: "d:preview"}}}
	for _, d := range []*delivery{{isQuestion: true}, {resolved: true}, {isQuestion: true, resolved: true}} {
		if got := preview.standsForQuestion(d); got != (d.isQuestion && d.resolved) {
			t.Errorf("with a question %t and resolved %t, it stands for one: %t", d.isQuestion, d.resolved, got)
		}
	}
}

// forgetting drops the writes of a stage's Record and Pump that lost selects.
func forgetting(stage record.Stage, lost func(key string, value []byte) bool) sabotage {
	return sabotage{units: func(units []step.Unit) { units[stage].Machine = forgetful{units[stage].Machine, lost} }}
}

type forgetful struct {
	step.Machine
	lost func(key string, value []byte) bool
}

func (m forgetful) Record(tx step.Tx, r *record.Record) error {
	return m.Machine.Record(forgetfulTx{tx, m.lost}, r)
}

func (m forgetful) Pump(tx step.Tx) error { return m.Machine.Pump(forgetfulTx{tx, m.lost}) }

type forgetfulTx struct {
	step.Tx
	lost func(key string, value []byte) bool
}

func (tx forgetfulTx) Set(key string, value []byte) {
	if !tx.lost(key, value) {
		tx.Tx.Set(key, value)
	}
}

func (tx forgetfulTx) Try(work step.Step) error {
	return tx.Tx.Try(func(inner step.Tx) error { return work(forgetfulTx{inner, tx.lost}) })
}

func BenchmarkSeed(b *testing.B) {
	shared := setup(b)
	for seed := uint64(1); b.Loop(); seed++ {
		run(seed, shared, sabotage{})
	}
}
