package remote

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// AgentType returns the type whose agents are called on chatweir.agent.<agent>.
func (r *Remote) AgentType() agents.Type {
	return agents.Type{Name: Name, Open: func(config agents.Config) (agents.Agent, error) {
		if err := noOptions(config.Options); err != nil {
			return nil, err
		}
		return &agent{remote: r, name: config.Name, subject: r.namespace + ".agent." + config.Name}, nil
	}}
}

type agent struct {
	remote        *Remote
	name, subject string
}

func (a *agent) Ping(ctx context.Context) error {
	return a.remote.ping(ctx, a.remote.namespace+".ping."+a.name)
}

// Run gives stream, as one piece, all the deltas that came while it was busy.
func (a *agent) Run(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	run := &run{changed: make(chan struct{}, 1), attempt: agents.AttemptOf(ctx)}
	token, reply := a.remote.begin(run)
	defer a.remote.end(token)
	if err := a.start(request, reply); err != nil {
		return nil, err
	}
	payloads, err := run.follow(ctx, stream)
	// After a takeover the same attempt comes again from another node, and a late cancel would hit that copy.
	unwanted := errors.Is(context.Cause(ctx), step.ErrCancelled) || (ctx.Err() != nil && run.attempt.Interruption() == agents.Stopping)
	if errors.Is(err, errTooLarge) || errors.Is(err, step.ErrCancelled) || (err != nil && unwanted) {
		// Only a courtesy: whatever the agent still says is ignored.
		_ = publish(a.remote, a.remote.namespace+".cancel."+a.name, "", request.Traceparent, &schemas.CancelRun{RunID: request.RunID, Attempt: request.Attempt})
	}
	return payloads, err
}

// headerRoom is left free in a message for the traceparent header.
const headerRoom = 128

// MaxRequestBytes makes requests fit a server with a small max_payload.
func (a *agent) MaxRequestBytes() int {
	if nc := a.remote.conn.Load(); nc != nil && nc.MaxPayload() > 0 {
		return int(nc.MaxPayload()) - headerRoom
	}
	return math.MaxInt
}

func (a *agent) start(request *schemas.Context, reply string) error {
	err := publish(a.remote, a.subject, reply, request.Traceparent, request)
	switch {
	case err == nil || errors.Is(err, errOffline):
		return err
	case errors.Is(err, nats.ErrMaxPayload):
		return errors.New("the context is larger than the NATS server's max_payload, even when cut")
	}
	return agents.Retry(fmt.Errorf("call the agent: %w", err))
}
