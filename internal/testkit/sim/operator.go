package sim

import (
	"errors"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// query puts a query to each of the holder's stages that answers it. No run has rows enough for a second page.
func query[Row any](w *world, op string, request schemas.OpRequest) (rows []*Row) {
	call := step.Call{Op: op, OpRequest: request}
	for _, r := range w.holder.runners {
		if commit.IsQuery(r.unit, call) {
			page, err := commit.Query(w.holder.state, r.unit, w.clock(), call)
			eachRow(w, call, page, err, func(row *Row) { rows = append(rows, row) })
		}
	}
	return rows
}

// command puts a command to each of the holder's stages that takes it. If the node dies first, no answer comes.
func command[Row any](w *world, call step.Call, answered func(*Row)) {
	if !w.holder.up() {
		return
	}
	w.say("%s is asked: %s ids=%v filter=%s as=%s include_unknown=%t %s", w.holder, call.Op, call.IDs, call.Account+"/"+call.To+call.Sender, call.As, call.IncludeUnknown, call.Body)
	for _, r := range w.holder.runners {
		if commit.IsCommand(r.unit, call) {
			r.Submit(driver.Job{Run: func(stage *commit.Stage) error {
				stage.Call(call, func(page step.Page, err error) { eachRow(w, call, page, err, answered) })
				return nil
			}})
		}
	}
}

func eachRow[Row any](w *world, call step.Call, page step.Page, err error, visit func(*Row)) {
	_, refused := errors.AsType[step.UsageError](err)
	namesRemovedAccount := refused && call.Account != "" && w.ever(func(s settings) bool { return s.removed == call.Account })
	if err != nil && !namesRemovedAccount {
		w.violate(sound, "%s: %v", call.Op, err)
	}
	for _, row := range page.Rows {
		value, err := step.Parse[Row](row.Value)
		if err != nil {
			panic(err)
		}
		visit(value)
	}
}

// order is an operator's command.
func (w *world) order(op string, request schemas.OpRequest) {
	command(w, step.Call{Op: op, OpRequest: request}, func(change *schemas.Change) {
		w.say("%s: %s %s %s", op, change.Action, change.ID, change.Reason)
		if change.Action == schemas.ActionSkip {
			return
		}
		w.injected[op]++
		if op == ops.InboundRetry {
			w.event(change.ID).retried++
		}
	})
}

func (w *world) anOp() string {
	return pick(w, ops.OutboxReplay, ops.OutboxResolve, ops.OutboxCancel, ops.OutboxCancel, ops.OutboxApprove,
		ops.InboundRetry, ops.InboundRetry, pick(w, ops.OutboxPause, ops.OutboxResume), pick(w, ops.OutboxDeny, ops.OutboxAllow),
		pick(w, ops.ReplayCancel, ops.InboundDiscard, ops.Erase, ops.PairingApprove), pick(w, ops.SessionsPause, ops.SessionsResume, ops.SessionsReset))
}

// operate is an operator who uses an op, wisely or not.
func (w *world) operate(op string) {
	if !w.holder.up() {
		return
	}
	var request schemas.OpRequest
	// target names a delivery that has one of the statuses, or did when the operator looked.
	target := func(statuses ...schemas.DeliveryStatus) *delivery {
		found := slices.DeleteFunc(slices.Clone(w.deliveries), func(d *delivery) bool { return !slices.Contains(statuses, d.status) })
		if len(found) == 0 {
			found = []*delivery{{id: "none"}}
		}
		d := pick(w, found...)
		request.IDs = []string{d.id}
		return d
	}
	switch op {
	case ops.OutboxReplay:
		request.Rate, request.IncludeExpired, request.IncludeUnknown = pick(w, 0, 0.5), w.chance(0.5), w.chance(0.25)
		if request.IncludeUnknown {
			target(schemas.Unknown, schemas.PartialFailed).asked++
		}
	case ops.OutboxResolve:
		d := target(schemas.Unknown, schemas.Unknown, schemas.PartialFailed, schemas.Failed)
		if d.resolved, request.As = true, pick(w, schemas.Sent, schemas.Failed); request.As == schemas.Failed {
			d.asked++
		}
	case ops.OutboxCancel:
		target(schemas.Queued, schemas.Held, schemas.Retrying, schemas.Unknown, schemas.Failed)
	case ops.OutboxApprove:
		target(schemas.Held).approved++
	case ops.OutboxPause, ops.OutboxResume:
		request.Account, w.paused = pick(w, "", w.anAccount()), true
	case ops.OutboxDeny, ops.OutboxAllow:
		request.To = pick(w, people...)
	case ops.Erase:
		w.erasing = true
		request.Channel, request.Account, request.Sender = chatChannel, w.anAccount(), pick(w, people...)
	case ops.InboundRetry, ops.InboundDiscard:
		for _, failed := range query[schemas.FailedEvent](w, ops.InboundList, request) {
			if request.IDs = append(request.IDs, failed.Ref); op == ops.InboundRetry {
				w.event(failed.Ref).askedAgain++
			}
		}
	case ops.PairingApprove:
		for _, pairing := range query[schemas.Pairing](w, ops.PairingList, request) {
			request.IDs = append(request.IDs, pairing.Code)
		}
	case ops.SessionsPause, ops.SessionsResume, ops.SessionsReset:
		for _, session := range subset(w, 0.5, query[schemas.Session](w, ops.SessionsList, request)...) {
			request.IDs = append(request.IDs, session.SessionKey)
		}
	}
	needsIDs := []string{ops.InboundRetry, ops.InboundDiscard, ops.PairingApprove, ops.SessionsPause, ops.SessionsResume, ops.SessionsReset}
	if len(request.IDs) > 0 || !slices.Contains(needsIDs, op) {
		w.order(op, request)
	}
}

// tidy does, once faults have stopped, what only a person can: resume the outbox, and approve what hooks hold.
func (w *world) tidy() {
	if !w.holder.up() {
		return
	}
	if w.holder.fenced() { // an idle node learns that only from its next commit
		w.holder.keep()
	}
	if w.paused && w.open == 0 {
		command(w, step.Call{Op: ops.OutboxResume}, func(*schemas.Change) { w.paused = w.holder.fenced() })
	}
	for _, d := range w.deliveries {
		if d.status == schemas.Held && d.reason == schemas.ReasonHeldByHook {
			d.approved++
			w.order(ops.OutboxApprove, schemas.OpRequest{IDs: []string{d.id}})
		}
	}
}
