package channel

import (
	"context"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// Result is what a platform made of a part.
type Result struct {
	// MessageIDs are the platform's ids, in order. With none, the receipt is local only.
	MessageIDs []string
	// ThreadID is the thread that the platform reports.
	ThreadID string
	// Text is the text as the platform took it, if that differs from the part's.
	Text string
	// Kind is text, media, voice, poll, card or preview. Empty lets the part decide.
	Kind string
	// Suppressed means that the adapter chose not to send. Code says why.
	Suppressed bool
	Code       string
	// Finalization completes the same send later, and never makes a second one.
	// The early receipt is stored first; the fields that Finalization sets then
	// replace the early ones. A crash in between keeps the early receipt.
	Finalization func(ctx context.Context) (Result, error)
}

// Reconciler is an adapter that can find out what became of an unknown attempt.
type Reconciler interface {
	// Reconcile returns the result if the part is visible, and a
	// [NotDispatched] error if it provably is not. Any other error leaves it unknown.
	Reconcile(ctx context.Context, part schemas.Part) (Result, error)
}

// Editor is an adapter that can replace the text of the message part.MessageID.
type Editor interface {
	Edit(ctx context.Context, part schemas.Part) (Result, error)
}

// Deleter is an adapter that can remove the message part.MessageID.
type Deleter interface {
	Delete(ctx context.Context, part schemas.Part) error
}

// Reactor is an adapter that can put the emoji part.Emoji on the message part.MessageID.
type Reactor interface {
	// React is repeated if its answer is lost, so a reaction that is already there is a success.
	React(ctx context.Context, part schemas.Part) error
}

// Uploader is an adapter whose platform takes a file in one call and shows it in another.
type Uploader interface {
	// Upload gives the platform the part's one media item, and shows nothing. So it is no
	// attempt, and is repeated after a crash or any error but [Rejected], which leaves the
	// file out. The handle is stored, and reaches Send and Reconcile as part.Upload. An empty
	// handle means that this item needs no upload.
	Upload(ctx context.Context, part schemas.Part) (handle string, err error)
}

// Captioner is an adapter whose platform shows a text and a file in one message.
type Captioner interface {
	// MaxCaption returns how long, in UTF-16 units, the text beside this item may be. A longer
	// text follows in parts of its own. It runs inside the outbox's commit, so it does no I/O.
	MaxCaption(item schemas.Media) int
}

// ButtonLimiter is an adapter whose platform takes less text in a message with buttons than in others.
type ButtonLimiter interface {
	// MaxButtonText is in UTF-16 units. A question's text is split to it.
	MaxButtonText() int
}

// ReplyWindower is an adapter whose platform takes free-form replies only for a while after a person's last message.
// The inbox shows when that time ends.
type ReplyWindower interface {
	ReplyWindow() time.Duration
}

// Prober is an adapter that can tell, without posting anything, whether its platform is back.
// While an account is away, its replies wait and Probe is called in their place. Without
// it a [Checker] is asked. With neither, one reply at a time is the probe, and may end in doubt.
type Prober interface {
	// Probe returns nil if a send could work now, and [errors.ErrUnsupported] if it can't tell.
	// It should take the same way to the platform as a send. Its error is shown to
	// operators as the cause, so it must hold no secret.
	Probe(ctx context.Context) error
}

// Typer is an adapter that can show that a reply is being written.
type Typer interface {
	// Typing is repeated every few seconds while it is active. Its error is ignored.
	Typing(ctx context.Context, typing schemas.Typing) error
}

// Phase is when a delivery is put to admission.
type Phase string

// The phases of admission.
const (
	// Live is before a new delivery gets a row.
	Live Phase = "live"
	// Recovery is before a stored delivery goes on: after a start, a takeover or a replay.
	Recovery Phase = "recovery"
)

// Destination is where a delivery is going.
type Destination struct {
	Channel, Account, To, ThreadID string
}

// Admitter is an adapter that can turn deliveries away before anything else happens.
type Admitter interface {
	// Admit rejects the delivery for good by returning an error. It runs inside
	// the outbox's commit, so it must be quick and do no I/O.
	Admit(phase Phase, to Destination) error
}

// DeliveryObserver is an adapter that wants to know when a dispatched delivery has ended.
type DeliveryObserver interface {
	// OnDelivered is called at most once per ending, after the message_sent hook.
	OnDelivered(ctx context.Context, sent schemas.MessageSent)
}

// Pinger is an adapter, or an agent, that can be away. Work waits for it and uses no attempt.
type Pinger interface {
	// Ping returns nil if it is there, and [errors.ErrUnsupported] if it can't
	// tell. It is called before the first attempt, after idle time and after a
	// time-out, and is given one second.
	Ping(ctx context.Context) error
}

// Hooks are Go functions for the hooks that accounts name in `hooks`. A nil one is called over NATS.
type Hooks struct {
	// ReplyPayloadSending and MessageSending decide on a payload. After an
	// error the payload waits and they are asked again, unless the error
	// is from [Rejected]: then the delivery fails, and can be replayed.
	ReplyPayloadSending, MessageSending func(ctx context.Context, request schemas.HookRequest) (schemas.HookAnswer, error)
	MessageSent                         func(ctx context.Context, sent schemas.MessageSent)
}

// Lacks returns those of the capabilities whose interface the adapter doesn't implement.
func Lacks(adapter Adapter, capabilities []schemas.Capability) (lacking []schemas.Capability) {
	for _, capability := range capabilities {
		ok := true
		switch capability {
		case schemas.CanEdit:
			_, ok = adapter.(Editor)
		case schemas.CanDelete:
			_, ok = adapter.(Deleter)
		case schemas.CanReact:
			_, ok = adapter.(Reactor)
		case schemas.CanType:
			_, ok = adapter.(Typer)
		case schemas.CanReconcile:
			_, ok = adapter.(Reconciler)
		}
		if !ok {
			lacking = append(lacking, capability)
		}
	}
	return lacking
}
