package discord

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/chatweir/chatweir/channel/web"
)

// This file reads what was said between two sessions. A guild stays in Behind
// until all of that is stored, so a crash in between only repeats messages.

// behind holds, by guild or directChats, the message after which history has yet to be read.
type behind map[snowflake]snowflake

// MarshalJSON packs the guilds that share a message, eight bytes each, so that 2,500 fit a checkpoint.
func (b behind) MarshalJSON() ([]byte, error) {
	packed := map[uint64][]byte{}
	for guildID, after := range b {
		packed[uint64(after)] = binary.BigEndian.AppendUint64(packed[uint64(after)], uint64(guildID))
	}
	return web.Marshal(packed)
}

func (b *behind) UnmarshalJSON(data []byte) error {
	var packed map[uint64][]byte
	err := web.Unmarshal(data, &packed)
	*b = behind{}
	for after, ids := range packed {
		for ; len(ids) >= 8; ids = ids[8:] {
			(*b)[snowflake(binary.BigEndian.Uint64(ids))] = snowflake(after)
		}
	}
	return err
}

func (r *receiver) catchUpGuild(ctx context.Context, g guild) error {
	if g.Unavailable || g.ID == 0 {
		return nil
	}
	after, isBehind := r.Behind[g.ID]
	after = max(after, snowflakeAt(g.JoinedAt))
	for _, p := range slices.Concat(g.Channels, g.Threads) {
		r.places.Set(p.ID, p)
		const forum, media = 15, 16 // their last "message" is a thread
		if isBehind && p.LastMessage > after && p.Type != forum && p.Type != media {
			if err := r.catchUp(ctx, g.ID, p.ID, after); err != nil {
				return err
			}
		}
	}
	delete(r.Behind, g.ID)
	return nil
}

func (r *receiver) catchUpDirect(ctx context.Context) error {
	after, isBehind := r.Behind[directChats]
	if !isBehind {
		return nil
	}
	for _, id := range r.Direct {
		if err := r.catchUp(ctx, directChats, id, after); err != nil {
			return err
		}
	}
	delete(r.Behind, directChats)
	return r.commit(ctx)
}

func (r *receiver) catchUp(ctx context.Context, guildID, channelID, after snowflake) error {
	members := map[snowflake][]string{}
	for {
		var page []json.RawMessage
		err := r.read(ctx, fmt.Sprintf("/channels/%d/messages?limit=%d&after=%d", channelID, pageSize, after), &page)
		if web.IsRejected(err) { // a channel that the bot can't see
			return nil
		} else if err != nil {
			return fmt.Errorf("read the history of channel %d: %w", channelID, err)
		}
		slices.SortFunc(page, func(a, b json.RawMessage) int { return cmp.Compare(web.Lenient[place](a).ID, web.Lenient[place](b).ID) })
		before := after
		for _, data := range page {
			m := web.Lenient[message](data)
			m.GuildID, after = guildID, max(after, m.ID)
			if m.Member.Roles, err = r.roles(ctx, m, members); err != nil {
				return err
			}
			if err := r.take(ctx, data, m); err != nil {
				return err
			}
		}
		if len(r.unstored) > 0 {
			if err := r.commit(ctx); err != nil {
				return err
			}
		}
		if len(page) < pageSize || after == before {
			return nil
		}
	}
}

// roles returns those of a message's author, which bindings may match on and history leaves out.
func (r *receiver) roles(ctx context.Context, m message, known map[snowflake][]string) ([]string, error) {
	if roles, ok := known[m.Author.ID]; ok || m.GuildID == directChats || m.Author.Bot {
		return roles, nil
	}
	err := r.read(ctx, fmt.Sprintf("/guilds/%d/members/%d", m.GuildID, m.Author.ID), &m.Member)
	if err != nil && !web.IsRejected(err) {
		return nil, fmt.Errorf("look up a member: %w", err)
	}
	known[m.Author.ID] = m.Member.Roles
	return m.Member.Roles, nil
}
