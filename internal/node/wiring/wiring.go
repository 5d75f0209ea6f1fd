// Package wiring puts a partition's ten machines together. It is the one place
// where a machine is given a view of another's state.
package wiring

import (
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages"
)

// reads lists, for each machine, the others whose committed state it may read.
// Such a read may be a moment behind, so none decides a thing that must happen exactly once, except through a feed.
var reads = [record.Stages][]record.Stage{
	// For the query that whatif reads the recording with: each event's notes and its trace.
	record.Ingest: {record.Classify, record.Preflight, record.Resolve, record.Authorize, record.Recording, record.Finalize},
	record.Preflight: {
		record.Recording, // the open questions, to tell a typed answer from a message
		record.Outbox,    // receipts, to know our own echo, a reply or reaction to us, and the deletion of what we sent; questions still in its feed
	},
	record.Recording: {
		record.Dispatch, // its feed of handoffs; conversations, for sessions.list and sessions.show
		record.Outbox,   // its feed of sends, changed deliveries and questions
	},
	record.Dispatch: {
		record.Authorize, // approvals, so that a revoked sender's waiting messages don't run
		record.Recording, // whether a session is paused; how far the feed has been read
	},
	// Every stage before it, for whether a trace's event is still in quarantine.
	record.Finalize: {
		record.Ingest, record.Classify, record.Preflight, record.Resolve, record.Authorize, record.Assemble, record.Recording, record.Dispatch,
	},
	record.Outbox: {
		record.Recording, // a session's last route and state; how far the feed has been read
	},
}

// Units returns fresh machines on a store, in the order of their stages. With a nil store they only tell which ops they answer.
func Units(live *roster.Live, store *commit.Store) (units []step.Unit) {
	var views [record.Stages]step.Reader
	if store != nil {
		for stage := range record.Stages {
			views[stage] = store.Reader(stage)
		}
	}
	viewsOf := func(reader record.Stage) func(record.Stage) step.Reader {
		return func(owner record.Stage) step.Reader {
			if !slices.Contains(reads[reader], owner) {
				panic(fmt.Sprintf("%s reads the state of %s, which package wiring does not list", reader, owner))
			}
			return views[owner]
		}
	}
	for stage := range record.Outbox {
		state := viewsOf(stage)
		units = append(units, stages.Unit(stage, stages.Env{
			Roster: live,
			State:  state,
			Sent: func(now time.Time, channel, account, to, messageID string) (string, string, bool) {
				return outbox.Sent(state(record.Outbox), live.Load().Config.Retention.Dedupe, now, channel, account, to, messageID)
			},
		}))
	}
	sessions := viewsOf(record.Outbox)(record.Recording)
	return append(units, outbox.Unit(outbox.Env{
		Roster:      live,
		RecordState: sessions,
		LastRoute:   func(sessionKey string) (schemas.Session, bool) { return stages.LastRoute(sessions, sessionKey) },
	}))
}
