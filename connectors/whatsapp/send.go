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
	"github.com/chatweir/chatweir/schemas"
)

const (
	// Up to maxReplyButtons choices are buttons under the text. More are the rows of a list.
	maxReplyButtons                                = 3
	maxButtonTitle, maxRowTitle, maxRowDescription = 20, 24, 72
	// groupPrefix tells the id of a group from that of a person.
	groupPrefix = "group:"
)

// outgoing is a message for the API. The field that Type names is set.
type outgoing struct {
	Product       string `json:"messaging_product"`
	RecipientType string `json:"recipient_type"`
	// To is a phone number or a group, and Recipient the id of a user.
	To        string `json:"to,omitempty"`
	Recipient string `json:"recipient,omitempty"`
	// Key comes back in the message's statuses, so that one can settle a send whose answer was lost.
	Key     string  `json:"biz_opaque_callback_data,omitempty"`
	Context *quoted `json:"context,omitempty"`

	Type        string        `json:"type"`
	Text        *text         `json:"text,omitempty"`
	Image       *outgoingFile `json:"image,omitempty"`
	Video       *outgoingFile `json:"video,omitempty"`
	Audio       *outgoingFile `json:"audio,omitempty"`
	Document    *outgoingFile `json:"document,omitempty"`
	Interactive *interactive  `json:"interactive,omitempty"`
	Template    *template     `json:"template,omitempty"`
	Reaction    *reaction     `json:"reaction,omitempty"`
}

type quoted struct {
	MessageID string `json:"message_id"`
}

type text struct {
	Body string `json:"body"`
}

type reaction struct {
	MessageID string `json:"message_id"`
	// Emoji is empty when a reaction is taken off.
	Emoji string `json:"emoji"`
}

type template struct {
	Name     string `json:"name"`
	Language struct {
		Policy string `json:"policy"`
		Code   string `json:"code"`
	} `json:"language"`
	Components []json.RawMessage `json:"components,omitempty"`
}

type interactive struct {
	Type string `json:"type"`
	Body struct {
		Text string `json:"text"`
	} `json:"body"`
	Action struct {
		Buttons []replyButton `json:"buttons,omitempty"`
		// Button opens the list of Sections.
		Button   string    `json:"button,omitempty"`
		Sections []section `json:"sections,omitempty"`
	} `json:"action"`
}

type replyButton struct {
	Type  string `json:"type"`
	Reply choice `json:"reply"`
}

type section struct {
	Rows []choice `json:"rows"`
}

type choice struct {
	ID          string `json:"id"`
	Title       string `json:"title"`
	Description string `json:"description,omitempty"`
}

// addressedTo starts a message for a phone number, a user's id or a group.
func addressedTo(to string) *outgoing {
	message := &outgoing{Product: "whatsapp", RecipientType: "individual"}
	to = strings.TrimSpace(to)
	group, isGroup := strings.CutPrefix(to, groupPrefix)
	switch {
	case isGroup:
		message.RecipientType, message.To = "group", group
	case strings.Trim(to, "+0123456789 ()-") == "":
		message.To = to
	default:
		message.Recipient = to
	}
	return message
}

func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	if part.Template == nil && a.chats.windowClosed(part.To) {
		return channel.Result{}, channel.Rejected(schemas.CodeWindowClosed, errWindowClosed)
	}
	message := addressedTo(part.To)
	message.Key = part.Key
	if part.ReplyToID != "" {
		message.Context = &quoted{part.ReplyToID}
	}
	var err error
	switch {
	case part.Template != nil:
		message.Type = "template"
		message.Template, err = newTemplate(part.Template)
	case len(part.Media) > 0:
		err = a.attach(ctx, message, part)
	case len(part.Buttons) > 0:
		message.Type, message.Interactive = "interactive", a.newQuestion(part)
	default:
		message.Type, message.Text = "text", &text{part.Text}
	}
	if err != nil {
		return channel.Result{}, err
	}
	id, err := a.post(ctx, message)
	if err != nil {
		return channel.Result{}, err
	}
	a.chats.typingEnded(part.To)
	return channel.Result{MessageIDs: []string{id}}, nil
}

// post returns the id of a message that Meta has accepted. Whether it arrives, a status says later.
func (a *adapter) post(ctx context.Context, message *outgoing) (id string, err error) {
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

func newTemplate(t *schemas.Template) (*template, error) {
	out := &template{Name: t.Name}
	out.Language.Policy, out.Language.Code = "deterministic", t.Language
	if len(t.Components) > 0 && json.Unmarshal(t.Components, &out.Components) != nil {
		return nil, channel.Rejected("bad_template", errors.New("template.components must be a list"))
	}
	return out, nil
}

// MaxButtonText is the limit of an interactive message's body.
func (a *adapter) MaxButtonText() int { return maxButtonText }

func (a *adapter) newQuestion(part schemas.Part) *interactive {
	question := new(interactive)
	question.Body.Text = part.Text
	if len(part.Buttons) <= maxReplyButtons {
		question.Type = "button"
		for i, title := range titles(part.Buttons, maxButtonTitle) {
			question.Action.Buttons = append(question.Action.Buttons, replyButton{"reply", choice{ID: part.Buttons[i].Token, Title: title}})
		}
		return question
	}
	var rows []choice
	for i, title := range titles(part.Buttons, maxRowTitle) {
		row := choice{ID: part.Buttons[i].Token, Title: title}
		if label := markup.Label(part.Buttons[i].Label, maxRowDescription); label != title {
			row.Description = label
		}
		rows = append(rows, row)
	}
	question.Type, question.Action.Button, question.Action.Sections = "list", a.ListButton, []section{{rows}}
	return question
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
	message := addressedTo(part.To)
	message.Type, message.Reaction = "reaction", &reaction{MessageID: part.MessageID, Emoji: part.Emoji}
	_, err := a.post(ctx, message)
	return err
}

// AnswerClick says why a click did not count. Buttons stay on WhatsApp, so late clicks are common.
func (a *adapter) AnswerClick(ctx context.Context, click channel.ClickResult) error {
	if click.Refusal == "" {
		return nil
	}
	message := addressedTo(click.ConversationID)
	message.Type, message.Text, message.Context = "text", &text{click.Refusal}, &quoted{click.ID}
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
	type indicator struct {
		Type string `json:"type"`
	}
	request := struct {
		Product   string    `json:"messaging_product"`
		Status    string    `json:"status"`
		MessageID string    `json:"message_id"`
		Indicator indicator `json:"typing_indicator"`
	}{"whatsapp", "read", messageID, indicator{"text"}}
	return a.call(ctx, http.MethodPost, a.PhoneNumberID+"/messages", &request, &struct{}{})
}
