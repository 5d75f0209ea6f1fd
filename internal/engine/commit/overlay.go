package commit

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// overlay is the state as a frame under construction sees it: its own writes over the store.
type overlay struct {
	base   step.Reader
	index  map[string]int // into writes
	writes []write
	ranges []keyRange // applied before writes
	undo   []undone
	size   int
	// removed counts deletions, over all frames.
	removed uint64
}

func newOverlay(base step.Reader) overlay { return overlay{base: base, index: map[string]int{}} }

type write struct {
	key   string
	value []byte // nil deletes
	// inserted means that the key was absent before this frame.
	inserted bool
}

// void reports whether the key came and went within the frame.
func (w write) void() bool { return w.inserted && w.value == nil }

type keyRange struct{ lo, hi string }

func (r keyRange) has(key string) bool { return key >= r.lo && (r.hi == "" || key < r.hi) }

// undone is the value that a write replaced in this frame.
type undone struct {
	at    int
	value []byte
}

type overlayMark struct{ writes, ranges, undo, size int }

func (o *overlay) Get(key string) []byte {
	if i, ok := o.index[key]; ok {
		return o.writes[i].value
	}
	if o.cleared(key) {
		return nil
	}
	return o.base.Get(key)
}

func (o *overlay) cleared(key string) bool {
	return slices.ContainsFunc(o.ranges, func(r keyRange) bool { return r.has(key) })
}

func (o *overlay) Set(key string, value []byte) {
	if len(value) == 0 {
		panic("a stored value must not be empty")
	}
	o.put(key, value)
}

func (o *overlay) Insert(key string, value []byte) {
	before := len(o.writes)
	o.Set(key, value)
	if len(o.writes) > before { // else this frame deleted it, and the store may have it
		o.writes[before].inserted = true
	}
}

func (o *overlay) Delete(key string) {
	o.removed++
	o.put(key, nil)
}

// rowsInRange is how many deletions a range counts as. Machines delete shorter runs row by row.
const rowsInRange = 32

func (o *overlay) put(key string, value []byte) {
	if i, ok := o.index[key]; ok {
		o.undo = append(o.undo, undone{i, o.writes[i].value})
		o.size += len(value) - len(o.writes[i].value)
		o.writes[i].value = value
		return
	}
	o.index[key] = len(o.writes)
	o.writes = append(o.writes, write{key: key, value: value})
	o.size += len(key) + len(value)
}

func (o *overlay) DeleteRange(lo, hi string) {
	if hi != "" && lo >= hi {
		return
	}
	r := keyRange{lo, hi}
	o.ranges = append(o.ranges, r)
	o.removed += rowsInRange
	for _, w := range o.writes {
		if r.has(w.key) {
			o.put(w.key, nil)
		}
	}
}

func (o *overlay) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		compare := strings.Compare
		if order == step.Descending {
			compare = func(a, b string) int { return strings.Compare(b, a) }
		}
		var own []write
		for _, w := range o.writes {
			if (keyRange{lo, hi}).has(w.key) {
				own = append(own, w)
			}
		}
		slices.SortFunc(own, func(a, b write) int { return compare(a.key, b.key) })
		before := overlay{ranges: o.ranges}

		for key, value := range o.base.Scan(lo, hi, order) {
			hidden := before.cleared(key)
			for ; len(own) > 0 && compare(own[0].key, key) <= 0; own = own[1:] {
				hidden = hidden || own[0].key == key
				if own[0].value != nil && !yield(own[0].key, own[0].value) {
					return
				}
			}
			if !hidden && !yield(key, value) {
				return
			}
		}
		for _, w := range own {
			if w.value != nil && !yield(w.key, w.value) {
				return
			}
		}
	}
}

func (o *overlay) mark() overlayMark {
	return overlayMark{len(o.writes), len(o.ranges), len(o.undo), o.size}
}

func (o *overlay) rollback(to overlayMark) {
	for _, u := range slices.Backward(o.undo[to.undo:]) {
		o.writes[u.at].value = u.value
	}
	for _, w := range o.writes[to.writes:] {
		delete(o.index, w.key)
	}
	o.writes, o.ranges, o.undo, o.size = o.writes[:to.writes], o.ranges[:to.ranges], o.undo[:to.undo], to.size
}

// appendChanges adds the changes to dst, in the form of a frame's.
func (o *overlay) appendChanges(dst []byte) []byte {
	for _, r := range o.ranges {
		dst = AppendChange(dst, DeleteRange, r.lo, []byte(r.hi))
	}
	for _, w := range o.writes {
		switch {
		case w.void():
		case w.value == nil:
			dst = AppendChange(dst, Delete, w.key, nil)
		default:
			dst = AppendChange(dst, Set, w.key, w.value)
		}
	}
	return dst
}

// changesOf is the reverse of appendChanges.
func changesOf(f *Frame) (*overlay, error) {
	o := newOverlay(nil)
	return &o, f.EachChange(func(op ChangeOp, key, value []byte) error {
		switch op {
		case Set:
			o.put(string(key), bytes.Clone(value))
		case Delete:
			o.Delete(string(key))
		default:
			o.DeleteRange(string(key), string(value))
		}
		return nil
	})
}

// reset forgets the changes.
func (o *overlay) reset() {
	clear(o.index)
	clear(o.writes)
	clear(o.undo)
	o.writes, o.ranges, o.undo, o.size = o.writes[:0], nil, o.undo[:0], 0
}
