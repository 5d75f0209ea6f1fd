package whatsapp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// Up to maxReplyButtons choices are buttons under the text. More are the rows of a list.
	maxReplyButtons                                = 3
	maxButtonTitle, maxRowTitle, maxRowDescription = 20, 24, 72
	// groupPrefix tells the id of a group from that of a person.
	groupPrefix = "group:"
)

// newMessage returns a message of some kind, such as text, for a phone number, a user's id or a group.
func newMessage(to, kind string, content web.Object) web.Object {
	message := web.Object{"messaging_product": "whatsapp", "recipient_type": "individual", "type": kind, kind: content}
	to = strings.TrimSpace(to)
	group, isGroup := strings.CutPrefix(to, groupPrefix)
	switch {
	case isGroup:
		message["recipient_type"], message["to"] = "group", group
	case strings.Trim(to, "+0123456789 ()-") == "":
		message["to"] = to
	default:
		message["recipient"] = to
	}
	return message
}

func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	if part.Template == nil && a.chats.windowClosed(part.To) {
		return channel.Result{}, channel.Rejected(schemas.CodeWindowClosed, errWindowClosed)
	}
	kind, content, err := a.contentOf(ctx, part)
	if err != nil {
		return channel.Result{}, err
	}
	message := newMessage(part.To, kind, content)
	// The key comes back in the message's statuses, so that one can settle a send whose answer was lost.
	message["biz_opaque_callback_data"] = part.Key
	if part.ReplyToID != "" {
		message["context"] = web.Object{"message_id": part.ReplyToID}
	}
	id, err := a.post(ctx, message)
	if err != nil {
		return channel.Result{}, err
	}
	a.chats.typingEnded(part.To)
	return channel.Result{MessageIDs: []string{id}}, nil
}

func (a *adapter) contentOf(ctx context.Context, part schemas.Part) (kind string, content web.Object, err error) {
	switch {
	case part.Template != nil:
		content, err = newTemplate(part.Template)
		return "template", content, err
	case len(part.Media) > 0:
		return a.fileContent(ctx, part)
	case len(part.Buttons) > 0:
		return "interactive", a.newQuestion(part), nil
	}
	return "text", web.Object{"body": part.Text}, nil
}

// post returns the id of a message that Meta has accepted. Whether it arrives, a status says later.
func (a *adapter) post(ctx context.Context, message web.Object) (id string, err error) {
	var answer struct {
		Messages []struct {
			ID string `json:"id"`
		} `json:"messages"`
	}
	if err := a.call(ctx, http.MethodPost, a.PhoneNumberID+"/messages", message, &answer); err != nil {
		return "", err
	}
	if len(answer.Messages) == 0 || answer.Messages[0].ID == "" {
		return "", channel.Unknown("unreadable_answer", errors.New("the Graph API's answer has no message id"))
	}
	return answer.Messages[0].ID, nil
}

func newTemplate(t *schemas.Template) (web.Object, error) {
	template := web.Object{"name": t.Name, "language": web.Object{"policy": "deterministic", "code": t.Language}}
	var components []json.RawMessage
	if len(t.Components) > 0 && json.Unmarshal(t.Components, &components) != nil {
		return nil, channel.Rejected("bad_template", errors.New("template.components must be a list"))
	}
	if len(components) > 0 {
		template["components"] = components
	}
	return template, nil
}

// MaxButtonText is the limit of an interactive message's body.
func (a *adapter) MaxButtonText() int { return maxButtonText }

func (a *adapter) newQuestion(part schemas.Part) web.Object {
	body := web.Object{"text": part.Text}
	var choices []web.Object
	if len(part.Buttons) <= maxReplyButtons {
		for i, title := range titles(part.Buttons, maxButtonTitle) {
			choices = append(choices, web.Object{"type": "reply", "reply": web.Object{"id": part.Buttons[i].Token, "title": title}})
		}
		return web.Object{"type": "button", "body": body, "action": web.Object{"buttons": choices}}
	}
	for i, title := range titles(part.Buttons, maxRowTitle) {
		row := web.Object{"id": part.Buttons[i].Token, "title": title}
		if label := markup.Label(part.Buttons[i].Label, maxRowDescription); label != title {
			row["description"] = label
		}
		choices = append(choices, row)
	}
	return web.Object{"type": "list", "body": body, "action": web.Object{"button": a.ListButton, "sections": []web.Object{{"rows": choices}}}}
}

// titles shortens labels. Meta refuses titles that are alike, so if two would be, all are numbered.
func titles(buttons []schemas.PartButton, limit int) []string {
	plain, numbered := make([]string, len(buttons)), make([]string, len(buttons))
	for i, button := range buttons {
		plain[i], numbered[i] = markup.Label(button.Label, limit), markup.Label(strconv.Itoa(i+1)+". "+button.Label, limit)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(plain))); len(distinct) < len(plain) {
		return numbered
	}
	return plain
}

// React sets the business's one reaction on a message. It carries no key: a reaction that fails is no failed reply.
func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	_, err := a.post(ctx, newMessage(part.To, "reaction", web.Object{"message_id": part.MessageID, "emoji": part.Emoji}))
	return err
}

// AnswerClick says why a click did not count. Buttons stay on WhatsApp, so late clicks are common.
func (a *adapter) AnswerClick(ctx context.Context, click channel.ClickResult) error {
	if click.Refusal == "" {
		return nil
	}
	message := newMessage(click.ConversationID, "text", web.Object{"body": click.Refusal})
	message["context"] = web.Object{"message_id": click.ID}
	_, err := a.post(ctx, message)
	return err
}

// Typing marks the person's last message as read, which is the call that can show typing. A reply ends the sign.
func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	if !typing.Active {
		return nil
	}
	messageID := a.chats.renewTyping(typing.To)
	if messageID == "" {
		return nil
	}
	request := web.Object{"messaging_product": "whatsapp", "status": "read", "message_id": messageID, "typing_indicator": web.Object{"type": "text"}}
	return a.call(ctx, http.MethodPost, a.PhoneNumberID+"/messages", request, &struct{}{})
}
