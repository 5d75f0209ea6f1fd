package discord

import (
	"context"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// starterTimeout bounds how long a message waits for its thread's first.
const starterTimeout = 5 * time.Second

// NeedsContext is true for a message in a thread, unless it opens a forum post.
func (a *adapter) NeedsContext(event schemas.Event) bool {
	thread := event.Conversation.ThreadID
	return (event.Kind == "" || event.Kind == schemas.KindMessage) && thread != "" && thread != event.ID
}

// FetchContext reads the message that the event's thread began with. It has the
// thread's id, and is in the parent channel or, for a forum post, in the thread itself.
func (a *adapter) FetchContext(ctx context.Context, event schemas.Event) (schemas.Supplemental, error) {
	ctx, cancel := context.WithTimeout(ctx, starterTimeout)
	defer cancel()
	thread, err := parseSnowflake(event.Conversation.ThreadID)
	if err != nil {
		return schemas.Supplemental{}, err
	}
	parent, _ := parseSnowflake(event.Conversation.ParentID) // Ingest sets the two together
	starter := new(message)
	for _, holder := range []snowflake{parent, thread} {
		err = a.read(ctx, fmt.Sprintf("/channels/%d/messages/%d", holder, thread), starter)
		if !web.IsRejected(err) {
			break
		}
	}
	if seen, found := a.starters.Get(thread); err != nil && found {
		starter, err = seen, nil
	}
	if starter.Type == typeThreadStarter {
		starter = starter.Referenced
	}
	switch {
	case web.IsRejected(err): // a thread can begin with no message
		return schemas.Supplemental{}, nil
	case err != nil || starter == nil || starter.isNotice():
		return schemas.Supplemental{}, err
	}
	in := ingester{BotID: snowflake(a.botID.Load()).String()}
	return schemas.Supplemental{ThreadStarter: in.excerpt(starter)}, nil
}
