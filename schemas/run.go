package schemas

// RunReport is what a trace says about an event's run, when there is more to say than that it was answered.
type RunReport struct {
	// Attempts is how many were made, if more than one.
	Attempts int `json:"attempts,omitempty"`
	// AnsweredBy names the fallback, if it ran in place of the event's agent.
	AnsweredBy string `json:"answered_by,omitempty"`
	// Usage and Steps cover all attempts.
	Usage Usage     `json:"usage,omitzero"`
	Steps []RunStep `json:"steps,omitempty"`
}
