package ops

import "github.com/chatweir/chatweir/schemas"

// actionSample is how many ids and changed rows an entry in the record of operator actions keeps.
const actionSample = 20

// NewAction returns the entry for a request in the record of operator actions,
// before any row is counted. It holds no text of a reply.
func NewAction(id, op string, request schemas.OpRequest) *schemas.OperatorAction {
	return &schemas.OperatorAction{
		ID: id, Actor: request.Actor, Op: op,
		IDs: request.IDs[:min(len(request.IDs), actionSample)], Filter: request.Filter, All: request.All,
		As: request.As, Job: request.Job, Rate: request.Rate, IncludeExpired: request.IncludeExpired, IncludeUnknown: request.IncludeUnknown,
		For: request.For, AssignTo: request.AssignTo, Unassign: request.Unassign, Author: request.Author,
	}
}

// CountChange adds one row of an op's answer to its entry.
func CountChange(action *schemas.OperatorAction, change schemas.Change) {
	if change.Action == schemas.ActionSkip {
		action.Skipped++
		return
	}
	action.Changed++
	if len(action.Rows) < actionSample && change.ID != "" {
		change.Detail, change.Text = "", "" // erase does not reach this record
		action.Rows = append(action.Rows, change)
	}
}

// AddShare adds to an entry what another stage or partition recorded of the same request.
func AddShare(action *schemas.OperatorAction, share schemas.OperatorAction) {
	action.Changed += share.Changed
	action.Skipped += share.Skipped
	action.Rows = append(action.Rows, share.Rows[:min(len(share.Rows), actionSample-len(action.Rows))]...)
	if share.Time.Before(action.Time) {
		action.Time = share.Time
	}
}
