package main

import (
	"context"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type sessionsCmd struct {
	List   sessionsListCmd   `cmd:"" help:"List sessions, by key."`
	Show   sessionsShowCmd   `cmd:"" help:"Show sessions with their transcripts."`
	Reset  sessionsResetCmd  `cmd:"" help:"Start sessions afresh, as /new in the chat does."`
	Pause  sessionsPauseCmd  `cmd:"" help:"Take over from the agent: history is kept, and the agent isn't run."`
	Resume sessionsResumeCmd `cmd:"" help:"Hand paused sessions back to the agent."`
}

type sessionFilter struct {
	Status words `group:"Filters" of:"active,paused" placeholder:"STATUS" help:"Only active, or only paused."`
	accountFilter
	To           string `group:"Filters" placeholder:"ID" help:"Only those whose replies last went here."`
	Sender       string `group:"Filters" placeholder:"ID" help:"Only those in which this sender wrote last."`
	Conversation string `group:"Filters" placeholder:"ID" help:"Only this conversation's."`
	timeFilter
}

func (f sessionFilter) filter() schemas.Filter {
	filter := f.within(f.accountFilter.filter())
	filter.Status, filter.To, filter.Sender, filter.Conversation = f.Status, f.To, f.Sender, f.Conversation
	return filter
}

type sessionsListCmd struct {
	sessionFilter
	Limit uint32 `placeholder:"N" help:"Stop after this many rows."`
}

func (c *sessionsListCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.Session]{
		none: "No session matches.",
		columns: []screen.Column{
			{Title: "KEY"}, {Title: "STATUS", Word: true}, {Title: "AGENT", Max: 40}, {Title: "ACCOUNT", Max: 40, Spare: true}, {Title: "TO", Max: 40}, {Title: "CHANGED", Spare: true},
		},
		cells: func(s *schemas.Session) []string {
			return []string{s.SessionKey, s.Status, s.Agent, address(s.Channel, s.Account), s.To, clock(s.UpdatedAt)}
		},
	}.list(ctx, a, ops.SessionsList, schemas.OpRequest{Filter: c.filter(), Limit: int(c.Limit)})
}

type sessionsShowCmd struct {
	Keys []string `arg:"" name:"key" help:"Session keys."`
}

func (c *sessionsShowCmd) Run(ctx context.Context, a *app) error {
	return show(ctx, a, ops.SessionsShow, sessionRows, c.Keys, func(s *schemas.Session) string { return s.SessionKey }, func(s *schemas.Session) {
		a.Fields([][2]string{
			{"key", s.SessionKey}, {"id", s.SessionID}, {"status", s.Status}, {"agent", s.Agent}, {"parent", s.ParentSessionKey},
			{"account", address(s.Channel, s.Account)}, {"to", s.To}, {"thread", s.ThreadID}, {"sender", s.SenderID},
			{"created", clock(s.CreatedAt)}, {"changed", clock(s.UpdatedAt)},
		}...)
		if len(s.Transcript) > 0 {
			a.Printf("\n")
		}
		for _, entry := range s.Transcript {
			a.Fields([2]string{screen.Safe(string(entry.Role)), entry.Text})
		}
	})
}

// someSessions selects sessions for a change.
type someSessions struct {
	Keys []string `arg:"" optional:"" name:"key" help:"Session keys. With none, all that match the filters."`
	sessionFilter
	bulkFlags
}

func (s someSessions) change(op, verb, done string) change {
	return s.bulk(change{op: op, verb: verb, done: done, kind: sessionRows, request: schemas.OpRequest{IDs: s.Keys, Filter: s.filter()}})
}

// reversible is a change that asks only when nothing narrows it, which is more likely a forgotten key than meant.
func (s someSessions) reversible(op, verb, done string) change {
	c := s.change(op, verb, done)
	c.ask = c.ask && describeFilter(c.request.Filter) == ""
	return c
}

type sessionsResetCmd struct{ someSessions }

func (c *sessionsResetCmd) Run(ctx context.Context, a *app) error {
	return c.change(ops.SessionsReset, "reset", "Reset").run(ctx, a)
}

type sessionsPauseCmd struct{ someSessions }

func (c *sessionsPauseCmd) Run(ctx context.Context, a *app) error {
	return c.reversible(ops.SessionsPause, "pause", "Paused").run(ctx, a)
}

type sessionsResumeCmd struct{ someSessions }

func (c *sessionsResumeCmd) Run(ctx context.Context, a *app) error {
	return c.reversible(ops.SessionsResume, "resume", "Resumed").run(ctx, a)
}
