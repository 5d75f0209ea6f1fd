package matrix

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// transaction makes a transaction id. The same words must give the same id in
// every release, or a send that was in doubt during an upgrade is not found.
func transaction(words ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(words, "\x00")))
	return hex.EncodeToString(sum[:16])
}

func sendTransaction(part schemas.Part) string { return transaction("send", part.Key, "0") }

// editTransaction includes the text, as the edits of a preview may share a key.
func editTransaction(part schemas.Part) string {
	return transaction("edit", part.Key, part.MessageID, part.Text)
}

// userID matches a Matrix user id, after its @.
var userID = regexp.MustCompile(`^[a-zA-Z0-9._=/+-]+:[a-zA-Z0-9.:\[\]-]+$`)

// textContent is a message with the HTML text, which notifies only the people that the part names.
func textContent(part schemas.Part, text string) content {
	notified := &mentions{}
	var names []string
	for _, id := range part.Mentions {
		name := strings.TrimLeft(id, "@")
		if userID.MatchString(name) && !slices.Contains(names, name) {
			names, notified.UserIDs = append(names, name), append(notified.UserIDs, "@"+name)
			// An agent that puts an @ before every id doubles the one that a Matrix id has.
			text = strings.ReplaceAll(text, "@@"+name, "@"+name)
		}
	}
	plain := markup.Mention(markup.Matrix, text, names, func(name string) string { return "@" + name })
	formatted := markup.Mention(markup.Matrix, text, names, func(name string) string {
		return `<a href="https://matrix.to/#/@` + url.PathEscape(name) + `">@` + name + `</a>`
	})
	c := content{MsgType: "m.text", Body: markup.Plain(markup.Matrix, plain), Mentions: notified}
	if c.Body != formatted {
		c.Format, c.FormattedBody = htmlFormat, formatted
	}
	if part.Silent { // The default push rules let no notice notify.
		c.MsgType = "m.notice"
	}
	return c
}

// placement is the relation that puts a part in its thread, and under the message that it answers.
func placement(part schemas.Part) (r relation) {
	r.InReplyTo.EventID = cmp.Or(part.ReplyToID, part.ThreadID)
	if part.ThreadID != "" {
		r.Type, r.EventID, r.FallingBack = relationThread, part.ThreadID, part.ReplyToID == ""
	}
	return r
}

// Send posts a part as one event.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	room, err := a.room(ctx, part.To)
	if err != nil {
		return channel.Result{}, err
	}
	c := textContent(part, part.Text)
	if len(part.Media) > 0 {
		if c, err = a.mediaContent(ctx, part); err != nil {
			return channel.Result{}, err
		}
	}
	c.Transaction, c.RelatesTo = sendTransaction(part), placement(part)
	id, err := a.post(ctx, room, typeMessage, c.Transaction, c)
	if c.RelatesTo != (relation{}) && mayRefuseRelation(err) {
		c.RelatesTo = relation{}
		id, err = a.post(ctx, room, typeMessage, c.Transaction, c)
	}
	if err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{id}, ThreadID: c.RelatesTo.EventID}, nil
}

// mayRefuseRelation reports whether a send could work without its thread and anchor. Synapse refuses a thread
// under an event that it has purged or that has a relation itself, and gives no errcode of its own for that.
func mayRefuseRelation(err error) bool {
	code := web.Failure(err).Code
	return web.IsRejected(err) && (code == "unknown" || code == "invalid_param" || code == "not_found")
}

// putIn makes a PUT to a path below the room of a destination.
func (a *adapter) putIn(ctx context.Context, to string, below []string, body, answer any) error {
	room, err := a.room(ctx, to)
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPut, path(append([]string{"rooms", room}, below...)...), body, answer)
}

func (a *adapter) post(ctx context.Context, to, eventType, transaction string, body any) (eventID string, err error) {
	var answer struct {
		EventID string `json:"event_id"`
	}
	err = a.putIn(ctx, to, []string{"send", eventType, transaction}, body, &answer)
	if err == nil && answer.EventID == "" {
		err = channel.Unknown("unreadable_answer", errors.New("the homeserver's answer has no event_id"))
	}
	return answer.EventID, err
}

// Edit returns the id of the original, by which the message is still known.
func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	replacement := textContent(part, part.Text)
	// The outer text is for clients that show no edits. Its mentions are the ones that notify.
	c := replacement
	c.Body, c.NewContent = "* "+c.Body, &replacement
	if c.FormattedBody != "" {
		c.FormattedBody = "* " + c.FormattedBody
	}
	c.Transaction, c.RelatesTo = editTransaction(part), relation{Type: relationReplace, EventID: part.MessageID}
	if _, err := a.post(ctx, part.To, typeMessage, c.Transaction, c); err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{part.MessageID}, ThreadID: part.ThreadID}, nil
}

func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	body := map[string]relation{"m.relates_to": {Type: relationAnnotation, EventID: part.MessageID, Key: part.Emoji}}
	_, err := a.post(ctx, part.To, typeReaction, transaction("react", part.MessageID, part.Emoji), body)
	if web.Failure(err).Code == "duplicate_annotation" {
		return nil
	}
	return err
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	return a.putIn(ctx, part.To, []string{"redact", part.MessageID, transaction("delete", part.MessageID)}, struct{}{}, nil)
}

func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	me, err := a.me(ctx)
	if err != nil {
		return err
	}
	body := web.Object{"typing": typing.Active, "timeout": (15 * time.Second).Milliseconds()}
	return a.putIn(ctx, typing.To, []string{"typing", me}, body, nil)
}
