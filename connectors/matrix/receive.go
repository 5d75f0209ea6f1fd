package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/chatweir/chatweir/channel"
)

const (
	syncFilter = `{"presence":{"not_types":["*"]},"account_data":{"types":["m.direct"]},"room":{` +
		`"timeline":{"limit":20},"state":{"types":["m.room.name"],"lazy_load_members":true},` +
		`"ephemeral":{"not_types":["*"]},"account_data":{"not_types":["*"]}}}`

	acceptAtOnce   = 100
	maxInvites     = 10_000
	maxInviteBytes = 32 << 10
	maxJoinTries   = 10
)

// checkpoint is stored after the events that came before Since.
type checkpoint struct {
	User  string `json:"user"`
	Since string `json:"since"`
	// Invites, by room, are yet to be taken up. The server announces each only once.
	Invites map[string]invite `json:"invites,omitempty"`
}

type invite struct {
	// DirectWith is the inviter, if the room is meant as a direct chat.
	DirectWith string `json:"direct_with,omitempty"`
	Tries      int    `json:"tries,omitempty"`
}

type events struct {
	Events []json.RawMessage `json:"events"`
}

type timeline struct {
	events
	Limited   bool   `json:"limited"`
	PrevBatch string `json:"prev_batch"`
}

type syncAnswer struct {
	NextBatch   string `json:"next_batch"`
	AccountData events `json:"account_data"`
	Rooms       struct {
		Join map[string]struct {
			Timeline timeline `json:"timeline"`
		} `json:"join"`
		Invite map[string]struct {
			State events `json:"invite_state"`
		} `json:"invite"`
	} `json:"rooms"`
}

// receiver is the state of one call of Receive.
type receiver struct {
	*adapter
	checkpoint
	inbox channel.Inbox
	rooms rooms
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
	r := &receiver{adapter: a, inbox: inbox, checkpoint: lenient[checkpoint](stored), rooms: rooms{client: a.client, me: me}}
	if r.User != me { // another user's token means nothing to this one
		r.checkpoint = checkpoint{User: me}
	}
	if r.Invites == nil {
		r.Invites = map[string]invite{}
	}
	for {
		r.join(ctx)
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
	if err := r.read(ctx, path("sync")+"?"+query.Encode(), &answer); err != nil {
		return fmt.Errorf("sync: %w", err)
	}
	if answer.NextBatch == "" {
		return errors.New("sync: the answer has no next_batch")
	}
	if len(answer.AccountData.Events) > 0 {
		r.rooms.direct = nil
	}
	for room, invited := range answer.Rooms.Invite {
		r.invited(room, invited.State.Events)
	}
	if r.Since != "" { // the first sync holds history from before the bot ran
		for _, room := range slices.Sorted(maps.Keys(answer.Rooms.Join)) {
			if err := r.store(ctx, room, answer.Rooms.Join[room].Timeline); err != nil {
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
	all, room := c.Invites, maxInviteBytes
	c.Invites = map[string]invite{}
	for id, in := range all {
		entry, _ := json.Marshal(map[string]invite{id: in}) // strings and numbers can't fail
		if room -= len(entry); room >= 0 {
			c.Invites[id] = in
		}
	}
	data, _ := json.Marshal(c)
	return data
}

func (r *receiver) store(ctx context.Context, room string, t timeline) error {
	news, err := r.news(ctx, room, t)
	if err != nil {
		return err
	}
	var raws []channel.Raw
	for _, data := range news {
		if e := lenient[roomEvent](data); e.Type == typeMember || e.Type == typeName {
			r.rooms.changed(room, e)
		}
	}
	for _, data := range news {
		e := lenient[roomEvent](data)
		if e.Type != typeMessage && e.Type != typeSticker && e.Type != typeEncrypted || e.Sender == r.User {
			continue
		}
		meta, err := r.rooms.meta(ctx, room, e.Sender)
		if err != nil {
			return err
		}
		raws = append(raws, channel.Raw{Data: data, Meta: meta})
	}
	for batch := range slices.Chunk(raws, acceptAtOnce) {
		if err := r.inbox.Accept(ctx, nil, batch...); err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) invited(room string, stripped []json.RawMessage) {
	if !r.options.AutoJoin {
		return
	}
	if len(r.Invites) >= maxInvites {
		r.log.Warn("a Matrix invite is ignored: too many are waiting", "room", room)
		return
	}
	var in invite
	for _, data := range stripped {
		if e := lenient[roomEvent](data); e.Type == typeMember && e.StateKey == r.User && lenient[state](e.Content).IsDirect {
			in.DirectWith = e.Sender
		}
	}
	r.Invites[room] = in
}

// join takes up the invites. One that fails holds up no other room, and is tried again after the next sync.
func (r *receiver) join(ctx context.Context) {
	for room, in := range r.Invites {
		var err error
		if in.DirectWith != "" {
			err = r.rooms.markDirect(ctx, room, in.DirectWith)
		}
		if err == nil {
			err = r.call(ctx, http.MethodPost, path("rooms", room, "join"), struct{}{}, nil)
		}
		if ctx.Err() != nil {
			return
		}
		in.Tries++
		r.Invites[room] = in
		if err != nil {
			r.log.Warn("a Matrix room can't be joined", "room", room, "try", in.Tries, "error", err)
		}
		if err == nil || isRejected(err) || in.Tries >= maxJoinTries {
			delete(r.Invites, room)
		}
	}
}
