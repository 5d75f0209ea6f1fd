package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/step"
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
	run := &run{changed: make(chan struct{}, 1)}
	token, reply := a.remote.begin(run)
	defer a.remote.end(token)
	if err := a.start(request, reply); err != nil {
		return nil, err
	}
	payloads, err := run.follow(ctx, stream)
	// A shutdown is no cancellation: the run comes again under the same id.
	if errors.Is(err, errTooLarge) || errors.Is(err, step.ErrCancelled) || err != nil && errors.Is(context.Cause(ctx), step.ErrCancelled) {
		// Only a courtesy: whatever the agent still says is ignored.
		_ = publish(a.remote, a.remote.namespace+".cancel."+a.name, "", request.Traceparent, &schemas.CancelRun{RunID: request.RunID, Attempt: request.Attempt})
	}
	return payloads, err
}

// headerRoom is left free in a message for the traceparent header.
const headerRoom = 64

func (a *agent) start(request *schemas.Context, reply string) error {
	err := publish(a.remote, a.subject, reply, request.Traceparent, request)
	if nc := a.remote.conn.Load(); nc != nil && errors.Is(err, nats.ErrMaxPayload) {
		request = cutToFit(*request, int(nc.MaxPayload())-headerRoom-len(request.Traceparent))
		err = publish(a.remote, a.subject, reply, request.Traceparent, request)
	}
	switch {
	case err == nil || errors.Is(err, errOffline):
		return err
	case errors.Is(err, nats.ErrMaxPayload):
		return errors.New("the context is larger than the NATS server's max_payload, even when cut")
	}
	return agents.Retry(fmt.Errorf("call the agent: %w", err))
}

// cutToFit gives up the least valuable things first, until the JSON of c has at most limit bytes.
func cutToFit(c schemas.Context, limit int) *schemas.Context {
	excess := func() int { return len(codec.Marshal(&c)) - limit }
	c.History = dropOldest(c.History, excess())
	if over := excess(); over > 0 && len(c.Body) > len(c.BodyForAgent) {
		// The body repeats the history ahead of the message.
		c.Body = strings.ToValidUTF8(c.Body[min(over, len(c.Body)-len(c.BodyForAgent)):], "")
	}
	c.Transcript = dropOldest(c.Transcript, excess())
	shorten := func(text *string) {
		// An escaped character takes up to six bytes, so a bolder cut could take too much.
		for over := excess(); over > 0 && *text != ""; over = excess() {
			*text = strings.ToValidUTF8((*text)[:max(0, len(*text)-max(over/6, 64))], "")
		}
	}
	shorten(&c.CommandBody)
	shorten(&c.RawBody)
	shorten(&c.Body)
	if excess() > 0 {
		c.Supplemental = nil
	}
	shorten(&c.BodyForAgent)
	return &c
}

func dropOldest[T any](entries []T, excess int) []T {
	for ; excess > 0 && len(entries) > 0; entries = entries[1:] {
		excess -= len(codec.Marshal(&entries[0]))
	}
	return entries
}
