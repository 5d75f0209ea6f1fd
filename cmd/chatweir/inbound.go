package main

import (
	"context"

	"github.com/chatweir/chatweir/cmd/chatweir/internal/screen"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/schemas"
)

type inboundCmd struct {
	List inboundListCmd `cmd:"" help:"List quarantined events and failed runs."`
}

type inboundListCmd struct {
	eventFilter
	paging
}

func (c *inboundListCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.FailedEvent]{
		none: "No quarantined event or failed run matches.",
		columns: []screen.Column{
			{Title: "REF"}, {Title: "TIME"}, {Title: "ACCOUNT", Max: 40}, {Title: "MESSAGE", Max: 30}, {Title: "REASON"}, {Title: "ERROR", Max: 200},
		},
		cells: func(e *schemas.FailedEvent) []string {
			return []string{e.Ref, clock(e.Time), address(e.Channel, e.Account), e.MessageID, e.Reason, e.Error}
		},
	}.list(ctx, a, ops.InboundList, c.request(c.filter()))
}
