package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const maxLabel, maxSection = 75, 3000

// block is a section, a row of actions, or a button in such a row.
type block struct {
	Type     string              `json:"type"`
	Text     textObject          `json:"text,omitzero"`
	Elements []block             `json:"elements,omitempty"`
	ActionID string              `json:"action_id,omitempty"`
	Value    string              `json:"value,omitempty"`
	Style    schemas.ButtonStyle `json:"style,omitempty"`
}

type textObject struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Verbatim keeps Slack from turning "@channel" in mrkdwn into a mention.
	Verbatim bool `json:"verbatim,omitzero"`
}

// buttonBlocks returns the blocks that show a text above its buttons, or none if there are no buttons.
func buttonBlocks(text string, buttons []schemas.PartButton) []block {
	blocks := []block{} // as JSON, an empty list and not null
	if len(buttons) == 0 {
		return blocks
	}
	for _, section := range markup.Split(text, maxSection) {
		blocks = append(blocks, block{Type: "section", Text: textObject{Type: "mrkdwn", Text: section, Verbatim: true}})
	}
	row := block{Type: "actions"}
	for i, button := range buttons {
		element := block{
			Type: "button", Text: textObject{Type: "plain_text", Text: markup.Label(button.Label, maxLabel)},
			ActionID: "chatweir_" + strconv.Itoa(i), Value: button.Token,
		}
		if button.Style == schemas.ButtonPrimary || button.Style == schemas.ButtonDanger {
			element.Style = button.Style
		}
		row.Elements = append(row.Elements, element)
	}
	return append(blocks, row)
}

// click maps block_actions, bare or in its envelope.
func (in ingester) click(data []byte) ([]schemas.Event, error) {
	var outer struct {
		blockActions
		Payload *blockActions `json:"payload"`
	}
	if err := web.Unmarshal(data, &outer); err != nil {
		return nil, fmt.Errorf("not a click on Slack: %w", err)
	}
	click := cmp.Or(outer.Payload, &outer.blockActions)
	channelID := cmp.Or(click.Channel.ID, click.Container.ChannelID)
	if channelID == "" || len(click.Actions) == 0 { // not under a message, so on no button of ours
		return nil, nil
	}
	action := click.Actions[0]
	in.team = cmp.Or(click.Team.ID, in.team)
	event := schemas.Event{
		ID: cmp.Or(action.TS, click.TriggerID), Kind: schemas.KindInteraction, Timestamp: parseTS(action.TS),
		Conversation: in.conversation(channelID, click.Channel.Name), Sender: schemas.Sender{ID: click.User.ID, Username: click.User.Name},
		Interaction: &schemas.Interaction{Token: action.Value, Handle: click.ResponseURL},
	}
	if event.ID == "" || event.Sender.ID == "" {
		return nil, errors.New("a click needs action_ts and user.id")
	}
	if thread := cmp.Or(click.Container.ThreadTS, click.Message.ThreadTS); thread != click.Message.TS {
		event.Conversation.ThreadID = thread
	}
	return []schemas.Event{event}, nil
}

var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// AnswerClick shows a refusal to the clicker alone. The click itself was acknowledged when it was stored.
func (a *adapter) AnswerClick(ctx context.Context, result channel.ClickResult) error {
	text := escaper.Replace(result.Refusal)
	switch {
	case text == "":
		return nil
	case result.Handle != "":
		return a.respond(ctx, result.Handle, response{Type: "ephemeral", Text: text})
	}
	return a.call(ctx, "chat.postEphemeral", url.Values{"channel": {result.ConversationID}, "user": {result.SenderID}, "text": {text}}, new(status))
}
