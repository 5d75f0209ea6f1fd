package matrix

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel/web"
)

const maxNameLength = 100

// rooms looks up what a message's event doesn't say, and remembers it until a state event changes it.
type rooms struct {
	client *client
	me     string
	// direct is the set of rooms in m.direct, or nil if that has to be read.
	direct map[string]bool
	facts  web.Cache[fact, string]
}

// fact is something known about a room. Its kind is the type of a state event, or a key of Meta.
type fact struct{ room, kind, key string }

func (r *rooms) forgetChanged(room string, e roomEvent) {
	r.facts.Delete(fact{room, e.Type, *e.StateKey})
	r.facts.Delete(fact{room: room, kind: metaDirect})
	if e.Type == typeTombstone {
		r.facts.Delete(fact{room: web.Lenient[state](e.Content).ReplacementRoom, kind: metaFormerRoom})
	}
}

// meta returns the Meta of an event that sender sent in room.
func (r *rooms) meta(ctx context.Context, room, sender string) (map[string]string, error) {
	if err := r.loadDirect(ctx); err != nil {
		return nil, err
	}
	wanted := map[string]fact{
		metaRoomName: {room, typeName, ""}, metaSenderName: {room, typeMember, sender}, metaUserName: {room, typeMember, r.me},
		metaFormerRoom: {room: room, kind: metaFormerRoom}, metaServerNotices: {room: room, kind: metaServerNotices},
	}
	if r.direct[room] {
		wanted[metaDirect] = fact{room: room, kind: metaDirect}
	}
	meta := map[string]string{metaUser: r.me, metaRoom: room}
	for key, f := range wanted {
		value, known := r.facts.Get(f)
		if !known {
			var err error
			value, err = r.lookUp(ctx, f)
			// Policy depends on these two. The rest are not worth holding up every room for.
			if err != nil && !web.IsRejected(err) && (f.kind == metaDirect || f.kind == metaFormerRoom) {
				return nil, err
			}
			r.facts.Set(f, value)
		}
		if value != "" {
			meta[key] = value
		}
	}
	return meta, nil
}

func (r *rooms) loadDirect(ctx context.Context) error {
	if r.direct != nil {
		return nil
	}
	byUser, err := r.client.directRooms(ctx, r.me)
	if err != nil {
		return err
	}
	r.direct = map[string]bool{}
	for _, ids := range byUser {
		for _, id := range ids {
			r.direct[id] = true
		}
	}
	return nil
}

func (r *rooms) lookUp(ctx context.Context, f fact) (string, error) {
	switch f.kind {
	case metaDirect:
		// Any inviter can call a room direct. With a third member it is a group,
		// or a private session would be carried on before others.
		members, err := r.client.members(ctx, f.room)
		if err != nil || len(members) > 2 {
			return "", err
		}
		return "true", nil
	case metaFormerRoom:
		return r.formerRoom(ctx, f.room)
	case metaServerNotices:
		var answer struct {
			Tags map[string]json.RawMessage `json:"tags"`
		}
		err := r.client.getRetrying(ctx, path("user", r.me, "rooms", f.room, "tags"), &answer)
		if answer.Tags[serverNotice] == nil {
			return "", err
		}
		return "true", nil
	}
	s, err := r.client.state(ctx, f.room, f.kind, f.key)
	name := s.DisplayName
	if f.kind == typeName {
		name = s.Name
	}
	return strings.ToValidUTF8(name[:min(len(name), maxNameLength)], ""), err
}

// formerRoom returns the room that was upgraded to this one. Both rooms must say
// so: anyone can create a room that claims an allowed one as its predecessor.
func (r *rooms) formerRoom(ctx context.Context, room string) (string, error) {
	creation, err := r.client.state(ctx, room, typeCreate, "")
	former := creation.Predecessor.RoomID
	if err != nil || former == "" {
		return "", err
	}
	// The room's creator chose this id, so no error about it may hold up the other rooms.
	tombstone, _ := r.client.state(ctx, former, typeTombstone, "")
	if tombstone.ReplacementRoom != room {
		return "", nil
	}
	return former, nil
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
