package sim

import (
	"container/heap"
	"context"
	"errors"
	"slices"
	"time"
)

var epoch = time.Date(2026, 3, 9, 8, 10, 0, 0, time.UTC)

// maxEvents is far above what a run takes. It turns a busy loop into a failure.
const maxEvents = 500_000

// scheduler runs events in the order of true time, and those of one moment in the order that they were made.
type scheduler struct {
	now     time.Duration
	agenda  eventHeap
	count   int
	current *process
	stopped bool

	skew  time.Duration // of the wall clock
	jumps []jump
}

type event struct {
	at    time.Duration
	order int
	// node, unless nil, is where it happens: it waits while that is frozen, and dies with it.
	node *node
	fn   func()
}

type eventHeap []*event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(x any)   { *h = append(*h, x.(*event)) }

func (h eventHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].order < h[j].order)
}

func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (s *scheduler) after(d time.Duration, n *node, fn func()) {
	s.count++
	heap.Push(&s.agenda, &event{s.now + max(d, 0), s.count, n, fn})
}

func (w *world) runUntil(end time.Duration) {
	for !w.stopped && len(w.agenda) > 0 && w.agenda[0].at <= end {
		e := heap.Pop(&w.agenda).(*event)
		switch w.now = e.at; {
		case w.count > maxEvents:
			w.fail(ends, "the machines never come to rest")
		case e.node != nil && e.node.dead:
		case e.node != nil && e.node.frozen:
			e.node.overdue = append(e.node.overdue, e.fn)
		default:
			e.fn()
		}
	}
	w.now = end
}

// clock is the wall clock, which the nodes and the connector share.
func (s *scheduler) clock() time.Time { return epoch.Add(s.now + s.skew) }

// jump is a step of the wall clock, away from the reading from.
type jump struct {
	at   time.Duration
	from time.Time
}

// peak returns the latest that the wall clock has read since a true time.
func (s *scheduler) peak(since time.Duration) time.Time {
	latest := s.clock()
	for _, j := range s.jumps {
		if j.at >= since && j.from.After(latest) {
			latest = j.from
		}
	}
	return latest
}

var errDead = errors.New("the node is dead")

// process stands for a goroutine of a node. It is a coroutine, so it moves only when an event resumes it.
type process struct {
	node *node
	born time.Duration
	ctx  context.Context
	fn   func()
	// on is nil until it has started, and once it has ended.
	on *coroutine
	// resumed counts its waits, so that an event for an earlier one does nothing.
	resumed int
}

// spawn starts fn after a delay. The process is woken early once ctx ends.
func (n *node) spawn(ctx context.Context, delay time.Duration, fn func()) *process {
	p := &process{node: n, born: n.now, ctx: ctx, fn: fn}
	n.processes = append(n.processes, p)
	p.wakeIn(delay)
	return p
}

func (p *process) wakeIn(d time.Duration) {
	resumed := p.resumed
	p.node.after(d, p.node, func() {
		if p.resumed == resumed {
			p.resumed++
			p.resume()
		}
	})
}

// resume runs the process until it waits or ends.
func (p *process) resume() {
	n := p.node
	if p.fn != nil {
		p.on, p.fn = n.stock.coroutineFor(p.fn), nil
	}
	if p.on == nil {
		return
	}
	n.current = p
	if ended := p.on.resume(); ended {
		n.stock.idle, p.on = append(n.stock.idle, p.on), nil
		n.processes = slices.DeleteFunc(n.processes, func(other *process) bool { return other == p })
	}
}

// Wake lets the process go on.
func (p *process) Wake() { p.wakeIn(0) }

// Wait blocks until the process is woken.
func (p *process) Wait() error {
	if !p.node.dead {
		p.on.yield(false)
	}
	if p.node.dead {
		return errDead
	}
	return nil
}

// sleep blocks the running process for a time, or until its context ends.
func (s *scheduler) sleep(d time.Duration) error {
	s.current.wakeIn(d)
	return s.hang()
}

// hang blocks the running process until it is woken, or its context ends.
func (s *scheduler) hang() error {
	p := s.current
	if p.ctx.Err() == nil {
		if err := p.Wait(); err != nil {
			return err
		}
	}
	return context.Cause(p.ctx)
}
