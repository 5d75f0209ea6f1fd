package schemas

import "time"

// WhatIfRow is a recorded event whose outcome would differ under another config.
type WhatIfRow struct {
	Ref            string    `json:"ref"`
	Time           time.Time `json:"time"`
	Channel        string    `json:"channel"`
	Account        string    `json:"account"`
	ConversationID string    `json:"conversation_id,omitempty"`
	MessageID      string    `json:"message_id"`
	SenderID       string    `json:"sender_id,omitempty"`
	SenderName     string    `json:"sender_name,omitempty"`
	Preview        string    `json:"preview,omitempty"`
	// Before is what happened, and After what would have.
	Before WhatIfOutcome `json:"before"`
	After  WhatIfOutcome `json:"after"`
}

// WhatIfOutcome is one side of a [WhatIfRow].
type WhatIfOutcome struct {
	Admission  Admission `json:"admission"`
	Reason     string    `json:"reason,omitempty"`
	Agent      string    `json:"agent,omitempty"`
	SessionKey string    `json:"session_key,omitempty"`
	// Replies, Usage and Error are set for an event whose agent was called.
	Replies []string `json:"replies,omitempty"`
	Usage   Usage    `json:"usage,omitzero"`
	Error   string   `json:"error,omitempty"`
}

// WhatIfSummary sums up how a span of recorded events would have gone under another config.
type WhatIfSummary struct {
	// Since and Until are the times of the first and the last event in the span.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Compared counts the events whose two outcomes are known, and Changed those whose outcomes differ.
	Compared int `json:"compared"`
	Changed  int `json:"changed"`
	// RunsBefore and RunsAfter count the compared events that go to an agent.
	RunsBefore int `json:"runs_before"`
	RunsAfter  int `json:"runs_after"`
	// Changes groups the changed events: gains first, then losses, then the rest, each with the largest first.
	Changes []WhatIfChange `json:"changes"`
	// Caveats say, a sentence each, what could not be played faithfully.
	Caveats []string `json:"caveats"`
}

// WhatIfChange counts the events that change in one way.
type WhatIfChange struct {
	// Effect is gains or loses, of an answer, or other.
	Effect  string `json:"effect"`
	Channel string `json:"channel"`
	Account string `json:"account"`
	// Before and After have no session key.
	Before WhatIfOutcome `json:"before"`
	After  WhatIfOutcome `json:"after"`
	Events int           `json:"events"`
	// Senders counts the people who wrote them.
	Senders int `json:"senders"`
}

// The effects of a [WhatIfChange].
const (
	EffectGains = "gains"
	EffectLoses = "loses"
	EffectOther = "other"
)
