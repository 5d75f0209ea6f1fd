package chatweir

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/node"
)

// Config is a configuration that has been read and checked.
type Config struct{ settings *config.Config }

// LoadConfig reads a config file; its errors name file, line and key. A service made from it reads that file again on [Service.Reload].
func LoadConfig(path string) (*Config, error) { return wrapConfig(config.Load(path)) }

// ParseConfig reads a config from YAML in memory.
func ParseConfig(yaml []byte) (*Config, error) { return wrapConfig(config.Parse("config", yaml)) }

func wrapConfig(settings *config.Config, err error) (*Config, error) {
	if err != nil {
		return nil, err
	}
	return &Config{settings}, nil
}

// Isolated returns the config for a throw-away service with the same accounts
// and agents. It keeps its data in dir, has its own NATS server, listens on
// free loopback ports and exports no spans. Its connectors and agents are still
// the real ones. A later service with the same dir goes on where this one stopped.
func (c *Config) Isolated(dir string) *Config {
	return &Config{node.Isolated(c.settings, dir)}
}

// Option adds Go code to a [Service]. Code is registered by name, so that work
// that was stored before a crash finds it again. The connector nats, and the
// agent types nats and echo, are always there. Of two with one name, the later counts.
type Option func(*registry)

// registry keeps the internal type out of the documented API.
type registry = roster.Registry

// WithConnectors lets accounts use these connectors, by `connector: NAME`.
func WithConnectors(connectors ...channel.Connector) Option {
	return func(r *registry) {
		for _, connector := range connectors {
			r.Connectors[connector.Name] = connector
		}
	}
}

// WithAgentTypes lets agents have these types, by `type: NAME`.
func WithAgentTypes(types ...agents.Type) Option {
	return func(r *registry) {
		for _, kind := range types {
			r.Agents[kind.Name] = kind
		}
	}
}

// WithAgent registers an agent that has no options, as `type: NAME`.
func WithAgent(name string, agent agents.Agent) Option {
	return WithAgentTypes(agents.Type{Name: name, Open: func(c agents.Config) (agents.Agent, error) {
		if agent == nil {
			return nil, fmt.Errorf("type: %q was registered with no agent", name)
		}
		return agent, c.Options.Decode(&struct{}{})
	}})
}

// WithDispatchers registers the dispatchers that [Client.RunPreparedReply] can name.
func WithDispatchers(dispatchers ...agents.Dispatcher) Option {
	return func(r *registry) {
		for _, dispatcher := range dispatchers {
			r.Dispatchers[dispatcher.Name] = dispatcher
		}
	}
}

// WithHooks runs the hooks that are set in this process, and not over NATS. An account still names those that it uses.
func WithHooks(hooks channel.Hooks) Option {
	return func(r *registry) {
		if hooks.ReplyPayloadSending != nil {
			r.Hooks.ReplyPayloadSending = hooks.ReplyPayloadSending
		}
		if hooks.MessageSending != nil {
			r.Hooks.MessageSending = hooks.MessageSending
		}
		if hooks.MessageSent != nil {
			r.Hooks.MessageSent = hooks.MessageSent
		}
	}
}

// WithLogger replaces [slog.Default]. Message text and secrets are never logged.
func WithLogger(logger *slog.Logger) Option {
	return func(r *registry) { r.Log = cmp.Or(logger, slog.Default()) }
}
