// Package agents is the SDK for writing an agent in Go.
package agents

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Agent answers messages. It may also be a [channel.Pinger] or a [channel.Checker].
// One that is an [io.Closer] is closed when it is no longer used.
type Agent interface {
	// Run answers one message. Runs of one session come one at a time, those
	// of different sessions side by side. A run that a crash cut short comes
	// again with the same RunID. ctx ends when the run is no longer wanted.
	//
	// With no payloads returned, the reply is the text that was streamed.
	// If one of them has a text, they replace whatever of the streamed text
	// has not been sent yet. Otherwise they join it.
	//
	// [AttemptOf] gives access to checkpoints, usage and handoff.
	Run(ctx context.Context, request *schemas.Context, stream Stream) ([]schemas.Payload, error)
}

// Stream takes the next piece of a reply that is still being written. An empty
// piece is a heartbeat, which restarts the time-out. After an error, end the run.
type Stream func(delta string) error

// Limiter is an agent that can't take requests of the usual 900 KiB. chatweir cuts its requests to fit.
type Limiter interface {
	// MaxRequestBytes is the size of the largest request, as JSON.
	MaxRequestBytes() int
}

// Func makes an [Agent] of a function that answers with a text.
type Func func(ctx context.Context, request *schemas.Context) (string, error)

// Run calls f.
func (f Func) Run(ctx context.Context, request *schemas.Context, _ Stream) ([]schemas.Payload, error) {
	text, err := f(ctx, request)
	if err != nil {
		return nil, err
	}
	return []schemas.Payload{{Text: text}}, nil
}

// Type is a kind of agent, chosen in the config by `type: NAME`.
type Type struct {
	Name string
	// Open checks the options and returns the agent. It must do no I/O.
	Open func(Config) (Agent, error)
	// Transcript is the default of the key `transcript`.
	Transcript int
	// Starter is what `chatweir init` writes for an agent of this type.
	Starter channel.Starter
}

// Config is what a [Type] is told about the agent that it opens.
type Config struct {
	Name string
	// Options are the agent's config keys that chatweir itself doesn't know.
	Options channel.Options
	Log     *slog.Logger
	// Files is the store of files. It is nil where there is none, as in `config check`.
	Files channel.FileStore
}

// Dispatcher runs the prepared replies of a channel in place of a configured
// agent. It is registered by name, since a closure would not survive a crash.
type Dispatcher struct {
	Name  string
	Agent Agent
	// OnPreDispatchFailure, if set, is called at least once when the session
	// could not be recorded, so that the agent was not run.
	OnPreDispatchFailure func(ctx context.Context, outcome schemas.Trace)
}

// RetryError is an error that may pass, so that the run is made again.
type RetryError struct {
	Err error
	// After is the least pause before the next attempt.
	After time.Duration
	// Tries, above 0, says that the fault lies in this one answer and the agent itself is
	// well. The run fails once this many of its attempts have ended so.
	Tries int
}

func (e *RetryError) Error() string { return e.Err.Error() }
func (e *RetryError) Unwrap() error { return e.Err }

// Retry marks an error as passing: the run is made again until `retry_for` is over.
// An agent whose runs keep ending so is away.
func Retry(err error) error { return &RetryError{Err: err} }

// RetryAfter is [Retry] with the pause that a server asked for.
func RetryAfter(pause time.Duration, err error) error { return &RetryError{Err: err, After: pause} }

// RetryAtMost is for an answer that came but was of no use, such as an empty
// one. The run gets that many tries in all, and the agent is not taken to be away.
func RetryAtMost(tries int, err error) error { return &RetryError{Err: err, Tries: max(1, tries)} }

// IsRetry reports whether err is a [RetryError].
func IsRetry(err error) bool {
	_, ok := errors.AsType[*RetryError](err)
	return ok
}
