package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/schollz/progressbar/v3"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/cli/batch"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/node/wiring"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/streams/names"
)

type publishCmd struct {
	File string `arg:"" help:"A file of events, or - for stdin: one object, an array, or an object a line."`
	oneAccount
	RetryFor time.Duration `default:"5m" placeholder:"DURATION" help:"How long to keep trying a message that is refused; by default 5m."`
}

func (publishCmd) Help() string {
	return "It ends when all is accepted and on disk. A malformed event is accepted too, and then quarantined. Publishing a file again is safe: the events that came before are dropped as duplicates."
}

// published counts what the raw stream has accepted.
type published struct {
	Events   int `json:"events"`
	Messages int `json:"messages"`
}

func (c *publishCmd) Run(ctx context.Context, a *app) error {
	done, err := c.publish(ctx, a)
	if err != nil && done.Events > 0 {
		return fmt.Errorf("%w\nAccepted before that: %s. Publish the whole file again, and those are dropped as duplicates", a.explain(err), count(done.Events, "event"))
	} else if err != nil {
		return err
	}
	a.Printf("Accepted %s on %s.%s. For what became of them: chatweir trace --channel %[2]s --account %[3]s\n", count(done.Events, "event"), c.Channel, c.Account)
	return a.Object(done)
}

func (c *publishCmd) publish(ctx context.Context, a *app) (done published, _ error) {
	file, size, err := a.openInput(c.File)
	if err != nil {
		return done, err
	}
	defer file.Close()
	api, err := a.connect()
	if err != nil {
		return done, err
	}
	js, err := jetstream.New(api.Conn)
	if err != nil {
		return done, err
	}
	const headerRoom = 1024
	limit := int(min(api.Conn.MaxPayload(), 1<<20)) - headerRoom
	bar := a.Progress(size, progressbar.OptionShowBytes(true), progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetDescription("publishing"),
		progressbar.OptionSetVisibility(a.Watched && (size > int64(limit) || (size < 0 && !a.Interactive))))
	defer func() { _ = bar.Finish() }() // a bar's errors are those of stderr
	split := wiring.Units(new(roster.Live), nil)[record.Ingest].Split

	var refusal error
	err = batch.Cut(a.input(ctx, file), limit, func(m batch.Message) error {
		message, events := &nats.Msg{Subject: api.Space.Raw(string(c.Channel), string(c.Account)), Data: m.Data}, 1
		if m.Clipped {
			message.Header = nats.Header{names.MetaHeader: {"{}"}}
		} else {
			events = len(split(m.Data))
		}
		if refusal = c.store(ctx, a, js, message, done.Messages == 0); refusal == nil {
			done.Events, done.Messages = done.Events+events, done.Messages+1
			_ = bar.Add(len(m.Data))
		}
		return refusal
	})
	switch {
	case refusal != nil:
		return done, refusal
	case ctx.Err() != nil:
		return done, context.Cause(ctx)
	case err != nil:
		return done, fmt.Errorf("%s: %w\nCorrect the file, or write an event a line, so that only a broken line is quarantined", c.File, err)
	case done.Events == 0:
		return done, fmt.Errorf("%s holds no event\nOne looks like this: %s", c.File, sampleEvent)
	}
	return done, nil
}

const sampleEvent = `{"id":"m1","text":"hello","sender":{"id":"u1"},"conversation":{"kind":"direct","id":"c1"}}`

// store publishes one message until it is on disk. A service that was never there is not waited for.
func (c *publishCmd) store(ctx context.Context, a *app, js jetstream.JetStream, message *nats.Msg, first bool) error {
	const codeStoreFailed = 10077
	pauses := web.NewBackoff(100*time.Millisecond, 5*time.Second)
	for began, told := time.Now(), ""; ; {
		try, cancel := context.WithTimeout(ctx, 10*time.Second)
		_, err := js.PublishMsg(try, message)
		cancel()
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case first && errors.Is(err, jetstream.ErrNoStreamResponse):
			return admin.ErrNoService
		}
		why, next := "the service doesn't answer", "See `chatweir status` and the service's log"
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == codeStoreFailed {
			why, next = "the raw stream has no room ("+refusal.Description+")", "See `chatweir status`; room comes as the backlog drains, or with a higher limits.disk"
		} else if ok {
			why = "the server refuses the message (" + refusal.Description + ")"
		}
		pause := pauses.NextBackOff()
		if time.Since(began)+pause > c.RetryFor {
			return fmt.Errorf("%s\n%s", why, next)
		}
		if why != told {
			told = why
			a.Notef("Waiting, since %s. Trying again for up to %v.", why, c.RetryFor)
		}
		if err := web.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
