package steptest

import (
	"bytes"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// host is the [driver.Host] of one of a rig's stages.
type host struct {
	*driver.Driver
	rig     *Rig
	unit    step.Unit
	effects []*effect
	lender  Lender
	// poked is true while a round is due for a reason other than input or a wake.
	poked bool
}

func (h *host) Poke()             { h.poked = true }
func (h *host) EventsOut() uint64 { return 0 }

func (h *host) Input(next uint64) (*commit.Input, error) {
	in, err := h.inputAt(next)
	return h.lender.Lend(in), err
}

func (h *host) inputAt(next uint64) (*commit.Input, error) {
	source, fromLog := h.unit.Stage.Source()
	if !fromLog {
		if next > uint64(len(h.rig.raw)) {
			return nil, nil
		}
		return h.rig.raw[next-1], nil
	}
	frame, err := h.rig.Logs[source].FrameAt(next)
	if frame == nil {
		return nil, err
	}
	return &commit.Input{First: frame.First, Last: frame.Last, Records: frame.Records}, nil
}

func (h *host) Committed(_ *commit.Frame, tasks []*commit.Task) error {
	for _, task := range tasks {
		h.effects = append(h.effects, newEffect(h.Driver, task, h.rig.now))
	}
	return nil
}

// work lets the effects go on, then makes a round if the service would. It reports whether anything happened.
func (h *host) work() (moved bool, err error) {
	for _, e := range h.effects {
		if !h.rig.Stalled && e.runnable() {
			moved = true
			e.resume()
		}
	}
	h.effects = slices.DeleteFunc(h.effects, func(e *effect) bool { return e.done })

	in, err := h.inputAt(h.Stage.Cursor().Next)
	wake, hasWake := h.Stage.NextWake()
	if due := h.poked || in != nil || (hasWake && !wake.After(h.rig.Now)); err != nil || !due {
		return moved, err
	}
	h.poked = false
	return true, h.Round(h.rig.ctx)
}

// Lender hands a driver copies of its inputs, and wipes each when the next is asked for,
// as the service overwrites them. So a machine that keeps any of an input fails its tests.
type Lender struct{ lent [][]byte }

// Lend returns a copy of in, or nil for nil.
func (l *Lender) Lend(in *commit.Input) *commit.Input {
	for _, data := range l.lent {
		clear(data)
	}
	l.lent = nil
	if in == nil {
		return nil
	}
	for _, data := range in.Records {
		l.lent = append(l.lent, bytes.Clone(data))
	}
	lent := *in
	lent.Records = l.lent
	return &lent
}
