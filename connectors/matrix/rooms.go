package matrix

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

const (
	maxFacts      = 20_000
	maxNameLength = 100
)

// rooms looks up what a message's event doesn't say, and remembers it until a state event changes it.
type rooms struct {
	client *client
	me     string
	// direct is the set of rooms in m.direct, or nil if that has to be read.
	direct map[string]bool
	facts  map[fact]string
}

// fact is a piece of a room's state, or with the kind metaDirect whether it is private.
type fact struct{ room, kind, key string }

func (r *rooms) changed(room string, e roomEvent) {
	delete(r.facts, fact{room, e.Type, e.StateKey})
	delete(r.facts, fact{room: room, kind: metaDirect})
}

func (r *rooms) meta(ctx context.Context, room, sender string) (map[string]string, error) {
	if r.direct == nil {
		byUser, err := r.client.directRooms(ctx, r.me)
		if err != nil {
			return nil, err
		}
		r.direct = map[string]bool{}
		for _, ids := range byUser {
			for _, id := range ids {
				r.direct[id] = true
			}
		}
	}
	wanted := map[string]fact{
		metaRoomName: {room, typeName, ""}, metaSenderName: {room, typeMember, sender}, metaUserName: {room, typeMember, r.me},
	}
	if r.direct[room] {
		wanted[metaDirect] = fact{room: room, kind: metaDirect}
	}
	meta := map[string]string{metaUser: r.me, metaRoom: room}
	for key, f := range wanted {
		value, known := r.facts[f]
		if !known {
			var err error
			// A name is a nicety, and not worth holding up every room for.
			if value, err = r.lookUp(ctx, f); err != nil && !isRejected(err) && f.kind == metaDirect {
				return nil, err
			}
			if r.facts == nil || len(r.facts) >= maxFacts {
				r.facts = map[fact]string{}
			}
			r.facts[f] = value
		}
		if value != "" {
			meta[key] = value
		}
	}
	return meta, nil
}

func (r *rooms) lookUp(ctx context.Context, f fact) (string, error) {
	if f.kind == metaDirect {
		// Any inviter can call a room direct. With a third member it is a group,
		// or a private session would be carried on before others.
		members, err := r.client.members(ctx, f.room)
		if err != nil || len(members) > 2 {
			return "", err
		}
		return "true", nil
	}
	var s state
	err := r.client.read(ctx, path("rooms", f.room, "state", f.kind, f.key), &s)
	name := s.DisplayName
	if f.kind == typeName {
		name = s.Name
	}
	return strings.ToValidUTF8(name[:min(len(name), maxNameLength)], ""), err
}

// markDirect adds a room to m.direct, as clients do: once the bot has joined, the invite is gone.
func (r *rooms) markDirect(ctx context.Context, room, with string) error {
	byUser, err := r.client.directRooms(ctx, r.me)
	if err != nil || slices.Contains(byUser[with], room) {
		return err
	}
	byUser[with], r.direct = append(byUser[with], room), nil
	return r.client.call(ctx, http.MethodPut, path("user", r.me, "account_data", "m.direct"), byUser, nil)
}
