// Package question is the stored form of the questions that are open. The stage
// record writes them, and preflight reads them to tell a typed answer from a message.
package question

import (
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// A question is a row under its delivery id. The other rows lead to it.
const (
	rowPrefix = "q"
	// tokenPrefix has a row for each button.
	tokenPrefix = "k"
	// numberedPrefix has a row for each destination, which lists its newest numbered questions.
	numberedPrefix = "o"
	// sessionPrefix has a row for each question of a session.
	sessionPrefix = "u"

	maxNumbered = 32
)

// Row is an open question.
type Row struct {
	record.Question
	Channel    string `json:"channel"`
	Account    string `json:"account"`
	SessionKey string `json:"session_key"`
}

func (q *Row) tokenKey(token string) string {
	return tokenPrefix + step.Key(q.Channel, q.Account, token)
}

func (q *Row) numberedKey() string {
	return numberedPrefix + step.Key(q.Channel, q.Account, q.Plan.To, q.Plan.ThreadID)
}

func (q *Row) sessionKey() string { return sessionPrefix + step.Key(q.SessionKey) + q.DeliveryID }

func numberedAt(r step.Reader, key string) []string { return strings.Fields(string(r.Get(key))) }

// Save stores a question that is not stored yet.
func (q *Row) Save(tx step.Tx) {
	step.Save(tx, rowPrefix+q.DeliveryID, q)
	tx.Set(q.sessionKey(), []byte(q.DeliveryID))
	for _, choice := range q.Choices {
		tx.Set(q.tokenKey(choice.Token), []byte(q.DeliveryID))
	}
	if q.Numbered {
		ids := append(numberedAt(tx, q.numberedKey()), q.DeliveryID)
		tx.Set(q.numberedKey(), []byte(strings.Join(ids[max(0, len(ids)-maxNumbered):], " ")))
	}
}

// Delete removes a question and all that leads to it.
func (q *Row) Delete(tx step.Tx) {
	tx.Delete(rowPrefix + q.DeliveryID)
	tx.Delete(q.sessionKey())
	for _, choice := range q.Choices {
		tx.Delete(q.tokenKey(choice.Token))
	}
	if !q.Numbered {
		return
	}
	ids := slices.DeleteFunc(numberedAt(tx, q.numberedKey()), func(id string) bool { return id == q.DeliveryID })
	if len(ids) == 0 {
		tx.Delete(q.numberedKey())
	} else {
		tx.Set(q.numberedKey(), []byte(strings.Join(ids, " ")))
	}
}

// Discard removes the row of a question that can't be read. The rows that led to it then lead nowhere.
func Discard(tx step.Tx, deliveryID string) { tx.Delete(rowPrefix + deliveryID) }

// Load returns the open question of a delivery, or nil.
func Load(r step.Reader, deliveryID string) (*Row, error) {
	return step.Load[Row](r, rowPrefix+deliveryID)
}

// ByToken returns the open question that has a button with the token, and that button, or nil.
func ByToken(r step.Reader, channel, account, token string) (*Row, record.Choice, error) {
	id := r.Get(tokenPrefix + step.Key(channel, account, token))
	if id == nil {
		return nil, record.Choice{}, nil
	}
	q, err := Load(r, string(id))
	if q != nil {
		for _, choice := range q.Choices {
			if choice.Token == token {
				return q, choice, nil
			}
		}
	}
	return nil, record.Choice{}, err
}

// Paged makes a call's page from all the open questions. An unreadable one is left for its alarm to quarantine.
func Paged[T any](r step.Reader, call step.Call, visit func(*Row) (*T, error)) (step.Page, error) {
	return step.Paged(r, call, rowPrefix, func(_ string, value []byte) (*T, error) {
		if q, err := step.Parse[Row](value); err == nil {
			return visit(q)
		}
		return nil, nil
	})
}

// OfSession returns the delivery ids of a session's open questions, oldest first.
func OfSession(r step.Reader, sessionKey string) (ids []string) {
	prefix := sessionPrefix + step.Key(sessionKey)
	for _, id := range step.Under(r, prefix) {
		ids = append(ids, string(id))
	}
	return ids
}

// Asks reports whether a sender whom the account admits may answer.
func (q *Row) Asks(senderID string) bool { return len(q.Who) == 0 || slices.Contains(q.Who, senderID) }
