// Package step is what a stage is written against. A stage is a state machine
// with no NATS, Pebble, clock or goroutine in it: all it does goes through a
// [Tx], and becomes real when that transaction's frame is committed.
package step

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// Reader reads one stage's state. Keys that start with a zero byte belong to the runner.
type Reader interface {
	// Get returns nil for an absent key. The value must not be changed.
	Get(key string) []byte
	// Scan visits the keys from lo up to, not including, hi; an empty hi is no
	// bound. A value is valid until the next one. Writes made during a scan are
	// not seen by it. A scan costs far more than a Get: keep it off hot paths.
	Scan(lo, hi string, order Order) iter.Seq2[string, []byte]
}

// Order is the direction of a scan.
type Order bool

// The directions of a scan.
const (
	Ascending  Order = false
	Descending Order = true
)

// Tx is the frame under construction. Its reads see its own writes, and only
// the last write of a key reaches the log.
type Tx interface {
	Reader
	// Set keeps value, which must not be empty or changed afterwards.
	Set(key string, value []byte)
	// Insert is Set for a key that the caller knows to be absent. If the row
	// is soon deleted again, as a queue's are, it then never costs Pebble a write.
	Insert(key string, value []byte)
	Delete(key string)
	DeleteRange(lo, hi string)
	// Emit encodes the record into the stage's log.
	Emit(r *record.Record)
	// Try runs fn, and rolls back what it did if it fails or panics.
	Try(fn Step) error

	Now() time.Time
	// NewID returns a UUIDv7, greater than the one before.
	NewID() string
	// Rand is unpredictable in production and seeded in tests.
	Rand() *rand.Rand

	// Go starts an effect once this frame is committed, cancelling any other with that key.
	Go(key string, effect Effect)
	// Cancel ends the effect's context. Nothing more that it posts or returns is run.
	Cancel(key string)
	// Wake runs fn at a time, in place of any wake with that key. Wakes live in
	// memory, so Start sets them again, and a rollback does not undo them.
	Wake(key string, at time.Time, fn Step)
	Unwake(key string)
	// Draining is true once the service is stopping. Effects under way are
	// waited for, and wakes still fire; a machine starts no new work.
	Draining() bool
	// Nudge makes another stage pump once this frame is committed, so that it reads what the frame left for it.
	// Nudges live in memory: every stage also pumps when it starts.
	Nudge(stage record.Stage)
	// Room is what the disk budget allows at present.
	Room() Room
}

// Step is a piece of a machine's work. Its error stops the partition, which starts again from the log; see [Isolate].
type Step func(Tx) error

// PumpAgain is the step of a wake that is only there for the Pump which ends its frame.
func PumpAgain(Tx) error { return nil }

// Effect is slow work: a call of an agent, hook or adapter. It runs on its own
// goroutine, so it touches no machine state, and reports back through steps:
// post returns once its step is committed, and the returned step (if any) is the last.
// It reads no clock and starts no goroutine; a time-out is a Wake that calls Cancel.
type Effect func(ctx context.Context, post func(Step) error) Step

// ErrCancelled is the cause of an effect's context, and the error of its posts, after Cancel.
var ErrCancelled = errors.New("no longer wanted")

// Machine is one stage. Its methods, and its steps, are called one at a time.
//
// Record and commands are rolled back if they fail or panic, and a rollback
// restores only what went through the Tx. So they leave what the machine holds
// in memory valid at each point where they can fail, and leave starting work to Pump.
type Machine interface {
	// Start rebuilds what the machine holds in memory, after a start or a takeover.
	Start(Tx) error
	// Record takes the next record of the log before. The record is overwritten by the next, so it must not be kept.
	Record(Tx, *record.Record) error
	// Fail ends an event whose Record was rolled back. It is given the record as it arrived.
	Fail(Tx, *record.Record, error) error
	// Pump starts whatever work can start. It is the last step of every frame, and also follows a reload.
	Pump(Tx) error
	// Report adds the machine's part to a partition's status.
	Report(Tx, *schemas.Status) error
}

// Unit is a machine with the operator ops that it answers.
type Unit struct {
	Stage   record.Stage
	Machine Machine
	// Split, for ingest, cuts a raw message into its events. Its result depends on nothing but the message.
	Split func(message []byte) [][]byte
	// Commands run as steps, and are answered after the commit.
	Commands map[string]Command
	// Queries run beside the machine, on a snapshot. The dry run of a command is the query of the same name.
	Queries map[string]Query
	// NeededFiles, unless nil, passes need the media of all the stage's work that is waiting or can be tried again.
	// Those files are kept, however old. It runs beside the machine, on a snapshot, and only when files are due to go.
	NeededFiles func(r Reader, need func([]schemas.Media)) error
}
