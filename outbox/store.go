package outbox

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// read returns a row, or nil if there is none.
func read(r step.Reader, id string) (*delivery, error) {
	data := r.Get(bodyPrefix + id)
	if data == nil {
		return nil, nil
	}
	return parse(id, data, r.Get(statePrefix+id))
}

func parse(id string, body, state []byte) (*delivery, error) {
	d := &delivery{id: id}
	if !parseBody(body, &d.body) || codec.Unmarshal(state, &d.state) != nil { // the cause would quote message text
		return nil, fmt.Errorf("delivery %s is unreadable", id)
	}
	if !isStatus(d.Status) {
		return nil, fmt.Errorf("delivery %s has the status %.32q: %w", id, d.Status, step.ErrLaterFormat)
	}
	d.filed = d.filing()
	return d, nil
}

// parseBody reads a stored body, and reports whether it could. The first format kept three fields of the payload apart.
func parseBody(data []byte, into *body) bool {
	var stored struct {
		body
		Text   string          `json:"t"`
		Media  []schemas.Media `json:"md"`
		Silent bool            `json:"si"`
	}
	if codec.Unmarshal(data, &stored) != nil {
		return false
	}
	*into = stored.body
	if stored.Text != "" || len(stored.Media) > 0 || stored.Silent {
		into.Payload = schemas.Payload{Text: stored.Text, Media: stored.Media, Silent: stored.Silent}
	}
	return true
}

func isStatus(status schemas.DeliveryStatus) bool {
	return settled(status) || slices.Contains(counted[:], status)
}

// cached is read for the steps that are never rolled back.
func (m *machine) cached(tx step.Tx, id string) (*delivery, error) {
	if d := m.rows[id]; d != nil {
		return d, nil
	}
	return read(tx, id)
}

func (m *machine) saveBody(tx step.Tx, d *delivery) {
	m.newest = max(m.newest, d.id)
	step.Save(tx, bodyPrefix+d.id, &d.body)
}

// save writes a row's state as changed now.
func (m *machine) save(tx step.Tx, d *delivery) {
	d.Updated = toMillis(tx.Now())
	m.write(tx, d)
}

// write stores a row's state, and brings the counters and indexes into line with it.
func (m *machine) write(tx step.Tx, d *delivery) {
	if m.rows[d.id] != d {
		delete(m.rows, d.id)
	}
	step.Save(tx, statePrefix+d.id, &d.state)
	was, is := d.filed, d.filing()
	if was == is {
		return
	}
	d.filed = is
	group := d.group()
	if was.status != is.status {
		recount(tx, group, was.status, is.status)
	}
	if is.indexed {
		tx.Set(indexPrefix+d.id, []byte(is.status))
	} else if was.indexed {
		tx.Delete(indexPrefix + d.id)
	}
	if was.status == schemas.Retrying {
		tx.Delete(delayedKey(group, was.due, d.id))
	}
	if is.status == schemas.Retrying {
		tx.Set(delayedKey(group, is.due, d.id), []byte{1})
	}
	countCause(tx, d, was, -1)
	countCause(tx, d, is, 1)
}

// filing is all of a row that is counted or indexed.
type filing struct {
	status       schemas.DeliveryStatus
	reason, code string
	indexed      bool
	due          millis
}

// alwaysIndexed reports whether the index has every delivery of a status.
func alwaysIndexed(status schemas.DeliveryStatus) bool {
	return needsPerson(status) || status == schemas.Held || status == schemas.Retrying
}

func (s *state) filing() filing {
	status := s.listedAs()
	return filing{status, s.Reason, s.Code, alwaysIndexed(status) || (!status.Ended() && !s.InLane), s.Due}
}

func delayedKey(group string, due millis, id string) string {
	return delayedPrefix + group + "\x00" + step.Number(uint64(due)) + id
}

// counted lists the statuses that an account's counters hold. Their order is part of the stored format.
var counted = [...]schemas.DeliveryStatus{
	schemas.Queued, schemas.Sending, schemas.Retrying, schemas.Held, schemas.Failed, schemas.PartialFailed, schemas.Unknown,
}

type counts [len(counted)]uint64

func parseCounts(data []byte) (c counts) {
	in := codec.Reader{Rest: data}
	for i := range c {
		c[i] = in.Uint()
	}
	return c
}

func recount(tx step.Tx, group string, from, to schemas.DeliveryStatus) {
	key := countPrefix + group
	c := parseCounts(tx.Get(key))
	if i := slices.Index(counted[:], from); i >= 0 && c[i] > 0 {
		c[i]--
	}
	if i := slices.Index(counted[:], to); i >= 0 {
		c[i]++
	}
	tx.Set(key, codec.AppendUints(make([]byte, 0, 16), c[:]...))
}

func causeKey(d *delivery, f filing) string {
	return step.Key(d.Channel, d.Account, string(f.status), f.reason, f.code)
}

func countCause(tx step.Tx, d *delivery, f filing, by int64) {
	if !needsPerson(f.status) {
		return
	}
	key := causePrefix + causeKey(d, f)
	if n, _ := binary.Varint(tx.Get(key)); n+by > 0 {
		tx.Set(key, binary.AppendVarint(nil, n+by))
	} else {
		tx.Delete(key)
	}
}

// emitEvent emits a stage event about a delivery.
func emitEvent(tx step.Tx, d *delivery, event string) {
	if d.Closes == "" || (d.Status.Ended() && d.Reason != "") { // replacing buttons is news only if it ends badly
		tx.Emit(newEvent(d, event))
	}
}

func newEvent(d *delivery, event string) *record.Record {
	return &record.Record{
		Kind: record.Note, Outcome: event, Reason: d.Reason, Code: d.Code, Deliveries: []string{d.id},
		Ref: d.Ref, Channel: d.Channel, Account: d.Account, Traceparent: d.Traceparent, Accepted: d.Accepted,
	}
}

// setStatus gives a delivery a status, and reports it.
func (m *machine) setStatus(tx step.Tx, d *delivery, status schemas.DeliveryStatus, reason string) {
	d.Status, d.Reason = status, reason
	m.save(tx, d)
	emitEvent(tx, d, string(status))
}

func chunkKey(id string, n int) string { return chunkPrefix + id + step.Number(uint64(n)) }
func spillKey(id string, n int) string { return spillPrefix + id + step.Number(uint64(n)) }

// dropChunks forgets the rendered text.
func dropChunks(tx step.Tx, d *delivery) {
	for n := range d.Chunks {
		tx.Delete(chunkKey(d.id, n))
	}
	d.Chunks = 0
}

// addChunks stores rendered texts behind those that the delivery has.
func addChunks(tx step.Tx, d *delivery, chunks []string) {
	for _, text := range chunks {
		tx.Set(chunkKey(d.id, d.Chunks), []byte(text))
		d.Chunks++
	}
}

// forgetParts makes the delivery be cut into parts anew.
func forgetParts(tx step.Tx, d *delivery) {
	dropChunks(tx, d)
	d.layout = layout{}
}

// addResult keeps a part's result. Older ones move out of the state, so that
// a reply of a thousand parts doesn't rewrite them a thousand times.
func addResult(tx step.Tx, d *delivery, res result) {
	if len(d.Results) >= maxResults {
		step.Save(tx, spillKey(d.id, d.Spilled), &d.Results)
		d.Results, d.Spilled = nil, d.Spilled+1
	}
	d.Results = append(d.Results, res)
}

// results returns all of a delivery's results, in order.
func results(r step.Reader, d *delivery) ([]result, error) {
	var all []result
	for n := range d.Spilled {
		older, err := step.Parse[[]result](r.Get(spillKey(d.id, n)))
		if err != nil {
			return nil, err
		}
		all = append(all, *older...)
	}
	return append(all, d.Results...), nil
}
