package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

type tryCmd struct {
	File string `arg:"" help:"A file of events in the account's format, or - for stdin: one object, an array, or an object a line."`
	configFlag
	Channel accountName `placeholder:"NAME" help:"The channel that they come in on, if the config has several."`
	Account accountName `placeholder:"NAME" help:"The account, if the channel has several."`
	Choose  string      `placeholder:"NUMBER|LABEL" help:"Answer each question with this choice, once all the events have had their replies."`
}

func (tryCmd) Help() string {
	return `The events pass through a throw-away service with the config's accounts, policy and markup. Every agent echoes, every hook allows, and no platform is contacted. An environment variable that is not set gets a stand-in, so no secret is needed.

A text that ends in choices, such as "Refund? [Yes] [No]", comes back as a question, which --choose answers.

It starts empty, so nobody is paired yet. It exits 0 whatever the outcomes are.`
}

func (c *tryCmd) Run(ctx context.Context, a *app) error {
	settings, unset, err := c.settings()
	if err != nil {
		return err
	}
	for _, variable := range unset {
		a.Notef("%s is not set, so it gets a stand-in.", variable)
	}
	account, err := c.choose(settings)
	if err != nil {
		return err
	}
	a.Namespace = name(settings.Namespace)
	isolated := func(dir string) (*chatweir.Config, error) {
		cfg, err := c.load()
		if err != nil {
			return nil, err
		}
		return cfg.Isolated(dir), nil
	}
	var platform standin.Platform
	return a.throwaway(ctx, isolated, &platform, func(ctx context.Context, service *chatweir.Service) error {
		done, err := (&publishCmd{File: c.File, oneAccount: account, RetryFor: time.Minute}).publish(ctx, a)
		if err != nil {
			return err
		}
		answers := 0
		expected := func() int { return done.Events + platform.ExtraEvents() + answers }
		last, err := a.settle(ctx, expected)
		if err == nil && c.Choose != "" {
			if answers, err = c.answerQuestions(ctx, a, service.Client(), &platform, account); err == nil {
				last, err = a.settle(ctx, expected)
			}
		}
		if err != nil {
			return err
		}
		if c.Choose == "" && len(platform.Askers()) > 0 {
			defer a.Notef("To answer the questions too, add --choose 1.")
		}
		return a.printOutcomes(ctx, &platform, last)
	})
}

// answerQuestions has each sender who was shown a question pick --choose, and returns how many did.
func (c *tryCmd) answerQuestions(ctx context.Context, a *app, client *chatweir.Client, platform *standin.Platform, account oneAccount) (answers int, _ error) {
	for _, asker := range platform.Askers() {
		choice := slices.IndexFunc(asker.Labels, func(label string) bool { return strings.EqualFold(label, strings.TrimSpace(c.Choose)) })
		if number, err := strconv.Atoi(c.Choose); choice < 0 && err == nil && number <= len(asker.Labels) {
			choice = number - 1
		}
		asked := schemas.Filter{MessageID: asker.MessageID, Conversation: asker.Conversation.ID}
		traces, err := admin.All[schemas.Trace](ctx, a, ops.Trace, schemas.OpRequest{Filter: asked})
		if err != nil {
			return answers, err
		}
		var shown []schemas.Part
		for _, trace := range traces {
			for _, id := range trace.Deliveries {
				shown = append(shown, platform.Parts(id)...)
			}
		}
		if choice < 0 || len(shown) == 0 {
			a.Notef("The question after %s stays open: it was not shown, or has no choice %s.", screen.Safe(asker.MessageID), screen.Safe(c.Choose))
			continue
		}
		event, err := platform.Answer(asker, choice, shown[len(shown)-1])
		if err == nil {
			err = client.Publish(ctx, string(account.Channel), string(account.Account), event)
		}
		if err != nil {
			return answers, err
		}
		answers++
	}
	return answers, nil
}

// choose returns the one account that the flags leave.
func (c *tryCmd) choose(settings *config.Config) (oneAccount, error) {
	if settings.Account(string(c.Channel), string(c.Account)) != nil && c.Account != "" {
		return oneAccount{c.Channel, c.Account}, nil
	}
	var all []string
	var left []oneAccount
	for _, entry := range settings.Entries("", "") {
		all = append(all, entry.Address())
		channel, account := entry.Channel, entry.Name
		if account == config.AnyAccount && len(settings.Channels[channel]) == 1 {
			account = cmp.Or(string(c.Account), "main")
		}
		if account != config.AnyAccount && cmp.Or(string(c.Channel), channel) == channel && cmp.Or(string(c.Account), account) == account {
			left = append(left, oneAccount{accountName(channel), accountName(account)})
		}
	}
	if len(left) != 1 {
		return oneAccount{}, usagef("choose one of the config's accounts with --channel and --account: %s", strings.Join(all, ", "))
	}
	return left[0], nil
}

// settle waits until every event has an outcome and every reply has ended. It returns the outbox's last event on each delivery.
func (a *app) settle(ctx context.Context, expected func() int) (map[string]*schemas.StageEvent, error) {
	space, finalized := names.Space(a.Namespace), 0
	reader, state, err := a.reader(ctx, space.EventStream())
	if err != nil {
		return nil, err
	} else if state.FirstSeq > 1 {
		return nil, errors.New("the file has more events than limits.events can keep track of\nTry a part of it")
	}
	last, open := map[string]*schemas.StageEvent{}, map[string]bool{}
	reader.Follow = true
	reader.Subjects = []string{space.Subject("events", "finalize", ">"), space.Subject("events", "outbox", ">")}
	err = a.readEvents(ctx, reader, func(event *schemas.StageEvent, _ json.RawMessage) error {
		if event.Stage == "finalize" {
			finalized++
		} else if schemas.DeliveryStatus(event.Event).Ended() {
			last[event.DeliveryID] = event
			delete(open, event.DeliveryID)
		}
		for _, id := range event.Deliveries {
			if last[id] == nil {
				open[id] = true
			}
		}
		if finalized >= expected() && len(open) == 0 {
			return errEnough
		}
		return nil
	})
	return last, cmp.Or(context.Cause(ctx), err)
}

func (a *app) printOutcomes(ctx context.Context, platform *standin.Platform, last map[string]*schemas.StageEvent) error {
	total, ways := 0, map[string]int{}
	err := each(ctx, a, ops.Trace, schemas.OpRequest{}, func(trace *schemas.Trace, _ json.RawMessage) error {
		if trace.Reason == schemas.ReasonPairingRequired { // the stage's hint names a code that ends with this service
			trace.Hint = "A code from `try` can't be approved. To try an admitted sender, add " + trace.SenderID + " to dm.allow_from."
		}
		result := outcomeOf(trace, platform, last)
		total++
		ways[cmp.Or(trace.Reason, string(trace.Admission))]++
		agent := ""
		if trace.Event == schemas.EventDone {
			agent = a.Paint(screen.Dim, "agent "+screen.Safe(trace.Agent))
		}
		a.Printf("%s %s\n", a.mark(trace.Event), join("  ", a.Paint(screen.Bold, screen.Fit(cmp.Or(trace.MessageID, "(no id)"), 80)), a.verdict(trace), agent))
		if trace.Error != "" {
			a.Printf("  %s\n", screen.Safe(trace.Error))
		}
		a.printReplies(result.Replies, func(r reply) string {
			return "  " + a.Paint(screen.Dim, "to "+screen.Fit(join(", thread ", r.To, r.ThreadID), 80)+":") + " "
		}, 4)
		a.printNext("  ", trace.Hint)
		return a.Object(result)
	})
	if err != nil {
		return err
	}
	var counts []string
	for _, way := range slices.Sorted(maps.Keys(ways)) {
		counts = append(counts, count(ways[way], way+"/"+way))
	}
	a.Printf("\n%s: %s. Nothing was sent.\n", count(total, "event"), screen.Safe(strings.Join(counts, ", ")))
	return nil
}
