package matrix

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/chatweir/chatweir/channel/web"
)

const (
	maxInvites   = 10_000
	maxJoinTries = 10
)

// invite is a room that the bot has yet to join.
type invite struct {
	// DirectWith is the inviter, if the room is meant as a direct chat.
	DirectWith string `json:"direct_with,omitempty"`
	// Via is a server to join through, for a room that the bot's own server may not know.
	Via   string `json:"via,omitempty"`
	Tries int    `json:"tries,omitzero"`
}

func (r *receiver) noteInvite(room string, stripped []json.RawMessage) {
	var in invite
	for _, data := range stripped {
		if e := web.Lenient[roomEvent](data); e.isMembershipOf(r.User) && web.Lenient[state](e.Content).IsDirect {
			in.DirectWith = e.Sender
		}
	}
	r.planJoin(room, in)
}

// noteUpgrade makes the bot follow the members of an upgraded room into the new one.
func (r *receiver) noteUpgrade(tombstone roomEvent) {
	room := web.Lenient[state](tombstone.Content).ReplacementRoom
	if _, invited := r.Invites[room]; room != "" && !invited {
		r.planJoin(room, invite{Via: serverName(tombstone.Sender)})
	}
}

func (r *receiver) planJoin(room string, in invite) {
	switch {
	case !r.options.AutoJoin:
	case len(r.Invites) >= maxInvites:
		r.log.Warn("a Matrix invite is ignored: too many are waiting", "room", room)
	default:
		r.Invites[room] = in
	}
}

// joinInvitedRooms takes up the invites. One that fails holds up no other room, and is tried again after the next sync.
func (r *receiver) joinInvitedRooms(ctx context.Context) {
	for room, in := range r.Invites {
		err := r.join(ctx, room, in)
		if ctx.Err() != nil {
			return
		}
		in.Tries++
		r.Invites[room] = in
		if err != nil {
			r.log.Warn("a Matrix room can't be joined", "room", room, "try", in.Tries, "error", err)
		}
		if err == nil || web.IsRejected(err) || in.Tries >= maxJoinTries {
			delete(r.Invites, room)
		}
	}
}

func (r *receiver) join(ctx context.Context, room string, in invite) error {
	if in.DirectWith != "" {
		if err := r.rooms.markDirect(ctx, room, in.DirectWith); err != nil {
			return err
		}
	}
	address := path("rooms", room, "join")
	if in.Via != "" { // Older servers know the parameter as server_name.
		address = path("join", room) + "?" + url.Values{"via": {in.Via}, "server_name": {in.Via}}.Encode()
	}
	return r.call(ctx, http.MethodPost, address, struct{}{}, nil)
}
