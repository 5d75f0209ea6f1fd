package matrix

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// room turns a destination into a room id. It may be one already, an alias, or a user with a direct chat.
func (a *adapter) room(ctx context.Context, to string) (string, error) {
	switch {
	case strings.HasPrefix(to, "!"):
		return to, nil
	case strings.HasPrefix(to, "#"):
		var answer struct {
			RoomID string `json:"room_id"`
		}
		err := a.get(ctx, path("directory", "room", to), &answer)
		return answer.RoomID, web.Invisible(err)
	case strings.HasPrefix(to, "@"):
		room, err := a.directRoom(ctx, to)
		return room, web.Invisible(err)
	}
	return "", channel.Rejected("bad_target", fmt.Errorf("%q is not a room id, a room alias or a user id", to))
}

func (a *adapter) directRoom(ctx context.Context, user string) (string, error) {
	me, err := a.me(ctx)
	if err != nil {
		return "", err
	}
	byUser, err := a.directRooms(ctx, me)
	if err != nil {
		return "", err
	}
	for _, room := range slices.Backward(byUser[user]) {
		members, err := a.members(ctx, room)
		if err != nil && !web.IsRejected(err) {
			return "", err
		}
		if _, there := members[user]; there && len(members) == 2 {
			return room, nil
		}
	}
	return "", channel.Rejected("no_direct_room", fmt.Errorf("%q has no direct chat with the bot", user))
}
