package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

type traceCmd struct {
	MessageID string `arg:"" optional:"" help:"The platform's id of the message. With none, all events that match the filters."`
	Status    words  `group:"Filters" of:"done,drop,handled,error,waiting,running,dispatch,observe_only" placeholder:"STATUS,…" help:"Only these: done, drop, handled, error, waiting, running, dispatch, observe_only."`
	eventFilter
	To    string  `group:"Filters" placeholder:"ID" help:"The same as --conversation."`
	Limit *uint32 `placeholder:"N" help:"Stop after this many events, newest first; 0 is all. By default 10 on a terminal, and otherwise all."`
}

func (c *traceCmd) Run(ctx context.Context, a *app) error {
	request, limit, shown := schemas.OpRequest{Filter: c.filter(), NewestFirst: true}, 0, 0
	request.MessageID, request.Status, request.To = c.MessageID, c.Status, c.To
	if c.Limit != nil {
		limit = int(*c.Limit)
	} else if a.Width > 0 {
		limit = 10
	}
	if limit > 0 {
		request.Limit = limit + 1 // to learn whether there are more
	}
	err := each(ctx, a, ops.Trace, request, func(trace *schemas.Trace, raw json.RawMessage) error {
		shown++
		if limit > 0 && shown > limit {
			a.Notef("\nThere are older events; --limit 0 shows all.")
			return errEnough
		}
		if a.JSON {
			return a.Object(raw)
		}
		if shown > 1 {
			a.Printf("\n")
		}
		return a.printTrace(ctx, trace)
	})
	const why = "It may not have been accepted, may still wait in a debounce or a backlog, or may be older than retention.traces"
	switch id := cmp.Or(c.MessageID, c.Ref); {
	case err != nil || shown > 0:
	case id != "":
		return fmt.Errorf("found no trace of %s\n%s; `chatweir events` and `chatweir inbound list` may know more", id, why)
	case !a.JSON:
		a.Notef("No event matches.")
	}
	return err
}

// verdict is how an event ended, in a few words.
func (a *app) verdict(trace *schemas.Trace) string {
	word := trace.Event
	if word == schemas.EventDone {
		word = string(trace.Admission)
	}
	return join(": ", a.Word(word), screen.Safe(trace.Reason))
}

func (a *app) printTrace(ctx context.Context, trace *schemas.Trace) (err error) {
	var deliveries []schemas.Delivery
	if len(trace.Deliveries) > 0 { // with no ids, the op would list all
		deliveries, err = admin.All[schemas.Delivery](ctx, a, ops.OutboxList, schemas.OpRequest{IDs: trace.Deliveries})
	}
	a.Printf("%s  %s\n", a.Paint(screen.Bold, screen.Fit(cmp.Or(trace.MessageID, "(no id)"), 200)), a.verdict(trace))
	from := trace.SenderID
	if trace.SenderName != "" {
		from += " (" + trace.SenderName + ")"
	}
	if trace.ConversationID != "" {
		from = join(" ", from, "in", trace.ConversationID)
	}
	for _, field := range [][2]string{
		{"text", trace.Preview}, {"from", join(" on ", from, address(trace.Channel, trace.Account))}, {"at", clock(trace.Time)},
		{"ref", trace.Ref}, {"session", trace.SessionKey}, {"merged into", trace.MergedInto}, {"error", trace.Error},
		{"run", describeRun(trace.RunReport)},
	} {
		if field[1] != "" {
			a.Printf("  %s %s\n", a.Paint(screen.Dim, screen.Pad(field[0], 11)), screen.Safe(field[1]))
		}
	}
	a.printStages(trace)
	next := []string{trace.Hint}
	for _, id := range trace.Deliveries {
		i := slices.IndexFunc(deliveries, func(d schemas.Delivery) bool { return d.ID == id })
		if i < 0 {
			a.Printf("  · %s %s\n", screen.Pad("delivery", 9), screen.Safe(id)+" has no row: admission rejected it, it is about to be queued, or its retention is over")
			next = append(next, "To see which: chatweir events --stage outbox --ref "+trace.Ref)
			continue
		}
		d := &deliveries[i]
		facts := join(": ", d.Reason, d.Code, d.Error)
		if d.Receipt != nil {
			facts = join(", ", facts, "receipt "+receiptOf(d.Receipt))
		}
		a.Printf("  %s %s %s\n", a.mark(string(d.Status)), screen.Pad("delivery", 9),
			join("  ", screen.Safe(id), a.Word(string(d.Status))+" to "+screen.Fit(d.To, 60), screen.Fit(facts, 300)))
		a.printDetails(d)
		next = append(next, adviceOn(d))
	}
	for _, advice := range next {
		a.printNext("  ", advice)
	}
	return err
}

// describeRun sums up a run's attempts, its fallback and its tokens.
func describeRun(run schemas.RunReport) string {
	var facts []string
	if run.Attempts > 1 {
		facts = append(facts, count(run.Attempts, "attempt"))
	}
	if run.AnsweredBy != "" {
		facts = append(facts, "answered by the fallback "+run.AnsweredBy)
	}
	if run.Usage.Total() > 0 {
		facts = append(facts, fmt.Sprintf("%d tokens in, %d out", run.Usage.InputTokens, run.Usage.OutputTokens))
	}
	return strings.Join(facts, "; ")
}

// printSteps prints what the agent did in its run, under the line of the stage dispatch.
func (a *app) printSteps(steps []schemas.RunStep) {
	for _, step := range steps {
		took := ""
		if step.DurationMS > 0 {
			took = a.Paint(screen.Dim, fmt.Sprint(step.DurationMS, " ms"))
		}
		a.Printf("    %s %s\n", a.Paint(screen.Dim, screen.Pad(screen.Fit(step.Kind, 20), 9)), join("  ", screen.Fit(step.Name, 100), a.Word(step.Status), took))
	}
}

// printDetails prints, under a delivery's line in a trace, what it holds beside its text and what came of that.
func (a *app) printDetails(d *schemas.Delivery) {
	var details [][2]string
	for _, item := range d.Media {
		details = append(details, [2]string{"file", describeMedia(item)})
	}
	details = append(details, [][2]string{
		{"reaction", d.React}, {"question", join("  ", describeButtons(d.Buttons), describeQuestion(d))},
		{"left out", describeOmissions(d.LeftOut)}, {"reach", describeReach(d.Reach)},
	}...)
	for _, detail := range details {
		if detail[1] != "" {
			a.Printf("    %s %s\n", a.Paint(screen.Dim, screen.Pad(detail[0], 9)), screen.Fit(detail[1], 300))
		}
	}
}

// printStages prints an event's timeline, with what each stage that decides something has decided.
func (a *app) printStages(trace *schemas.Trace) {
	decided := map[string]string{"authorize": string(trace.Admission)}
	if trace.Agent != "" {
		decided["resolve"] = "agent " + trace.Agent
	}
	for _, stage := range trace.Stages {
		note := screen.Safe(decided[stage.Stage])
		if stage.Event != schemas.EventDone {
			note = join(": ", a.Word(stage.Event), screen.Safe(trace.Reason))
		} else if stage.Stage == "authorize" && trace.Admission != schemas.Dispatch && trace.Admission != schemas.ObserveOnly {
			note = "" // a later stage changed the admission
		}
		elapsed := fmt.Sprintf("%10s", "+"+milliseconds(stage.Time.Sub(trace.Stages[0].Time)))
		a.Printf("  %s\n", strings.TrimSpace(fmt.Sprintf("%s %s %s  %s", a.mark(stage.Event), screen.Pad(screen.Safe(stage.Stage), 9), a.Paint(screen.Dim, elapsed), note)))
		if stage.Stage == "dispatch" {
			a.printSteps(trace.Steps)
		}
	}
}

func milliseconds(d time.Duration) string {
	if d >= 10*time.Second {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1f ms", max(0, d.Seconds()*1000))
}

// mark returns the sign of a status, an outcome or a level, which reads without colour too.
func (a *app) mark(word string) string {
	style := screen.StyleOf(word)
	return a.Paint(style, map[screen.Style]string{screen.Green: "✓", screen.Red: "✗", screen.Yellow: "!", screen.Plain: "·"}[style])
}
