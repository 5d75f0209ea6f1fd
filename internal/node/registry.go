package node

import (
	"fmt"
	"log/slog"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/echo"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
)

// newRegistry returns the code that is always there, with what register adds.
func (n *Node) newRegistry(register func(*roster.Registry)) (roster.Registry, error) {
	overNATS, natsAgent, echoAgent := n.peers.Connector(), n.peers.AgentType(), echo.Type()
	r := roster.Registry{
		Connectors:  map[string]channel.Connector{overNATS.Name: overNATS},
		Agents:      map[string]agents.Type{natsAgent.Name: natsAgent, echoAgent.Name: echoAgent},
		Dispatchers: map[string]agents.Dispatcher{},
		Hooks:       n.peers.Hooks(),
		Files:       &n.files,
		Log:         slog.Default(),
	}
	register(&r)
	// Left to themselves, these would show only as a panic in somebody's event.
	for name, connector := range r.Connectors {
		if name == "" || (connector.Open == nil && connector.Format == nil) {
			return r, fmt.Errorf("the connector %q needs a Name, and Open or Format", name)
		}
	}
	for name, kind := range r.Agents {
		if name == "" || kind.Open == nil {
			return r, fmt.Errorf("the agent type %q needs a Name and Open", name)
		}
	}
	for name, dispatcher := range r.Dispatchers {
		if name == "" || dispatcher.Agent == nil {
			return r, fmt.Errorf("the dispatcher %q needs a Name and an Agent", name)
		}
	}
	return r, nil
}
