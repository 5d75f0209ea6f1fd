// Package sandbox cuts a throw-away service off from the world, so that a config can be tried out.
package sandbox

import (
	"context"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/schemas"
)

// World is what a throw-away service has in place of the real one.
type World struct {
	// Agent answers in the place of every agent.
	Agent agents.Agent
	// Sent is told of each part that a platform would get.
	Sent func(schemas.Part)
	// Read wraps an account's own reader of raw events. If it is nil, every account reads chatweir's format.
	Read func(channel.Ingester) channel.Ingester
}

// Replace is the last option of a service on an isolated config. Hooks allow, and every send succeeds without
// reaching a platform. Of a real adapter only the profile and Ingest are used: nothing is received or fetched.
func (w World) Replace(r *roster.Registry) {
	// The maps are new, since the old ones may be those of a live service.
	connectors, types := map[string]channel.Connector{}, map[string]agents.Type{}
	for name, connector := range r.Connectors {
		connectors[name] = w.disarm(connector)
	}
	for name, kind := range r.Agents {
		kind.Open = func(agents.Config) (agents.Agent, error) { return w.Agent, nil }
		types[name] = kind
	}
	allow := func(context.Context, schemas.HookRequest) (schemas.HookAnswer, error) {
		return schemas.HookAnswer{Action: schemas.HookAllow}, nil
	}
	r.Connectors, r.Agents, r.Dispatchers = connectors, types, nil
	r.Hooks = channel.Hooks{ReplyPayloadSending: allow, MessageSending: allow, MessageSent: func(context.Context, schemas.MessageSent) {}}
}

func (w World) disarm(connector channel.Connector) channel.Connector {
	open, format := connector.Open, connector.Format
	connector.Open = func(account channel.Account) (channel.Adapter, error) {
		// Opening starts nothing. The adapter is never closed, since a live account may share it.
		adapter, err := open(account)
		if err != nil {
			return nil, err
		}
		quiet := mute{sent: w.Sent}
		if profiler, ok := adapter.(channel.Profiler); ok {
			quiet.profile = profiler.Profile()
			quiet.profile.Rate, quiet.profile.LaneRate = 0, 0
		}
		if ingester, ok := adapter.(channel.Ingester); ok && w.Read != nil {
			return ingesting{quiet, w.Read(ingester)}, nil
		}
		return quiet, nil
	}
	if w.Read == nil {
		connector.Format = func(channel.Account) (channel.Ingester, error) { return nil, nil }
	} else if format != nil {
		connector.Format = func(account channel.Account) (channel.Ingester, error) {
			ingester, err := format(account)
			return w.Read(ingester), err
		}
	}
	return connector
}

// mute is an adapter that can do all that an account may declare, and does none of it.
type mute struct {
	profile channel.Profile
	sent    func(schemas.Part)
}

type ingesting struct {
	mute
	channel.Ingester
}

func (m mute) Profile() channel.Profile { return m.profile }

func (m mute) Send(_ context.Context, part schemas.Part) (channel.Result, error) {
	m.sent(part)
	return channel.Result{MessageIDs: []string{part.Key}}, nil
}

func (mute) Reconcile(_ context.Context, part schemas.Part) (channel.Result, error) {
	return channel.Result{MessageIDs: []string{part.Key}}, nil
}

func (mute) Edit(_ context.Context, part schemas.Part) (channel.Result, error) {
	return channel.Result{MessageIDs: []string{part.MessageID}}, nil
}

func (mute) Delete(context.Context, schemas.Part) error   { return nil }
func (mute) React(context.Context, schemas.Part) error    { return nil }
func (mute) Typing(context.Context, schemas.Typing) error { return nil }
