// Package sim is a deterministic simulator of one partition. It runs the real
// machines, commit logic and recovery against a simulated log, clock, agent,
// hooks and platform, injects faults, and checks chatweir's promise. All that
// happens follows from one number, the seed. See docs/testing.md.
package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
)

// property is a part of the promise.
type property string

const (
	oneOutcome property = "one outcome per accepted event"
	oneRun     property = "a message runs once"
	noDouble   property = "no part is visible twice unless asked for"
	noLoss     property = "every missing reply is listed"
	recorded   property = "what is visible is on record"
	inOrder    property = "lanes and sessions keep their order"
	unseen     property = "nothing is visible before the hooks, or for observers"
	outlasted  property = "an outage shorter than retry_for or expire_after fails nothing"
	toldOnce   property = "every failed run is told once"
	filesKept  property = "a file stays while it is needed, and no longer"
	askedOnce  property = "each question that was shown ends exactly once"
	sameState  property = "the state is what the logs say"
	ends       property = "everything ends once faults stop"
	sound      property = "no step, takeover or op fails"
)

type violation struct {
	property property
	detail   string
}

// sabotage takes a safeguard away, to show that the checks notice.
type sabotage struct {
	// noFence makes the logs ignore the expected sequence.
	noFence bool
	// units, if set, may wrap each owner's machines.
	units func([]step.Unit)
}

// world is one run. Nothing in it is concurrent.
type world struct {
	scheduler
	seed     uint64
	random   *rand.Rand
	sabotage sabotage
	stock    *stock

	// faultRate scales how often anything misbehaves. It is 0 once faults have stopped.
	faultRate float64
	// mishaps are the ways in which this run's connector fails. A few that come often find more than all that come rarely.
	mishaps []fate
	// watchful is how likely an operator is to act on a delivery that went wrong.
	watchful   float64
	pieceLimit int
	// frameBudget is small in some runs, so that frames fill.
	frameBudget int
	// questionsLeft bounds the questions, each of whose answers starts a run that may ask another.
	questionsLeft int
	// onlyOutages is true in a run whose only faults are peers that are down for a while.
	onlyOutages bool
	traps       []*trap
	// away holds each peer's last outage.
	away map[string]outage

	live    roster.Live
	configs []settings // all that were loaded, the present one last

	raw       steptest.MemLog
	inputs    []*commit.Input // one for each message of raw
	logs      [record.Stages]stageLog
	snapshots map[uint64][]byte
	lastTrim  time.Duration

	nodes  []*node
	holder *node // of the lease

	ledger
	platform platform
	files    fileStore
	// open counts the requests that are on their way or unanswered.
	open int

	history    []line
	injected   map[string]int
	violations []violation
}

// run plays one seed.
func run(seed uint64, shared *stock, broken sabotage) (w *world) {
	w = &world{
		seed: seed, random: rand.New(rand.NewPCG(seed, 0x63686174)), sabotage: broken, stock: shared,
		away: map[string]outage{}, snapshots: map[uint64][]byte{}, injected: map[string]int{},
	}
	w.platform.world, w.files.world = w, w
	for stage := range record.Stages {
		w.logs[stage] = stageLog{assembler: commit.Assembler{Next: 1}, state: map[string][]byte{}}
	}
	defer func() {
		if value := recover(); value != nil {
			w.violate(sound, "panic: %v\n%s", value, debug.Stack())
		}
		for _, n := range w.nodes {
			n.halt()
		}
	}()

	w.runUntil(w.plan())
	if w.settle() {
		w.check()
	}
	return w
}

// line is formatted only if somebody reads it.
type line struct {
	at     time.Duration
	format string
	args   []any
}

func (w *world) say(format string, args ...any) {
	w.history = append(w.history, line{w.now, format, args})
}

// inject counts a fault, and notes it in the history.
func (w *world) inject(fault string, subject fmt.Stringer) {
	w.injected[fault]++
	w.say("! %s: %s", subject, fault)
}

// name is a subject of [world.inject].
type name string

func (n name) String() string { return string(n) }

func (w *world) violate(p property, format string, args ...any) {
	v := violation{p, fmt.Sprintf(format, args...)}
	w.violations = append(w.violations, v)
	w.say("VIOLATED %s: %s", v.property, v.detail)
}

// fail is violate for a fault after which the run can't go on.
func (w *world) fail(p property, format string, args ...any) {
	w.violate(p, format, args...)
	w.stopped = true
}

func (w *world) violated(p property) bool {
	return slices.ContainsFunc(w.violations, func(v violation) bool { return v.property == p })
}

// story returns the history, with true time in seconds.
func (w *world) story() string {
	var text strings.Builder
	for _, l := range w.history {
		fmt.Fprintf(&text, "%9.4f %s\n", l.at.Seconds(), fmt.Sprintf(l.format, l.args...))
	}
	return text.String()
}

// verdict returns what went wrong, and how to see it again.
func (w *world) verdict() string {
	var text strings.Builder
	for _, v := range w.violations {
		fmt.Fprintf(&text, "seed %d violates %q: %s\n", w.seed, v.property, v.detail)
	}
	fmt.Fprintf(&text, "repeat it with: go test ./internal/testkit/sim -run TestSeeds -sim.seed %d", w.seed)
	return text.String()
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

// faulty reports whether something that misbehaves with probability p in the wildest seeds does so now.
func (w *world) faulty(p float64) bool { return w.chance(p * w.faultRate) }

func (w *world) between(lo, hi time.Duration) time.Duration {
	return lo + time.Duration(w.random.Int64N(int64(hi-lo)+1))
}

// hop is the time of one way over the network.
func (w *world) hop() time.Duration { return w.between(100*time.Microsecond, 3*time.Millisecond) }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }
