package cli

import (
	"cmp"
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
			return []string{clock(action.Time), action.Actor, action.Op, fmt.Sprint(action.Changed), describeAction(action)}
		},
	}.list(ctx, a, ops.ActionsList, c.request(c.within(schemas.Filter{})))
}

// describeAction writes what an action selected, and how it changed it, as the arguments of its command.
func describeAction(action *schemas.OperatorAction) string {
	selected := join(" ", strings.Join(action.IDs, " "), describeFilter(action.Filter))
	if selected == "" && action.All {
		selected = "all"
	}
	var rate, pause string
	if action.Rate > 0 {
		rate = fmt.Sprint(action.Rate)
	}
	if action.For > 0 {
		pause = action.For.String()
	}
	options := asFlags([][2]string{
		{"as", cmp.Or(string(action.As), action.Author)}, {"rate", rate}, {"for", pause}, {"assign-to", action.AssignTo},
	})
	for _, flag := range []struct {
		name string
		set  bool
	}{{"--include-expired", action.IncludeExpired}, {"--include-unknown", action.IncludeUnknown}, {"--nobody", action.Unassign}} {
		if flag.set {
			options = join(" ", options, flag.name)
		}
	}
	if action.Job != "" {
		options = join(" ", options, "(job "+action.Job+")")
	}
	return join(" ", selected, options)
}

// describeFilter writes a filter as its flags.
func describeFilter(f schemas.Filter) string {
	return asFlags([][2]string{
		{"status", strings.Join(f.Status, ",")}, {"state", strings.Join(f.State, ",")}, {"channel", f.Channel}, {"account", f.Account},
		{"to", f.To}, {"reason", f.Reason}, {"code", f.Code}, {"stage", f.Stage}, {"ref", f.Ref}, {"message-id", f.MessageID},
		{"sender", f.Sender}, {"conversation", f.Conversation}, {"assignee", f.Assignee}, {"sender-name", f.SenderName},
		{"search", f.Search}, {"without", strings.Join(f.Without, ",")}, {"since", clock(f.Since)}, {"until", clock(f.Until)},
	})
}

// asFlags writes each name that has a value as a flag.
func asFlags(pairs [][2]string) (flags string) {
	for _, pair := range pairs {
		if pair[1] != "" {
			flags = join(" ", flags, "--"+pair[0], pair[1])
		}
	}
	return flags
}
