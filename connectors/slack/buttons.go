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

// buttonBlocks returns the blocks that show a text above its buttons, or none if there are no buttons.
func buttonBlocks(text string, buttons []schemas.PartButton) []web.Object {
	blocks := []web.Object{} // as JSON, an empty list and not null
	if len(buttons) == 0 {
		return blocks
	}
	for _, section := range markup.Split(text, maxSection) {
		// verbatim keeps Slack from turning "@channel" in mrkdwn into a mention.
		blocks = append(blocks, web.Object{"type": "section", "text": web.Object{"type": "mrkdwn", "text": section, "verbatim": true}})
	}
	row := make([]web.Object, len(buttons))
	for i, button := range buttons {
		label := web.Object{"type": "plain_text", "text": markup.Label(button.Label, maxLabel)}
		row[i] = web.Object{"type": "button", "text": label, "action_id": "chatweir_" + strconv.Itoa(i), "value": button.Token}
		if button.Style == schemas.ButtonPrimary || button.Style == schemas.ButtonDanger {
			row[i]["style"] = button.Style
		}
	}
	return append(blocks, web.Object{"type": "actions", "elements": row})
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
