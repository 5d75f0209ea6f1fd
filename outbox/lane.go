package outbox

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// takesPerPump bounds one account's share of a frame, for when its deliveries end without a call.
const takesPerPump = 1024

func (m *machine) Pump(tx step.Tx) (err error) {
	current := m.env.Roster.Load()
	reloaded := current != m.roster
	if reloaded {
		m.roster = current
		m.reviewBy(tx, toMillis(tx.Now()))
	}
	if data := tx.Get(pauseKey); !bytes.Equal(data, m.pauseData) {
		m.pauses, err = loadRules(tx, pauseKey)
		if err != nil {
			return err
		}
		m.pauseData = data
	}
	if tx.Draining() {
		m.drain(tx)
		return nil
	}
	m.pumpHooks(tx, reloaded)
	for _, group := range m.lanes.Ready() {
		a := m.account(tx, group)
		if err := m.serve(tx, a); err != nil {
			return err
		}
		a.storeOutage(tx)
	}
	m.pumpTypists(tx)
	return nil
}

// The newest freshRows rows stay decoded, since they are the next to be sent unless there is a backlog.
// Those over freshBytes don't, which bounds the memory.
const freshRows, freshBytes = 2048, 2048

// keepFresh caches a new row.
func (m *machine) keepFresh(d *delivery) {
	if d.Payload.Size()+len(d.Context) <= freshBytes {
		m.rows[d.id], m.fresh = d, append(m.fresh, d.id)
	}
	for ; len(m.fresh) > freshRows; m.fresh = m.fresh[1:] {
		if m.flights[m.fresh[0]] == nil {
			delete(m.rows, m.fresh[0])
		}
	}
}

// drain lets the calls that can make something visible end, and gives up the rest: the next start repeats them.
func (m *machine) drain(tx step.Tx) {
	if !m.drained {
		m.drained = true
		for _, f := range m.flights {
			if f.work == prepare || f.work == reconcile || f.work == uploadFile {
				tx.Cancel(f.key)
				m.release(tx, f)
			}
		}
		m.stopTypists(tx)
	}
	m.pumpTypists(tx)
}

// serve starts as many of an account's lanes as its limits allow.
func (m *machine) serve(tx step.Tx, a *account) error {
	if a.removed || m.pauses.on(a.channel, a.name) {
		return nil
	}
	for n := range takesPerPump {
		// The peer is asked only when there is work. Once it has agreed, asking again starts no ping.
		if !a.free(tx) || (n == 0 && !m.lanes.Waiting(tx, a.group)) || !a.ready(tx) {
			return nil
		}
		lane, item, ok := m.lanes.Take(tx, a.group)
		if !ok {
			return nil
		}
		id, ticket := parseItem(item)
		err := m.isolate(tx, id, lane, func(tx step.Tx) error {
			d, err := m.cached(tx, id)
			if err != nil {
				return err
			}
			if !d.holds(ticket) {
				m.lanes.Done(tx, lane)
				return nil
			}
			d.front = true
			return m.advance(tx, a, d)
		})
		if err != nil {
			return err
		}
	}
	tx.Wake("pump", tx.Now(), step.PumpAgain)
	return nil
}

// advance takes the next step of the delivery at the front of a taken lane. It
// leaves the lane with a flight, parked, back in the line, or done.
func (m *machine) advance(tx step.Tx, a *account, d *delivery) error {
	stopped, err := m.check(tx, a, d)
	if stopped || err != nil {
		return err
	}
	d.Boot = m.boot
	if d.reportSettlesDoubt() {
		return m.settleInLane(tx, a, d)
	}
	if d.Doubt != nil {
		if w, ok := d.callForDoubt(a, tx.Now()); ok {
			return m.call(tx, a, d, w)
		}
		return m.park(tx, a, d)
	}
	if d.drafting() && !previews(a) {
		d.Preview.Off = true
	}
	if d.idle(a) {
		return m.proceed(tx, a, d)
	}
	if d.Parts == 0 && !d.discarded() {
		ready, err := m.prepare(tx, a, d)
		if !ready {
			return err
		}
	}
	return m.call(tx, a, d, d.nextWork(a))
}

// check applies what holds whether or not the connector is there: removal,
// admission, a crash's open attempt, erasure, a takeover and expiry. It reports whether
// that stopped the delivery, which must have no flight.
func (m *machine) check(tx step.Tx, a *account, d *delivery) (stopped bool, err error) {
	interrupted := d.interrupt(tx.Now())
	if a.removed {
		if d.Status != schemas.Held {
			d.Boot = 0
			m.setStatus(tx, d, schemas.Held, schemas.ReasonAccountRemoved)
		}
		return true, nil
	}
	if why := m.admit(tx, a, channel.Recovery, d); why != nil {
		return true, m.reject(tx, a, d, why)
	}
	switch {
	case d.Erased && !d.complete():
		return true, m.end(tx, a, d, schemas.Cancelled, schemas.ReasonErased)
	case m.silenced(tx, d):
		return m.dropSilenced(tx, a, d)
	case interrupted:
		return true, m.planForDoubt(tx, a, d)
	case d.expired(a, tx.Now()) && (!d.reconcilable(a) || !d.InLane):
		return true, m.giveUp(tx, a, d, schemas.ReasonExpired)
	case d.Status == schemas.Held:
		m.setStatus(tx, d, schemas.Queued, "")
	}
	return false, nil
}

// idle reports whether the delivery has no call to make, for good or until its run writes more.
func (d *delivery) idle(a *account) bool {
	if d.drafting() {
		return d.Preview.Off || d.Preview.Shown == d.Preview.Revision
	}
	return d.complete() && !d.hasPreviewToDelete(a)
}

// proceed follows a step that left no doubt and no wait.
func (m *machine) proceed(tx step.Tx, a *account, d *delivery) error {
	switch {
	case !d.idle(a):
		m.requeue(tx, d)
	case d.drafting() && d.Erased: // its run's text is no longer taken, so nothing else would end it
		return m.end(tx, a, d, schemas.Cancelled, schemas.ReasonErased)
	case d.drafting():
		m.leaveLane(tx, d)
		m.save(tx, d)
	default:
		return m.finish(tx, a, d)
	}
	return nil
}

func (d *delivery) item() []byte {
	return append(binary.AppendUvarint(make([]byte, 0, 2+len(d.id)), d.Ticket), d.id...)
}

func parseItem(item []byte) (id string, ticket uint64) {
	ticket, n := binary.Uvarint(item)
	return string(item[max(n, 0):]), ticket
}

// holds reports whether d, which may be nil, is in its lane under that ticket.
func (d *delivery) holds(ticket uint64) bool { return d != nil && d.InLane && d.Ticket == ticket }

// join puts a delivery at the end of its lane.
func (m *machine) join(tx step.Tx, d *delivery) {
	d.Ticket, d.InLane, d.Due = d.Ticket+1, true, toMillis(tx.Now())
	m.lanes.Push(tx, d.lane(), d.item())
	feedSent(tx, d)
}

// rejoin is join for a delivery that had stopped: it gets a fresh expiry and retries, and is admitted anew.
func (m *machine) rejoin(tx step.Tx, a *account, d *delivery) {
	d.Status, d.Reason, d.Hook, d.Retries, d.Boot, d.Fresh = schemas.Queued, "", "", 0, 0, toMillis(tx.Now())
	if d.Doubt == nil {
		d.Code, d.Error = "", ""
	}
	if d.Until > d.Fresh {
		d.Expires = d.Until
	}
	m.watchExpiry(tx, d.expiry(a.settings))
	if a.removed {
		d.Status, d.Reason = schemas.Held, schemas.ReasonAccountRemoved
	}
	m.join(tx, d)
}

// leaveLane takes a delivery out of its lane, and lets the next go.
func (m *machine) leaveLane(tx step.Tx, d *delivery) {
	m.clearAlarm(tx, d)
	if lane := d.lane(); d.InLane && (d.front || bytes.Equal(m.lanes.First(tx, lane), d.item())) {
		m.lanes.Done(tx, lane)
	}
	d.InLane, d.front, d.Due = false, false, 0
}

// requeue sends a delivery's lane to the end of the account's line, which is what keeps lanes fair.
func (m *machine) requeue(tx step.Tx, d *delivery) {
	m.lanes.Requeue(tx, d.lane())
	m.save(tx, d)
}

// sleep takes a delivery's lane out of the line until a time. It holds no slot meanwhile.
func (m *machine) sleep(tx step.Tx, d *delivery, until time.Time) {
	if !until.After(tx.Now()) {
		m.lanes.Requeue(tx, d.lane())
		return
	}
	m.lanes.Park(tx, d.lane())
	m.setAlarm(tx, d, until)
}

// retry reports that a delivery will be tried again after a wait.
func (m *machine) retry(tx step.Tx, d *delivery, wait time.Duration) {
	m.sleep(tx, d, tx.Now().Add(wait))
	m.setStatus(tx, d, schemas.Retrying, "")
}

func (m *machine) setAlarm(tx step.Tx, d *delivery, when time.Time) {
	m.clearAlarm(tx, d)
	d.NextAt = notBefore(when)
	m.alarms.Add(tx, d.NextAt.time(), d.id)
}

func (m *machine) clearAlarm(tx step.Tx, d *delivery) {
	if d.NextAt != 0 {
		m.alarms.Remove(tx, d.NextAt.time(), d.id)
		d.NextAt = 0
	}
}

// endWait ends a delivery's wait: its lane goes back in line, or it joins its lane as it falls due.
func (m *machine) endWait(tx step.Tx, id string) error {
	return m.isolate(tx, id, queue.Lane{}, func(tx step.Tx) error {
		d, err := read(tx, id)
		if d == nil || d.NextAt == 0 {
			return err
		}
		d.NextAt = 0
		if d.InLane {
			m.lanes.Unpark(tx, d.lane())
		} else {
			m.join(tx, d)
		}
		m.write(tx, d)
		return nil
	})
}
