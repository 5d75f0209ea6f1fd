package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
)

// Builtins are the connectors and the types of agent that a program is built with.
type Builtins struct {
	Connectors []channel.Connector
	Agents     []agents.Type
}

// options returns the options that register them with a service, followed by more.
func (b Builtins) options(more ...chatweir.Option) []chatweir.Option {
	return append([]chatweir.Option{chatweir.WithConnectors(b.Connectors...), chatweir.WithAgentTypes(b.Agents...)}, more...)
}

// platformStarters returns what init can write for an account, by the connector's name.
func (b Builtins) platformStarters() map[string]channel.Starter {
	starters := map[string]channel.Starter{
		"nats": {Note: "yours publishes on chatweir.raw.chat.main, and serves chatweir.out.chat.main.*", Groups: "conversation ids"},
	}
	for _, connector := range b.Connectors {
		starters[connector.Name] = connector.Starter
	}
	return starters
}

// agentStarters returns what init can write for an agent, by the name of its type.
func (b Builtins) agentStarters() map[string]channel.Starter {
	starters := map[string]channel.Starter{
		"echo": {Note: "repeats what it is told; `chatweir init --help` lists the real ones"},
		"nats": {Note: "your program answers requests on chatweir.agent.helper"},
	}
	for _, kind := range b.Agents {
		starters[kind.Name] = kind.Starter
	}
	return starters
}

// namesOf lists the names of starters, in the form of a flag's choices.
func namesOf(starters map[string]channel.Starter) string {
	return strings.Join(slices.Sorted(maps.Keys(starters)), ", ")
}
