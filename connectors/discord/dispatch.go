package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
)

const (
	maxPlaces = 100_000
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
		return r.catchUpGuild(ctx, lenient[guild](f.Data))
	case "CHANNEL_CREATE", "CHANNEL_UPDATE", "THREAD_CREATE", "THREAD_UPDATE":
		r.remember(lenient[place](f.Data))
	case messageCreate:
		m := lenient[message](f.Data)
		r.Newest = max(r.Newest, m.ID)
		if m.GuildID == 0 && m.ChannelID != 0 {
			r.Direct = append(slices.DeleteFunc(r.Direct, func(id snowflake) bool { return id == m.ChannelID }), m.ChannelID)
			r.Direct = r.Direct[max(0, len(r.Direct)-maxDirect):]
		}
		if nonce := lenient[string](m.Nonce); m.Author.ID == r.Bot.ID && nonce != "" {
			r.echoes.add(echo{nonce, m.ID})
		}
		return r.take(ctx, f.whole, m)
	case messageUpdate:
		// Pinning a message that was edited long ago repeats that edit, perhaps after its id is forgotten.
		if m := lenient[message](f.Data); m.Edited.After(r.Newest.time().Add(-time.Hour)) {
			return r.take(ctx, f.whole, m)
		}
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
	if err := json.Unmarshal(f.Data, &ready); err != nil {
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
	r.Session, r.Bot, r.Behind = session{ID: ready.Session, URL: ready.URL}, ready.User, gaps
	r.log.Info("connected to Discord", "bot", r.Bot.Username, "guilds", len(ready.Guilds))
	return nil
}

// take queues a message for the next commit, unless it is the bot's own.
func (r *receiver) take(ctx context.Context, data []byte, m message) error {
	if m.Author.ID == r.Bot.ID {
		return nil
	}
	meta := map[string]string{metaBot: r.Bot.ID.String(), metaBotName: r.Bot.Username}
	if m.GuildID != 0 {
		p, known := r.places[m.ChannelID]
		if !known {
			if err := r.read(ctx, "/channels/"+m.ChannelID.String(), &p); err != nil && !isRejected(err) {
				return fmt.Errorf("look up a channel: %w", err)
			}
			p.ID = m.ChannelID
			r.remember(p)
		}
		meta[metaGuild], meta[metaLabel] = m.GuildID.String(), p.Name
		meta[metaRoles] = strings.Join(m.Member.Roles, " ")
		if p.isThread() {
			meta[metaParent] = p.ParentID.String()
		}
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

func (r *receiver) remember(p place) {
	if len(r.places) >= maxPlaces {
		clear(r.places)
	}
	r.places[p.ID] = p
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
	if err := r.read(ctx, "/guilds/"+guildID.String()+"/roles", &roles); err != nil && !isRejected(err) {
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
