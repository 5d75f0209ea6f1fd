// Package agents is the SDK for writing an agent in Go.
package agents

import (
	"context"
	"errors"
	"log/slog"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Agent answers messages. It may also be a [channel.Pinger] or a [channel.Checker].
type Agent interface {
	// Run answers one message. Runs of one session come one at a time, those
	// of different sessions side by side. A run that a crash cut short comes
	// again with the same RunID. ctx ends when the run is no longer wanted.
	//
	// With no payloads returned, the reply is the text that was streamed.
	// Otherwise they replace whatever of that text has not been sent yet.
	Run(ctx context.Context, request *schemas.Context, stream Stream) ([]schemas.Payload, error)
}

// Stream takes the next piece of a reply that is still being written. An empty
// piece is a heartbeat, which restarts the time-out. After an error, end the run.
type Stream func(delta string) error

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
}

// Config is what a [Type] is told about the agent that it opens.
type Config struct {
	Name string
	// Options are the agent's config keys that chatweir itself doesn't know.
	Options channel.Options
	Log     *slog.Logger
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

type retryable struct{ error }

func (r retryable) Unwrap() error { return r.error }

// Retry marks an error as passing: the run is made again while attempts remain.
func Retry(err error) error { return retryable{err} }

// IsRetry reports whether err was marked by [Retry].
func IsRetry(err error) bool {
	_, ok := errors.AsType[retryable](err)
	return ok
}
