// Package resolve is the stage that settles an event's agent, session and reply plan.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/routing"
)

// clockSlack is how far a platform's time may be behind ours for an event that came at once.
const clockSlack = time.Minute

// resolve settles who handles an event and where its replies go.
type resolve struct {
	machine.Calling
	routes machine.RouteTables
}

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &resolve{Calling: machine.Calling{Front: machine.NewFront(env, record.Resolve)}}
	m.OnCallback(m.callResolver)
	return m.WithErase(m.Unit(m, m.Callbacks.NeededFiles), m.Callbacks.Erase)
}

func (m *resolve) Start(tx step.Tx) error {
	m.SweepNotes(tx)
	return m.Calling.Start(tx)
}

func (m *resolve) Record(tx step.Tx, r *record.Record) error {
	account, event, err := m.Open(tx, r)
	if event == nil {
		return err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	var route schemas.Route
	if event.Route != nil {
		route = *event.Route
	}
	var reply schemas.ReplyPlan
	if event.Reply != nil {
		reply = *event.Reply
	}
	live, origin := m.Roster.Load(), machine.OriginOf(r, event)
	table := m.routes.Of(live)
	agent, observers := table.Agents(origin)
	facts.Route, facts.Reply = table.Route(origin, agent, route), routing.Reply(origin, anchorOf(r, facts), reply)
	facts.Group = machine.GroupOf(&event.Conversation)
	if written := machine.WrittenAt(r, event); time.UnixMicro(r.Accepted).Sub(written) > clockSlack {
		facts.WrittenAt = max(written.UnixMicro(), 1)
	}
	r.Facts.Set(facts)

	if _, ok := account.Adapter.(channel.Resolver); ok {
		m.Callbacks.Push(tx, r, r.ConversationID)
		return nil
	}
	if event.Route != nil {
		if err := m.checkRoute(live, origin, &facts.Route); err != nil {
			m.Quarantine(tx, r, schemas.ReasonInvalid, err.Error(), machine.ThenRetry("Change the config to allow the event's route", r))
			return nil
		}
	}
	passResolved(tx, r, facts, table, origin, observers)
	return nil
}

// anchorOf returns the message that a reply attaches to. A click or a reaction is no message itself.
func anchorOf(r *record.Record, facts *record.Facts) string {
	switch {
	case facts.Reaction != nil:
		return facts.Reaction.MessageID
	case facts.Click != nil && !facts.Click.Typed:
		return ""
	}
	return r.MessageID
}

// checkRoute checks a route that did not come from the config alone.
func (m *resolve) checkRoute(live *roster.Roster, origin routing.Origin, route *schemas.Route) error {
	if live.Config.Agents[route.Agent] == nil {
		return errors.New("route.agent: the config has no such agent")
	}
	return m.routes.Of(live).Reach(origin, route)
}

func passResolved(tx step.Tx, r *record.Record, facts *record.Facts, table *routing.Table, origin routing.Origin, observers []string) {
	r.Agent, r.SessionKey = facts.Route.Agent, facts.Route.SessionKey
	for _, observer := range observers {
		if observer != r.Agent {
			key, _ := table.SessionKey(origin, observer)
			facts.Observers = append(facts.Observers, record.Observer{Agent: observer, SessionKey: key})
		}
	}
	r.Facts.Set(facts)
	tx.Emit(r)
}

func (m *resolve) callResolver(ctx context.Context, account *roster.Account, r *record.Record) (step.Step, error) {
	event, err := r.Event.Get()
	if err != nil {
		return nil, err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return nil, err
	}
	decided := channel.Resolution{Route: facts.Route, Reply: facts.Reply}
	chosen := decided
	if resolver, ok := account.Adapter.(channel.Resolver); ok {
		if chosen, err = resolver.Resolve(ctx, machine.ForAdapter(event), decided); err != nil {
			return nil, err
		}
	}
	return func(tx step.Tx) error {
		m.NoteAdapter(tx, r, chosen != decided)
		live, origin := m.Roster.Load(), machine.OriginOf(r, event)
		table := m.routes.Of(live)
		agent, observers := table.Agents(origin)
		// Another agent gets a session of its own, unless the key was chosen too.
		if key, parent := table.SessionKey(origin, decided.Route.Agent); chosen.Route.SessionKey == key {
			chosen.Route.SessionKey = ""
			if chosen.Route.ParentSessionKey == parent {
				chosen.Route.ParentSessionKey = ""
			}
		}
		facts.Route = table.Route(origin, agent, chosen.Route)
		if err := cmp.Or(parse.Reply(&chosen.Reply, r.SenderID), m.checkRoute(live, origin, &facts.Route)); err != nil {
			return fmt.Errorf("the resolved route can't be used: %w", err)
		}
		facts.Reply = routing.Settle(origin, chosen.Reply)
		passResolved(tx, r, facts, table, origin, observers)
		return nil
	}, nil
}
