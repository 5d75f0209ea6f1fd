package queue

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// Schedule is a set of durable alarms. They live in the state, in order of
// time, and memory holds only a wake for the earliest.
type Schedule struct {
	prefix string
	ring   func(tx step.Tx, key string) error
	// head is at or before every alarm. Scanning from it skips the tombstones of those that rang.
	head  uint64
	armed uint64 // when the wake is due, or 0
}

// alarmsPerStep bounds the work of one wake.
const alarmsPerStep = 512

// NewSchedule returns the schedule stored under prefix. ring is called once for
// each alarm, at or after its time, and must tolerate one that has lost its purpose.
func NewSchedule(prefix string, ring func(tx step.Tx, key string) error) *Schedule {
	return &Schedule{prefix: prefix, ring: ring}
}

// micros rounds up, so that no alarm rings early.
func micros(at time.Time) uint64 { return uint64(max(1, at.Add(time.Microsecond-1).UnixMicro())) }

// Start arms the schedule after a restart.
func (s *Schedule) Start(tx step.Tx) { s.arm(tx, 1) }

// Add sets an alarm.
func (s *Schedule) Add(tx step.Tx, at time.Time, key string) {
	due := micros(at)
	tx.Set(s.prefix+step.Number(due)+key, []byte{1})
	s.head = min(s.head, due)
	s.arm(tx, due)
}

// Remove takes back the alarm that Add set with the same arguments.
func (s *Schedule) Remove(tx step.Tx, at time.Time, key string) {
	tx.Delete(s.prefix + step.Number(micros(at)) + key)
}

func (s *Schedule) arm(tx step.Tx, due uint64) {
	if s.armed == 0 || due < s.armed {
		s.armed = due
		tx.Wake(s.prefix, time.UnixMicro(int64(due)), s.wake)
	}
}

func (s *Schedule) wake(tx step.Tx) error {
	s.armed = 0
	now, rung := uint64(tx.Now().UnixMicro()), 0
	var due []string
	for key := range tx.Scan(s.prefix+step.Number(s.head), step.End(s.prefix), step.Ascending) {
		s.head = step.ParseNumber(key[len(s.prefix):])
		if rung++; s.head > now || rung > alarmsPerStep {
			s.arm(tx, s.head)
			break
		}
		due = append(due, key)
	}
	for _, key := range due {
		if tx.Get(key) == nil { // an earlier alarm's work removed it
			continue
		}
		tx.Delete(key)
		if err := s.ring(tx, key[len(s.prefix)+8:]); err != nil {
			return err
		}
	}
	return nil
}
