package outbox

import (
	"bytes"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	reviewKey = "review"
	// restPerRow spaces the passes that only look for expiry, so that they take a fixed share of the time however long the backlog is.
	restPerRow = 2 * time.Millisecond
	// A page of reviewRows holds the outbox up for some milliseconds, since the rows of a long backlog are read from disk.
	reviewRows = 64
	// Past shortBacklog rows the review takes little from live work: if calls were made since the page
	// before, the next waits restPerCall for each of them, within the two bounds.
	shortBacklog                           = 512
	restPerCall, shortestRest, longestRest = 5 * time.Millisecond, 100 * time.Millisecond, time.Second
)

// review puts every delivery that is under way to [machine.check], a page a
// frame. Pump does the same to each before its call, so nothing waits for the
// review: it is there for the deliveries that Pump doesn't come to, because
// their account is paused, absent or removed, or their time hasn't come.
//
// A pass runs after a start, a reload, a denial and a takeover, and when a delivery may have expired.
type review struct {
	running bool
	// due is when the next pass should start, or zero; expiry is the earliest that this pass has seen.
	due, expiry millis
	// rested is the earliest start of a pass that only looks for expiry.
	rested millis
	// The pass goes through the lanes and then the index; after is its place in the one that it has reached.
	inIndex bool
	after   string
	visited int
	// effects is the machine's count of them at the last page.
	effects uint64
}

// reviewBy asks for a pass that starts no later than when, unless that is zero.
func (m *machine) reviewBy(tx step.Tx, when millis) {
	if v := &m.review; when != 0 && (v.due == 0 || when < v.due) {
		v.due = when
		if !v.running {
			tx.Wake(reviewKey, when.time(), m.reviewPage)
		}
	}
}

// watchExpiry asks for a pass when a delivery expires, or as soon after as the review has rested.
func (m *machine) watchExpiry(tx step.Tx, expiry millis) {
	switch v := &m.review; {
	case expiry == 0:
	case !v.running:
		m.reviewBy(tx, max(expiry, v.rested))
	case v.expiry == 0 || expiry < v.expiry:
		v.expiry = expiry
	}
}

func (m *machine) reviewPage(tx step.Tx) (err error) {
	v := &m.review
	if tx.Draining() {
		return nil
	}
	if !v.running {
		*v = review{running: true, effects: m.effects}
	}
	var page step.Page
	if call := (step.Call{After: v.after, OpRequest: schemas.OpRequest{Limit: reviewRows}}); v.inIndex {
		page, err = step.Paged(tx, call, indexPrefix, func(id string, status []byte) (*struct{}, error) {
			v.visited++
			if schemas.DeliveryStatus(status).Ended() {
				return nil, nil
			}
			return &struct{}{}, m.reviewOutOfLane(tx, id)
		})
	} else {
		page, err = queue.Paged(m.lanes, tx, call, func(e queue.Entry) (*struct{}, error) {
			v.visited++
			id, _ := parseItem(e.Item)
			return &struct{}{}, m.isolate(tx, id, e.Lane, func(tx step.Tx) error { return m.reviewEntry(tx, e) })
		})
	}
	v.after = string(page.Next)
	if v.after != "" || !v.inIndex {
		v.inIndex = v.inIndex || v.after == ""
		next := tx.Now()
		if calls := m.effects - v.effects; v.visited > shortBacklog && calls > 0 {
			next = next.Add(min(max(time.Duration(calls)*restPerCall, shortestRest), longestRest))
		}
		v.effects = m.effects
		tx.Wake(reviewKey, next, m.reviewPage)
		return err
	}

	due := v.due
	v.running, v.due, v.rested = false, 0, notBefore(tx.Now().Add(time.Duration(v.visited)*restPerRow))
	m.watchExpiry(tx, v.expiry)
	m.reviewBy(tx, due)
	return err
}

func (m *machine) reviewOutOfLane(tx step.Tx, id string) error {
	if !parseBody(tx.Get(bodyPrefix+id), new(body)) { // it has no account to be counted under, and holds up no lane
		return nil
	}
	return m.isolate(tx, id, queue.Lane{}, func(tx step.Tx) error {
		d, err := read(tx, id)
		if err != nil || d.InLane || (d.Reason == schemas.ReasonHeldByHook && !m.silenced(tx, d)) {
			return err
		}
		return m.reviewRow(tx, d)
	})
}

func (m *machine) reviewEntry(tx step.Tx, e queue.Entry) error {
	id, ticket := parseItem(e.Item)
	d, err := read(tx, id)
	if err == nil && d.holds(ticket) {
		err = m.reviewRow(tx, d)
	}
	// A dead item can leave only from the front. If it has, the next is visited as the first.
	if err == nil && e.First && !d.holds(ticket) && bytes.Equal(m.lanes.First(tx, e.Lane), e.Item) {
		m.lanes.Done(tx, e.Lane)
	}
	return err
}

func (m *machine) reviewRow(tx step.Tx, d *delivery) error {
	a := m.account(tx, d.group())
	if m.flights[d.id] == nil {
		if _, err := m.check(tx, a, d); err != nil {
			return err
		}
	}
	if expiry := d.expiry(a.settings); expiry != 0 && !a.removed {
		// One that is past its expiry and still here is in flight or being reconciled.
		m.watchExpiry(tx, max(expiry, toMillis(tx.Now().Add(time.Second))))
	}
	return nil
}
