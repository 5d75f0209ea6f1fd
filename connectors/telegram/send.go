package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

const maxCaption = 1024

// post is one call that makes something visible: a text, or a file with its caption.
type post struct {
	text string
	file *attachment
}

// Send posts a part. That takes one call, unless it has several files or a
// text that fits no caption; a failure after the first call is partial.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	files, err := a.openAll(part.Media)
	defer closeAll(files)
	if err != nil {
		return channel.Result{}, err
	}
	var result channel.Result
	for i, p := range plan(part.Text, files) {
		sent, err := mend(&part, func(plain bool) (message, error) { return a.post(ctx, part, p, plain) })
		if failure, ok := errors.AsType[*channel.SendError](err); ok && i > 0 {
			return channel.Result{}, channel.Partial(result, failure.Code, failure.Err)
		} else if err != nil {
			return channel.Result{}, err
		}
		result.MessageIDs, result.ThreadID = append(result.MessageIDs, sent.id()), sent.topic()
		part.ReplyToID = ""
	}
	return result, nil
}

func plan(text string, files []attachment) []post {
	var posts []post
	for i := range files {
		posts = append(posts, post{file: &files[i]})
	}
	switch {
	case len(posts) == 0:
		return []post{{text: text}}
	case text == "":
		return posts
	case files[0].kind == "sticker" || markup.Length(markup.Plain(markup.Telegram, text)) > maxCaption:
		return append(posts, post{text: text})
	}
	posts[0].text = text
	return posts
}

// mend calls try, and again after each of the two refusals that say how to
// succeed. Both prove that nothing was posted, so neither can double a message.
func mend[T any](part *schemas.Part, try func(plain bool) (T, error)) (T, error) {
	plain, moved := false, false
	for {
		result, err := try(plain)
		refused, _ := errors.AsType[*refusal](err)
		switch {
		case !plain && refused.says("can't parse entities"):
			plain = true
		case !moved && refused.says("") && refused.migratedTo != 0 && part.MessageID == "":
			// The group became a supergroup, where its message ids mean other messages.
			moved, part.To, part.ReplyToID = true, strconv.FormatInt(refused.migratedTo, 10), ""
		default:
			return result, err
		}
	}
}

// written returns text and its parse_mode.
func written(text string, plain bool) (_, parseMode string) {
	if plain || text == "" {
		return markup.Plain(markup.Telegram, text), ""
	}
	return text, "HTML"
}

// form holds the pairs of names and values, less those with no value.
func form(pairs ...string) url.Values {
	fields := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fields.Set(pairs[i], pairs[i+1])
		}
	}
	return fields
}

func (a *adapter) post(ctx context.Context, part schemas.Part, p post, plain bool) (message, error) {
	text, parseMode := written(p.text, plain)
	textField := "text"
	if p.file != nil {
		textField = "caption"
	}
	r := request{method: "sendMessage", fields: form("chat_id", part.To, "message_thread_id", part.ThreadID, textField, text, "parse_mode", parseMode)}
	if id, err := strconv.ParseInt(part.ReplyToID, 10, 64); err == nil {
		r.fields.Set("reply_parameters", fmt.Sprintf(`{"message_id":%d,"allow_sending_without_reply":true}`, id))
	}
	if part.Silent {
		r.fields.Set("disable_notification", "true")
	}
	if p.file != nil {
		r.attach(p.file)
	}
	sent, err := call[message](ctx, a, r)
	if err == nil && sent.Chat.ID == 0 {
		err = channel.Unknown("unreadable_answer", errors.New("the answer of Telegram holds no message"))
	}
	return sent, err
}

func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	_, err := mend(&part, func(plain bool) (json.RawMessage, error) {
		text, parseMode := written(part.Text, plain)
		fields := form("chat_id", part.To, "message_id", part.MessageID, "text", text, "parse_mode", parseMode)
		return call[json.RawMessage](ctx, a, request{method: "editMessageText", fields: fields})
	})
	if err := unless(err, "message is not modified"); err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{part.MessageID}}, nil
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	_, err := call[bool](ctx, a, request{method: "deleteMessage", fields: form("chat_id", part.To, "message_id", part.MessageID)})
	return unless(err, "message to delete not found")
}

// unless drops the refusal which says that the work is already done.
func unless(err error, done string) error {
	if refused, _ := errors.AsType[*refusal](err); refused.says(done) {
		return nil
	}
	return err
}

// Typing can't be turned off: it ends after five seconds, or with our next message.
func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	if !typing.Active {
		return nil
	}
	fields := form("chat_id", typing.To, "message_thread_id", typing.ThreadID, "action", "typing")
	_, err := call[bool](ctx, a, request{method: "sendChatAction", fields: fields})
	return err
}
