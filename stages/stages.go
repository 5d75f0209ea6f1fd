// Package stages holds the nine machines that decide what becomes of an event.
// It is wired by package chatweir, and has nothing for other programs to call.
//
// Every event passes all nine. One that is dropped or handled early travels on
// as a slim record, so that finalize sees each event exactly once.
package stages

import (
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Env is what the stages see beyond their own state.
type Env struct {
	Roster *roster.Live
	// State reads another stage's committed state.
	State func(record.Stage) step.Reader
	// Sent reports whether a receipt of ours holds this platform id for this destination.
	Sent func(now time.Time, channel, account, to, messageID string) bool
}

// Units returns fresh machines for one partition, in order.
func Units(env Env) []step.Unit {
	return append(frontUnits(env), backUnits(env)...)
}
