package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

// oneAccount is the flags of a command that works on one account.
type oneAccount struct {
	Channel name `required:"" placeholder:"NAME" help:"The channel."`
	Account name `required:"" placeholder:"NAME" help:"The account."`
}

type sendCmd struct {
	Text []string `arg:"" optional:"" help:"The text, or - to read it from stdin."`
	oneAccount
	To             string       `xor:"to" placeholder:"ID" help:"The destination."`
	SessionKey     string       `xor:"to" placeholder:"KEY" help:"In place of --to: where this session's replies last went."`
	ThreadID       string       `placeholder:"ID" help:"The thread."`
	ReplyToID      string       `placeholder:"ID" help:"The message to anchor to."`
	Media          []string     `sep:"none" placeholder:"URL" help:"An attachment. Repeat it for more."`
	Silent         bool         `help:"Ask the platform not to notify."`
	IdempotencyKey string       `placeholder:"KEY" help:"A second send with this key sends nothing, and reports the first."`
	NotBefore      comingMoment `placeholder:"WHEN" help:"Send it at this time, or this long from now."`
	ExpiresAt      comingMoment `placeholder:"WHEN" help:"Give up at this time, or this long from now."`
	Wait           bool         `help:"Wait until it has ended, for up to ten minutes, and not only until it is on disk."`
}

func (c *sendCmd) request(ctx context.Context, a *app) (schemas.SendRequest, error) {
	payload := schemas.Payload{Text: strings.Join(c.Text, " "), Silent: c.Silent}
	if c.To == "" && c.SessionKey == "" {
		return schemas.SendRequest{}, usagef("name the destination with --to or --session-key")
	}
	if payload.Text == "-" {
		const limit = 512 << 10
		data, err := io.ReadAll(io.LimitReader(a.input(ctx, a.In), limit+1))
		if err != nil {
			return schemas.SendRequest{}, fmt.Errorf("read stdin: %w", err)
		} else if len(data) > limit {
			return schemas.SendRequest{}, usagef("a text may be 512 KiB at most; send it in pieces")
		}
		payload.Text = strings.TrimRight(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")
	}
	for _, url := range c.Media {
		payload.Media = append(payload.Media, schemas.Media{URL: url})
	}
	if strings.TrimSpace(payload.Text) == "" && len(payload.Media) == 0 {
		return schemas.SendRequest{}, usagef("there is nothing to send: give a text, - for stdin, or --media")
	}
	return schemas.SendRequest{
		To: c.To, SessionKey: c.SessionKey, ThreadID: c.ThreadID, ReplyToID: c.ReplyToID, Payloads: []schemas.Payload{payload},
		IdempotencyKey: cmp.Or(c.IdempotencyKey, rand.Text()), NotBefore: c.NotBefore.Time, ExpiresAt: c.ExpiresAt.Time,
	}, nil
}

func (c *sendCmd) Run(ctx context.Context, a *app) error {
	request, err := c.request(ctx, a)
	if err != nil {
		return err
	}
	api, err := a.connect()
	if err != nil {
		return err
	}
	client, err := chatweir.NewClient(api.Conn, string(api.Space))
	if err != nil {
		return err
	}
	ask := func(patience time.Duration) (schemas.SendAnswer, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return client.SendBatch(ctx, string(c.Channel), string(c.Account), request)
	}
	// It is stored first and awaited second, under the same key, so that a refusal is not taken for a long wait.
	answer, err := ask(30 * time.Second)
	switch {
	case errors.Is(err, admin.ErrNoService), errors.Is(context.Cause(ctx), nats.ErrPermissionViolation):
		return err
	case errors.Is(err, nats.ErrMaxPayload):
		return usagef("the message is larger than the NATS server takes; send it in pieces")
	case err != nil || answer.Reason == "unavailable":
		return fmt.Errorf("the service did not confirm the send, which may be queued all the same\nRepeat it with --idempotency-key %s, and it is sent once", request.IdempotencyKey)
	}
	if request.Wait = c.Wait; c.Wait && answer.Status == schemas.Queued {
		if ended, err := ask(11 * time.Minute); err == nil && ended.Reason != "unavailable" {
			answer = ended
		}
	}
	return c.report(a, answer)
}

func (c *sendCmd) report(a *app, answer schemas.SendAnswer) error {
	if err := a.Object(answer); err != nil {
		return err
	}
	id := ""
	for _, outcome := range answer.PayloadOutcomes {
		id = outcome.DeliveryID
		receipt := ""
		if outcome.Receipt != nil {
			receipt = "receipt " + receiptOf(outcome.Receipt)
		}
		a.Printf("%s\n", join("  ", screen.Safe(id), join(": ", a.Word(string(outcome.Status)), screen.Safe(outcome.Reason)), screen.Safe(receipt)))
	}
	cause := join(": ", string(answer.Status), answer.Reason, answer.Error)
	switch {
	case answer.Status == schemas.Sent, answer.Status == schemas.Suppressed, answer.Status == schemas.Queued && !c.Wait:
		return nil
	case answer.Status == schemas.Queued:
		return fmt.Errorf("it has not ended yet, and stays queued\nSee: chatweir outbox show %s", id)
	case answer.Reason == schemas.ReasonInvalid:
		return usagef("%s", cause)
	case answer.Reason == schemas.ReasonUnknownAccount:
		return fmt.Errorf("%s\n`chatweir status` lists the accounts", cause)
	case answer.Stage == "admission":
		return fmt.Errorf("%s\nLook at the account's delivery.enabled and delivery.deny_to, and at the denials in `chatweir status`", cause)
	}
	return fmt.Errorf("%s\nSee: chatweir outbox show %s", cause, id)
}
