package sim

import (
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
)

// boundary is a place where a node can be stopped.
type boundary string

const (
	beforeAppend  boundary = "before an append"
	betweenPieces boundary = "between the pieces of a frame"
	beforeApply   boundary = "between append and apply"
	beforeEffect  boundary = "between commit and effect"
	inCall        boundary = "during a connector's call"
	inTakeover    boundary = "between the fences of a takeover"
	inSnapshot    boundary = "during a snapshot"
	inTrim        boundary = "between trims"
)

// trap stops the lease's holder when it has passed a boundary a few times.
type trap struct {
	at boundary
	// stage is record.Stages for any.
	stage  record.Stage
	passes int
	freeze bool
}

// reach is called by a process at a boundary. It fails if the node dies there, and blocks while the node is frozen there.
func (n *node) reach(at boundary, stage record.Stage) error {
	if n.dead {
		return errDead
	}
	if n.runners == nil {
		at = inTakeover
	}
	for i, t := range n.traps {
		if t.at != at || (t.stage != stage && t.stage != record.Stages) || n != n.holder {
			continue
		}
		if t.passes--; t.passes > 0 {
			continue
		}
		n.traps = slices.Delete(n.traps, i, i+1)
		place := string(at)
		if t.stage != record.Stages {
			place += " in " + stage.String()
		}
		if t.freeze {
			n.inject("freezes "+place, n)
			n.after(0, nil, n.freeze)
		} else {
			n.inject("dies "+place, n)
			n.after(0, nil, n.crash)
		}
		return n.sleep(0)
	}
	return nil
}

func (w *world) setTrap() {
	t := &trap{stage: record.Stages, passes: 1 + w.random.IntN(3), freeze: w.chance(0.3)}
	switch t.at = pick(w, beforeAppend, betweenPieces, beforeApply, beforeApply, beforeEffect, inCall, inCall, inTakeover, inSnapshot, inTrim); t.at {
	case inTakeover:
		t.passes += w.random.IntN(17)
		w.holder.crash()
	case inSnapshot, inTrim:
		t.passes = 1
		if t.at == inTrim {
			t.passes += w.random.IntN(9)
		}
		w.holder.keep()
	case inCall:
	default:
		t.stage = pick(w, record.Stage(w.random.IntN(int(record.Stages))), pick(w, record.Dispatch, record.Outbox))
	}
	w.traps = append(w.traps, t)
}

// plan chooses the config, the traffic and the faults, and returns when faults stop.
func (w *world) plan() time.Duration {
	w.faultRate, w.pieceLimit = pick(w, 0.1, 0.4, 0.7, 1), pick(w, 200, 600, 600, 1<<20)
	w.frameBudget, w.questionsLeft = pick(w, 300, 2000, 0, 0), pick(w, 0, 2, 4)
	if w.chance(0.1) {
		return w.planOutages()
	}
	w.mishaps, w.watchful = append(subset(w, pick(w, 0.15, 0.4, 1), slices.Clone(mishaps)...), pick(w, answerLost, landsLate, requestLost, slow)), pick(w, 0, 0.5, 0.9)
	w.load(w.newSettings())
	w.boot(nil, 0)

	span := pick(w, 2*time.Second, 8*time.Second, 20*time.Second)
	// some does fn up to most times, in the first shares of the span.
	some := func(least, most int, shares float64, fn func()) {
		for range least + w.random.IntN(most-least+1) {
			w.after(w.between(0, time.Duration(shares*float64(span))), nil, fn)
		}
	}
	some(3, 7, 1, w.chat)
	some(0, 2, 1, w.requestSend)
	some(0, 3, 1, w.setTrap)
	some(0, 1, 1.2, func() { pick(w, (*node).crash, (*node).freeze, (*node).drain)(w.holder) })
	some(0, pick(w, 0, 1, 2), 1.2, func() { w.holder.keep() })
	some(0, 4, 2, func() { w.holder.sweepFiles() })
	some(0, pick(w, 0, 3), 1.2, w.jumpClock)
	some(0, pick(w, 0, 3), 1.2, func() { w.inject("reload", name("config")); w.load(w.changedSettings()) })
	some(0, 2, 1, w.shortOutage)
	some(0, pick(w, 2, 12), 2, func() { w.operate(w.anOp()) })
	return 2 * span
}

func (w *world) jumpClock() {
	by, fault := w.between(0, pick(w, time.Second, 10*time.Second, time.Minute, 30*time.Hour)), "the clock jumps forward"
	if w.chance(0.5) {
		by, fault = -w.between(0, pick(w, time.Second, 5*time.Second, 30*time.Second)), "the clock jumps back"
	}
	w.inject(fault, by)
	w.jumps, w.skew = append(w.jumps, jump{w.now, w.clock()}), w.skew+by
	w.pokeAll()
}

func (w *world) pokeAll() {
	for _, n := range w.nodes {
		n.arrived(func(record.Stage) bool { return true })
	}
}

const (
	// settleTime is how long everything may take to end, on a clock that may have gone back.
	settleTime = 10 * time.Minute
	// afterglow is longer than typing's period and a send's grace.
	afterglow = 5 * time.Second
)

// settle stops the faults, and reports whether everything then ends. It restarts and
// reloads nothing that it needn't, since that would hide a wake that a machine has lost.
func (w *world) settle() bool {
	w.say("faults stop")
	w.faultRate, w.traps = 0, nil
	clear(w.away)
	if present := w.settings(); present.removed != "" {
		present.removed = ""
		w.load(present)
	}
	for limit, pause := w.now+settleTime, 100*time.Millisecond; !w.stopped; pause = min(2*pause, 5*time.Second) {
		w.runUntil(w.now + pause)
		waiting := w.unfinished()
		if waiting == "" {
			calls := w.platform.calls
			if w.runUntil(w.now + afterglow); w.unfinished() == "" && w.platform.calls == calls {
				return !w.stopped
			}
			waiting = "the connector is still being called"
		}
		if w.now > limit {
			w.fail(ends, "%s after %s", waiting, settleTime)
		}
		w.tidy()
	}
	return false
}
