package schemas

import "time"

// ReplayJob is the progress of one replay.
type ReplayJob struct {
	ID string `json:"id"`
	// Status is running, done or cancelled.
	Status string  `json:"status"`
	Actor  string  `json:"actor,omitempty"`
	Rate   float64 `json:"rate,omitempty"`
	// Total deliveries joined. Each is Waiting for its place, Queued again, or has ended as
	// Sent, Failed (in whole or part), Unknown or Cancelled (or suppressed). Those that were
	// Left were never queued, as when the job was cancelled, and have the status that they had.
	Total     int       `json:"total"`
	Waiting   int       `json:"waiting"`
	Queued    int       `json:"queued"`
	Sent      int       `json:"sent"`
	Failed    int       `json:"failed"`
	Unknown   int       `json:"unknown"`
	Left      int       `json:"left"`
	Cancelled int       `json:"cancelled"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Cause counts the failed, partly failed and unknown deliveries that ended alike.
type Cause struct {
	Channel string         `json:"channel"`
	Account string         `json:"account"`
	Status  DeliveryStatus `json:"status"`
	Reason  string         `json:"reason,omitempty"`
	Code    string         `json:"code,omitempty"`
	Count   int            `json:"count"`
}
