package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

type sendCmd struct {
	content
	oneAccount
	To             string       `xor:"to" placeholder:"ID" help:"The destination."`
	SessionKey     string       `xor:"to" placeholder:"KEY" help:"In place of --to: where this session's replies last went."`
	ThreadID       string       `placeholder:"ID" help:"The thread."`
	ReplyToID      string       `placeholder:"ID" help:"The message to anchor to."`
	Button         []string     `sep:"none" placeholder:"[ID=]LABEL" help:"A choice, which makes the text a question. Repeat it for more."`
	React          string       `placeholder:"EMOJI" help:"A reaction to the message that --reply-to-id names."`
	Mention        []string     `placeholder:"ID,…" help:"The people whom the text may notify."`
	As             string       `placeholder:"NAME" help:"The person who wrote it. Without this, its author is the system."`
	NoRecord       bool         `help:"Keep it out of the session's conversation, so that the agent never learns of it."`
	Silent         bool         `help:"Ask the platform not to notify."`
	IdempotencyKey string       `placeholder:"KEY" help:"A second send with this key sends nothing, and reports the first."`
	NotBefore      comingMoment `placeholder:"WHEN" help:"Send it at this time, or this long from now."`
	ExpiresAt      comingMoment `placeholder:"WHEN" help:"Give up at this time, or this long from now."`
	Wait           bool         `help:"Wait until it has ended, for up to ten minutes, and not only until it is on disk."`
}

func (c *sendCmd) payload(ctx context.Context, a *app) (payload schemas.Payload, err error) {
	payload = schemas.Payload{Silent: c.Silent, React: c.React, Mentions: c.Mention}
	for _, choice := range c.Button {
		button := schemas.Button{ID: choice, Label: choice}
		if id, label, both := strings.Cut(choice, "="); both && id != "" && label != "" && !strings.Contains(id, " ") {
			button = schemas.Button{ID: id, Label: label}
		}
		payload.Buttons = append(payload.Buttons, button)
	}
	if payload.Text, err = c.text(ctx, a); err != nil {
		return payload, err
	}
	if payload.Media, err = c.media(ctx, a, c.oneAccount); err != nil {
		return payload, err
	}
	if payload.Empty() {
		return payload, usagef("there is nothing to send: give a text, - for stdin, or --media")
	}
	return payload, nil
}

func (c *sendCmd) request(ctx context.Context, a *app) (schemas.SendRequest, error) {
	request := schemas.SendRequest{
		To: c.To, SessionKey: c.SessionKey, ThreadID: c.ThreadID, ReplyToID: c.ReplyToID,
		IdempotencyKey: cmp.Or(c.IdempotencyKey, rand.Text()), NotBefore: c.NotBefore.Time, ExpiresAt: c.ExpiresAt.Time,
	}
	switch {
	case c.To == "" && c.SessionKey == "":
		return request, usagef("name the destination with --to or --session-key")
	case c.React != "" && c.ReplyToID == "":
		return request, usagef("--react needs the message to react to, in --reply-to-id")
	}
	if c.As != "" {
		request.Author = schemas.Author{Kind: schemas.AuthorHuman, Name: c.As}
	}
	if c.NoRecord {
		request.Record = new(false)
	}
	payload, err := c.payload(ctx, a)
	request.Payloads = []schemas.Payload{payload}
	return request, err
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
	case err == nil && answer.Status == schemas.Failed && answer.Reason == "unavailable":
		return fmt.Errorf("nothing was queued: %s\nSee `chatweir status`, then send it again", answer.Error)
	case err != nil || answer.Reason == "unavailable":
		return fmt.Errorf("the service did not confirm the send, which may be queued all the same\nRepeat it with --idempotency-key %s, and it is sent once", request.IdempotencyKey)
	}
	request.Wait = c.Wait
	if c.Wait && answer.Status == schemas.Queued {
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
