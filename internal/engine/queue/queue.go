// Package queue holds the durable structures that the machines share: the
// keyed queue, the schedule, the expiring set, the feeds, and the gate for peers that are away.
package queue

import (
	"iter"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Queue is a durable keyed queue. The items of one lane come in order, one at
// a time; the lanes of a group take their places in a line, so that none
// starves another. A group may have a line for each party, and those lines take
// turns. Backlog and lines live in the state: memory holds a few numbers a line.
//
// Taking a lane writes nothing: it keeps its place until Done, Requeue or Park.
// So after a restart the lanes that were taken come first again, and no
// operation costs more for a longer queue.
type Queue struct {
	prefix string
	taken  map[string]uint64 // by line, the last place that was taken
	ready  []string          // the groups that may have a lane to take
	turns  map[string]*turns // by group, for those in ready
	listed map[string]bool   // the lines in turns
}

// Lane names one ordered run of items. Group holds neither the byte 0 nor the byte 1.
type Lane struct{ Group, Key string }

// New returns the queue stored under prefix, which no other key of the stage may start with.
func New(prefix string) *Queue {
	return &Queue{prefix: prefix, taken: map[string]uint64{}, turns: map[string]*turns{}, listed: map[string]bool{}}
}

// groupRow counts a group's items, and the places that its common line has given out.
// A party's line has such a row too, which counts only places. In the first format a third number follows, which nothing needs.
type groupRow struct{ places, items uint64 }

// laneRow numbers a lane's items. Each has a key of its own, so that its bytes reach the log once however the lane moves.
type laneRow struct {
	place      uint64 // 0 while parked
	head, tail uint64 // the first item, and the one to come
	party      string // whose line it waits in, or empty for the common one
}

func (q *Queue) groupKey(group string) string { return q.prefix + "g" + group }
func (q *Queue) laneKey(l Lane) string        { return q.prefix + "l" + l.Group + "\x00" + l.Key }

func (q *Queue) placeKey(line string, place uint64) string {
	return q.prefix + "p" + line + "\x00" + step.Number(place)
}

func (q *Queue) itemKey(l Lane, n uint64) string {
	return q.prefix + "i" + l.Group + "\x00" + l.Key + "\x00" + step.Number(n)
}

func parseGroup(data []byte) groupRow {
	in := codec.Reader{Rest: data}
	return groupRow{in.Uint(), in.Uint()}
}

func (q *Queue) saveGroup(tx step.Tx, group string, row groupRow) {
	tx.Set(q.groupKey(group), codec.AppendUints(make([]byte, 0, 16), row.places, row.items))
}

// lane returns a lane's row, and whether it has items.
func (q *Queue) lane(r step.Reader, l Lane) (laneRow, bool) { return parseLane(r.Get(q.laneKey(l))) }

func parseLane(data []byte) (laneRow, bool) {
	in := codec.Reader{Rest: data}
	row := laneRow{place: in.Uint(), head: in.Uint(), tail: in.Uint()}
	row.party = string(in.Rest)
	return row, in.Err == nil
}

func (q *Queue) saveLane(tx step.Tx, l Lane, row laneRow) {
	tx.Set(q.laneKey(l), append(codec.AppendUints(make([]byte, 0, 16+len(row.party)), row.place, row.head, row.tail), row.party...))
}

// count changes the number of a group's items.
func (q *Queue) count(tx step.Tx, group string, items int) {
	row := parseGroup(tx.Get(q.groupKey(group)))
	row.items += uint64(items)
	q.saveGroup(tx, group, row)
}

// Groups visits each group that has items, with their number.
func (q *Queue) Groups(r step.Reader) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for group, value := range step.Under(r, q.groupKey("")) {
			if n := parseGroup(value).items; n > 0 && !yield(group, int(n)) {
				return
			}
		}
	}
}

// Len returns the number of items in a group, taken or not.
func (q *Queue) Len(r step.Reader, group string) int {
	return int(parseGroup(r.Get(q.groupKey(group))).items)
}

// Push adds an item, which must not be empty, to the end of a lane.
func (q *Queue) Push(tx step.Tx, l Lane, item []byte) { q.PushFor(tx, "", l, item) }

// PushFor is Push for a party, whose name holds no zero byte. A lane that was
// empty joins that party's line, and stays with it until it is empty again.
func (q *Queue) PushFor(tx step.Tx, party string, l Lane, item []byte) {
	q.count(tx, l.Group, 1)
	row, ok := q.lane(tx, l)
	tx.Insert(q.itemKey(l, row.tail), item)
	row.tail++
	if ok {
		q.saveLane(tx, l, row)
	} else {
		row.party = party
		q.join(tx, l, row)
	}
}

// First returns a lane's first item, or nil if the lane is empty.
func (q *Queue) First(r step.Reader, l Lane) []byte { return q.item(r, l, 0) }

// Second returns the item behind a lane's first, or nil.
func (q *Queue) Second(r step.Reader, l Lane) []byte { return q.item(r, l, 1) }

func (q *Queue) item(r step.Reader, l Lane, n uint64) []byte {
	if row, _ := q.lane(r, l); row.head+n < row.tail {
		return r.Get(q.itemKey(l, row.head+n))
	}
	return nil
}

// SetFirst rewrites a lane's first item.
func (q *Queue) SetFirst(tx step.Tx, l Lane, item []byte) {
	if row, ok := q.lane(tx, l); ok {
		tx.Set(q.itemKey(l, row.head), item)
	}
}

// DropSecond removes the item behind a lane's first.
func (q *Queue) DropSecond(tx step.Tx, l Lane) {
	if row, _ := q.lane(tx, l); row.head+1 < row.tail {
		q.count(tx, l.Group, -1)
		first := q.itemKey(l, row.head)
		row.head++
		tx.Set(q.itemKey(l, row.head), tx.Get(first))
		tx.Delete(first)
		q.saveLane(tx, l, row)
	}
}

// Done removes a lane's first item, taken, parked or neither. If more follow, the lane joins the end of the line.
func (q *Queue) Done(tx step.Tx, l Lane) {
	key := q.laneKey(l)
	row, ok := parseLane(tx.Get(key))
	if !ok {
		return
	}
	tx.Delete(q.itemKey(l, row.head))
	q.count(tx, l.Group, -1)
	if row.head++; row.head < row.tail {
		q.join(tx, l, row)
		return
	}
	q.leave(tx, l, row)
	tx.Delete(key)
}

// Requeue sends a taken or parked lane to the end of the line, with its first item.
func (q *Queue) Requeue(tx step.Tx, l Lane) {
	if row, ok := q.lane(tx, l); ok {
		q.join(tx, l, row)
	}
}

// Park takes a lane out of the line until Unpark, Requeue or Done.
func (q *Queue) Park(tx step.Tx, l Lane) {
	if row, ok := q.lane(tx, l); ok {
		q.leave(tx, l, row)
		row.place = 0
		q.saveLane(tx, l, row)
	}
}

// Unpark is Requeue for a lane that is parked, and does nothing to any other.
func (q *Queue) Unpark(tx step.Tx, l Lane) {
	if row, ok := q.lane(tx, l); ok && row.place == 0 {
		q.join(tx, l, row)
	}
}

// Entry is an item found by [Paged] or Entries.
type Entry struct {
	Lane Lane
	// Item is valid only during the visit.
	Item []byte
	// First is true for the first item of its lane, which may be taken.
	First bool
	key   string
}

// Paged makes a call's page from all the items of a queue, lane by lane and in order, as [step.Paged]
// does from keys. An item that DropSecond moves between two pages may be visited twice, but is never missed.
func Paged[T any](q *Queue, r step.Reader, call step.Call, visit func(Entry) (*T, error)) (step.Page, error) {
	prefix := q.prefix + "i"
	return step.Paged(r, call, prefix, func(key string, value []byte) (*T, error) {
		group, rest, _ := strings.Cut(key, "\x00")
		l, n := Lane{group, rest[:len(rest)-9]}, step.ParseNumber(rest[len(rest)-8:])
		row, ok := q.lane(r, l)
		if !ok || n < row.head { // an earlier visit has removed it
			return nil, nil
		}
		return visit(Entry{Lane: l, Item: value, First: n == row.head, key: prefix + key})
	})
}

// Entries visits the items of one lane, in order.
func (q *Queue) Entries(r step.Reader, l Lane) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		row, _ := q.lane(r, l)
		for n := row.head; n < row.tail; n++ {
			key := q.itemKey(l, n)
			if !yield(Entry{Lane: l, Item: r.Get(key), First: n == row.head, key: key}) {
				return
			}
		}
	}
}

// Replace rewrites the item of an entry.
func (q *Queue) Replace(tx step.Tx, e Entry, item []byte) { tx.Set(e.key, item) }

// Items visits every item of the queue, after its key. Each is valid only during its visit.
func (q *Queue) Items(r step.Reader) iter.Seq2[string, []byte] { return step.Under(r, q.prefix+"i") }
