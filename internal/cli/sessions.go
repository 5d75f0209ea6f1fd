package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

type sessionsCmd struct {
	List   sessionsListCmd   `cmd:"" help:"List sessions, by key or by their latest message."`
	Show   sessionsShowCmd   `cmd:"" help:"Show sessions with their conversations."`
	Reset  sessionsResetCmd  `cmd:"" help:"Start sessions afresh, as /new in the chat does."`
	Pause  sessionsPauseCmd  `cmd:"" help:"Take over from the agent: its run is cancelled, and it answers nothing until the pause ends."`
	Reply  sessionsReplyCmd  `cmd:"" help:"Answer in a session as a person."`
	Assign sessionsAssignCmd `cmd:"" help:"Give a session to a person."`
	Resume sessionsResumeCmd `cmd:"" help:"Hand paused sessions back to the agent."`
}

type sessionFilter struct {
	State      words  `group:"Filters" of:"active,paused,needs_human" placeholder:"STATE,…" help:"Only these: active, paused, needs_human."`
	Status     words  `group:"Filters" of:"active,paused" placeholder:"STATUS" help:"Only those that the agent answers (active), or only the others (paused)."`
	Assignee   string `group:"Filters" xor:"assignee" placeholder:"NAME" help:"Only those assigned to this person."`
	Unassigned bool   `group:"Filters" xor:"assignee" help:"Only those assigned to nobody."`
	searchFilter
	accountFilter
	To           string `group:"Filters" placeholder:"ID" help:"Only those whose replies last went here."`
	Sender       string `group:"Filters" placeholder:"ID" help:"Only those in which this sender wrote last."`
	Conversation string `group:"Filters" placeholder:"ID" help:"Only this conversation's."`
	timeFilter
}

func (f sessionFilter) filter() schemas.Filter {
	filter := f.within(f.accountFilter.filter())
	filter.Status, filter.To, filter.Sender, filter.Conversation = f.Status, f.To, f.Sender, f.Conversation
	filter.State, filter.Assignee, filter.Search, filter.SenderName = f.State, f.Assignee, f.Search, f.SenderName
	if f.Unassigned {
		filter.Without = []string{"assignee"}
	}
	return filter
}

type sessionsListCmd struct {
	sessionFilter
	Limit       uint32 `placeholder:"N" help:"Stop after this many rows."`
	NewestFirst bool   `help:"Start with the session that has the latest message."`
}

func (c *sessionsListCmd) Run(ctx context.Context, a *app) error {
	return view[schemas.Session]{
		none: "No session matches.",
		columns: []screen.Column{
			{Title: "KEY"}, {Title: "STATE", Word: true}, {Title: "AGENT", Max: 40, Spare: true}, {Title: "ACCOUNT", Max: 40, Spare: true}, {Title: "TO", Max: 40},
			{Title: "NAME", Max: 30}, {Title: "ASSIGNEE", Max: 30}, {Title: "LAST MESSAGE", Spare: true},
		},
		cells: func(s *schemas.Session) []string {
			return []string{s.SessionKey, string(s.State), s.Agent, address(s.Channel, s.Account), s.To, s.Name, s.Assignee, clock(s.LastMessageAt)}
		},
	}.list(ctx, a, ops.SessionsList, schemas.OpRequest{Filter: c.filter(), Limit: int(c.Limit), NewestFirst: c.NewestFirst})
}

type sessionsShowCmd struct {
	Keys []string `arg:"" name:"key" help:"Session keys."`
}

func (c *sessionsShowCmd) Run(ctx context.Context, a *app) error {
	return show(ctx, a, ops.SessionsShow, sessionRows, c.Keys, func(s *schemas.Session) string { return s.SessionKey }, a.printSession)
}

func (a *app) printSession(s *schemas.Session) {
	a.Fields([][2]string{
		{"key", s.SessionKey}, {"id", s.SessionID}, {"state", join(": ", string(s.State), s.HandoffReason)}, {"paused until", clock(s.PausedUntil)},
		{"assignee", s.Assignee}, {"agent", s.Agent}, {"parent", s.ParentSessionKey}, {"name", s.Name},
		{"account", address(s.Channel, s.Account)}, {"to", s.To}, {"thread", s.ThreadID}, {"sender", s.SenderID},
		{"created", clock(s.CreatedAt)}, {"changed", clock(s.UpdatedAt)},
	}...)
	for _, entry := range s.Transcript {
		a.printEntry(entry)
	}
}

// printEntry prints one message of a conversation: a line that says who and when, and under it what they said.
func (a *app) printEntry(entry schemas.TranscriptEntry) {
	var marks []string
	if entry.Edited {
		marks = append(marks, "edited")
	}
	if entry.Overheard {
		marks = append(marks, "overheard")
	}
	if entry.Status == schemas.Unknown {
		marks = append(marks, "perhaps not seen: unknown")
	} else if entry.Status != "" {
		marks = append(marks, "not seen: "+string(entry.Status))
	}
	author := join(" ", cmp.Or(string(entry.Author.Kind), string(entry.Role)), cmp.Or(entry.Author.Name, entry.Author.ID))
	a.Printf("\n%s\n", join("  ", a.Paint(screen.Bold, screen.Fit(author, 80)), a.Paint(screen.Dim, clock(entry.Time)), a.Paint(screen.Yellow, screen.Safe(strings.Join(marks, ", ")))))
	if said := describeEntry(entry); said != "" {
		a.Printf("  %s\n", screen.Block(said, "  "))
	}
}

// describeEntry returns an entry's text with a line for each other thing that it holds.
func describeEntry(entry schemas.TranscriptEntry) string {
	var lines []string
	if quoted := entry.Supplemental; quoted != nil {
		for _, excerpt := range []*schemas.Excerpt{quoted.ThreadStarter, quoted.Forwarded, quoted.Quote} {
			if excerpt != nil {
				lines = append(lines, "> "+screen.Fit(join(": ", cmp.Or(excerpt.Sender.Name, excerpt.Sender.ID), excerpt.Text), 200))
			}
		}
	}
	switch choice := entry.Interaction; {
	case choice != nil && choice.Expired:
		lines = append(lines, "(the question expired)")
	case choice != nil:
		lines = append(lines, "(chose "+choice.Label+")")
	case entry.Reaction != nil:
		lines = append(lines, describeReaction(entry.Reaction))
	default:
		lines = append(lines, entry.Text)
	}
	for _, item := range entry.Media {
		lines = append(lines, join(" ", "["+describeMedia(item)+"]", item.Text))
	}
	return join("\n", append(lines, describeButtons(entry.Buttons))...)
}

func describeReaction(reaction *schemas.Reaction) string {
	if reaction.Removed {
		return "(took back " + reaction.Emoji + " on " + reaction.MessageID + ")"
	}
	return "(reacted " + reaction.Emoji + " to " + reaction.MessageID + ")"
}

type sessionsReplyCmd struct {
	Key string `arg:"" help:"The session's key."`
	content
	As             string `placeholder:"NAME" help:"Your name, as the conversation shows it; by default your login."`
	IdempotencyKey string `placeholder:"KEY" help:"A second reply with this key sends nothing."`
}

func (sessionsReplyCmd) Help() string {
	return "The reply goes through the outbox, to where the session's replies last went, and joins the conversation. To keep the agent from answering too, pause the session first."
}

func (c *sessionsReplyCmd) Run(ctx context.Context, a *app) error {
	request := schemas.OpRequest{IDs: []string{c.Key}, Author: c.As, IdempotencyKey: cmp.Or(c.IdempotencyKey, rand.Text())}
	var err error
	if request.Text, err = c.text(ctx, a); err != nil {
		return err
	}
	if strings.TrimSpace(request.Text) == "" && len(c.Media) == 0 {
		return usagef("there is nothing to send: give a text, - for stdin, or --media")
	}
	found, err := admin.All[schemas.Session](ctx, a, ops.SessionsList, schemas.OpRequest{IDs: request.IDs})
	if len(found) == 0 {
		return cmp.Or(err, unanswered{c.Key: true}.err(sessionRows))
	}
	session := found[0]
	if request.Media, err = c.media(ctx, a, oneAccount{accountName(session.Channel), accountName(session.Account)}); err != nil {
		return err
	}
	var made *schemas.Change
	err = each(ctx, a, ops.SessionsReply, request, func(row *schemas.Change, raw json.RawMessage) error {
		made = row
		return a.Object(raw)
	})
	switch _, usage := errors.AsType[step.UsageError](err); {
	case err != nil && !usage:
		return fmt.Errorf("%w\nThe reply may be queued all the same. Repeat it with --idempotency-key %s, and it is sent once", err, request.IdempotencyKey)
	case made == nil:
		return cmp.Or(err, unanswered{c.Key: true}.err(sessionRows))
	case made.Action == schemas.ActionSkip:
		return fmt.Errorf("the reply was not queued: %s", join(": ", made.Reason, made.Detail))
	}
	a.Printf("%s  %s\n", screen.Safe(made.DeliveryID), a.Word(made.Reason))
	if session.State == schemas.SessionActive {
		a.Notef("The agent still answers in this session. To take over: chatweir sessions pause %s", c.Key)
	}
	return nil
}

type sessionsAssignCmd struct {
	Key    string `arg:"" help:"The session's key."`
	Name   string `arg:"" optional:"" help:"The person. For the inbox, use their name in http.tokens.people."`
	Nobody bool   `help:"Leave the session with nobody."`
	dryRunFlag
}

func (c *sessionsAssignCmd) Run(ctx context.Context, a *app) error {
	if (c.Name != "") == c.Nobody {
		return usagef("name a person, or say --nobody")
	}
	request := schemas.OpRequest{IDs: []string{c.Key}, AssignTo: c.Name, Unassign: c.Nobody, DryRun: c.DryRun}
	return change{op: ops.SessionsAssign, verb: "assign", done: "Assigned", kind: sessionRows, request: request}.run(ctx, a)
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
	c.ask = c.ask && !ops.Selects(c.request)
	return c
}

type sessionsResetCmd struct{ someSessions }

func (c *sessionsResetCmd) Run(ctx context.Context, a *app) error {
	return c.change(ops.SessionsReset, "reset", "Reset").run(ctx, a)
}

type sessionsPauseCmd struct {
	someSessions
	For      *schemas.Duration `placeholder:"DURATION" help:"Hand them back to the agent after this long, such as 2h."`
	AssignTo string            `placeholder:"NAME" help:"Also give them to this person."`
}

func (c *sessionsPauseCmd) Run(ctx context.Context, a *app) error {
	pause := c.reversible(ops.SessionsPause, "pause", "Paused")
	pause.request.AssignTo = c.AssignTo
	if c.For != nil && *c.For == 0 {
		return usagef("--for wants a duration above 0; leave it out to pause until you resume")
	} else if c.For != nil {
		pause.request.For = *c.For
	}
	return pause.run(ctx, a)
}

type sessionsResumeCmd struct{ someSessions }

func (c *sessionsResumeCmd) Run(ctx context.Context, a *app) error {
	return c.reversible(ops.SessionsResume, "resume", "Resumed").run(ctx, a)
}
