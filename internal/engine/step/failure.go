package step

import (
	"errors"

	"github.com/chatweir/chatweir/internal/engine/record"
)

// Isolate runs work that is about one row, from a pump, a wake or a posted step. If work fails or panics, all
// that it did through the Tx is rolled back, and quarantine is called to end that row as failed, so that one
// bad row does not stop the partition. quarantine must need little of the row, which may be unreadable, and
// must put right what the machine holds in memory about it: a rollback restores neither memory nor wakes.
func Isolate(tx Tx, work Step, quarantine func(tx Tx, cause error) error) error {
	cause := tx.Try(work)
	if cause == nil || errors.Is(cause, ErrLaterFormat) {
		return cause
	}
	return quarantine(tx, cause)
}

// ErrLaterFormat means that a record, op or row was written by a later release. Wrap it with what was met.
// A step that returns it stops the node with nothing committed, also from inside Record, a command or [Tx.Try].
var ErrLaterFormat = record.ErrLaterFormat
