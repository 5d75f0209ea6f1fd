package telegram

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// Telegram states no limit on a label, and its clients cut one that is wider than the screen.
	maxLabel = 64
	// A row takes up to perRow buttons whose labels are all this short. Longer ones get a row each.
	shortLabel, perRow = 12, 3
	maxNotice          = 200
	// verdictWait is how long a stored click waits for its verdict before it is answered without one.
	verdictWait = 2 * time.Second
	// quickCall bounds a call that nothing depends on.
	quickCall = 5 * time.Second
)

// keyboard returns the reply_markup that shows the buttons, or "" for none.
func keyboard(buttons []schemas.PartButton) string {
	if len(buttons) == 0 {
		return ""
	}
	keys, width := make([]web.Object, len(buttons)), perRow
	for i, button := range buttons {
		label := markup.Label(button.Label, maxLabel)
		keys[i] = web.Object{"text": label, "callback_data": button.Token}
		if button.Style == schemas.ButtonPrimary || button.Style == schemas.ButtonDanger {
			keys[i]["style"] = button.Style
		}
		if markup.Length(label) > shortLabel {
			width = 1
		}
	}
	return string(web.JSON(web.Object{"inline_keyboard": slices.Collect(slices.Chunk(keys, width))}))
}

// click maps a press of a button under one of the bot's messages.
func (in ingester) click(query *callbackQuery) ([]schemas.Event, error) {
	if query.Message == nil { // the bot sends nothing in inline mode
		return nil, nil
	}
	conversation, err := query.Message.conversation()
	if err != nil {
		return nil, err
	}
	if query.ID == "" || query.From.ID == 0 {
		return nil, errors.New("a callback_query needs id and from")
	}
	return []schemas.Event{{
		ID: string(query.ID), Kind: schemas.KindInteraction, Conversation: conversation, Sender: in.userSender(query.From),
		Interaction: &schemas.Interaction{Token: query.Data, Handle: string(query.ID)},
	}}, nil
}

// AnswerClick ends the spinner on the button, and shows a refusal to the clicker alone.
func (a *adapter) AnswerClick(ctx context.Context, result channel.ClickResult) error {
	a.unanswered.Delete(result.ID)
	return a.answerClick(ctx, result.ID, result.Refusal)
}

// answerUndecided answers those of the stored clicks whose verdict is late.
func (a *adapter) answerUndecided(ctx context.Context, ids []string) {
	_ = web.Sleep(ctx, verdictWait) // once ctx has ended, the calls below fail at once
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	for _, id := range ids {
		if _, waits := a.unanswered.LoadAndDelete(id); waits {
			_ = a.answerClick(ctx, id, "") // the click is stored, so only a spinner is at stake
		}
	}
}

func (a *adapter) answerClick(ctx context.Context, id, refusal string) error {
	fields := form("callback_query_id", id)
	if refusal != "" {
		fields.Set("text", markup.Label(refusal, maxNotice))
		fields.Set("show_alert", "true")
	}
	_, err := call[bool](ctx, a, "answerCallbackQuery", fields)
	if err != nil && !refusedWith(err, "query is too old") {
		return fmt.Errorf("answer a click: %w", err)
	}
	return nil
}
