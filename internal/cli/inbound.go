package cli

import (
	"cmp"
	"context"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type inboundCmd struct {
	List    inboundListCmd    `cmd:"" help:"List quarantined events and failed runs."`
	Retry   inboundRetryCmd   `cmd:"" help:"Start quarantined events and failed runs again, under the present config and with their refs."`
	Discard inboundDiscardCmd `cmd:"" help:"Forget quarantined events and failed runs. Their traces stay."`
}

type inboundFilter struct {
	eventFilter
	MessageID string `group:"Filters" placeholder:"ID" help:"Only this message."`
}

func (f inboundFilter) filter() schemas.Filter {
	filter := f.eventFilter.filter()
	filter.MessageID = f.MessageID
	return filter
}

type inboundListCmd struct {
	inboundFilter
	paging
}

func (c *inboundListCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.FailedEvent]{
		none: "No quarantined event or failed run matches.",
		columns: []screen.Column{
			{Title: "REF"}, {Title: "TIME", Spare: true}, {Title: "ACCOUNT", Max: 40, Spare: true}, {Title: "MESSAGE", Max: 30}, {Title: "REASON"}, {Title: "ERROR", Max: 200}, {Title: "TEXT", Max: 60, Spare: true},
		},
		cells: func(e *schemas.FailedEvent) []string {
			return []string{e.Ref, clock(e.Time), address(e.Channel, e.Account), e.MessageID, e.Reason, e.Error, cmp.Or(e.Preview, e.Body)}
		},
	}.list(ctx, a, ops.InboundList, c.request(c.filter()))
}

// someEvents selects quarantined events and failed runs for a change.
type someEvents struct {
	Refs []string `arg:"" optional:"" name:"ref" help:"Events. With none, all that match the filters."`
	inboundFilter
	bulkFlags
}

func (s someEvents) change(op, verb, done string) change {
	return s.bulk(change{op: op, verb: verb, done: done, kind: eventRows, request: schemas.OpRequest{IDs: s.Refs, Filter: s.filter()}})
}

type inboundRetryCmd struct{ someEvents }

func (c *inboundRetryCmd) Run(ctx context.Context, a *app) error {
	return c.change(ops.InboundRetry, "retry", "Retrying").run(ctx, a)
}

type inboundDiscardCmd struct{ someEvents }

func (c *inboundDiscardCmd) Run(ctx context.Context, a *app) error {
	return c.change(ops.InboundDiscard, "discard", "Discarded").run(ctx, a)
}
