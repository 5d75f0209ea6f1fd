package queue_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

// model is a keyed queue in plain slices.
type model struct {
	items map[queue.Lane][]string
	line  []queue.Lane // of all groups
	taken map[queue.Lane]bool
}

func (m *model) leave(l queue.Lane) {
	delete(m.taken, l)
	m.line = slices.DeleteFunc(m.line, func(other queue.Lane) bool { return other == l })
}

func (m *model) join(l queue.Lane) {
	if m.leave(l); len(m.items[l]) > 0 {
		m.line = append(m.line, l)
	}
}

func (m *model) next(group string) (queue.Lane, bool) {
	for _, l := range m.line {
		if l.Group == group && !m.taken[l] {
			return l, true
		}
	}
	return queue.Lane{}, false
}

func (m *model) item(l queue.Lane, i int) string {
	if i < len(m.items[l]) {
		return m.items[l][i]
	}
	return ""
}

// Groups and keys that are prefixes of each other, or look like stored numbers.
var (
	groups = []string{"a", "ab"}
	keys   = []string{"", "b", "b\x00", "b\x00" + step.Number(0), "\xff"}
)

type operation struct {
	Name string
	Lane queue.Lane
}

var operations = rapid.Custom(func(t *rapid.T) operation {
	names := []string{"push", "push", "push", "take", "take", "done", "done", "requeue", "park", "unpark", "set first", "drop second", "undone", "undone done"}
	return operation{rapid.SampledFrom(names).Draw(t, "name"), queue.Lane{Group: rapid.SampledFrom(groups).Draw(t, "group"), Key: rapid.SampledFrom(keys).Draw(t, "key")}}
})

// apply does one operation to both, and returns how they differed.
func apply(tx step.Tx, q *queue.Queue, m *model, op operation, item string) string {
	l, size := op.Lane, len(m.items[op.Lane])
	switch op.Name {
	case "push":
		q.Push(tx, l, []byte(item))
		if m.items[l] = append(m.items[l], item); size == 0 {
			m.join(l)
		}
	case "take":
		want, wantOK := m.next(l.Group)
		ready, waiting := slices.Contains(q.Ready(), l.Group), q.Waiting(tx, l.Group)
		got, first, ok := q.Take(tx, l.Group)
		if got != want || ok != wantOK || waiting != ok || (ok && !ready) || string(first) != m.item(want, 0) {
			return fmt.Sprintf("Take = %q, %q, %t (ready %t, waiting %t), want %q, %t", got, first, ok, ready, waiting, want, wantOK)
		}
		m.taken[want] = true
	case "done":
		q.Done(tx, l)
		m.items[l] = m.items[l][min(1, size):]
		m.join(l)
	case "requeue":
		q.Requeue(tx, l)
		m.join(l)
	case "park":
		q.Park(tx, l)
		m.leave(l)
	case "unpark":
		if q.Unpark(tx, l); !slices.Contains(m.line, l) {
			m.join(l)
		}
	case "set first":
		if q.SetFirst(tx, l, []byte(item)); size > 0 {
			m.items[l][0] = item
		}
	case "drop second":
		if q.DropSecond(tx, l); size > 1 {
			m.items[l] = slices.Delete(m.items[l], 1, 2)
		}
	case "undone done":
		undone(tx, func(tx step.Tx) { q.Done(tx, l) })
	case "undone":
		undone(tx, func(tx step.Tx) { q.Done(tx, l); q.Push(tx, l, []byte(item)); q.Requeue(tx, l) })
	}
	if first, second := string(q.First(tx, l)), string(q.Second(tx, l)); first != m.item(l, 0) || second != m.item(l, 1) {
		return fmt.Sprintf("lane %q starts %q, %q, want %q", l, first, second, m.items[l])
	}
	return ""
}

// walk visits every item, limit to a page, and calls between after each page.
func walk(t rapid.TB, q *queue.Queue, r step.Reader, limit int, visit func(queue.Entry), between func()) {
	call := step.Call{}
	for call.Limit = limit; ; between() {
		page, err := queue.Paged(q, r, call, func(e queue.Entry) (*bool, error) { visit(e); return new(true), nil })
		if err != nil {
			t.Fatal(err)
		}
		if call.After = string(page.Next); call.After == "" {
			return
		}
	}
}

func TestQueueFollowsItsModel(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		var q *queue.Queue
		m, count := &model{items: map[queue.Lane][]string{}}, 0
		h := newHost(t, func(tx step.Tx) {
			q, m.taken = queue.New("q"), map[queue.Lane]bool{}
			q.Start(tx)
		}, nil)
		frame := func(rt *rapid.T) {
			var fault string
			ops := rapid.SliceOfN(operations, 1, 12).Draw(rt, "frame")
			h.do(func(tx step.Tx) {
				for i := 0; i < len(ops) && fault == ""; i++ {
					count++
					fault = apply(tx, q, m, ops[i], fmt.Sprint("item", count))
				}
			})
			if fault != "" {
				rt.Fatal(fault)
			}
		}
		rt.Repeat(map[string]func(*rapid.T){"frame": frame, "another frame": frame, "restart": func(*rapid.T) { h.Restart() }, "": func(rt *rapid.T) {
			sizes, want, got := map[string]int{}, map[string]string{}, map[string]string{}
			for l, items := range m.items {
				for i, item := range items {
					sizes[l.Group]++
					want[item] = fmt.Sprint(l, i == 0)
				}
			}
			walk(rt, q, h.reader(), 5, func(e queue.Entry) { got[string(e.Item)] += fmt.Sprint(e.Lane, e.First) }, func() {})
			if counted := maps.Collect(q.Groups(h.reader())); !maps.Equal(got, want) || !maps.Equal(counted, sizes) {
				rt.Fatalf("it holds %q and counts %v, want %q and %v", got, counted, want, sizes)
			}
			for _, group := range groups {
				line := slices.DeleteFunc(slices.Clone(m.line), func(l queue.Lane) bool { return l.Group != group })
				if got := slices.Collect(q.Line(h.reader(), group)); !slices.Equal(got, line) || q.Len(h.reader(), group) != sizes[group] {
					rt.Fatalf("the line of %s is %q, want %q", group, got, line)
				}
			}
		}})
		h.do(func(tx step.Tx) {
			for l, items := range m.items {
				for range items {
					q.Done(tx, l)
				}
			}
		})
		if state := h.State(record.Dispatch); len(state) > len(groups) {
			rt.Fatalf("an empty queue holds %q", state)
		}
	})
}

func TestPagedMissesNoItemThatMovesUp(t *testing.T) {
	q, l := queue.New("q"), queue.Lane{Group: "a", Key: "k"}
	h := newHost(t, func(tx step.Tx) {
		for i := range 9 {
			q.Push(tx, l, fmt.Append(nil, "secret", i))
		}
	}, nil)
	var entries []queue.Entry
	walk(t, q, h.reader(), 1, func(e queue.Entry) { entries = append(entries, e) }, func() {
		h.do(func(tx step.Tx) {
			q.Replace(tx, entries[len(entries)-1], []byte("blank"))
			if len(entries) == 1 {
				q.Done(tx, l)
				q.Done(tx, l)
			}
		})
	})
	var left []string
	walk(t, q, h.reader(), 0, func(e queue.Entry) { left = append(left, string(e.Item)) }, func() {})
	if want := slices.Repeat([]string{"blank"}, 7); !slices.Equal(left, want) {
		t.Errorf("the queue holds %q, want %q", left, want)
	}
}

// counter counts the rows that are read.
type counter struct {
	step.Reader
	rows int
}

func (c *counter) Get(key string) []byte { c.rows++; return c.Reader.Get(key) }

func (c *counter) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for key, value := range c.Reader.Scan(lo, hi, order) {
			if c.rows++; !yield(key, value) {
				return
			}
		}
	}
}

func TestRestartReadsNoBacklog(t *testing.T) {
	q := queue.New("q")
	h := newHost(t, func(tx step.Tx) {
		for i := range 5000 {
			q.Push(tx, queue.Lane{Group: "a", Key: fmt.Sprint(i)}, []byte("x"))
		}
		q.Done(tx, queue.Lane{Group: "a", Key: "0"})
	}, nil)
	q, r := queue.New("q"), &counter{Reader: h.reader()}
	q.Start(r)
	if l, _, _ := q.Take(r, "a"); l.Key != "1" || r.rows > 10 {
		t.Errorf("took %q after reading %d rows", l, r.rows)
	}
}

// BenchmarkBusyLane fills and empties one lane in frame after frame, which piles up old versions of its row.
func BenchmarkBusyLane(b *testing.B) {
	q, l := queue.New("q"), queue.Lane{Group: "a", Key: "k"}
	h := newHost(b, func(step.Tx) {}, nil)
	for b.Loop() {
		h.do(func(tx step.Tx) { q.Push(tx, l, []byte("x")) })
		h.do(func(tx step.Tx) { q.Take(tx, "a"); q.Done(tx, l) })
	}
}
