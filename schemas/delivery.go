package schemas

import "time"

// DeliveryStatus is where a delivery stands.
type DeliveryStatus string

// The statuses of a delivery. Those from [Sent] on are ends.
const (
	Queued        DeliveryStatus = "queued"
	Held          DeliveryStatus = "held"
	Sending       DeliveryStatus = "sending"
	Retrying      DeliveryStatus = "retrying"
	Sent          DeliveryStatus = "sent"
	Suppressed    DeliveryStatus = "suppressed"
	PartialFailed DeliveryStatus = "partial_failed"
	Failed        DeliveryStatus = "failed"
	Unknown       DeliveryStatus = "unknown"
	Cancelled     DeliveryStatus = "cancelled"
)

// Ended reports whether the outbox has finished with a delivery of this status.
func (s DeliveryStatus) Ended() bool {
	return s != Queued && s != Held && s != Sending && s != Retrying
}

// Reasons in a delivery's status.
const (
	ReasonRejected          = "rejected"
	ReasonRetriesExhausted  = "retries_exhausted"
	ReasonExpired           = "expired"
	ReasonAdmissionRejected = "admission_rejected"
	ReasonUnsupported       = "unsupported"
	ReasonCancelledByHook   = "cancelled_by_hook"
	ReasonHeldByHook        = "held_by_hook"
	ReasonAccountRemoved    = "account_removed"
	ReasonNoVisibleResult   = "no_visible_result"
	ReasonUnconfirmed       = "unconfirmed"  // an attempt may be visible, and nothing could tell
	ReasonPartial           = "partial"      // some of a part is visible
	ReasonResolved          = "resolved"     // an operator settled it
	ReasonTakenOver         = "taken_over"   // a person took its session from the agent before it went out
	ReasonUndelivered       = "undelivered"  // the platform accepted it, and later reported that it failed
	ReasonButtonsLeft       = "buttons_left" // the buttons of a closed question could not be replaced
)

// DeliveryReasons lists every reason that a delivery's status can have.
var DeliveryReasons = []string{
	ReasonRejected, ReasonRetriesExhausted, ReasonExpired, ReasonAdmissionRejected, ReasonUnsupported, ReasonCancelledByHook,
	ReasonHeldByHook, ReasonAccountRemoved, ReasonNoVisibleResult, ReasonUnconfirmed, ReasonPartial, ReasonResolved, ReasonTakenOver,
	ReasonUndelivered, ReasonButtonsLeft, ReasonEmpty, ReasonErased, ReasonCancelled, ReasonInvalid, ReasonInternalError,
}

// CodeWindowClosed is the code of a delivery that came too long after the person's last message for its platform.
const CodeWindowClosed = "window_closed"

// EventReach is the outbox's stage event for a platform's report on a sent message. Its reason is the [ReachState].
const EventReach = "reach"

// Delivery is a row of the outbox: one payload on its way to one destination.
type Delivery struct {
	ID       string         `json:"id"`
	Status   DeliveryStatus `json:"status"`
	Reason   string         `json:"reason,omitempty"`
	Code     string         `json:"code,omitempty"`
	Error    string         `json:"error,omitempty"`
	Channel  string         `json:"channel"`
	Account  string         `json:"account"`
	To       string         `json:"to"`
	ThreadID string         `json:"thread_id,omitempty"`
	// Ref, MessageID and SenderID are those of the inbound message that it answers.
	Ref        string `json:"ref,omitempty"`
	MessageID  string `json:"message_id,omitempty"`
	SenderID   string `json:"sender_id,omitempty"`
	SessionKey string `json:"session_key,omitempty"`
	// Text is the payload's, which has the row's other content.
	Text string `json:"text"`
	Payload
	// Author is who wrote it: the agent, a human or the system.
	Author Author `json:"author,omitzero"`
	// Seen says how much of it the person can see, and WaitsFor why a delivery that has not ended is not being sent.
	Seen     Seen `json:"seen"`
	WaitsFor Wait `json:"waits_for,omitempty"`
	// LeftOut lists what the platform could not show.
	LeftOut  []Omission `json:"left_out,omitempty"`
	Reach    *Reach     `json:"reach,omitempty"`
	Question *Question  `json:"question,omitempty"`
	// Closes is the id of the question whose buttons this delivery replaces with the choice.
	Closes string `json:"closes,omitempty"`
	// Parts is how many platform messages it was split into.
	Parts     int       `json:"parts,omitempty"`
	Receipt   *Receipt  `json:"receipt,omitempty"`
	Attempts  []Attempt `json:"attempts"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// NextAt is when a scheduled or retrying delivery is due.
	NextAt    time.Time `json:"next_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Seen is how much of a delivery shows on the platform.
type Seen string

// How much can be seen.
const (
	SeenNothing Seen = "nothing"
	// SeenPerhaps means that an attempt is under way or in doubt, and that nothing else shows.
	SeenPerhaps Seen = "perhaps"
	SeenPart    Seen = "part"
	SeenAll     Seen = "all"
)

// Wait is what keeps a delivery from being sent.
type Wait string

// What a delivery can wait for, besides its turn.
const (
	WaitsForResume   Wait = "resume"  // its account is paused
	WaitsForAccount  Wait = "account" // its account is away, or not in the config
	WaitsForApproval Wait = "approval"
	WaitsForHook     Wait = "hook"
	WaitsForTime     Wait = "time" // its not_before, or its next attempt
)

// ReachState is how far a message has come after the platform accepted it.
type ReachState string

// The states of a delivery's reach, in the order in which one replaces another.
const (
	ReachSent      ReachState = "sent"
	ReachFailed    ReachState = "failed"
	ReachDelivered ReachState = "delivered"
	ReachRead      ReachState = "read"
)

// Reach is what a platform reported of a delivery after it had accepted it.
type Reach struct {
	State ReachState `json:"state"`
	Time  time.Time  `json:"time,omitzero"`
	// Code is the platform's cause of a failure.
	Code string `json:"code,omitempty"`
}

// ReachReport is a platform's word on one message that chatweir sent: the status of a lifecycle event.
type ReachReport struct {
	// MessageID is the platform's id of the message, and Key the key of its part. One of them is enough.
	MessageID string     `json:"message_id,omitempty" jsonschema:"oneof_type=string;number"`
	Key       string     `json:"key,omitempty"`
	State     ReachState `json:"state" jsonschema:"required"`
	Code      string     `json:"code,omitempty" jsonschema:"oneof_type=string;number"`
	// Error is the cause of a failure, for operators.
	Error string `json:"error,omitempty"`
}

// QuestionState is where a question stands.
type QuestionState string

// The states of a question.
const (
	QuestionOpen     QuestionState = "open"
	QuestionAnswered QuestionState = "answered"
	QuestionExpired  QuestionState = "expired"
)

// Question is what became of a delivery's buttons.
type Question struct {
	State QuestionState `json:"state"`
	// ID is that of the chosen button, and SenderID who chose it.
	ID       string `json:"id,omitempty"`
	SenderID string `json:"sender_id,omitempty"`
}

// Omission is something of a payload that the platform could not show. The rest was sent without it.
type Omission struct {
	// What is media, buttons, react, mention or template.
	What Capability `json:"what"`
	// Name is the name of a file.
	Name string `json:"name,omitempty"`
	// Code is unsupported, or the connector's cause.
	Code string `json:"code,omitempty"`
}

// Attempt is one call of a connector for one part. It is on disk before the call is made.
type Attempt struct {
	Part int    `json:"part"`
	Key  string `json:"key"`
	// Op is the connector's op, when it is not send.
	Op        string    `json:"op,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt and Status are absent while the attempt is open.
	EndedAt time.Time     `json:"ended_at,omitzero"`
	Status  AttemptStatus `json:"status,omitempty"`
	Code    string        `json:"code,omitempty"`
	Error   string        `json:"error,omitempty"`
}

// AccountStatus is the state of one account's outbox.
type AccountStatus struct {
	Channel string `json:"channel"`
	Account string `json:"account"`
	// Deliveries counts by status those that are under way or need a person.
	Deliveries map[DeliveryStatus]int `json:"deliveries"`
	// Oldest is when the longest-waiting delivery became due.
	Oldest time.Time `json:"oldest,omitzero"`
	// Away says why the account's deliveries wait for its platform or its connector.
	Away *Away `json:"away,omitempty"`
	// HooksAway has the hooks that its deliveries wait for.
	HooksAway map[Hook]*Away `json:"hooks_away,omitempty"`
	// Absent is true while the account is away because nothing takes its connector's calls.
	Absent bool `json:"absent,omitempty"`
	// Paused is true after outbox.pause, or a restore.
	Paused bool `json:"paused,omitempty"`
	// WaitingCode is the code of Away for any other cause, such as a revoked token.
	WaitingCode string `json:"waiting_code,omitempty"`
	// ReceiveError is why the connector's poller, socket or listener stopped, until it has run again for some seconds.
	ReceiveError string `json:"receive_error,omitempty"`
	// Denied lists the destinations that outbox.deny closed.
	Denied []string `json:"denied,omitempty"`
}
