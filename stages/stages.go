// Package stages holds the nine machines that decide what becomes of an event.
// Each has a package of its own below this one. They have nothing for other programs to call.
//
// Every event passes all nine. One that is dropped or handled early travels on
// as a slim record, so that finalize sees each event exactly once.
package stages

import (
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/assemble"
	"github.com/chatweir/chatweir/stages/authorize"
	"github.com/chatweir/chatweir/stages/classify"
	"github.com/chatweir/chatweir/stages/dispatch"
	"github.com/chatweir/chatweir/stages/finalize"
	"github.com/chatweir/chatweir/stages/ingest"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/session"
	"github.com/chatweir/chatweir/stages/preflight"
	recording "github.com/chatweir/chatweir/stages/record"
	"github.com/chatweir/chatweir/stages/resolve"
)

// Env is what the stages see beyond their own state.
type Env = machine.Env

// machines holds the stages in the order that an event passes them.
var machines = [record.Outbox]func(Env) step.Unit{
	ingest.Unit, classify.Unit, preflight.Unit, resolve.Unit, authorize.Unit, assemble.Unit, recording.Unit, dispatch.Unit, finalize.Unit,
}

// Unit returns a fresh machine of one stage.
func Unit(stage record.Stage, env Env) step.Unit { return machines[stage](env) }

// LastRoute returns a session that has a last route. r reads the record stage's state.
func LastRoute(r step.Reader, sessionKey string) (schemas.Session, bool) {
	return session.LastRoute(r, sessionKey)
}
