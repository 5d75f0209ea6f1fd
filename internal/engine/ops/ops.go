// Package ops names the operator API's ops. Each takes a [schemas.OpRequest]
// and answers a [schemas.OpPage].
package ops

import (
	"reflect"
	"slices"

	"github.com/chatweir/chatweir/schemas"
)

// The ops that operators call, as chatweir.ops.<op>.
const (
	Status         = "status"
	Doctor         = "doctor"
	Reload         = "reload"
	Erase          = "erase"
	Trace          = "trace"
	ActionsList    = "actions.list"
	InboundList    = "inbound.list"
	InboundRetry   = "inbound.retry"
	InboundDiscard = "inbound.discard"
	PairingList    = "pairing.list"
	PairingApprove = "pairing.approve"
	PairingRevoke  = "pairing.revoke"
	SessionsList   = "sessions.list"
	SessionsShow   = "sessions.show"
	SessionsReset  = "sessions.reset"
	SessionsPause  = "sessions.pause"
	SessionsResume = "sessions.resume"
	OutboxList     = "outbox.list"
	OutboxCauses   = "outbox.causes"
	OutboxReplay   = "outbox.replay"
	OutboxResolve  = "outbox.resolve"
	OutboxCancel   = "outbox.cancel"
	OutboxApprove  = "outbox.approve"
	OutboxPause    = "outbox.pause"
	OutboxResume   = "outbox.resume"
	OutboxDeny     = "outbox.deny"
	OutboxAllow    = "outbox.allow"
	ReplayList     = "replay.list"
	ReplayCancel   = "replay.cancel"
)

// Op describes one op.
type Op struct {
	Name, Summary string
	// Changes is true for an op that changes something, unless it is a dry run.
	Changes bool
	// Row is the type of its rows.
	Row reflect.Type
}

func reads[Row any](name, summary string) Op {
	return Op{Name: name, Summary: summary, Row: reflect.TypeFor[Row]()}
}

func changes(name, summary string) Op {
	return Op{Name: name, Summary: summary, Changes: true, Row: reflect.TypeFor[schemas.Change]()}
}

// All lists the ops that operators call.
var All = []Op{
	reads[schemas.Status](Status, "The owner, lag, queues and disk use of each partition."),
	reads[schemas.Finding](Doctor, "What is wrong, and what to do about it."),
	changes(Reload, "Read the config again on every node."),
	changes(Erase, "Remove the text of one sender on one account; needs channel, account and sender."),
	reads[schemas.Trace](Trace, "What became of each matching event; ids are refs."),
	reads[schemas.OperatorAction](ActionsList, "The record of operator actions."),
	reads[schemas.FailedEvent](InboundList, "Quarantined events and failed runs."),
	changes(InboundRetry, "Start quarantined events and failed runs again; ids are refs."),
	changes(InboundDiscard, "Forget quarantined events and failed runs; ids are refs."),
	reads[schemas.Pairing](PairingList, "Pending pairing requests; with the status approved, the approvals."),
	changes(PairingApprove, "Admit the senders of pairing codes; ids are codes."),
	changes(PairingRevoke, "Withdraw a sender's approval or request; needs sender, or codes as ids."),
	reads[schemas.Session](SessionsList, "Sessions; ids are session keys."),
	reads[schemas.Session](SessionsShow, "Sessions with their transcripts; ids are session keys."),
	changes(SessionsReset, "Start sessions afresh; ids are session keys."),
	changes(SessionsPause, "Stop running the agent in sessions, for a human takeover; ids are session keys."),
	changes(SessionsResume, "Hand paused sessions back to the agent; ids are session keys."),
	reads[schemas.Delivery](OutboxList, "Deliveries, oldest first."),
	reads[schemas.Cause](OutboxCauses, "Failed, partly failed and unknown deliveries, counted by cause."),
	changes(OutboxReplay, "Queue failed deliveries again, as the job named by job."),
	changes(OutboxResolve, "Settle deliveries as sent or failed; needs ids and as."),
	changes(OutboxCancel, "Cancel deliveries that have not been sent."),
	changes(OutboxApprove, "Release deliveries that a hook held."),
	changes(OutboxPause, "Stop sending, on all accounts or the filtered ones."),
	changes(OutboxResume, "Send again, on all accounts or the filtered ones."),
	changes(OutboxDeny, "Make admission reject a destination; needs to."),
	changes(OutboxAllow, "Undo outbox.deny; needs to."),
	reads[schemas.ReplayJob](ReplayList, "Replay jobs and their progress; ids are jobs."),
	changes(ReplayCancel, "Stop replay jobs; what is already queued goes on."),
}

// Find returns the op of that name.
func Find(name string) (Op, bool) {
	if i := slices.IndexFunc(All, func(op Op) bool { return op.Name == name }); i >= 0 {
		return All[i], true
	}
	return Op{}, false
}
