// Package schemas holds every type that chatweir puts on the wire. The JSON
// Schemas in the json folder are generated from these types.
//
// Fields are snake_case, readers ignore the ones they don't know, and times
// that chatweir writes are RFC 3339 in UTC.
package schemas

// Limits on what crosses the wire.
const (
	// MaxEventBytes is the largest raw event, not counting the data of its files. A larger one is quarantined.
	MaxEventBytes = 256 << 10
	// MaxPublishEvents is how many events one raw message may hold. One with more is quarantined whole.
	// Valid events can't reach it within 1 MiB, so a publisher who fills messages by size need not count.
	MaxPublishEvents = 20_000
	// MaxEventDepth is how deeply the JSON of a raw event may nest.
	MaxEventDepth = 64
	// MaxReplyBytes is the largest reply of one run, or of one send request.
	MaxReplyBytes = 512 << 10
)
