package slack

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// This file asks Slack for what its events leave out.

const (
	// lookUpTimeout bounds how long a message waits for its thread's first.
	lookUpTimeout = 5 * time.Second
	// typeWait, with orderWait, leaves time to acknowledge an event within Slack's three seconds.
	typeWait = time.Second
	// othersDM is our channel type for a direct chat between two people, where a slash command can be typed too.
	othersDM = "others_im"
)

// channelTypeOf returns the type of a payload's conversation if the payload lacks it and it can be had at once.
//
// Only the event message says whether it is from a group DM. A command, a
// mention, a click or a reaction there would otherwise fall in another session.
func (a *adapter) channelTypeOf(ctx context.Context, data []byte) string {
	var p struct {
		ChannelID string `json:"channel_id"`
		Channel   named  `json:"channel"`
		Event     struct {
			reactionEvent
			Channel     string `json:"channel"`
			ChannelType string `json:"channel_type"`
		} `json:"event"`
	}
	if web.Unmarshal(data, &p) != nil {
		return ""
	}
	id := cmp.Or(p.ChannelID, p.Channel.ID, p.Event.Channel, p.Event.Item.Channel)
	if p.Event.ChannelType != "" {
		a.channelTypes.Set(id, p.Event.ChannelType)
		return ""
	}
	channelType, known := a.channelTypes.Get(id)
	// The bot gets events only from its own DMs, so only a command or a click can be from another.
	if known || id == "" || id[0] == 'D' && p.ChannelID == "" && p.Channel.ID == "" {
		return channelType
	}
	channelType, err := a.askChannelType(ctx, id)
	if err == nil {
		a.channelTypes.Set(id, channelType)
	}
	return channelType
}

// askChannelType returns "" and no error if Slack will not tell.
func (a *adapter) askChannelType(ctx context.Context, id string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, typeWait)
	defer cancel()
	var info struct {
		status
		Channel struct {
			IsIM   bool `json:"is_im"`
			IsMPIM bool `json:"is_mpim"`
		} `json:"channel"`
	}
	err := a.call(ctx, "conversations.info", url.Values{"channel": {id}}, &info)
	switch {
	case id[0] == 'D' && refusedWith(err, "channel_not_found"):
		return othersDM, nil
	case web.IsRejected(err):
		return "", nil
	case err != nil:
		return "", err
	case info.Channel.IsIM:
		return "im", nil
	case info.Channel.IsMPIM:
		return "mpim", nil
	}
	return "channel", nil
}

// NeedsContext is true for a reply in a thread.
func (a *adapter) NeedsContext(event schemas.Event) bool {
	thread := event.Conversation.ThreadID
	return event.Kind == schemas.KindMessage && thread != "" && thread != event.ID
}

// FetchContext reads the message that the event's thread hangs under.
func (a *adapter) FetchContext(ctx context.Context, event schemas.Event) (schemas.Supplemental, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	me, err := a.identify(ctx)
	if err != nil {
		return schemas.Supplemental{}, err
	}
	var thread struct {
		status
		Messages []message `json:"messages"`
	}
	where := event.Conversation
	err = web.Retry(ctx, func() error {
		return a.call(ctx, "conversations.replies", url.Values{"channel": {where.ID}, "ts": {where.ThreadID}, "limit": {"1"}}, &thread)
	})
	if err != nil || len(thread.Messages) == 0 || thread.Messages[0].Subtype == "tombstone" {
		return schemas.Supplemental{}, err
	}
	first, in := &thread.Messages[0], ingester{userID: me.UserID, botID: me.BotID, name: me.Name}
	starter := &schemas.Excerpt{ID: first.TS, Text: in.shown(&first.content), Sender: in.sender(first), Media: first.media(first.TS)}
	return schemas.Supplemental{ThreadStarter: starter}, nil
}
