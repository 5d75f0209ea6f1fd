package whatif

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/schemas"
)

// inertRoster returns a roster with a config's policy, whose accounts and agents can do nothing.
// None of their own keys is read, so no address or file that the config names is touched.
func inertRoster(cfg *config.Config) (*roster.Roster, error) {
	const inert = "inert"
	bare := *cfg
	bare.Retention.Raw = 0
	bare.Agents, bare.Channels = map[string]*config.Agent{}, map[string]map[string]*config.Account{}
	for name := range cfg.Agents {
		bare.Agents[name] = new(config.DefaultAgent())
		bare.Agents[name].Type = inert
	}
	for channelName, accounts := range cfg.Channels {
		bare.Channels[channelName] = map[string]*config.Account{}
		for name, settings := range accounts {
			account := *settings
			account.Connector, account.Format, account.Options, account.Delivery = config.OverNATS, "", config.NoOptions, config.Delivery{}
			bare.Channels[channelName][name] = &account
		}
	}
	return roster.New(&bare, roster.Registry{
		Connectors: map[string]channel.Connector{config.OverNATS: {Open: func(channel.Account) (channel.Adapter, error) { return noAdapter{}, nil }}},
		Agents:     map[string]agents.Type{inert: {Open: func(agents.Config) (agents.Agent, error) { return agents.Func(nil), nil }}},
		Log:        slog.New(slog.DiscardHandler),
	}, nil)
}

type noAdapter struct{}

func (noAdapter) Send(context.Context, schemas.Part) (channel.Result, error) {
	return channel.Result{}, errors.ErrUnsupported
}

// readsOwnFormat reports whether an account's raw events are in chatweir's own format.
func readsOwnFormat(account *config.Account) bool {
	return account.Format == config.NativeFormat || (account.Format == "" && account.Connector == config.OverNATS)
}

// Policy returns, as YAML, the keys of a config that decide who is answered and by which agent.
// It has no secret and no address, and played as it is, it changes nothing.
func Policy(cfg *config.Config) []byte {
	agentKeys, channels := map[string]keys{}, map[string]map[string]keys{}
	for name, agent := range cfg.Agents {
		agentKeys[name] = keys{}.addIf(agent.Busy != config.BusyQueue, "busy", agent.Busy)
	}
	for channelName, accounts := range cfg.Channels {
		channels[channelName] = map[string]keys{}
		for name, account := range accounts {
			channels[channelName][name] = accountPolicy(account)
		}
	}
	var bindings []keys
	for _, b := range cfg.Bindings {
		m := b.Match
		match := keys{}.addIf(m.Channel != "", "channel", m.Channel).addIf(m.Account != "", "account", m.Account).
			addIf(m.Peer != nil, "peer", m.Peer).addIf(m.Space != "", "space", m.Space).addIf(len(m.Roles) > 0, "roles", m.Roles)
		bindings = append(bindings, keys{}.add("agent", b.Agent).addIf(len(b.Observers) > 0, "observers", b.Observers).add("match", match))
	}
	session := keys{}.add("scope", cfg.Session.Scope).addIf(len(cfg.Session.IdentityLinks) > 0, "identity_links", cfg.Session.IdentityLinks)
	// Marshal fails only on types that YAML can't hold, and these have none.
	text, _ := yaml.Marshal(keys{}.add("channels", channels).add("agents", agentKeys).add("default_agent", cfg.DefaultAgent).
		addIf(len(bindings) > 0, "bindings", bindings).add("session", session).
		add("retention", keys{}.add("dedupe", schemas.Duration(cfg.Retention.Dedupe).String())).addIf(cfg.Partitions > 1, "partitions", cfg.Partitions))
	return text
}

// accountPolicy states every key, since an account would otherwise inherit it from "*".
func accountPolicy(a *config.Account) keys {
	overrides := map[string]keys{}
	for id, o := range a.Groups.Overrides {
		overrides[id] = keys{}.addIf(o.RequireMention != nil, "require_mention", o.RequireMention).
			addIf(o.AllowFrom != nil, "allow_from", o.AllowFrom).addIf(o.ObserveOnly != nil, "observe_only", o.ObserveOnly)
	}
	duration := func(d time.Duration) string { return schemas.Duration(d).String() }
	groups := keys{}.add("policy", a.Groups.Policy).add("allow", a.Groups.Allow).add("allow_from", a.Groups.AllowFrom).
		add("require_mention", a.Groups.RequireMention).addIf(len(overrides) > 0, "overrides", overrides)
	return keys{}.add("connector", a.Connector).addIf(a.Format != "", "format", a.Format).
		add("dm", keys{}.add("policy", a.DM.Policy).add("allow_from", a.DM.AllowFrom)).add("groups", groups).
		add("commands", keys{}.add("allow_from", a.Commands.AllowFrom)).
		add("allow_bots", a.AllowBots).add("sender_rate", a.SenderRate).add("observe_only", a.ObserveOnly).add("trust_routes", a.TrustRoutes).
		add("debounce", duration(a.Debounce)).add("max_age", duration(a.MaxAge)).add("edits", a.Edits).add("run_on", a.RunOn).
		add("sender_budget", keys{}.add("tokens", a.SenderBudget.Tokens).add("per", duration(a.SenderBudget.Per)))
}

// keys is a YAML mapping in the order that it was written.
type keys yaml.MapSlice

func (k keys) add(key string, value any) keys { return append(k, yaml.MapItem{Key: key, Value: value}) }

func (k keys) addIf(wanted bool, key string, value any) keys {
	if wanted {
		return k.add(key, value)
	}
	return k
}

// MarshalYAML implements [yaml.InterfaceMarshaler].
func (k keys) MarshalYAML() (any, error) { return yaml.MapSlice(k), nil }
