package record

import (
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// SessionUpdate is the content of a record of the kind [Update]. One of its fields is set.
//
// The record's header names the account and, where the writer knows it, the
// session. The stage record adds Agent, SessionKey and the Facts' SessionID
// before it passes an update on. Dispatch passes every update on to the outbox.
type SessionUpdate struct {
	// Sent and Delivery go from the outbox to the stage record, and on to the conversation.
	Sent     *Sent           `json:"sent,omitempty"`
	Delivery *DeliveryChange `json:"delivery,omitempty"`
	// Question goes from the outbox to the stage record, and Ending back.
	Question *Question       `json:"question,omitempty"`
	Ending   *QuestionEnding `json:"ending,omitempty"`
	// Handoff goes from dispatch to the stage record, which always answers it with a State.
	Handoff *Handoff     `json:"handoff,omitempty"`
	State   *StateChange `json:"state,omitempty"`
	// Reach goes to the outbox. The header's ConversationID is where the message was sent.
	Reach *schemas.ReachReport `json:"reach,omitempty"`
}

// Sent is one payload of a send request that joins the session of its destination.
type Sent struct {
	DeliveryID string          `json:"delivery_id"`
	To         string          `json:"to"`
	ThreadID   string          `json:"thread_id,omitempty"`
	Author     schemas.Author  `json:"author"`
	Payload    schemas.Payload `json:"payload"`
}

// DeliveryChange says that the person did not see a reply as it was written, or has seen it after all.
type DeliveryChange struct {
	DeliveryID string `json:"delivery_id"`
	// To and ThreadID find the session when the header names none.
	To       string `json:"to,omitempty"`
	ThreadID string `json:"thread_id,omitempty"`
	// Status is the delivery's new status, or empty if only its content changed.
	Status schemas.DeliveryStatus `json:"status,omitempty"`
	// MayShow is true if the person may see the choices of the delivery's question, whatever its status.
	MayShow bool `json:"may_show,omitempty"`
	// Payload is what a hook made of the reply.
	Payload *schemas.Payload `json:"payload,omitempty"`
}

// Question is a delivery with buttons that is about to be shown. The same one may be given again.
type Question struct {
	DeliveryID string `json:"delivery_id"`
	// Plan is where the question was sent, and so where the replies to its answer go.
	Plan    schemas.ReplyPlan `json:"plan"`
	Choices []Choice          `json:"choices"`
	// Who lists the senders who may answer. Empty means anyone whom the account admits there.
	Who       []string  `json:"who,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
	// Numbered is true if the choices may be showing as a list in the text, so that a number or a label answers.
	Numbered bool `json:"numbered,omitempty"`
}

// Choice is one button of a question.
type Choice struct {
	Token string `json:"token"`
	ID    string `json:"id"`
	Label string `json:"label"`
}

// QuestionEnding is how a question ended.
type QuestionEnding struct {
	DeliveryID string `json:"delivery_id"`
	// Expired is true if nobody answered: its time ran out, or its session was reset.
	Expired bool `json:"expired,omitempty"`
	// ChoiceID and Label are the answer, and SenderID who gave it.
	ChoiceID string `json:"choice_id,omitempty"`
	Label    string `json:"label,omitempty"`
	SenderID string `json:"sender_id,omitempty"`
}

// Handoff is an agent's request for a person.
type Handoff struct {
	Reason string `json:"reason,omitempty"`
}

// StateChange is a session's change of state. From and To are the same when something else about it changed.
type StateChange struct {
	From schemas.SessionState `json:"from"`
	To   schemas.SessionState `json:"to"`
}

// TakesOver reports whether a person took the session from its agent, which must fall silent at once.
// After a handoff the agent's last words still go out.
func (c *StateChange) TakesOver() bool {
	return c.From == schemas.SessionActive && c.To == schemas.SessionPaused
}
