package telegram

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// React sets the bot's one reaction to a message. Telegram takes only the emoji of its own list.
func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	// That list has them without the selector that keyboards add, as in "❤️".
	emoji := strings.ReplaceAll(part.Emoji, "\uFE0F", "")
	fields := form("chat_id", part.To, "message_id", part.MessageID, "reaction", string(web.JSON([]reaction{{Type: "emoji", Emoji: emoji}})))
	_, err := call[bool](ctx, a, "setMessageReaction", fields)
	return err
}

// reactions gives an event for each emoji that the change removed or added.
func (in ingester) reactions(updateID int64, change *reactionChange) ([]schemas.Event, error) {
	conversation, err := change.conversation()
	if err != nil {
		return nil, err
	}
	sender := change.Chat.sender()
	if change.User != nil {
		sender = in.userSender(*change.User)
	} else if change.ActorChat != nil {
		sender = change.ActorChat.sender()
	}
	var events []schemas.Event
	report := func(these, butNot []reaction, removed bool) {
		for _, r := range these {
			if slices.Contains(butNot, r) {
				continue
			}
			events = append(events, schemas.Event{
				// The update's id tells an emoji that is put back from a repeated update.
				ID:   fmt.Sprintf("reaction-%d-%d", updateID, len(events)),
				Kind: schemas.KindReaction, Conversation: conversation, Sender: sender, Timestamp: timeOf(change.Date),
				Reaction: &schemas.Reaction{Emoji: r.shown(), MessageID: change.id(), Removed: removed},
			})
		}
	}
	report(change.Old, change.New, true)
	report(change.New, change.Old, false)
	return events, nil
}

// shown returns the emoji, or for a custom or paid reaction a name such as ":custom_emoji:".
func (r reaction) shown() string {
	if r.Emoji == "" {
		return ":" + r.Type + ":"
	}
	return r.Emoji
}
