package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// clockSlack is how far our clock may be ahead of Slack's.
const clockSlack = 10 * time.Minute

// Reconcile looks in the conversation's history for the part's key. The outbox
// believes "not sent" only once the attempt has had time to land.
func (a *adapter) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	result, err := a.search(ctx, part)
	switch {
	case len(result.MessageIDs) > 0:
		return result, nil
	case err != nil:
		// Its class is that of the search, and says nothing about the part.
		return channel.Result{}, channel.Unknown("not_reconciled", errors.New(err.Error()))
	}
	return channel.Result{}, channel.NotDispatched("not_in_history", errors.New("the history of Slack lacks the part"))
}

// search returns neither ids nor an error only if the part is provably absent.
func (a *adapter) search(ctx context.Context, part schemas.Part) (result channel.Result, err error) {
	if _, sending := a.sending.Load(part.Key); sending {
		return result, errors.New("the part is still being sent")
	}
	if hasFile(part) {
		return a.findShare(ctx, part)
	}
	result, err = a.searchHistory(ctx, part)
	if len(result.MessageIDs) == 0 && part.ThreadID != "" && (err == nil || refusedWith(err, threadRefusals...)) {
		// Send posts to the channel if Slack refuses the thread.
		part.ThreadID = ""
		return a.searchHistory(ctx, part)
	}
	return result, err
}

func (a *adapter) searchHistory(ctx context.Context, part schemas.Part) (result channel.Result, err error) {
	me, err := a.identify(ctx)
	if err != nil {
		return result, err
	}
	conversation, err := a.conversationID(ctx, part.To)
	if err != nil {
		return result, err
	}
	method, fields := "conversations.history", url.Values{"channel": {conversation}, "include_all_metadata": {"true"}}
	if part.ThreadID != "" {
		method = "conversations.replies"
		fields.Set("ts", part.ThreadID)
	}
	if !part.FirstAttemptAt.IsZero() {
		fields.Set("oldest", formatTS(part.FirstAttemptAt.Add(-clockSlack)))
	}
	var doubt error
	err = a.pages(ctx, method, fields, func(p *page) (bool, error) {
		if p.Messages == nil {
			return false, fmt.Errorf("%s: the answer of Slack has no messages", method)
		}
		for _, data := range p.Messages {
			var m struct {
				message
				Metadata json.RawMessage `json:"metadata"`
			}
			if err := web.Unmarshal(data, &m); err != nil {
				doubt = fmt.Errorf("%s: a message is not readable", method)
			}
			// A thread's first message comes along whatever its age.
			if m.TS == part.ThreadID || m.User != me.UserID && (m.BotID == "" || m.BotID != me.BotID) {
				continue
			}
			mark := web.Lenient[metadata](m.Metadata) // it is no mark of ours if it doesn't fit
			switch {
			case mark.Type == partEvent && mark.Payload.Key == part.Key:
				result = channel.Result{MessageIDs: []string{m.TS}, ThreadID: part.ThreadID}
				return false, nil
			case mark.Payload.Key == "" && len(m.Files) == 0 && spoken[m.Subtype]:
				// Slack can drop metadata with only a warning.
				doubt = errors.New("a message of the bot has no key, and may be this part")
			}
		}
		return true, nil
	})
	return result, errors.Join(err, doubt)
}
