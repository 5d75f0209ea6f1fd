package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type actionsCmd struct {
	timeFilter
	paging
}

func (c *actionsCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.OperatorAction]{
		none:    "No operator action matches.",
		columns: []screen.Column{{Title: "TIME"}, {Title: "BY", Max: 40}, {Title: "OP"}, {Title: "CHANGED"}, {Title: "ON", Max: 200}},
		cells: func(action *schemas.OperatorAction) []string {
			on := join(" ", strings.Join(action.IDs, " "), describeFilter(action.Filter))
			return []string{clock(action.Time), action.Actor, action.Op, fmt.Sprint(action.Changed), on}
		},
	}.list(ctx, a, ops.ActionsList, c.request(c.within(schemas.Filter{})))
}

// describeFilter writes a filter as its flags.
func describeFilter(f schemas.Filter) (flags string) {
	for _, flag := range [][2]string{
		{"status", strings.Join(f.Status, ",")}, {"channel", f.Channel}, {"account", f.Account}, {"to", f.To}, {"reason", f.Reason},
		{"code", f.Code}, {"ref", f.Ref}, {"message-id", f.MessageID}, {"sender", f.Sender}, {"conversation", f.Conversation},
		{"since", clock(f.Since)}, {"until", clock(f.Until)},
	} {
		if flag[1] != "" {
			flags = join(" ", flags, "--"+flag[0], flag[1])
		}
	}
	return flags
}
