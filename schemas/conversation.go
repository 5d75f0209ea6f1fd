package schemas

import "time"

// Role is the side of a conversation that a transcript entry belongs to.
type Role string

// The roles in a transcript.
const (
	RoleUser Role = "user"
	// RoleAssistant is the bot's side, whoever wrote for it.
	RoleAssistant Role = "assistant"
)

// TranscriptEntry is one message of a session's conversation.
type TranscriptEntry struct {
	Role Role `json:"role"`
	// Text is what was written. In an agent's request, a user's text outside direct chats starts with the sender's name,
	// and an entry with files, a reaction or an expired question has a placeholder for them.
	Text string `json:"text"`
	// Seq rises within a session, and stays the same when the entry changes.
	Seq       uint64    `json:"seq,omitempty"`
	Time      time.Time `json:"time,omitzero"`
	MessageID string    `json:"message_id,omitempty"`
	Author    Author    `json:"author,omitzero"`

	Media        []Media       `json:"media,omitempty"`
	Supplemental *Supplemental `json:"supplemental,omitempty"`
	Edited       bool          `json:"edited,omitempty"`
	// Overheard marks what a group said without addressing the bot.
	Overheard bool `json:"overheard,omitempty"`

	// Buttons are the choices that the bot's side offered, and Interaction is a user's answer to them.
	Buttons     []Button `json:"buttons,omitempty"`
	Interaction *Choice  `json:"interaction,omitempty"`
	// Reaction is an emoji that the author put on a message.
	Reaction *Reaction `json:"reaction,omitempty"`

	// DeliveryID is the delivery that carries what the bot's side said.
	DeliveryID string `json:"delivery_id,omitempty"`
	// Status is set when that delivery was not seen, or may not have been: failed, cancelled,
	// suppressed or unknown. An agent is passed none of these entries but the unknown ones.
	Status DeliveryStatus `json:"status,omitempty"`
}
