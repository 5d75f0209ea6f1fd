package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/remote"
)

type connectorCmd struct {
	Check connectorCheckCmd `cmd:"" help:"Prove that a connector over NATS keeps its promises. This sends real messages."`
}

type connectorCheckCmd struct {
	oneAccount
	To            string        `required:"" placeholder:"ID" help:"A conversation made for testing. Up to about thirty messages are posted there, and stay."`
	Capabilities  words         `of:"reply_to,thread,media,silent,typing,edit,delete,reconcile,buttons,react,mention,template" placeholder:"NAME,…" help:"What the connector declares: reply_to, thread, media, silent, typing, edit, delete, reconcile, buttons, react, mention, template."`
	IdempotentFor time.Duration `placeholder:"DURATION" help:"How long it deduplicates by key, if it does."`
	MaxLength     uint32        `default:"4000" placeholder:"N" help:"The longest part that it takes, in UTF-16 units; by default 4000."`
	ThreadID      string        `placeholder:"ID" help:"A thread in that conversation, to prove thread."`
	Media         string        `placeholder:"URL" help:"An attachment that the platform takes, to prove media."`
	Person        string        `placeholder:"ID" help:"Somebody in that conversation who may be notified, to prove mention."`
	Template      string        `placeholder:"NAME:LANGUAGE" help:"A template that the platform has approved, to prove template."`
	RejectedTo    string        `placeholder:"ID" help:"A destination that the platform refuses for good, to prove rejected."`
}

func (connectorCheckCmd) Help() string {
	return "It calls the running connector directly, on the service's NATS, so the messages pass no hook and leave no row in the outbox. It can't see the platform: what only your eyes can confirm is reported as unverified. It exits 1 if any finding is an error."
}

func (c *connectorCheckCmd) Run(ctx context.Context, a *app) error {
	var template *schemas.Template
	if name, language, _ := strings.Cut(c.Template, ":"); name != "" && language != "" {
		template = &schemas.Template{Name: name, Language: language}
	} else if c.Template != "" {
		return usagef("--template wants NAME:LANGUAGE, such as order_update:en_US")
	}
	api, err := a.connect()
	if err != nil {
		return err
	}
	peers, err := remote.New(api.Conn, string(api.Space))
	if err != nil {
		return err
	}
	defer peers.Close()
	adapter, err := peers.Connector().Open(channel.Account{Channel: string(c.Channel), Name: string(c.Account)})
	if err != nil {
		return err
	}
	profile := &channel.Profile{IdempotentFor: c.IdempotentFor, MaxLength: int(c.MaxLength)}
	for _, capability := range c.Capabilities {
		profile.Capabilities = append(profile.Capabilities, schemas.Capability(capability))
	}
	subjects := api.Space.Subject("out", string(c.Channel), string(c.Account), "*")
	a.Notef("Sending real messages to %s, through the connector on %s.", c.To, subjects)
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	findings := channeltest.Check(ctx, channeltest.Config{
		Adapter: &impatient{everyOp: adapter.(everyOp), giveUp: giveUp}, Profile: profile, To: c.To, ThreadID: c.ThreadID,
		Media: schemas.Media{URL: c.Media}, Person: c.Person, Template: template, RejectedTo: c.RejectedTo,
	})
	if errors.Is(context.Cause(ctx), channel.ErrAbsent) {
		return fmt.Errorf("no connector takes sends on %s\nStart it, or check --channel, --account and --namespace. For a built-in connector, use `chatweir doctor`", subjects)
	}
	return a.printFindings(findings)
}

// everyOp is what the adapter of a connector over NATS can do.
type everyOp interface {
	channel.Adapter
	channel.Editor
	channel.Deleter
	channel.Reactor
	channel.Typer
	channel.Reconciler
	channel.Pinger
}

// impatient gives up if its first send finds nobody, which the proofs would try again for half a minute.
type impatient struct {
	everyOp
	giveUp func(error)
	tried  atomic.Bool
}

func (i *impatient) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	result, err := i.everyOp.Send(ctx, part)
	if !i.tried.Swap(true) && errors.Is(err, channel.ErrAbsent) {
		i.giveUp(err)
	}
	return result, err
}
