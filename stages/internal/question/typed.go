package question

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// TypedAnswer returns the token of the choice that a message names by its number or its label
// alone, or "". Of several open questions it takes the newest that the sender was asked.
//
// It reads the states of the stage record and of the outbox, because a quick answer can
// arrive while its question is still in the outbox's feed.
func TypedAnswer(stored, outbox step.Reader, now time.Time, channel, account string, e *schemas.Event) (token string, asked bool) {
	text := cmp.Or(e.TextForCommands, e.Text)
	if len(text) > schemas.MaxLabelBytes || len(e.Media) > 0 {
		return "", false
	}
	c := &e.Conversation
	destinations := []string{c.ID, c.FormerID, c.NativeChannelID}
	if c.Kind == schemas.Direct {
		destinations = append(destinations, e.Sender.ID)
	}
	// The feed is read first, so that a question that moves from there to the stage record meanwhile is not missed.
	unread := unreadQuestions(stored, outbox, destinations)
	for i, to := range destinations {
		if to == "" || slices.Contains(destinations[:i], to) {
			continue
		}
		key := numberedPrefix + step.Key(channel, account, to, c.ThreadID)
		for _, q := range slices.Backward(append(storedQuestions(stored, key), unread[key]...)) {
			if !now.Before(q.ExpiresAt) {
				continue
			}
			named := q.named(text)
			if named != "" && q.Asks(e.Sender.ID) {
				return named, true
			}
			token = cmp.Or(token, named)
		}
	}
	return token, false
}

// storedQuestions returns the numbered questions under a destination's key, oldest first.
// Like [unreadQuestions] it skips one that is unreadable, which can't be answered and must not cost the message.
func storedQuestions(stored step.Reader, key string) (questions []*Row) {
	for _, id := range numberedAt(stored, key) {
		if q, _ := Load(stored, id); q != nil {
			questions = append(questions, q)
		}
	}
	return questions
}

// unreadQuestions returns the numbered questions to some destinations that the
// stage record has yet to read, oldest first, by the key that will list them.
func unreadQuestions(stored, outbox step.Reader, destinations []string) map[string][]*Row {
	items := queue.OutboxFeed.UnreadAbout(outbox, stored, destinations)
	if len(items) == 0 {
		return nil
	}
	questions := map[string][]*Row{}
	for _, item := range items {
		r, err := record.Decode(item)
		if err != nil {
			continue
		}
		if update, err := r.Update.Get(); err == nil && update.Question != nil {
			q := &Row{Question: *update.Question, Channel: r.Channel, Account: r.Account}
			questions[q.numberedKey()] = append(questions[q.numberedKey()], q)
		}
	}
	return questions
}

// named returns the token of the choice that a text names, or "". A number counts before a label.
func (q *Row) named(text string) string {
	plain := func(text string) string {
		return strings.TrimRight(strings.Join(strings.Fields(text), " "), ".)!")
	}
	text = plain(text)
	if n, err := strconv.ParseUint(text, 10, 8); err == nil && n >= 1 && int(n) <= len(q.Choices) {
		return q.Choices[n-1].Token
	}
	for i, choice := range q.Choices {
		label := plain(choice.Label)
		if text != "" && (strings.EqualFold(text, label) || strings.EqualFold(text, strconv.Itoa(i+1)+". "+label)) {
			return choice.Token
		}
	}
	return ""
}
