package schemas

import "time"

// Away says why the work of an agent, an account or a hook waits.
type Away struct {
	// Code is short and stable, for metrics: one of the codes below, or a connector's own.
	Code string `json:"code"`
	// Cause is the latest failure, in words.
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
	// Failures counts the calls and probes that have failed in a row.
	Failures int `json:"failures"`
}

// The codes of [Away] that chatweir itself gives.
const (
	// AwayAbsent means that nobody takes the calls, or answers the pings.
	AwayAbsent = "absent"
	// AwayTimeout means that calls are taken and get no answer in time.
	AwayTimeout = "timeout"
	// AwayFailing means that calls are answered with passing errors.
	AwayFailing = "failing"
)
