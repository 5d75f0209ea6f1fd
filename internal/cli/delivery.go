package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type outboxShowCmd struct {
	IDs []string `arg:"" name:"id" help:"Deliveries."`
}

func (c *outboxShowCmd) Run(ctx context.Context, a *app) error {
	return show(ctx, a, ops.OutboxList, deliveryRows, c.IDs, func(d *schemas.Delivery) string { return d.ID }, a.printDelivery)
}

func (a *app) printDelivery(d *schemas.Delivery) {
	var media []string
	for _, m := range d.Media {
		media = append(media, describeMedia(m))
	}
	template := ""
	if d.Template != nil {
		template = d.Template.Name + " (" + d.Template.Language + ")"
	}
	expires := clock(d.ExpiresAt)
	if d.Status.Ended() {
		expires = ""
	}
	a.Fields([][2]string{
		{"id", d.ID}, {"status", join(": ", string(d.Status), d.Reason, d.Code)}, {"error", d.Error},
		{"account", address(d.Channel, d.Account)}, {"to", d.To}, {"thread", d.ThreadID},
		{"answers", d.MessageID}, {"ref", d.Ref}, {"session", d.SessionKey},
		{"created", clock(d.CreatedAt)}, {"changed", clock(d.UpdatedAt)}, {"due", clock(d.NextAt)}, {"expires", expires},
		{"author", join(" ", string(d.Author.Kind), d.Author.Name)}, {"seen", string(d.Seen)}, {"waits for", string(d.WaitsFor)},
		{"receipt", receiptOf(d.Receipt)}, {"reach", describeReach(d.Reach)}, {"left out", describeOmissions(d.LeftOut)},
		{"media", strings.Join(media, "\n")}, {"text", d.Text}, {"template", template}, {"reaction", d.React}, {"mentions", strings.Join(d.Mentions, ", ")},
		{"buttons", describeButtons(d.Buttons)}, {"question", describeQuestion(d)}, {"closes", d.Closes},
	}...)
	if len(d.Attempts) > 0 {
		a.Printf("\n")
	}
	table := a.Table(screen.Column{Title: "PART"}, screen.Column{Title: "OP"}, screen.Column{Title: "STARTED"}, screen.Column{Title: "TOOK"},
		screen.Column{Title: "STATUS", Word: true}, screen.Column{Title: "CODE"}, screen.Column{Title: "ERROR", Max: 200})
	for _, attempt := range d.Attempts {
		took := ""
		if !attempt.EndedAt.IsZero() {
			took = attempt.EndedAt.Sub(attempt.StartedAt).Round(time.Millisecond).String()
		}
		table.Add(fmt.Sprintf("%d/%d", attempt.Part+1, max(d.Parts, attempt.Part+1)), cmp.Or(attempt.Op, "send"), clock(attempt.StartedAt), took,
			cmp.Or(string(attempt.Status), "open"), attempt.Code, attempt.Error)
	}
	table.Flush()
	if advice := adviceOn(d); advice != "" {
		a.Printf("\n")
		a.printNext("", advice)
	}
}

func receiptOf(receipt *schemas.Receipt) string {
	if receipt == nil {
		return ""
	}
	return cmp.Or(strings.Join(receipt.PlatformMessageIDs, ", "), "local only")
}

func describeButtons(buttons []schemas.Button) string {
	var labels []string
	for _, button := range buttons {
		labels = append(labels, "["+cmp.Or(button.Label, button.ID)+"]")
	}
	return strings.Join(labels, " ")
}

// describeQuestion says where a delivery's question stands, if it has one.
func describeQuestion(d *schemas.Delivery) string {
	question := d.Question
	if question == nil {
		return ""
	} else if question.State != schemas.QuestionAnswered {
		return string(question.State)
	}
	chosen := question.ID
	for _, button := range d.Buttons {
		if button.ID == question.ID {
			chosen = cmp.Or(button.Label, button.ID)
		}
	}
	return "answered: " + question.SenderID + " chose " + chosen
}

func describeReach(reach *schemas.Reach) string {
	if reach == nil {
		return ""
	}
	return join(" at ", join(": ", string(reach.State), reach.Code), clock(reach.Time))
}

func describeOmissions(omissions []schemas.Omission) string {
	var each []string
	for _, omission := range omissions {
		each = append(each, join(": ", join(" ", string(omission.What), omission.Name), omission.Code))
	}
	return strings.Join(each, ", ")
}

// printNext prints what would change an outcome.
func (a *app) printNext(indent, advice string) {
	if advice != "" {
		a.Printf("%s%s %s\n", indent, a.Paint(screen.Cyan, "→"), screen.Safe(advice))
	}
}

// adviceOn says what would move a delivery on, unless it is settled.
func adviceOn(d *schemas.Delivery) string {
	switch {
	case d.Status == schemas.Unknown:
		return "It may be visible. Look at the conversation, then: chatweir outbox resolve " + d.ID + " --as sent (or --as failed, and replay it)"
	case d.Status == schemas.Held && d.Reason == schemas.ReasonAccountRemoved:
		return "Put " + address(d.Channel, d.Account) + " back in the config, then: chatweir reload"
	case d.Status == schemas.Held:
		return "A hook holds it. To let it go: chatweir outbox approve " + d.ID
	case d.WaitsFor == schemas.WaitsForResume:
		return "Its account is paused. To send again: chatweir outbox resume --account " + address(d.Channel, d.Account)
	case d.WaitsFor == schemas.WaitsForAccount:
		return "Its account is away, and it goes out in order when that returns. For the cause: chatweir status"
	case d.Reach != nil && d.Reach.State == schemas.ReachFailed && d.Status == schemas.Sent:
		return "The platform took it, and later could not deliver it. To try again: chatweir outbox replay " + d.ID
	case d.Status == schemas.Retrying:
		return "It is tried again by itself. To stop that: chatweir outbox cancel " + d.ID
	case d.Status == schemas.Queued && d.NextAt.After(time.Now()):
		return "It is due at " + clock(d.NextAt) + ". To stop it: chatweir outbox cancel " + d.ID
	case d.Status == schemas.Queued:
		return "It waits for its place, a hook or its connector. See: chatweir status"
	case d.Status != schemas.Failed && d.Status != schemas.PartialFailed:
		return ""
	case d.Reason == schemas.ReasonExpired:
		return "If it is still worth sending: chatweir outbox replay " + d.ID + " --include-expired"
	}
	return "Fix the cause, then: chatweir outbox replay " + d.ID
}
