package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

type tryCmd struct {
	File string `arg:"" help:"A file of events in the account's format, or - for stdin: one object, an array, or an object a line."`
	configFlag
	Channel name `placeholder:"NAME" help:"The channel that they come in on, if the config has several."`
	Account name `placeholder:"NAME" help:"The account, if the channel has several."`
}

func (tryCmd) Help() string {
	return `The events pass through a throw-away service with the config's accounts, policy and markup. Every agent echoes, every hook allows, and no platform is contacted. An environment variable that is not set gets a stand-in, so no secret is needed.

It starts empty, so nobody is paired yet. It exits 0 whatever the outcomes are.`
}

func (c *tryCmd) Run(ctx context.Context, a *app) error {
	settings, err := c.settings(a)
	if err != nil {
		return explainConfig(err)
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
	return a.throwaway(ctx, isolated, &platform, func(ctx context.Context, _ *chatweir.Service) error {
		done, err := (&publishCmd{File: c.File, oneAccount: account, RetryFor: time.Minute}).publish(ctx, a)
		if err != nil {
			return err
		}
		last, err := a.settle(ctx, func() int { return done.Events + platform.ExtraEvents() })
		if err != nil {
			return err
		}
		return a.printOutcomes(ctx, &platform, last)
	})
}

// settings reads the config, giving each variable that is not set a stand-in.
func (c *tryCmd) settings(a *app) (*config.Config, error) {
	if c.absent() {
		return config.Parse("config", []byte(config.Demo))
	}
	for {
		settings, err := config.Load(c.path())
		unset, ok := errors.AsType[config.UnsetError](err)
		if !ok || os.Setenv(string(unset), standin.Secret(string(unset))) != nil {
			return settings, err
		}
		a.Notef("%s is not set, so it gets a stand-in.", string(unset))
	}
}

// choose returns the one account that the flags leave.
func (c *tryCmd) choose(settings *config.Config) (oneAccount, error) {
	if settings.Account(string(c.Channel), string(c.Account)) != nil && c.Account != "" {
		return oneAccount{c.Channel, c.Account}, nil
	}
	var all []string
	var left []oneAccount
	for channel, accounts := range settings.Channels {
		for account := range accounts {
			all = append(all, address(channel, account))
			if account == config.AnyAccount && len(accounts) == 1 {
				account = cmp.Or(string(c.Account), "main")
			}
			if account != config.AnyAccount && cmp.Or(string(c.Channel), channel) == channel && cmp.Or(string(c.Account), account) == account {
				left = append(left, oneAccount{name(channel), name(account)})
			}
		}
	}
	if slices.Sort(all); len(left) != 1 {
		return oneAccount{}, usagef("choose one of the config's accounts with --channel and --account: %s", strings.Join(all, ", "))
	}
	return left[0], nil
}

// settle waits until every event has an outcome and every reply has ended. It returns the outbox's last event on each delivery.
func (a *app) settle(ctx context.Context, expected func() int) (map[string]*schemas.StageEvent, error) {
	space, finalized := names.Space(a.Namespace), 0
	stream, err := a.stream(ctx, space.EventStream())
	if err != nil {
		return nil, err
	} else if stream.CachedInfo().State.FirstSeq > 1 {
		return nil, errors.New("the file has more events than limits.events can keep track of\nTry a part of it")
	}
	last, open := map[string]*schemas.StageEvent{}, map[string]bool{}
	read := reading{stream: space.EventStream(), follow: true}
	read.from.FilterSubjects = []string{space.Subject("events", "finalize", ">"), space.Subject("events", "outbox", ">")}
	err = read.events(ctx, a, func(event *schemas.StageEvent, _ json.RawMessage) error {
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
