package cli

import (
	"context"
	"fmt"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

type outboxCmd struct {
	List    outboxListCmd    `cmd:"" help:"List deliveries, oldest first."`
	Show    outboxShowCmd    `cmd:"" help:"Show deliveries whole, with their attempts and receipts."`
	Causes  outboxCausesCmd  `cmd:"" help:"Count the failed, partly failed and unknown deliveries by cause."`
	Replay  replayCmd        `cmd:"" help:"Queue failed deliveries again."`
	Jobs    jobsCmd          `cmd:"" help:"List, follow or cancel replays."`
	Resolve outboxResolveCmd `cmd:"" help:"Record whether deliveries in doubt arrived."`
	Cancel  outboxCancelCmd  `cmd:"" help:"Cancel deliveries that have not been sent."`
	Approve outboxApproveCmd `cmd:"" help:"Release deliveries that a hook held."`
	Pause   outboxPauseCmd   `cmd:"" help:"Stop sending, on all accounts unless filtered. Replies keep queueing."`
	Resume  outboxResumeCmd  `cmd:"" help:"Send again, on all accounts unless filtered."`
	Deny    outboxDenyCmd    `cmd:"" help:"Reject all that is sent to a destination, also what is queued."`
	Allow   outboxAllowCmd   `cmd:"" help:"Undo a deny."`
}

type outboxListCmd struct {
	deliveryFilter
	paging
}

func (c *outboxListCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.Delivery]{
		none: "No delivery matches.",
		columns: []screen.Column{
			{Title: "ID"}, {Title: "CHANGED", Spare: true}, {Title: "STATUS", Word: true}, {Title: "WHY", Max: 48}, {Title: "ACCOUNT", Max: 40, Spare: true}, {Title: "TO", Max: 40}, {Title: "TEXT", Max: 60},
		},
		cells: func(d *schemas.Delivery) []string {
			return []string{d.ID, clock(d.UpdatedAt), string(d.Status), noteOn(d), address(d.Channel, d.Account), d.To, contentOf(d)}
		},
	}.list(ctx, a, ops.OutboxList, c.request(c.filter()))
}

// noteOn returns the cause of a delivery's status, and what has become of it since it was sent.
func noteOn(d *schemas.Delivery) string {
	notes := []string{join(": ", d.Reason, d.Code)}
	if d.Reach != nil {
		notes = append(notes, "reach "+string(d.Reach.State))
	}
	if d.Question != nil {
		notes = append(notes, "question "+string(d.Question.State))
	}
	return join(", ", notes...)
}

// contentOf returns all that a delivery says, in one line.
func contentOf(d *schemas.Delivery) string {
	parts := []string{d.React, d.Text}
	for _, item := range d.Media {
		parts = append(parts, "["+describeMedia(item)+"]")
	}
	return join(" ", append(parts, describeButtons(d.Buttons))...)
}

type outboxCausesCmd struct{ deliveryFilter }

func (c *outboxCausesCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.Cause]{
		none:    "No failed, partly failed or unknown delivery matches.",
		columns: []screen.Column{{Title: "COUNT"}, {Title: "ACCOUNT"}, {Title: "STATUS", Word: true}, {Title: "REASON"}, {Title: "CODE"}},
		cells: func(c *schemas.Cause) []string {
			return []string{fmt.Sprint(c.Count), address(c.Channel, c.Account), string(c.Status), c.Reason, c.Code}
		},
	}.list(ctx, a, ops.OutboxCauses, schemas.OpRequest{Filter: c.filter()})
}

// someDeliveries selects deliveries for a change.
type someDeliveries struct {
	IDs []string `arg:"" optional:"" name:"id" help:"Deliveries. With none, all that match the filters."`
	deliveryFilter
	bulkFlags
}

func (s someDeliveries) change(op, verb, done string) change {
	return s.bulk(change{op: op, verb: verb, done: done, kind: deliveryRows, request: schemas.OpRequest{IDs: s.IDs, Filter: s.filter()}})
}

type outboxCancelCmd struct{ someDeliveries }

func (outboxCancelCmd) Help() string {
	return "Failed and unknown deliveries are closed for good, and only if their ids or --status name them."
}

func (c *outboxCancelCmd) Run(ctx context.Context, a *app) error {
	return c.change(ops.OutboxCancel, "cancel", "Cancelled").run(ctx, a)
}

type outboxApproveCmd struct{ someDeliveries }

func (c *outboxApproveCmd) Run(ctx context.Context, a *app) error {
	return c.change(ops.OutboxApprove, "approve", "Approved").run(ctx, a)
}

type outboxResolveCmd struct {
	IDs []string `arg:"" name:"id" help:"Deliveries."`
	As  word     `required:"" of:"sent,failed" placeholder:"sent|failed" help:"What the conversation shows: sent if the message is there, failed if it is not."`
	dryRunFlag
}

func (c *outboxResolveCmd) Run(ctx context.Context, a *app) error {
	request := schemas.OpRequest{IDs: c.IDs, As: schemas.DeliveryStatus(c.As), DryRun: c.DryRun}
	return change{op: ops.OutboxResolve, verb: "resolve", done: "Resolved", kind: deliveryRows, request: request}.run(ctx, a)
}

// rule is a pause or a denial, which holds for the accounts that it selects.
type rule struct {
	accountFilter
	dryRunFlag
}

// set calls an op on a rule, and says what state it leaves. Each partition answers for its share of the accounts.
func (r rule) set(ctx context.Context, a *app, op, to, state string) error {
	request := schemas.OpRequest{Filter: r.filter(), DryRun: r.DryRun}
	request.To = to
	rows, err := admin.All[schemas.Change](ctx, a, op, request)
	if err != nil {
		return err
	}
	var outcome schemas.Change
	for _, row := range rows {
		if outcome.Action == "" || row.Action != schemas.ActionSkip {
			outcome = row
		}
	}
	subject, verb := "Sending", "is now"
	if to != "" {
		subject += " to " + screen.Safe(to)
	}
	if outcome.Action == schemas.ActionSkip {
		verb = "is already"
	} else if r.DryRun {
		verb = "would be"
	}
	scope := "all accounts"
	switch {
	case r.Channel != "" && r.Account != "":
		scope = address(string(r.Channel), string(r.Account))
	case r.Channel != "":
		scope += " of " + string(r.Channel)
	case r.Account != "":
		scope += " named " + string(r.Account)
	}
	a.Printf("%s %s %s on %s.\n", subject, verb, state, scope)
	return a.Object(outcome)
}

type outboxPauseCmd struct{ rule }

func (c *outboxPauseCmd) Run(ctx context.Context, a *app) error {
	return c.set(ctx, a, ops.OutboxPause, "", "paused")
}

type outboxResumeCmd struct{ rule }

func (c *outboxResumeCmd) Run(ctx context.Context, a *app) error {
	return c.set(ctx, a, ops.OutboxResume, "", "running")
}

type destinationRule struct {
	To string `required:"" placeholder:"ID" help:"The destination."`
	rule
}

type outboxDenyCmd struct{ destinationRule }

func (c *outboxDenyCmd) Run(ctx context.Context, a *app) error {
	return c.set(ctx, a, ops.OutboxDeny, c.To, "denied")
}

type outboxAllowCmd struct{ destinationRule }

func (c *outboxAllowCmd) Run(ctx context.Context, a *app) error {
	return c.set(ctx, a, ops.OutboxAllow, c.To, "allowed")
}
