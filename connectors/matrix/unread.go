package matrix

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/chatweir/chatweir/channel/web"
)

// maxPlaces is how many of a room's latest events are kept. A message of the bot's that is further back gets no report.
const maxPlaces = 50

// unreadMessages works out which of the bot's messages a read receipt covers.
// A receipt names one event, often not the bot's, and stands for all before it.
//
// Nothing here is stored. After a start, a room's first receipt makes it read
// the room's latest events again, and a report that is repeated is a duplicate.
type unreadMessages struct {
	client *client
	me     string
	// places holds, by room, the events from the bot's oldest unread message on.
	places web.Cache[string, []place]
}

// place is an event in a room's order.
type place struct {
	id, thread string
	// unread marks a message of the bot's that nobody has read yet.
	unread bool
}

// observe notes a new event. It needn't in a room that has had no receipt yet.
func (u *unreadMessages) observe(room string, e roomEvent) {
	if places, known := u.places.Get(room); known {
		u.places.Set(room, u.appendPlace(places, e))
	}
}

func (u *unreadMessages) appendPlace(places []place, e roomEvent) []place {
	related := relationOf(e)
	next := place{id: e.ID, thread: "main", unread: e.Sender == u.me && e.Type == typeMessage && related.Type != relationReplace}
	if related.Type == relationThread {
		next.thread = related.EventID
	}
	if slices.ContainsFunc(places, func(p place) bool { return p.id == e.ID }) {
		return places
	}
	places = append(places, next)
	return fromFirstUnread(places[max(len(places)-maxPlaces, 0):])
}

func fromFirstUnread(places []place) []place {
	if first := slices.IndexFunc(places, func(p place) bool { return p.unread }); first >= 0 {
		return places[first:]
	}
	return nil
}

// report returns an m.receipt event that names each message of the bot's which
// the ephemeral events newly show as read. It is nil if there is none.
func (u *unreadMessages) report(ctx context.Context, room string, ephemeral []json.RawMessage) []byte {
	newlyRead := receipts{}
	for _, data := range ephemeral {
		e := web.Lenient[roomEvent](data)
		if e.Type != typeReceipt {
			continue
		}
		for upTo, byKind := range web.Lenient[receipts](e.Content) {
			for reader, read := range byKind[readReceipt] {
				if reader == u.me {
					continue
				}
				for _, id := range u.markRead(ctx, room, upTo, read.ThreadID) {
					newlyRead[id] = map[string]map[string]receipt{readReceipt: {reader: {Time: read.Time}}}
				}
			}
		}
	}
	if len(newlyRead) == 0 {
		return nil
	}
	return web.JSON(web.Object{"type": typeReceipt, "content": newlyRead})
}

// markRead returns the bot's messages that were unread until now, up to an event. An empty thread covers the whole room.
func (u *unreadMessages) markRead(ctx context.Context, room, upTo, thread string) (ids []string) {
	places, known := u.places.Get(room)
	if !known {
		latest, err := u.client.older(ctx, room, "", maxPlaces)
		if err != nil && !web.IsRejected(err) { // A report is not worth holding up messages for. The next receipt tries again.
			return nil
		}
		for _, data := range slices.Backward(latest.Chunk) {
			places = u.appendPlace(places, web.Lenient[roomEvent](data))
		}
	}
	last := slices.IndexFunc(places, func(p place) bool { return p.id == upTo })
	for i := range last + 1 {
		if p := &places[i]; p.unread && (thread == "" || thread == p.thread) {
			p.unread = false
			ids = append(ids, p.id)
		}
	}
	u.places.Set(room, fromFirstUnread(places))
	return ids
}
