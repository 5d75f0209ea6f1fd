// Package ops names the operator API's ops. Each takes a [schemas.OpRequest]
// and answers a [schemas.OpPage].
package ops

import (
	"reflect"
	"slices"
	"strings"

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
	SessionsAssign = "sessions.assign"
	SessionsReply  = "sessions.reply"
	SessionsRead   = "sessions.read"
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
	// Takes names the selectors and options of an op that changes something, as
	// they are written in a request. It refuses all others, since it would ignore them.
	Takes []string
	// NeedsAll is true for a change that can't be undone: with no selector, its request must say "all".
	NeedsAll bool
	// Unrecorded is true for a change too small for the record of operator actions.
	Unrecorded bool
	// Row is the type of its rows.
	Row reflect.Type
}

func reads[Row any](name, summary string) Op {
	return Op{Name: name, Summary: summary, Row: reflect.TypeFor[Row]()}
}

// changes describes an op that changes rows. takes holds field names with spaces between them.
func changes(name, takes, summary string) Op {
	return Op{Name: name, Summary: summary, Changes: true, Takes: strings.Fields(takes), Row: reflect.TypeFor[schemas.Change]()}
}

// changesForGood describes a change that can't be undone.
func changesForGood(name, takes, summary string) Op {
	op := changes(name, takes+" all", summary)
	op.NeedsAll = true
	return op
}

func unrecorded(op Op) Op {
	op.Unrecorded = true
	return op
}

// The selectors that each kind of row answers to.
const (
	byAccount  = "channel account"
	byEvent    = byAccount + " ids to reason stage ref message_id sender conversation sender_name search without since until"
	byPairing  = byAccount + " ids status code sender sender_name search since until"
	bySession  = byAccount + " ids status state assignee to sender conversation sender_name search without since until"
	byDelivery = byAccount + " ids status to reason code ref message_id sender conversation search without since until"
)

// All lists the ops that operators call.
var All = []Op{
	reads[schemas.Status](Status, "The owner, lag, queues and disk use of each partition."),
	reads[schemas.Finding](Doctor, "What is wrong, and what to do about it."),
	changes(Reload, "", "Read the config again on every node."),
	changes(Erase, byAccount+" sender", "Remove the text of one sender on one account; needs channel, account and sender."),
	reads[schemas.Trace](Trace, "What became of each matching event; ids are refs."),
	reads[schemas.OperatorAction](ActionsList, "The record of operator actions."),
	reads[schemas.FailedEvent](InboundList, "Quarantined events and failed runs."),
	changesForGood(InboundRetry, byEvent, "Start quarantined events and failed runs again; ids are refs."),
	changesForGood(InboundDiscard, byEvent, "Forget quarantined events and failed runs; ids are refs."),
	reads[schemas.Pairing](PairingList, "Pending pairing requests; with the status approved, the approvals."),
	changes(PairingApprove, byPairing, "Admit the senders of pairing codes; ids are codes."),
	changes(PairingRevoke, byPairing, "Withdraw a sender's approval or request; needs sender, or codes as ids."),
	reads[schemas.Session](SessionsList, "Sessions; ids are session keys."),
	reads[schemas.Session](SessionsShow, "Sessions with their transcripts; ids are session keys."),
	changesForGood(SessionsReset, bySession, "Start sessions afresh; ids are session keys."),
	changes(SessionsPause, bySession+" all for assign_to", "Stop running the agent in sessions, for a human takeover; ids are session keys."),
	changes(SessionsResume, bySession+" all", "Hand paused sessions back to the agent; ids are session keys."),
	changesForGood(SessionsAssign, bySession+" assign_to unassign", "Give sessions to a person; needs assign_to, or unassign."),
	changes(SessionsReply, "ids text media author idempotency_key", "Answer in a session as a person; needs one session key in ids, and text or media."),
	unrecorded(changes(SessionsRead, "ids", "Mark sessions as read; needs session keys as ids.")),
	reads[schemas.Delivery](OutboxList, "Deliveries, oldest first."),
	reads[schemas.Cause](OutboxCauses, "Failed, partly failed and unknown deliveries, counted by cause."),
	changesForGood(OutboxReplay, byDelivery+" job rate include_expired include_unknown", "Queue failed deliveries again, as the job named by job."),
	changes(OutboxResolve, byDelivery+" as", "Settle deliveries as sent or failed; needs ids and as."),
	changesForGood(OutboxCancel, byDelivery, "Cancel deliveries that have not been sent."),
	changesForGood(OutboxApprove, byDelivery, "Release deliveries that a hook held."),
	changes(OutboxPause, byAccount+" all", "Stop sending, on all accounts or the filtered ones."),
	changes(OutboxResume, byAccount+" all", "Send again, on all accounts or the filtered ones."),
	changes(OutboxDeny, byAccount+" to", "Make admission reject a destination; needs to."),
	changes(OutboxAllow, byAccount+" to", "Undo outbox.deny; needs to."),
	reads[schemas.ReplayJob](ReplayList, "Replay jobs and their progress; ids are jobs."),
	changesForGood(ReplayCancel, "ids status since until", "Stop replay jobs; what is already queued goes on."),
}

// Find returns the op of that name.
func Find(name string) (Op, bool) {
	if i := slices.IndexFunc(All, func(op Op) bool { return op.Name == name }); i >= 0 {
		return All[i], true
	}
	return Op{}, false
}
