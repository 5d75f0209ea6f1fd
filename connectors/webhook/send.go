package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// envelope is the body that Standard Webhooks advises.
type envelope struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      any       `json:"data"`
}

// hashedID makes a webhook-id, which may hold no period, from the fields.
// Endpoints deduplicate by it, so it must stay the same across versions.
func hashedID(fields ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(fields, "\x00")))
	return fmt.Sprintf("msg_%x", sum[:16])
}

func randomID() string { return "msg_" + rand.Text() }

// Send posts the part under a webhook-id that is the same on every attempt.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	return a.post(ctx, "message.send", hashedID(part.Key), part)
}

func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	result, err := a.post(ctx, "message.edit", hashedID(part.Key, "edit", part.MessageID, part.Text), part)
	if err == nil && result.MessageIDs == nil {
		result.MessageIDs = []string{part.MessageID}
	}
	return result, err
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	_, err := a.post(ctx, "message.delete", hashedID(part.Key, "delete", part.MessageID), part)
	return err
}

func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	_, err := a.post(ctx, "message.react", hashedID(part.Key, "react", part.MessageID, part.Emoji), part)
	return err
}

// AnswerClick tells the endpoint why a click did not count, so that it can tell the person.
func (a *adapter) AnswerClick(ctx context.Context, click channel.ClickResult) error {
	if click.Refusal == "" {
		return nil
	}
	refusal := web.Object{"id": click.ID, "to": click.ConversationID, "sender_id": click.SenderID, "text": click.Refusal}
	_, err := a.post(ctx, "interaction.refused", hashedID("click", click.ConversationID, click.ID), refusal)
	return err
}

func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	_, err := a.post(ctx, "typing", randomID(), typing)
	return err
}

func (a *adapter) post(ctx context.Context, kind, id string, data any) (channel.Result, error) {
	now := time.Now().UTC()
	body, err := web.Marshal(envelope{kind, now, data})
	if err != nil {
		return channel.Result{}, channel.Rejected("bad_request", err)
	}
	req, err := web.NewRequest(ctx, http.MethodPost, a.BaseURL, "application/json", bytes.NewReader(body))
	if err != nil {
		return channel.Result{}, err
	}
	signatures := make([]string, len(a.keys))
	for i, key := range a.keys {
		if signatures[i], err = key.Sign(id, now, body); err != nil {
			return channel.Result{}, channel.NotDispatched("not_signed", err)
		}
	}
	req.Header.Set(standardwebhooks.HeaderWebhookID, id)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	// The status alone is the endpoint's verdict, even if the body is then cut off.
	response, err := web.Do(a.HTTP, req)
	if response == nil {
		return channel.Result{}, err
	}
	return outcome(response)
}

// outcome leaves the body out of errors: an endpoint may quote the message in it.
func outcome(response *web.Response) (channel.Result, error) {
	if response.OK() {
		return receipt(response.Body), nil
	}
	cause := fmt.Errorf("the endpoint answered %d %s", response.Status, http.StatusText(response.Status))
	failure := web.Classify(response, cause)
	// Standard Webhooks gives two more answers a meaning.
	switch {
	case response.Status == http.StatusGone:
		failure = channel.AccountDown("gone", cause)
	case response.Status/100 == 3:
		failure = channel.Rejected(failure.Code, cause)
	case response.Status == http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; check that it has the same secret", cause)
	}
	return channel.Result{}, failure
}

// receipt reads the ids that an endpoint may give. Any other body is as good as none.
func receipt(body []byte) (result channel.Result) {
	const longest = 64 << 10
	var answer struct {
		MessageID schemas.ID `json:"message_id"`
		ThreadID  schemas.ID `json:"thread_id"`
	}
	if len(body) > longest || web.Unmarshal(body, &answer) != nil {
		return result
	}
	if answer.MessageID != "" {
		result.MessageIDs = []string{string(answer.MessageID)}
	}
	result.ThreadID = string(answer.ThreadID)
	return result
}
