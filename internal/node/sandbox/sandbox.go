// Package sandbox cuts a throw-away service off from the world, so that a config can be tried out.
package sandbox

import (
	"context"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/echo"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/schemas"
)

// Input is what the raw events of a throw-away service hold.
type Input int

const (
	// AsConfigured reads each account's raw events in the account's own format.
	AsConfigured Input = iota
	// Native reads those of every account in chatweir's format.
	Native
)

// Disarm returns the last option of a service on an isolated config. Agents
// echo, hooks allow, and every send succeeds without reaching a platform. Of a
// real adapter only the profile and Ingest are used: nothing is received or fetched.
func Disarm(input Input) func(*roster.Registry) {
	return func(r *roster.Registry) {
		connectors, types := map[string]channel.Connector{}, map[string]agents.Type{}
		for name, connector := range r.Connectors {
			connectors[name] = disarm(connector, input)
		}
		for name, kind := range r.Agents {
			kind.Open = func(c agents.Config) (agents.Agent, error) {
				c.Options = config.NoOptions
				return echo.Type().Open(c)
			}
			types[name] = kind
		}
		allow := func(context.Context, schemas.HookRequest) (schemas.HookAnswer, error) {
			return schemas.HookAnswer{Action: schemas.HookAllow}, nil
		}
		r.Connectors, r.Agents, r.Dispatchers = connectors, types, nil
		r.Hooks = channel.Hooks{ReplyPayloadSending: allow, MessageSending: allow, MessageSent: func(context.Context, schemas.MessageSent) {}}
	}
}

func disarm(connector channel.Connector, input Input) channel.Connector {
	open := connector.Open
	connector.Open = func(account channel.Account) (channel.Adapter, error) {
		// Opening starts nothing. The adapter is never closed, since a live account may share it.
		adapter, err := open(account)
		if err != nil {
			return nil, err
		}
		var quiet mute
		if profiler, ok := adapter.(channel.Profiler); ok {
			quiet.profile = profiler.Profile()
			quiet.profile.Rate, quiet.profile.LaneRate = 0, 0
		}
		if ingester, ok := adapter.(channel.Ingester); ok && input == AsConfigured {
			return ingesting{quiet, ingester}, nil
		}
		return quiet, nil
	}
	if input == Native {
		connector.Format = func(channel.Account) (channel.Ingester, error) { return nil, nil }
	}
	return connector
}

// mute is an adapter that can do all that an account may declare, and does none of it.
type mute struct{ profile channel.Profile }

type ingesting struct {
	mute
	channel.Ingester
}

func (m mute) Profile() channel.Profile { return m.profile }

func (mute) Send(_ context.Context, part schemas.Part) (channel.Result, error) {
	return channel.Result{MessageIDs: []string{part.Key}}, nil
}

func (m mute) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	return m.Send(ctx, part)
}

func (mute) Edit(_ context.Context, part schemas.Part) (channel.Result, error) {
	return channel.Result{MessageIDs: []string{part.MessageID}}, nil
}

func (mute) Delete(context.Context, schemas.Part) error   { return nil }
func (mute) React(context.Context, schemas.Part) error    { return nil }
func (mute) Typing(context.Context, schemas.Typing) error { return nil }
