package queue

import (
	"iter"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// A group's common line has the group's name. A party's line adds this byte and the party's name.
const partySeparator = "\x01"

func lineName(group, party string) string {
	if party == "" {
		return group
	}
	return group + partySeparator + party
}

// turns is the order in which a group's lines are served.
type turns struct {
	lines []string
	// served means that the first line has had its turn. It goes to the back only when the
	// next lane is wanted, so that a line which has just come to have work goes before it.
	served bool
}

// join puts a lane at the end of its line, and saves it.
func (q *Queue) join(tx step.Tx, l Lane, row laneRow) {
	q.leave(tx, l, row)
	line := lineName(l.Group, row.party)
	counts := parseGroup(tx.Get(q.groupKey(line)))
	counts.places++
	q.saveGroup(tx, line, counts)
	row.place = counts.places
	tx.Insert(q.placeKey(line, row.place), append([]byte{0}, l.Key...))
	q.saveLane(tx, l, row)
	q.list(line)
}

func (q *Queue) leave(tx step.Tx, l Lane, row laneRow) {
	if row.place != 0 {
		tx.Delete(q.placeKey(lineName(l.Group, row.party), row.place))
	}
}

// list notes that a line may have a lane to take.
func (q *Queue) list(line string) {
	if q.listed[line] {
		return
	}
	line = strings.Clone(line)
	group, _, _ := strings.Cut(line, partySeparator)
	if q.turns[group] == nil {
		q.turns[group] = new(turns)
		q.ready = append(q.ready, group)
	}
	q.listed[line] = true
	q.turns[group].lines = append(q.turns[group].lines, line)
}

// Start finds the lines that have work.
func (q *Queue) Start(r step.Reader) {
	for group := range q.Groups(r) {
		q.list(group)
		for party := range step.Under(r, q.groupKey(group+partySeparator)) {
			q.list(lineName(group, party))
		}
	}
}

// Ready returns the groups that may have a lane to take.
func (q *Queue) Ready() []string { return slices.Clone(q.ready) }

// Waiting reports whether the group has a lane in line that was not taken.
func (q *Queue) Waiting(r step.Reader, group string) bool {
	_, _, ok := q.next(r, group)
	return ok
}

// Peek returns what Take would, and takes nothing.
func (q *Queue) Peek(r step.Reader, group string) (Lane, []byte, bool) {
	lane, _, ok := q.nextInTurn(r, group)
	if !ok {
		return Lane{}, nil, false
	}
	return lane, q.First(r, lane), true
}

// Take returns the next lane of the line whose turn it is, and its first item.
// It is not undone by a rollback, so it belongs in Pump.
func (q *Queue) Take(r step.Reader, group string) (Lane, []byte, bool) {
	lane, place, ok := q.nextInTurn(r, group)
	if !ok {
		return Lane{}, nil, false
	}
	order := q.turns[group]
	q.taken[order.lines[0]] = place
	order.served = true
	return lane, q.First(r, lane), true
}

func (q *Queue) nextInTurn(r step.Reader, group string) (lane Lane, place uint64, ok bool) {
	if order := q.turns[group]; order != nil && order.served {
		order.served = false
		if len(order.lines) > 1 {
			order.lines = append(order.lines[1:], order.lines[0])
		}
	}
	return q.next(r, group)
}

// next returns the front of the group's first line, and forgets the lines before it that have nothing to take.
func (q *Queue) next(r step.Reader, group string) (lane Lane, place uint64, ok bool) {
	order := q.turns[group]
	if order == nil {
		return Lane{}, 0, false
	}
	for len(order.lines) > 0 {
		if place, key, ok := q.front(r, order.lines[0]); ok {
			return Lane{group, key}, place, true
		}
		delete(q.listed, order.lines[0])
		order.lines, order.served = order.lines[1:], false
	}
	delete(q.turns, group)
	q.ready = slices.DeleteFunc(q.ready, func(g string) bool { return g == group })
	return Lane{}, 0, false
}

// front returns the first place of a line that was not taken, and the key of the lane in it.
func (q *Queue) front(r step.Reader, line string) (place uint64, key string, ok bool) {
	place, last := q.taken[line]+1, parseGroup(r.Get(q.groupKey(line))).places
	if place > last {
		return 0, "", false
	}
	if value := r.Get(q.placeKey(line, place)); value != nil {
		return place, string(value[1:]), true
	}
	// A hole: the first take after a restart, or a lane that left the line.
	for at, value := range r.Scan(q.placeKey(line, place), q.placeKey(line, last+1), step.Ascending) {
		place = step.ParseNumber(at[len(at)-8:])
		q.taken[line] = place - 1
		return place, string(value[1:]), true
	}
	q.taken[line] = last
	return 0, "", false
}

// Line visits the lanes in a group's common line from the front, taken ones included.
func (q *Queue) Line(r step.Reader, group string) iter.Seq[Lane] {
	return func(yield func(Lane) bool) {
		for _, value := range step.Under(r, q.prefix+"p"+group+"\x00") {
			if !yield(Lane{group, string(value[1:])}) {
				return
			}
		}
	}
}
