package schemas

// Payload is one reply. It becomes one delivery, of one or more parts.
type Payload struct {
	Text  string  `json:"text,omitempty"`
	Media []Media `json:"media,omitempty"`
	// Silent asks the platform not to notify.
	Silent bool `json:"silent,omitempty"`
}
