package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kyokomi/emoji/v2"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Slack knows an emoji by a name, such as "+1::skin-tone-3". Everything else in chatweir uses the emoji itself.

const (
	// The five skin tones are these modifiers, which Slack numbers from 2.
	lightestTone, darkestTone = '\U0001F3FB', '\U0001F3FF'
	toneSuffix                = "::skin-tone-"
	// emojiSelector makes a symbol an emoji. People and tables leave it out at will.
	emojiSelector = "\uFE0F"
)

// namesByEmoji has the shortest name first, which is most often Slack's.
var namesByEmoji = sync.OnceValue(func() map[string][]string {
	byEmoji := map[string][]string{}
	for code, symbol := range emoji.CodeMap() {
		symbol = strings.ReplaceAll(symbol, emojiSelector, "")
		byEmoji[symbol] = append(byEmoji[symbol], strings.Trim(code, ":"))
	}
	for _, names := range byEmoji {
		slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	}
	return byEmoji
})

// namesOf returns the names that Slack may have for an emoji. ":name:" stands for itself, as for a workspace's own emoji.
func namesOf(symbol string) (names []string) {
	if strings.HasPrefix(symbol, ":") {
		return []string{strings.Trim(symbol, ":")}
	}
	tone := ""
	plain := strings.Map(func(r rune) rune {
		if lightestTone <= r && r <= darkestTone {
			tone = toneSuffix + strconv.Itoa(int(r-lightestTone)+2)
			return -1
		}
		return r
	}, strings.ReplaceAll(symbol, emojiSelector, ""))
	for _, name := range namesByEmoji()[plain] {
		names = append(names, name+tone)
	}
	return names
}

// emojiOf returns the emoji with this name, without its skin tone, or ":name:" if it is none of Unicode's.
func emojiOf(name string) string {
	name, _, _ = strings.Cut(name, toneSuffix)
	return cmp.Or(emoji.CodeMap()[":"+name+":"], ":"+name+":")
}

// React tries the emoji's names until Slack knows one.
func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	conversation, err := a.conversationID(ctx, part.To)
	if err != nil {
		return err
	}
	for _, name := range namesOf(part.Emoji) {
		err := a.call(ctx, "reactions.add", url.Values{"channel": {conversation}, "timestamp": {part.MessageID}, "name": {name}}, new(status))
		switch {
		case refusedWith(err, "already_reacted"):
			return nil
		case !refusedWith(err, "invalid_name"):
			return err
		}
	}
	return channel.Rejected("bad_emoji", errors.New("the emoji has no name on Slack"))
}

func (in ingester) reaction(data []byte, removed bool) ([]schemas.Event, error) {
	var r reactionEvent
	if err := web.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("not a reaction on Slack: %w", err)
	}
	switch {
	case r.Item.Channel == "": // on a file, not on a message
		return nil, nil
	case r.EventTS == "" || r.User == "" || r.Item.TS == "":
		return nil, errors.New("a reaction needs event_ts, user and item.ts")
	}
	return []schemas.Event{{
		ID: r.EventTS, Kind: schemas.KindReaction, Timestamp: parseTS(r.EventTS), Conversation: in.conversation(r.Item.Channel, ""),
		Sender:   schemas.Sender{ID: r.User, IsSelf: r.User == in.userID},
		Reaction: &schemas.Reaction{Emoji: emojiOf(r.Name), MessageID: r.Item.TS, Removed: removed, ToSelf: r.ItemUser != "" && r.ItemUser == in.userID},
	}}, nil
}
