package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	pollFor = 25 * time.Second
	// pollSlack is how much longer we wait before we take the link for dead.
	pollSlack = 15 * time.Second
)

// Receive long-polls getUpdates.
//
// Telegram holds the cursor: it offers an update until a later call's offset
// passes it, and we pass only what is stored. So there is no checkpoint, and a
// crash repeats at most one batch. A kept offset would do harm, since ids start
// anew after an idle week, on another server, and for another bot.
func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	if !a.options.Receive {
		<-ctx.Done()
		return ctx.Err()
	}
	meCtx, cancel := context.WithTimeout(ctx, pollSlack)
	me, err := a.me(meCtx)
	cancel()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var answering sync.WaitGroup
	defer answering.Wait()
	defer stop()

	meta := map[string]string{metaBotID: me.id(), metaBotUsername: me.Username}
	for offset := int64(0); ; {
		began := time.Now()
		updates, err := a.poll(ctx, offset)
		switch wait := web.Failure(err).RetryAfter; {
		case ctx.Err() != nil:
			return ctx.Err()
		case wait > 0:
			err = web.Sleep(ctx, wait)
		case err != nil:
			return fmt.Errorf("get updates: %w", err)
		case len(updates) == 0:
			offset = 0
			// A proxy that doesn't hold the call must not make us spin.
			err = web.Sleep(ctx, time.Second-time.Since(began))
		default:
			offset, err = a.store(ctx, inbox, updates, meta, &answering)
		}
		if err != nil {
			return err
		}
	}
}

func (a *adapter) poll(ctx context.Context, offset int64) ([]json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, pollFor+pollSlack)
	defer cancel()
	fields := url.Values{
		"timeout": {strconv.Itoa(int(pollFor.Seconds()))},
		// Telegram remembers this filter, so another program's would stay in force.
		"allowed_updates": {`["message","edited_message","channel_post","edited_channel_post","callback_query","message_reaction"]`},
	}
	if offset != 0 {
		fields.Set("offset", strconv.FormatInt(offset, 10))
	}
	return call[[]json.RawMessage](ctx, a, "getUpdates", fields)
}

// store returns the offset that confirms the updates. It reads nothing of them
// but their ids, so that one which Ingest can't read holds up no other.
func (a *adapter) store(ctx context.Context, inbox channel.Inbox, updates []json.RawMessage, meta map[string]string, answering *sync.WaitGroup) (offset int64, err error) {
	var clickIDs []string
	events := make([]channel.Raw, len(updates))
	for i, data := range updates {
		events[i] = channel.Raw{Data: data, Meta: meta}
		var head struct {
			ID    *int64 `json:"update_id"`
			Click struct {
				ID schemas.ID `json:"id"`
			} `json:"callback_query"`
		}
		_ = web.Unmarshal(data, &head) // Ingest reports what is wrong with it
		if head.ID != nil {
			offset = *head.ID + 1
		}
		if head.Click.ID != "" {
			clickIDs = append(clickIDs, string(head.Click.ID))
		}
	}
	if offset == 0 {
		return 0, errors.New("get updates: none has an update_id; check base_url")
	}
	// The clicks are noted first, since a verdict may come before Accept returns.
	for _, id := range clickIDs {
		a.unanswered.Store(id, nil)
	}
	if err := inbox.Accept(ctx, nil, events...); err != nil {
		for _, id := range clickIDs {
			a.unanswered.Delete(id)
		}
		return 0, fmt.Errorf("store updates: %w", err)
	}
	if len(clickIDs) > 0 {
		answering.Go(func() { a.answerUndecided(ctx, clickIDs) })
	}
	return offset, nil
}
