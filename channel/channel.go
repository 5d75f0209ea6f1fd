// Package channel is the SDK for connecting a chat platform to chatweir.
//
// A [Connector] is registered by name and opens one [Adapter] per account. An
// adapter must send; all else is a small optional interface that chatweir
// finds by type assertion. Every method may be called from many goroutines.
// A call that is slow, fails or panics affects only its own event or delivery.
package channel

import (
	"context"
	"log/slog"
	"time"

	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// Connector is a kind of adapter, chosen in the config by `connector: NAME`.
type Connector struct {
	Name string
	// Open checks the account's options and returns its adapter. It must do no
	// I/O and start nothing: it also runs for `config check`, and on each reload.
	// An adapter that is an [io.Closer] is closed when it is no longer used.
	Open func(Account) (Adapter, error)
	// Format, if set, serves `format: NAME` on an account of another connector,
	// whose raw events an outside publisher supplies. It needs no credentials.
	Format func(Account) (Ingester, error)
	// Starter is what `chatweir init` writes for an account of this connector.
	Starter Starter
}

// Account is what a connector is told about the account that it serves.
type Account struct {
	Channel, Name string
	// Options are the account's config keys that chatweir itself doesn't know.
	Options Options
	Log     *slog.Logger
	// Files are the account's stored files. It is nil where nothing is stored, as in `config check`.
	Files Files
}

// Options are config keys that belong to one adapter or agent.
type Options interface {
	// Decode fills the struct that v points to, by its `yaml` tags, and leaves
	// absent keys as they are. An unknown key or a bad value is an error that
	// names file, line and key.
	Decode(v any) error
}

// Adapter speaks to one account on one platform.
type Adapter interface {
	// Send posts one part. It returns a nil error only if the platform took
	// it, must not retry by itself, and gives up when ctx ends. An error that is
	// no [*SendError] counts as unknown: the part may be visible.
	Send(ctx context.Context, part schemas.Part) (Result, error)
}

// Profile is what an adapter knows about its platform. It takes the place of
// the account's default `delivery` keys; keys that the user sets still win.
// Zero fields keep chatweir's defaults.
type Profile struct {
	Capabilities []schemas.Capability
	// IdempotentFor is how long the platform deduplicates by a part's key.
	IdempotentFor time.Duration
	Markup        markup.Dialect
	// MaxLength is in UTF-16 units a part.
	MaxLength int
	// Rate is in sends a second for the account, and LaneRate for one destination.
	Rate, LaneRate float64
	Concurrency    int
	// Streams makes `streaming: preview` the default, for a platform on which edits cost nothing.
	Streams bool
}

// Profiler is an adapter that declares its capabilities and limits.
type Profiler interface {
	Profile() Profile
}

// Checker is an adapter, or an agent, whose credentials `chatweir doctor` can try.
type Checker interface {
	// Check makes a call that has no visible effect. Its error is shown to the
	// operator, so it must hold no secret.
	Check(ctx context.Context) error
}
