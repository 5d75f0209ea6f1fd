package main

import (
	"context"

	"github.com/chatweir/chatweir/cmd/chatweir/internal/screen"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/schemas"
)

type outboxCmd struct {
	List outboxListCmd `cmd:"" help:"List deliveries, oldest first."`
}

type outboxListCmd struct {
	deliveryFilter
	paging
}

func (c *outboxListCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.Delivery]{
		none: "No delivery matches.",
		columns: []screen.Column{
			{Title: "ID"}, {Title: "CHANGED"}, {Title: "STATUS", Word: true}, {Title: "WHY", Max: 48}, {Title: "ACCOUNT", Max: 40}, {Title: "TO", Max: 40}, {Title: "TEXT", Max: 60},
		},
		cells: func(d *schemas.Delivery) []string {
			return []string{d.ID, clock(d.UpdatedAt), string(d.Status), join(": ", d.Reason, d.Code), address(d.Channel, d.Account), d.To, d.Text}
		},
	}.list(ctx, a, ops.OutboxList, c.request(c.filter()))
}
