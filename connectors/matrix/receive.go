package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	syncFilter = `{"presence":{"not_types":["*"]},"account_data":{"types":["m.direct"]},"room":{` +
		`"timeline":{"limit":20},"state":{"types":["m.room.name"],"lazy_load_members":true},` +
		`"ephemeral":{"types":["m.receipt"]},"account_data":{"not_types":["*"]}}}`

	acceptAtOnce   = 100
	maxInviteBytes = 32 << 10
)

// checkpoint is stored after the events that came before Since.
type checkpoint struct {
	User  string `json:"user"`
	Since string `json:"since"`
	// Invites, by room, are yet to be taken up. The server announces each only once.
	Invites map[string]invite `json:"invites,omitempty"`
}

type events struct {
	Events []json.RawMessage `json:"events"`
}

type timeline struct {
	events
	Limited   bool   `json:"limited"`
	PrevBatch string `json:"prev_batch"`
}

type joinedRoom struct {
	Timeline  timeline `json:"timeline"`
	Ephemeral events   `json:"ephemeral"`
}

type syncAnswer struct {
	NextBatch   string `json:"next_batch"`
	AccountData events `json:"account_data"`
	Rooms       struct {
		Join   map[string]joinedRoom `json:"join"`
		Invite map[string]struct {
			State events `json:"invite_state"`
		} `json:"invite"`
	} `json:"rooms"`
}

// receiver is the state of one call of Receive.
type receiver struct {
	*adapter
	checkpoint
	inbox  channel.Inbox
	rooms  rooms
	unread unreadMessages
	// warnedOfEncryption holds the rooms whose encryption the log has named.
	warnedOfEncryption web.Cache[string, bool]
}

func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	me, err := a.whoAmI(ctx)
	if err != nil {
		return fmt.Errorf("log in: %w", err)
	}
	stored, err := inbox.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	r := &receiver{adapter: a, inbox: inbox, checkpoint: web.Lenient[checkpoint](stored)}
	r.rooms.client, r.rooms.me = a.client, me
	r.unread.client, r.unread.me = a.client, me
	if r.User != me { // Another user's sync token means nothing to this one.
		r.checkpoint = checkpoint{User: me}
	}
	if r.Invites == nil {
		r.Invites = map[string]invite{}
	}
	for {
		r.joinInvitedRooms(ctx)
		if err := r.sync(ctx); err != nil {
			return err
		}
	}
}

// sync stores one batch. After a crash the old token gives the same events again.
func (r *receiver) sync(ctx context.Context) error {
	query := url.Values{"filter": {syncFilter}}
	if r.Since != "" {
		query.Set("since", r.Since)
		query.Set("timeout", "30000")
	}
	var answer syncAnswer
	if err := r.getRetrying(ctx, path("sync")+"?"+query.Encode(), &answer); err != nil {
		return fmt.Errorf("sync: %w", err)
	}
	if answer.NextBatch == "" {
		return errors.New("sync: the answer has no next_batch")
	}
	if len(answer.AccountData.Events) > 0 {
		r.rooms.direct = nil
	}
	for room, invited := range answer.Rooms.Invite {
		r.noteInvite(room, invited.State.Events)
	}
	if r.Since != "" { // The first sync holds history from before the bot ran.
		for _, room := range slices.Sorted(maps.Keys(answer.Rooms.Join)) {
			if err := r.store(ctx, room, answer.Rooms.Join[room]); err != nil {
				return fmt.Errorf("room %q: %w", room, err)
			}
		}
	}
	if answer.NextBatch == r.Since {
		return nil
	}
	r.Since = answer.NextBatch
	return r.inbox.Accept(ctx, r.encode())
}

// encode leaves out the invites that don't fit, so that a flood of them can't
// stop the bot. They are still taken up, unless a crash comes first.
func (c checkpoint) encode() []byte {
	all, bytesLeft := c.Invites, maxInviteBytes
	c.Invites = map[string]invite{}
	for id, in := range all {
		bytesLeft -= len(web.JSON(map[string]invite{id: in}))
		if bytesLeft >= 0 {
			c.Invites[id] = in
		}
	}
	return web.JSON(c)
}

// store gives the inbox what is new in one room: its events, and then the news that the bot's messages were read.
func (r *receiver) store(ctx context.Context, room string, update joinedRoom) error {
	payloads, err := r.newEvents(ctx, room, update.Timeline)
	if err != nil {
		return err
	}
	parsed := make([]roomEvent, len(payloads))
	for i, data := range payloads {
		parsed[i] = web.Lenient[roomEvent](data)
		r.observe(room, parsed[i])
	}
	var raws []channel.Raw
	add := func(data []byte, sender string) error {
		meta, err := r.rooms.meta(ctx, room, sender)
		raws = append(raws, channel.Raw{Data: data, Meta: meta})
		return err
	}
	for i, e := range parsed {
		// Of the changes of state, only an upgrade is stored: it passes on the room's own former id if nothing was said in it.
		if e.Sender == r.User || e.StateKey != nil && e.Type != typeTombstone {
			continue
		}
		if err := add(payloads[i], e.Sender); err != nil {
			return err
		}
	}
	if report := r.unread.report(ctx, room, update.Ephemeral.Events); report != nil {
		if err := add(report, r.User); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(raws, acceptAtOnce) {
		if err := r.inbox.Accept(ctx, nil, batch...); err != nil {
			return err
		}
	}
	return nil
}

// observe keeps what the receiver knows of a room in step with one new event.
func (r *receiver) observe(room string, e roomEvent) {
	r.unread.observe(room, e)
	switch {
	case e.StateKey != nil:
		r.rooms.forgetChanged(room, e)
		if e.Type == typeTombstone {
			r.noteUpgrade(e)
		}
	case showsAsMessage(e.Type):
		r.ownMessages.Set(e.ID, e.Sender == r.User)
	case e.Type == typeEncrypted:
		if _, warned := r.warnedOfEncryption.Get(room); !warned {
			r.warnedOfEncryption.Set(room, true)
			r.log.Warn("a Matrix room is end-to-end encrypted, so its messages are dropped; use a room without encryption", "room", room)
		}
	}
}
