package channel

import (
	"context"

	"github.com/chatweir/chatweir/schemas"
)

// Raw is a platform's own payload, as it is stored before anything reads it.
type Raw struct {
	Data []byte
	// Meta holds short facts that Ingest needs and Data lacks, such as the
	// bot's own id. It is empty when an outside publisher supplied the payload.
	Meta map[string]string
}

// Receiver is an adapter that fetches its own events: a poller or a socket.
type Receiver interface {
	// Receive runs until ctx ends, and only on the node that owns the account.
	// If it returns early, the error is logged and it is called again after a pause.
	Receive(ctx context.Context, inbox Inbox) error
}

// Inbox takes a [Receiver]'s events.
type Inbox interface {
	// Accept stores the events and then, unless it is nil, the checkpoint.
	// Acknowledge to the platform only after it returns nil. After an error
	// offer the same events again: what was stored twice is dropped as a duplicate.
	// A checkpoint holds at most 64 KiB. Pass all that has arrived in one call:
	// neighbours with the same Meta share one write to the disk.
	Accept(ctx context.Context, checkpoint []byte, events ...Raw) error
	// Checkpoint returns the last checkpoint that was stored, on any node, or nil.
	Checkpoint(ctx context.Context) ([]byte, error)
}

// Ingester is an adapter whose raw events are the platform's own payloads.
type Ingester interface {
	// Ingest maps one payload to its events. None means that the payload is of
	// no interest; it ends as not_a_message. If it has a message id, return an event of
	// the kind lifecycle or unknown instead, so that trace finds it. An error quarantines the payload.
	Ingest(ctx context.Context, raw Raw) ([]schemas.Event, error)
}

// Class is what sort of event something is.
type Class struct {
	Kind        schemas.EventKind
	CanStartRun bool
}

// Classifier is an adapter that overrides the class of events.
type Classifier interface {
	// Classify is given the class that chatweir would use.
	Classify(ctx context.Context, event schemas.Event, class Class) (Class, error)
}

// Preflighter is an adapter with slow work to do on an event before policy can
// judge it, such as decrypting. It is called for strangers' events too; see [ContextFetcher].
type Preflighter interface {
	// Preflight runs after duplicates are dropped, in order within a
	// conversation, and again after a crash. It may set the event's Admission.
	Preflight(ctx context.Context, event schemas.Event) (schemas.Event, error)
}

// ContextFetcher is an adapter that fetches the messages that an event refers
// to, such as a thread's first. It is called only for events that were admitted,
// so a stranger can't make it call the platform.
type ContextFetcher interface {
	// NeedsContext reports whether there is anything to fetch. It must return at once.
	NeedsContext(event schemas.Event) bool
	// FetchContext runs in order within a conversation, and again after a crash. Each excerpt
	// that it returns takes the place of the event's own. After an error the event goes on without them.
	FetchContext(ctx context.Context, event schemas.Event) (schemas.Supplemental, error)
}

// ClickResult is what came of a click on a button.
type ClickResult struct {
	// ID and Handle are those of the click's event.
	ID, Handle               string
	ConversationID, SenderID string
	// Refusal is empty if the click counted. Otherwise it is a sentence for the one who clicked.
	Refusal string
}

// ClickAnswerer is an adapter that can tell a person what came of their click.
type ClickAnswerer interface {
	// AnswerClick is called at least once for each click with a token, as soon as it is
	// decided and without waiting for its run. An error is logged, and the call is not repeated.
	AnswerClick(ctx context.Context, result ClickResult) error
}

// Resolution is who handles an event and where its replies go.
type Resolution struct {
	Route schemas.Route
	Reply schemas.ReplyPlan
}

// Resolver is an adapter that has a say in routing.
type Resolver interface {
	// Resolve is given what the config decided. Being code in the service, it needs no trust_routes.
	Resolve(ctx context.Context, event schemas.Event, decided Resolution) (Resolution, error)
}

// Finalizer is an adapter that wants to know each event's outcome.
type Finalizer interface {
	// OnFinalize is called at least once per event, for drops and errors too.
	OnFinalize(ctx context.Context, outcome schemas.Trace)
}
