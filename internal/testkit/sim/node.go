package sim

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/node/wiring"
	"github.com/chatweir/chatweir/recovery"
)

const stateDir = "state"

var quiet = slog.New(slog.DiscardHandler)

// node is one ownership of the partition, from its takeover to its death.
type node struct {
	*world
	number int
	writer commit.Writer
	disk   *vfs.MemFS
	stored *recovery.Partition
	links  [record.Stages]*link
	// state and runners are set once the takeover is done.
	state   *commit.Store
	runners []*runner

	processes    []*process
	dead, frozen bool
	overdue      []func() // what fell due while it was frozen
	keeping      bool
}

func (n *node) String() string { return "node " + strconv.Itoa(n.number) }

func (n *node) up() bool { return !n.dead && n.runners != nil }

// fenced reports whether another node has written to one of the logs since this one took them.
func (n *node) fenced() bool {
	for stage := range record.Stages {
		if w := n.logs[stage].newest().Writer; w != n.writer {
			return true
		}
	}
	return false
}

func (w *world) newNode(disk *vfs.MemFS) *node {
	n := &node{world: w, number: len(w.nodes) + 1, disk: disk}
	n.writer = commit.Writer{byte(n.number), byte(n.number >> 8)}
	n.stored = &recovery.Partition{StoreID: "sim", Raw: &w.raw, Snapshots: objectStore{n}, Dir: stateDir, FS: disk, Cache: w.stock.cache, Logger: quiet}
	for stage := range record.Stages {
		n.links[stage] = &link{MemLog: &w.logs[stage].MemLog, node: n, stage: stage}
		n.stored.Logs[stage] = n.links[stage]
	}
	w.nodes = append(w.nodes, n)
	return n
}

// boot gives the lease to a new node, which starts after a delay. With no disk, it gets an empty one.
func (w *world) boot(disk *vfs.MemFS, delay time.Duration) {
	rebuild := disk == nil // which spares opening an empty state, only to discard it
	if rebuild {
		disk = vfs.NewCrashableMem()
	}
	n := w.newNode(disk)
	w.holder = n
	n.spawn(context.Background(), delay, func() {
		w.say("%s takes over", n)
		var err error
		if n.state, err = n.stored.Takeover(context.Background(), n.writer, rebuild); err == nil {
			w.compareState(n, "after its takeover")
			err = n.start()
		} else if !n.dead && !errors.Is(err, commit.ErrDamaged) && n.trimmedAhead() {
			err = commit.ErrFenced
		}
		n.stumble(err)
	})
}

// trimmedAhead reports whether another node has trimmed the logs while this one lived.
func (n *node) trimmedAhead() bool { return n.lastTrim > n.current.born }

func (n *node) start() error {
	units := wiring.Units(&n.live, n.state)
	if n.sabotage.units != nil {
		n.sabotage.units(units)
	}
	logger := slog.New(slog.NewTextHandler(complaints{n}, nil))
	for _, unit := range units {
		r := &runner{node: n, unit: unit}
		var err error
		r.Driver, err = driver.Start(unit, commit.Options{
			Store: n.state, Log: n.links[unit.Stage], Writer: n.writer, PieceLimit: n.pieceLimit, FrameBudget: n.frameBudget,
			Now: n.clock, Random: rand.NewPCG(n.random.Uint64(), 0), Logger: logger,
			Nudge: func(stage record.Stage) { n.runners[stage].poke(n.hop()) },
		}, r)
		if err != nil {
			return err
		}
		r.process = n.spawn(context.Background(), n.hop(), func() { n.stumble(r.run()) })
		n.runners = append(n.runners, r)
	}
	n.say("%s is up", n)
	return nil
}

// complaints takes what a stage logs, which is only ever a record or a step that failed.
type complaints struct{ *node }

func (c complaints) Write(text []byte) (int, error) {
	c.violate(sound, "%s logged %s", c.node, text)
	return len(text), nil
}

// stumble stops the node for an error of one of its processes. Only being fenced is no failure.
func (n *node) stumble(err error) {
	switch {
	case err == nil || n.dead:
	case errors.Is(err, commit.ErrFenced):
		n.inject("fenced", n)
		n.frozen = true
		n.after(0, nil, func() { n.leave(closed) })
	default:
		n.fail(sound, "%s: %v", n, err)
	}
}

// leave ends a node. If it held the lease, another starts on what is left of its disk.
func (n *node) leave(fate diskFate) {
	if n.dead {
		return
	}
	if n != n.holder {
		n.halt()
		return
	}
	disk := n.survivor(fate)
	n.halt()
	n.boot(disk, n.between(time.Millisecond, pick(n.world, 50*time.Millisecond, 4*time.Second)))
}

// halt ends the node's processes: each fails in what it was waiting for, and nothing that it does then counts.
func (n *node) halt() {
	if n.dead {
		return
	}
	n.dead = true
	for _, p := range slices.Clone(n.processes) {
		p.fn = nil // one that has not started never does
		p.resume()
	}
	if n.state != nil {
		if err := n.state.Close(); err != nil {
			n.violate(sound, "%s: close the state: %v", n, err)
		}
	}
}

func (n *node) crash() {
	if !n.dead {
		fate := pick(n.world, killed, powerLost, powerLost, torn, torn, holed, replaced)
		n.inject("crash: "+string(fate), n)
		n.leave(fate)
	}
}

// freeze stops the holder for a while, and another node takes over. Once awake, it goes on until it is fenced or misses its lease.
func (n *node) freeze() {
	if n != n.holder || n.frozen {
		return
	}
	n.inject("freeze", n)
	n.frozen = true
	n.open++
	n.after(n.between(0, pick(n.world, 200*time.Millisecond, 3*time.Second, 12*time.Second)), nil, func() {
		n.say("%s wakes", n)
		n.frozen = false
		for _, fn := range n.overdue {
			n.after(n.hop(), n, fn)
		}
		n.after(n.between(0, 4*time.Second), nil, func() {
			n.open--
			n.say("%s misses its lease", n)
			n.halt()
		})
	})
	n.boot(nil, n.between(0, 300*time.Millisecond))
}

// drain is a clean stop.
func (n *node) drain() {
	if !n.up() {
		return
	}
	n.inject("clean stop", n)
	n.open++
	for _, r := range n.runners {
		r.Submit(driver.Job{Run: func(stage *commit.Stage) error { stage.Drain(); return nil }})
	}
	n.after(n.between(0, 4*time.Second), nil, func() {
		n.open--
		n.leave(closed)
	})
}

// keep does what [recovery.Keeper] does in one round: commit everywhere, take a snapshot, and trim behind it.
func (n *node) keep() {
	if !n.up() || n.keeping {
		return
	}
	n.keeping = true
	n.spawn(context.Background(), 0, func() {
		defer func() { n.keeping = false }()
		older, _, _ := n.stored.Snapshots.List(context.Background()) // it never fails
		for _, r := range n.runners {
			if r.commitNow() != nil {
				return
			}
		}
		covered, err := n.stored.Snapshot(context.Background(), n.state)
		if err != nil {
			n.say("%s took no snapshot: %v", n, err)
			return
		}
		n.inject("snapshot", n)
		for _, number := range slices.Backward(older) {
			if n.stored.Snapshots.Delete(context.Background(), number) != nil {
				return
			}
		}
		if n.sleep(n.between(0, pick(n.world, 0, 3*time.Second))) == nil { // the keeper trims behind one snapshot for long
			n.trimLogs(covered)
		}
	})
}
