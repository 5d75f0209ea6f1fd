package ops

import "github.com/chatweir/chatweir/schemas"

// The ops that chatweir itself puts to the partition of the call's Channel and Account.
const (
	// Send is a command of the outbox: a [schemas.SendRequest] in, one [schemas.SendAnswer] out.
	Send = "send"
	// Batch is a query of the outbox: the delivery ids of a batch in IDs, its present [schemas.SendAnswer] out.
	Batch = "batch"
	// Prepare is a command of ingest: a [Prepared] in, one [schemas.Change] out whose ID is the ref.
	Prepare = "prepare"
	// SetCheckpoint is a command of ingest, and GetCheckpoint its query. Both carry a [Checkpoint].
	SetCheckpoint = "checkpoint.set"
	GetCheckpoint = "checkpoint.get"
)

// The ops that chatweir itself puts to a partition as a whole.
const (
	// Hold stops trimming for the backup named by Job. Release, with the same Job, lets it go on.
	Hold    = "hold"
	Release = "release"
	// Settle returns once the stages have read all that was accepted before it.
	Settle = "settle"
	// Scrub removes from the disk what the stages have erased.
	Scrub = "scrub"
)

// Prepared is an event whose context a channel has built itself.
type Prepared struct {
	Context schemas.Context `json:"context"`
	// Dispatcher, if set, runs in place of the context's agent.
	Dispatcher string `json:"dispatcher,omitempty"`
}

// Checkpoint is how far a receiver has read its platform.
type Checkpoint struct {
	Data []byte `json:"data"`
}
