package discord

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The flags of a message.
const (
	ephemeral             = 1 << 6
	suppressNotifications = 1 << 12
)

// outgoing is the body of a create or an edit.
type outgoing struct {
	Content         string          `json:"content"`
	AllowedMentions allowedMentions `json:"allowed_mentions"`
	Nonce           string          `json:"nonce,omitzero"`
	EnforceNonce    bool            `json:"enforce_nonce,omitzero"`
	Reference       reference       `json:"message_reference,omitzero"`
	Embeds          []embed         `json:"embeds,omitzero"`
	// Components is left out if it is nil. In an edit, an empty list removes the buttons.
	Components []component `json:"components,omitzero"`
	Flags      int         `json:"flags,omitzero"`
}

// allowedMentions goes with every message. Nobody but Users is notified, by the text or by a reply.
type allowedMentions struct {
	// Parse is always an empty list, which turns off @everyone and roles.
	Parse [0]string `json:"parse"`
	Users []string  `json:"users,omitzero"`
}

type reference struct {
	MessageID snowflake `json:"message_id"`
	// FailIfGone is always false: the reply is wanted even if the question was deleted.
	FailIfGone bool `json:"fail_if_not_exists"`
}

// newOutgoing returns a body with the part's text, mentions and buttons.
func newOutgoing(part schemas.Part) outgoing {
	body := outgoing{Components: buttonRows(part.Buttons)}
	body.Content = markup.Mention(markup.Discord, part.Text, part.Mentions, func(text string) string {
		id, err := parseSnowflake(text)
		if err != nil || id == 0 {
			return ""
		}
		if !slices.Contains(body.AllowedMentions.Users, id.String()) { // Discord refuses a list that repeats one
			body.AllowedMentions.Users = append(body.AllowedMentions.Users, id.String())
		}
		return "<@" + id.String() + ">"
	})
	return body
}

// nonce fits a part's key into the 25 characters that Discord takes.
func nonce(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Send makes one message of a part, whatever media it has.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	body := newOutgoing(part)
	body.Nonce, body.EnforceNonce = nonce(part.Key), true
	body.Reference.MessageID, _ = parseSnowflake(part.ReplyToID) // any other id only loses the anchor
	if part.Silent {
		body.Flags = suppressNotifications
	}
	var files []schemas.Media
	for _, media := range part.Media {
		if web.IsLocal(media) {
			files = append(files, media)
		} else if err := body.link(media); err != nil {
			return channel.Result{}, err
		}
	}
	path, err := a.channelPath(ctx, part)
	if err != nil {
		return channel.Result{}, err
	}
	sent, err := a.create(ctx, path+"/messages", body, files)
	if body.Reference.MessageID != 0 && refusedWith(err, codeBadReference) {
		// The refusal proves that nothing was posted, and the reply matters more than its anchor.
		body.Reference = reference{}
		sent, err = a.create(ctx, path+"/messages", body, files)
	}
	if err == nil && sent.ID != 0 {
		a.echoes.add(echo{body.Nonce, sent.ID})
	}
	return receipt(part, sent, err)
}

func receipt(part schemas.Part, sent message, err error) (channel.Result, error) {
	if err == nil && sent.ID == 0 {
		err = channel.Unknown("unreadable_answer", errors.New("the answer from Discord has no message id"))
	}
	if err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{sent.ID.String()}, ThreadID: part.ThreadID}, nil
}

// link adds media that Discord fetches itself, or shows as a link.
func (o *outgoing) link(media schemas.Media) error {
	address, err := web.MediaURL(media)
	if err != nil {
		return err
	}
	var e embed
	switch content := strings.TrimPrefix(o.Content+"\n"+address, "\n"); {
	case web.MediaKind(media) == "image":
		e.Image.URL = address
	case markup.Length(content) > maxContent:
		e.Description = address
	default:
		o.Content = content
		return nil
	}
	o.Embeds = append(o.Embeds, e)
	return nil
}

// channelPath returns the path of the thread or channel that a part goes to.
// A user is written "user:ID", or is what a reply in the mode direct goes to.
func (a *adapter) channelPath(ctx context.Context, part schemas.Part) (string, error) {
	to, isUser := strings.CutPrefix(cmp.Or(part.ThreadID, part.To), "user:")
	id, err := parseSnowflake(to)
	if err != nil {
		return "", channel.Rejected("bad_target", err)
	}
	if isUser || part.Reply.Mode == schemas.ReplyDirect {
		var chat place
		err := a.call(ctx, http.MethodPost, "/users/@me/channels", map[string]snowflake{"recipient_id": id}, &chat)
		if err != nil {
			return "", web.Invisible(err)
		}
		id = chat.ID
	}
	return fmt.Sprintf("/channels/%d", id), nil
}

func (a *adapter) messagePath(ctx context.Context, part schemas.Part) (string, error) {
	id, err := parseSnowflake(part.MessageID)
	if err != nil {
		return "", channel.Rejected(codeUnknownMessage, err)
	}
	path, err := a.channelPath(ctx, part)
	return fmt.Sprintf("%s/messages/%d", path, id), err
}

// Edit replaces a message's text and its buttons.
func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	body := newOutgoing(part)
	body.Components = append([]component{}, body.Components...)
	var edited message
	path, err := a.messagePath(ctx, part)
	if err == nil {
		err = a.call(ctx, http.MethodPatch, path, body, &edited)
	}
	return receipt(part, edited, err)
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	path, err := a.messagePath(ctx, part)
	if err != nil {
		return err
	}
	err = a.call(ctx, http.MethodDelete, path, nil, nil)
	if refusedWith(err, codeUnknownMessage) {
		return nil // it is gone already
	}
	return err
}

// React takes a Unicode emoji, or "name:id" for a server's own. Discord takes a repeat as a success.
func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	emoji := strings.Trim(strings.TrimPrefix(part.Emoji, "<a:"), "<:>")
	if strings.Trim(emoji, ".") == "" { // in the path, dots would mean another call
		return channel.Rejected(codeBadEmoji, errors.New("that is no emoji"))
	}
	path, err := a.messagePath(ctx, part)
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPut, path+"/reactions/"+url.PathEscape(emoji)+"/@me", nil, nil)
}

// Typing can't be stopped: it ends with the next message, or after ten seconds.
func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	if !typing.Active {
		return nil
	}
	path, err := a.channelPath(ctx, schemas.Part{To: typing.To, ThreadID: typing.ThreadID})
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPost, path+"/typing", nil, nil)
}
