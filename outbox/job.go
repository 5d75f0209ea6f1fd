package outbox

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// jobRowsPerStep bounds how many deliveries a job queues in one frame.
const jobRowsPerStep = 256

// job is a replay. Total is always the sum of the counts after it.
type job struct {
	Actor     string  `json:"a,omitempty"`
	Rate      float64 `json:"r,omitempty"`
	Created   millis  `json:"n"`
	Updated   millis  `json:"u"`
	Total     int     `json:"t"`
	Waiting   int     `json:"w,omitempty"`
	Queued    int     `json:"q,omitempty"`
	Sent      int     `json:"s,omitempty"`
	Failed    int     `json:"f,omitempty"`
	Unknown   int     `json:"uk,omitempty"`
	Cancelled int     `json:"cn,omitempty"`
	// Left counts the deliveries that were never queued, and kept their status.
	Left    int  `json:"c,omitempty"`
	Stopped bool `json:"x,omitempty"`
	// Head is at or before every id that waits. Scanning from it skips the tombstones of those that went.
	Head string `json:"h,omitempty"`
	// Next is when the rate allows another delivery.
	Next time.Time `json:"nx,omitzero"`
}

func joinedKey(name, id string) string { return joinedPrefix + step.Key(name) + id }

func saveJob(tx step.Tx, name string, j *job) {
	j.Updated = toMillis(tx.Now())
	step.Save(tx, jobPrefix+name, j)
}

func (j *job) status() string {
	switch {
	case j.Stopped:
		return "cancelled"
	case j.Waiting+j.Queued > 0:
		return "running"
	}
	return "done"
}

// loadJob returns nil for a job that is gone or unreadable. Its deliveries can then join another.
func loadJob(r step.Reader, name string) *job {
	j, _ := step.Load[job](r, jobPrefix+name)
	return j
}

func (m *machine) startJobs(tx step.Tx) {
	for name := range step.Under(tx, jobPrefix) {
		if j := loadJob(tx, name); j != nil {
			m.wakeJob(tx, name, j)
		}
	}
}

func sweepJobs(tx step.Tx, before time.Time) {
	for name, value := range step.Under(tx, jobPrefix) {
		j, _ := step.Parse[job](value)
		if j == nil {
			joined := joinedKey(name, "")
			tx.DeleteRange(joined, step.End(joined))
		}
		if j == nil || (j.Waiting+j.Queued == 0 && j.Updated < toMillis(before)) {
			tx.Delete(jobPrefix + name)
		}
	}
}

func (m *machine) wakeJob(tx step.Tx, name string, j *job) {
	if j.Waiting == 0 {
		return
	}
	when := tx.Now()
	if j.Rate > 0 { // never more than one interval off, wherever the clock has gone
		when = when.Add(min(max(j.Next.Sub(when), 0), interval(j.Rate)))
	}
	tx.Wake("job "+name, when, func(tx step.Tx) error { return m.runJob(tx, name) })
}

// runJob queues the deliveries that the job's rate now allows, oldest first.
func (m *machine) runJob(tx step.Tx, name string) error {
	j := loadJob(tx, name)
	if j == nil || j.Waiting == 0 || tx.Draining() {
		return nil
	}
	now, prefix, seen := tx.Now(), joinedKey(name, ""), 0
	if late := now.Sub(j.Next); late > catchUp || late < 0 {
		j.Next = now
	}
	for key, value := range tx.Scan(prefix+j.Head, step.End(prefix), step.Ascending) {
		seen++
		if seen > jobRowsPerStep || j.Next.After(now) {
			break
		}
		tx.Delete(key)
		j.Head, j.Waiting = key[len(prefix):], j.Waiting-1
		before := *j
		err := step.Isolate(tx, func(tx step.Tx) error { return m.dequeue(tx, j, j.Head, value) }, func(step.Tx, error) error {
			*j = before // the row is rolled back to the end that it had
			j.Left++
			return nil
		})
		if err != nil {
			return err
		}
	}
	saveJob(tx, name, j)
	m.wakeJob(tx, name, j)
	return nil
}

// dequeue replays one delivery of a job, unless things have changed since it joined.
func (m *machine) dequeue(tx step.Tx, j *job, id string, joined []byte) error {
	allowed, err := step.Parse[permission](joined)
	if err != nil {
		return err
	}
	d, err := read(tx, id)
	if d == nil {
		j.Left++
		return err
	}
	switch change, why := m.planReplay(tx, tx.Now(), d, *allowed); {
	case why != nil && !d.undelivered():
		j.Failed++
		return m.reject(tx, m.account(tx, d.group()), d, why)
	case change.Action != actionReplay:
		j.Left++
	default:
		j.Queued++
		if j.Rate > 0 {
			j.Next = j.Next.Add(interval(j.Rate))
		}
		m.queueForReplay(tx, d, *allowed)
	}
	return nil
}

// countEnd adds a replayed delivery's end to its job.
func countEnd(tx step.Tx, d *delivery) {
	j := loadJob(tx, d.Job)
	if j == nil {
		return
	}
	j.Queued--
	switch d.listedAs() {
	case schemas.Sent:
		j.Sent++
	case schemas.Unknown:
		j.Unknown++
	case schemas.Cancelled, schemas.Suppressed:
		j.Cancelled++
	default:
		j.Failed++
	}
	saveJob(tx, d.Job, j)
}

// namedJobs makes a page from the jobs that a call names or matches.
func namedJobs[T any](r step.Reader, call step.Call, visit func(name string, j *job) *T) (step.Page, error) {
	return step.Named(r, call, jobPrefix, func(name string, value []byte) (*T, error) {
		j, err := step.Parse[job](value)
		if err != nil || !step.Matches(call.Filter, schemas.Filter{Status: []string{j.status()}}, j.Updated.time()) {
			return nil, err
		}
		return visit(name, j), nil
	})
}

func listJobs(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return namedJobs(r, call, func(name string, j *job) *schemas.ReplayJob {
		return &schemas.ReplayJob{
			ID: name, Status: j.status(), Actor: j.Actor, Rate: j.Rate, CreatedAt: j.Created.time(), UpdatedAt: j.Updated.time(),
			Total: j.Total, Waiting: j.Waiting, Queued: j.Queued, Sent: j.Sent, Failed: j.Failed, Unknown: j.Unknown, Cancelled: j.Cancelled, Left: j.Left,
		}
	})
}

// cancelJobs stops replays. The deliveries that still waited keep the status that they had.
func cancelJobs(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
	return namedJobs(r, call, func(name string, j *job) *schemas.Change {
		if status := j.status(); status != "running" {
			if len(call.IDs) == 0 {
				return nil
			}
			return &schemas.Change{ID: name, Job: name, Action: schemas.ActionSkip, Reason: status, Detail: "its status is " + status}
		}
		if tx != nil {
			prefix := joinedKey(name, "")
			tx.DeleteRange(prefix, step.End(prefix))
			j.Stopped, j.Left, j.Waiting = true, j.Left+j.Waiting, 0
			saveJob(tx, name, j)
		}
		return &schemas.Change{ID: name, Job: name, Action: "cancel"}
	})
}
