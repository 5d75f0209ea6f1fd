package routing

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
)

// Route fills in what an override, which may be empty, leaves to the config.
func (t *Table) Route(o Origin, agent string, override schemas.Route) schemas.Route {
	route := override
	route.Agent, route.Account = cmp.Or(route.Agent, agent), cmp.Or(route.Account, o.Account)
	if route.SessionKey == "" {
		key, parent := t.SessionKey(o, route.Agent)
		route.SessionKey, route.ParentSessionKey = key, cmp.Or(route.ParentSessionKey, parent)
	}
	return route
}

// SessionKey returns the key of an agent's session and, in a thread, that of the session around it.
func (t *Table) SessionKey(o Origin, agent string) (key, parent string) {
	peer, scope := o.peer(), t.Config.Session.Scope
	id := escape(peer.ID)
	if peer.Kind == schemas.Direct && len(t.links) > 0 {
		id = t.identity(o.Channel, peer.ID)
	}
	switch {
	case scope == config.ScopePerAccountChannelPeer:
		key = "agent:" + agent + ":" + o.Channel + ":" + o.Account + ":" + string(peer.Kind) + ":" + id
	case scope == config.ScopePerChannelPeer || peer.Kind != schemas.Direct:
		key = "agent:" + agent + ":" + o.Channel + ":" + string(peer.Kind) + ":" + id
	case scope == config.ScopePerPeer:
		key = "agent:" + agent + ":direct:" + id
	default:
		key = "agent:" + agent + ":main"
	}
	if thread := o.Conversation.ThreadID; thread != "" {
		return key + ":thread:" + escape(thread), key
	}
	return key, ""
}

// identity returns what stands for a direct peer in its key.
func (t *Table) identity(channel, id string) string {
	lower := strings.ToLower(id)
	if name := cmp.Or(t.links[linkedID{channel, lower}], t.links[linkedID{id: lower}]); name != "" {
		return escape(name)
	}
	if _, taken := t.Config.Session.IdentityLinks[id]; taken && id != "" {
		// A stranger whose id is a link's name must not land in that person's session.
		return "%" + strings.ToUpper(hex.EncodeToString([]byte(id[:1]))) + escape(id[1:])
	}
	return escape(id)
}

var escape = strings.NewReplacer("%", "%25", ":", "%3A").Replace

// Reach checks that a route can be served by the partition of its origin.
func (t *Table) Reach(o Origin, route *schemas.Route) error {
	const needsOne = "route.%s: it reaches into another account, which needs partitions: 1"
	if route.Account != o.Account {
		if !config.ValidName(route.Account) || t.Config.Account(o.Channel, route.Account) == nil {
			return fmt.Errorf("route.account: the channel %s has no such account", o.Channel)
		}
		if t.Config.Partitions > 1 {
			return fmt.Errorf(needsOne, "account")
		}
	}
	if t.Config.Partitions == 1 {
		return nil
	}
	for _, field := range [...]struct{ name, key string }{
		{"session_key", route.SessionKey}, {"dispatch_session_key", route.DispatchSessionKey}, {"persisted_session_key", route.PersistedSessionKey},
		{"parent_session_key", route.ParentSessionKey}, {"model_parent_session_key", route.ModelParentSessionKey}, {"main_session_key", route.MainSessionKey},
	} {
		// agent:AGENT:CHANNEL:ACCOUNT:…
		part := strings.SplitN(field.key, ":", 5)
		if len(part) == 5 && part[0] == "agent" && t.Config.Account(part[2], part[3]) != nil && (part[2] != o.Channel || part[3] != o.Account) {
			return fmt.Errorf(needsOne, field.name)
		}
	}
	return nil
}
