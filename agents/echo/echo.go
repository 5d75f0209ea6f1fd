// Package echo is the agent that repeats what it is told.
package echo

import (
	"context"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/schemas"
)

// Type returns the agent type "echo", which answers body_for_agent and has no options.
func Type() agents.Type {
	return agents.Type{Name: "echo", Open: func(config agents.Config) (agents.Agent, error) {
		return agents.Func(answer), config.Options.Decode(&struct{}{})
	}}
}

func answer(_ context.Context, request *schemas.Context) (string, error) {
	return request.BodyForAgent, nil
}
