// Package routing decides who handles an event, in which session, and where its replies go.
package routing

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
)

// Table is the bindings and identity links of one config, indexed so that a
// look-up reads only the bindings that could match. It is never changed.
type Table struct {
	Config *config.Config
	// bindings holds the places in Config.Bindings, by the narrowest thing that each states.
	bindings map[narrowest][]int
	links    map[linkedID]string
}

type narrowest struct{ peer, space, account string }

// linkedID is in lower case. An empty channel stands for all.
type linkedID struct{ channel, id string }

// New indexes a config.
func New(cfg *config.Config) *Table {
	t := &Table{Config: cfg, bindings: map[narrowest][]int{}, links: map[linkedID]string{}}
	for i, b := range cfg.Bindings {
		var key narrowest
		switch m := b.Match; {
		case m.Peer != nil && m.Peer.ID != anything:
			key.peer = m.Peer.ID
		case m.Space != "":
			key.space = m.Space
		case m.Account != anything:
			key.account = m.Account
		}
		t.bindings[key] = append(t.bindings[key], i)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Session.IdentityLinks)) {
		for _, entry := range cfg.Session.IdentityLinks[name] {
			key := linkedID{id: strings.ToLower(strings.TrimSpace(entry))}
			// An id may hold a colon itself, so only a channel's name counts as a prefix.
			if channel, id, ok := strings.Cut(key.id, ":"); ok && cfg.Channels[channel] != nil {
				key = linkedID{channel, id}
			}
			t.links[key] = cmp.Or(t.links[key], name)
		}
	}
	return t
}

const anything = "*"

// Origin is where an event came from.
type Origin struct {
	Channel, Account string
	Conversation     *schemas.Conversation
	Sender           *schemas.Sender
}

func (o Origin) peer() schemas.Peer {
	c := o.Conversation
	switch {
	case c.RoutePeer != nil:
		return schemas.Peer{Kind: cmp.Or(c.RoutePeer.Kind, c.Kind), ID: c.RoutePeer.ID}
	case c.Kind == schemas.Direct && o.Sender.ID != "":
		return schemas.Peer{Kind: c.Kind, ID: o.Sender.ID}
	}
	return schemas.Peer{Kind: c.Kind, ID: cmp.Or(c.FormerID, c.ID)}
}

// presentID returns the id that a peer has now. A conversation whose id has changed is still its first id's peer.
func (o Origin) presentID(peer schemas.Peer) string {
	if peer.ID == o.Conversation.FormerID {
		return o.Conversation.ID
	}
	return peer.ID
}

// The tiers of a match, best first.
const (
	tierPeer = iota
	tierParent
	tierAnyPeer
	tierSpaceAndRoles
	tierSpace
	tierAccount
	tierAnyAccount
	tierNone
)

// Agents returns the agent that answers, and those that only observe.
func (t *Table) Agents(o Origin) (agent string, observers []string) {
	if len(t.bindings) == 0 {
		return t.Config.DefaultAgent, nil
	}
	peer, best, bestTier := o.peer(), -1, tierNone
	for _, key := range [...]narrowest{{peer: peer.ID}, {peer: o.presentID(peer)}, {peer: o.Conversation.ParentID}, {space: o.Conversation.SpaceID}, {account: o.Account}, {}} {
		for _, i := range t.bindings[key] {
			if tier := tierOf(&t.Config.Bindings[i].Match, o, peer); tier < bestTier || (tier == bestTier && i < best) {
				best, bestTier = i, tier
			}
		}
	}
	if best < 0 {
		return t.Config.DefaultAgent, nil
	}
	return t.Config.Bindings[best].Agent, t.Config.Bindings[best].Observers
}

func tierOf(m *config.Match, o Origin, peer schemas.Peer) int {
	open := func(want string) bool { return want == "" || want == anything }
	switch {
	case !open(m.Channel) && m.Channel != o.Channel,
		!open(m.Account) && m.Account != o.Account,
		m.Space != "" && m.Space != o.Conversation.SpaceID,
		len(m.Roles) > 0 && !slices.ContainsFunc(m.Roles, func(role string) bool { return slices.Contains(o.Sender.Roles, role) }),
		m.Peer != nil && (m.Peer.Kind == schemas.Direct) != (peer.Kind == schemas.Direct):
		return tierNone
	case m.Peer != nil:
		switch m.Peer.ID {
		case anything:
			return tierAnyPeer
		case peer.ID, o.presentID(peer):
			return tierPeer
		case o.Conversation.ParentID:
			return tierParent
		}
		return tierNone
	case m.Space != "" && len(m.Roles) > 0:
		return tierSpaceAndRoles
	case m.Space != "":
		return tierSpace
	case !open(m.Account):
		return tierAccount
	}
	return tierAnyAccount
}
