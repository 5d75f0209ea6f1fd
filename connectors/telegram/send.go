package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// outgoing is a part, with the changes that Telegram's refusals have called for.
type outgoing struct {
	schemas.Part
	// plain sends the text without its markup.
	plain bool
	// asDocument sends the file as it is, whatever its type.
	asDocument bool
	migrated   bool
}

// adapt changes o so that the refusal doesn't happen again, and reports whether
// it could. A refusal proves that nothing was posted, so the next try can't
// double a message. Each change is made once.
func (o *outgoing) adapt(err error) bool {
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case refused == nil || !web.IsRejected(err):
		return false
	case !o.plain && refusedWith(err, "can't parse entities", "entities_too_long", "entity url"):
		o.plain = true
	case o.ReplyToID != "" && refusedWith(err, "be replied", "replied message", "reply message"):
		o.ReplyToID = ""
	case !o.asDocument && len(o.Media) > 0 && refusedWith(err, "photo_", "image_process_failed", "voice_messages_forbidden", "wrong file type"):
		o.asDocument = true
	case !o.migrated && refused.migratedTo != 0 && o.MessageID == "":
		// The group became a supergroup, where its message ids mean other messages.
		o.migrated, o.To, o.ReplyToID = true, strconv.FormatInt(refused.migratedTo, 10), ""
	default:
		return false
	}
	return true
}

// fields returns those of a call that name the part's chat, text and buttons.
func (o *outgoing) fields(textField string) url.Values {
	text, parseMode := o.Text, "HTML"
	if o.plain || text == "" {
		text, parseMode = markup.Plain(markup.Telegram, text), ""
	}
	return form("chat_id", o.To, textField, text, "parse_mode", parseMode, "reply_markup", keyboard(o.Buttons))
}

// Send posts a part as one message: a text, or a file with its caption.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	part.Text = a.withMentions(ctx, part)
	o := &outgoing{Part: part}
	sent, err := a.post(ctx, o)
	for o.adapt(err) {
		sent, err = a.post(ctx, o)
	}
	switch {
	case err != nil:
		return channel.Result{}, err
	case sent.Chat.ID == 0:
		return channel.Result{}, channel.Unknown("unreadable_answer", errors.New("the answer of Telegram holds no message"))
	}
	return channel.Result{MessageIDs: []string{sent.id()}, ThreadID: sent.thread()}, nil
}

func (a *adapter) post(ctx context.Context, o *outgoing) (position, error) {
	textField := "text"
	if len(o.Media) > 0 {
		textField = "caption"
	}
	fields := o.fields(textField)
	if topic, ok := strings.CutPrefix(o.ThreadID, directTopicPrefix); ok {
		fields.Set("direct_messages_topic_id", topic)
	} else if o.ThreadID != "" {
		fields.Set("message_thread_id", o.ThreadID)
	}
	if id, err := strconv.ParseInt(o.ReplyToID, 10, 32); err == nil {
		fields.Set("reply_parameters", fmt.Sprintf(`{"message_id":%d,"allow_sending_without_reply":true}`, id))
	}
	if o.Silent {
		fields.Set("disable_notification", "true")
	}
	if len(o.Media) > 0 {
		return a.postFile(ctx, o, fields)
	}
	return call[position](ctx, a, "sendMessage", fields)
}

// withMentions returns the part's text with a link to each user that it may notify.
func (a *adapter) withMentions(ctx context.Context, part schemas.Part) string {
	// The outbox leaves this much room for each mention.
	const maxName = 22
	if len(part.Mentions) == 0 {
		return part.Text
	}
	type member struct {
		User user `json:"user"`
	}
	// The look-ups leave most of the attempt's time to the send.
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	return markup.Mention(markup.Telegram, part.Text, part.Mentions, func(id string) string {
		if _, err := strconv.ParseUint(id, 10, 63); err != nil {
			return ""
		}
		name := id // the link works without a name too
		found, err := call[member](ctx, a, "getChatMember", form("chat_id", part.To, "user_id", id))
		if err == nil && found.User.name() != "" {
			name = markup.Label(found.User.name(), maxName)
		}
		return `<a href="tg://user?id=` + id + `">` + html.EscapeString(name) + "</a>"
	})
}

// Edit replaces a message's text and its buttons.
func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	part.Text = a.withMentions(ctx, part)
	o := &outgoing{Part: part}
	for {
		fields := o.fields("text")
		fields.Set("message_id", part.MessageID)
		_, err := call[json.RawMessage](ctx, a, "editMessageText", fields)
		if err == nil || refusedWith(err, "message is not modified") {
			return channel.Result{MessageIDs: []string{part.MessageID}}, nil
		}
		if !o.adapt(err) {
			return channel.Result{}, err
		}
	}
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	_, err := call[bool](ctx, a, "deleteMessage", form("chat_id", part.To, "message_id", part.MessageID))
	if refusedWith(err, "message to delete not found") {
		return nil
	}
	return err
}

// Typing can't be turned off: it ends after five seconds, or with our next
// message. A channel's direct messages have no such sign.
func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	if !typing.Active || strings.HasPrefix(typing.ThreadID, directTopicPrefix) {
		return nil
	}
	fields := form("chat_id", typing.To, "message_thread_id", typing.ThreadID, "action", "typing")
	_, err := call[bool](ctx, a, "sendChatAction", fields)
	return err
}
