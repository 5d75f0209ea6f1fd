package channel

// Starter is what `chatweir init` writes for a connector or a type of agent.
type Starter struct {
	// Keys holds the YAML lines that follow `connector: NAME` or `type: NAME`,
	// not indented. A line's comment follows " # ". A secret is written as
	// ${VARIABLE}, and init tells the user to set it.
	Keys string
	// Note, if set, is the comment on the line that names the connector or the type.
	Note string
	// Groups says what a connector's groups.allow lists, such as "chat ids". It
	// is empty for a platform that has no groups.
	Groups string
	// Public is true for a connector whose purpose is to answer strangers. Its
	// account starts open to all, with a sender_rate, in place of pairing.
	Public bool
	// Samples holds a made-up value for each key whose form Open checks, such as
	// "xoxb-sample" for token. `chatweir try` uses it where a secret is not set.
	Samples map[string]string
}
