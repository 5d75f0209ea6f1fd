// Package wiring puts a partition's ten machines together. It is the one place
// where a machine is given a view of another's state.
package wiring

import (
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages"
)

// Units returns fresh machines on a store, in the order of their stages. With a nil store they only tell which ops they answer.
func Units(live *roster.Live, store *commit.Store) []step.Unit {
	var views [record.Stages]step.Reader
	if store != nil {
		for stage := range record.Stages {
			views[stage] = store.Reader(stage)
		}
	}
	units := stages.Units(stages.Env{
		Roster: live,
		State:  func(stage record.Stage) step.Reader { return views[stage] },
		Sent: func(now time.Time, channel, account, to, messageID string) bool {
			return outbox.Sent(views[record.Outbox], live.Load().Config.Retention.Dedupe, now, channel, account, to, messageID)
		},
	})
	return append(units, outbox.Unit(outbox.Env{
		Roster: live,
		LastRoute: func(sessionKey string) (schemas.Session, bool) {
			return stages.LastRoute(views[record.Recording], sessionKey)
		},
	}))
}
