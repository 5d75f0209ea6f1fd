package commit

import (
	"container/heap"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// timers holds a machine's wakes, earliest first, and those of one moment in the order that they were set.
type timers struct {
	byKey map[string]*timer
	heap  timerHeap
	count uint64
}

type timer struct {
	key   string
	at    time.Time
	order uint64
	fn    step.Step
	index int
}

func (t *timers) Wake(key string, at time.Time, fn step.Step) {
	t.Unwake(key)
	t.count++
	entry := &timer{key: key, at: at, order: t.count, fn: fn}
	t.byKey[key] = entry
	heap.Push(&t.heap, entry)
}

func (t *timers) Unwake(key string) {
	if entry := t.byKey[key]; entry != nil {
		delete(t.byKey, key)
		heap.Remove(&t.heap, entry.index)
	}
}

// hasten makes the wakes whose keys start with prefix due at a time.
func (t *timers) hasten(prefix string, at time.Time) {
	for _, entry := range t.heap {
		if strings.HasPrefix(entry.key, prefix) {
			entry.at = at
		}
	}
	heap.Init(&t.heap)
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].at.Equal(h[j].at) {
		return h[i].order < h[j].order
	}
	return h[i].at.Before(h[j].at)
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	entry := x.(*timer)
	entry.index = len(*h)
	*h = append(*h, entry)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	entry := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return entry
}
