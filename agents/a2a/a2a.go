// Package a2a is the agent type `a2a`: an agent that another program serves by
// the Agent2Agent protocol, in version 1.0 or 0.3, over JSON-RPC or REST.
//
// A session is an A2A context, and a run is a task. The task's id is the run's
// checkpoint, so a run that is made again joins its task and starts no second one.
package a2a

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/endpoint"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Type returns the agent type `a2a`.
func Type() agents.Type {
	return agents.Type{
		Name: "a2a", Open: open, Transcript: 20,
		Starter: channel.Starter{Keys: "url: http://127.0.0.1:9999 # where the agent's card is served", Note: "an agent that speaks A2A"},
	}
}

type agent struct {
	*endpoint.Endpoint
	// client is made from the agent's card, at the first run and after a failure.
	client atomic.Pointer[a2aclient.Client]
}

func open(config agents.Config) (agents.Agent, error) {
	address, err := endpoint.Open(config)
	if err != nil {
		return nil, err
	}
	return &agent{Endpoint: address}, nil
}

// Check reads the agent's card.
func (a *agent) Check(ctx context.Context) error {
	_, err := a.connect(ctx)
	return a.RunError(ctx, err)
}

func (a *agent) Run(ctx context.Context, request *schemas.Context, stream agents.Stream) (payloads []schemas.Payload, err error) {
	client := a.client.Load()
	if client == nil {
		client, err = a.connect(ctx)
	}
	if err == nil {
		payloads, err = newTurn(a.Endpoint, client, agents.AttemptOf(ctx), request, stream).take(ctx)
	}
	if err != nil && ctx.Err() == nil {
		a.client.Store(nil) // the agent may come back with another card
	}
	return payloads, a.RunError(ctx, err)
}

// connect reads the card, and chooses among the interfaces that it offers.
func (a *agent) connect(ctx context.Context) (*a2aclient.Client, error) {
	address := a.URL
	if !strings.HasSuffix(address.Path, ".json") {
		address = address.JoinPath(".well-known/agent-card.json")
	}
	resolver := agentcard.Resolver{Client: a.Client, CardParser: a2av0.NewAgentCardParser()}
	card, err := resolver.Resolve(ctx, address.String())
	if refusal, ok := errors.AsType[*agentcard.ErrStatusNotOK](err); ok {
		err = endpoint.StatusError(refusal.StatusCode)
	}
	if err != nil {
		return nil, fmt.Errorf("read the agent's card: %w", err)
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithDefaultsDisabled(),
		a2aclient.WithJSONRPCTransport(a.Client), a2aclient.WithRESTTransport(a.Client),
		a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{Client: a.Client}), a2av0.WithRESTTransport(a2av0.RESTTransportConfig{Client: a.Client}))
	if err != nil {
		return nil, fmt.Errorf("the agent's card offers neither JSON-RPC nor REST: %w", err)
	}
	a.client.Store(client)
	return client, nil
}
