package discord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	maxDirect = 200
	pageSize  = 100
	// directChats stands for all of them where a guild's id is wanted.
	directChats snowflake = 0
)

type guild struct {
	ID          snowflake `json:"id"`
	Unavailable bool      `json:"unavailable"`
	JoinedAt    time.Time `json:"joined_at"`
	Channels    []place   `json:"channels"`
	Threads     []place   `json:"threads"`
}

func (r *receiver) dispatch(ctx context.Context, f frame) error {
	switch f.Type {
	case "READY":
		return r.ready(f)
	case "GUILD_CREATE":
		return r.catchUpGuild(ctx, web.Lenient[guild](f.Data))
	case "CHANNEL_CREATE", "CHANNEL_UPDATE", "THREAD_CREATE", "THREAD_UPDATE":
		p := web.Lenient[place](f.Data)
		r.places.Set(p.ID, p)
	case messageCreate:
		m := web.Lenient[message](f.Data)
		r.Newest = max(r.Newest, m.ID)
		if m.GuildID == 0 && m.ChannelID != 0 {
			r.Direct = append(slices.DeleteFunc(r.Direct, func(id snowflake) bool { return id == m.ChannelID }), m.ChannelID)
			r.Direct = r.Direct[max(0, len(r.Direct)-maxDirect):]
		}
		if m.Author.ID == r.Bot.ID && m.Nonce != "" {
			r.echoes.add(echo{string(m.Nonce), m.ID})
		}
		if m.Type == typeThreadStarter && m.Referenced != nil {
			r.starters.Set(m.ChannelID, m.Referenced)
		}
		return r.take(ctx, f.whole, m)
	case messageUpdate:
		// Pinning a message that was edited long ago repeats that edit, perhaps after its id is forgotten.
		if m := web.Lenient[message](f.Data); m.Edited.After(r.Newest.time().Add(-time.Hour)) {
			return r.take(ctx, f.whole, m)
		}
	case messageDelete, messageDeleteBulk:
		deleted := web.Lenient[deletion](f.Data)
		for _, id := range deleted.all() {
			r.starters.Delete(id) // a thread has the id of the message that it began from
		}
		return r.take(ctx, f.whole, message{position: deleted.position})
	case reactionAdd, reactionRemove:
		change := web.Lenient[reaction](f.Data)
		return r.take(ctx, f.whole, message{position: change.position, Author: user{ID: change.UserID}})
	case interactionCreate:
		// It has a commit of its own, and the checkpoint must not pass it before that.
		return <-f.stored
	}
	return nil
}

// ready starts a new session. The gateway repeats nothing from before it, so every guild falls behind.
func (r *receiver) ready(f frame) error {
	var ready struct {
		Session string  `json:"session_id"`
		URL     string  `json:"resume_gateway_url"`
		User    user    `json:"user"`
		Guilds  []guild `json:"guilds"`
	}
	if err := web.Unmarshal(f.Data, &ready); err != nil {
		return err
	} else if ready.User.ID == 0 {
		return errors.New("it names no user")
	}
	gaps := behind{}
	if ready.User.ID == r.Bot.ID {
		for _, g := range append(ready.Guilds, guild{ID: directChats}) {
			gaps[g.ID] = cmp.Or(r.Behind[g.ID], r.Newest, r.Started)
		}
	} else { // the first start: what was said before is not for the bot
		r.checkpoint = checkpoint{Login: r.Login, Started: snowflakeAt(time.Now())}
	}
	r.Session, r.Bot, r.Behind = session{ID: ready.Session, URL: ready.URL, Intents: r.intents()}, ready.User, gaps
	r.botID.Store(uint64(r.Bot.ID))
	r.log.Info("connected to Discord", "bot", r.Bot.Username, "guilds", len(ready.Guilds))
	return nil
}

// take queues a message for the next commit, unless it is the bot's own.
func (r *receiver) take(ctx context.Context, data []byte, m message) error {
	if m.Author.ID == r.Bot.ID {
		return nil
	}
	meta, err := r.describe(ctx, m.position)
	if err != nil {
		return err
	}
	meta[metaBot], meta[metaBotName] = r.Bot.ID.String(), r.Bot.Username
	if len(m.Member.Roles) > 0 {
		meta[metaRoles] = strings.Join(m.Member.Roles, " ")
	}
	if len(m.MentionRoles) > 0 {
		role, err := r.botRole(ctx, m.GuildID)
		if err != nil {
			return fmt.Errorf("look up the bot's role: %w", err)
		}
		meta[metaBotRole] = role
	}
	r.unstored = append(r.unstored, channel.Raw{Data: data, Meta: meta})
	return nil
}

// describe returns the Meta that says where something happened.
func (a *adapter) describe(ctx context.Context, at position) (map[string]string, error) {
	meta := map[string]string{}
	if at.GuildID == 0 {
		return meta, nil
	}
	p, known := a.places.Get(at.ChannelID)
	if !known {
		if err := a.read(ctx, "/channels/"+at.ChannelID.String(), &p); err != nil && !web.IsRejected(err) {
			return meta, fmt.Errorf("look up a channel: %w", err)
		}
		a.places.Set(at.ChannelID, p)
	}
	meta[metaGuild], meta[metaLabel] = at.GuildID.String(), p.Name
	if p.isThread() {
		meta[metaParent] = p.ParentID.String()
	}
	return meta, nil
}

func (r *receiver) botRole(ctx context.Context, guildID snowflake) (string, error) {
	if role, known := r.botRoles[guildID]; known {
		return role, nil
	}
	var roles []struct {
		ID   string `json:"id"`
		Tags struct {
			BotID snowflake `json:"bot_id"`
		} `json:"tags"`
	}
	if err := r.read(ctx, "/guilds/"+guildID.String()+"/roles", &roles); err != nil && !web.IsRejected(err) {
		return "", err
	}
	r.botRoles[guildID] = ""
	for _, role := range roles {
		if role.Tags.BotID == r.Bot.ID {
			r.botRoles[guildID] = role.ID
		}
	}
	return r.botRoles[guildID], nil
}
