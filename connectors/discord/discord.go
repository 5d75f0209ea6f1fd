// Package discord connects chatweir to Discord as a bot: the gateway for
// messages in, and the REST API, version 10, for everything else.
package discord

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Connector returns the connector "discord".
func Connector() channel.Connector {
	return channel.Connector{
		Name: "discord", Open: open, Format: openFormat,
		Starter: channel.Starter{Keys: "token: ${DISCORD_TOKEN} # from the application's Bot page", Groups: "channel ids"},
	}
}

type options struct {
	Token          string `yaml:"token"`
	BaseURL        string `yaml:"base_url"`
	MessageContent bool   `yaml:"message_content"`
	MediaDir       string `yaml:"media_dir"`
}

type adapter struct {
	ingester
	*client
	options options
	files   channel.Files
	log     *slog.Logger

	// botID is known once the gateway has named the bot.
	botID  atomic.Uint64
	echoes echoes
	places web.Cache[snowflake, place]
	// starters holds the first message of each new thread, for a bot that may not read history.
	starters web.Cache[snowflake, *message]
	// identifyAt is the earliest time for the next Identify. It outlasts a call
	// of Receive, because Discord resets the token after 1,000 in a day.
	identifyAt atomic.Pointer[time.Time]
}

const maxContent = 2000

func open(account channel.Account) (channel.Adapter, error) {
	o := options{BaseURL: "https://discord.com", MessageContent: true}
	if err := account.Options.Decode(&o); err != nil {
		return nil, err
	}
	base, err := web.BaseURL("base_url", o.BaseURL)
	if err != nil {
		return nil, err
	}
	token := strings.TrimPrefix(strings.TrimSpace(o.Token), "Bot ")
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("token: want the bot's token, from the Bot page of its Discord application")
	}
	base = strings.TrimSuffix(strings.TrimSuffix(base, "/v10"), "/api") + "/api/v10"
	return &adapter{
		client: &client{Connections: web.NewConnections(), base: base, token: token}, options: o, files: account.Files, log: account.Log,
		places: web.Cache[snowflake, place]{Keep: 50_000}, starters: web.Cache[snowflake, *message]{Keep: 500},
	}, nil
}

func (a *adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{
			schemas.CanReplyTo, schemas.CanThread, schemas.CanMedia, schemas.CanSilent,
			schemas.CanType, schemas.CanEdit, schemas.CanDelete, schemas.CanReconcile,
			schemas.CanButtons, schemas.CanReact, schemas.CanMention,
		},
		// Discord promises only that it keeps a nonce for "a few minutes".
		IdempotentFor: 2 * time.Minute,
		Markup:        markup.Discord,
		MaxLength:     maxContent,
		// Of the 50 calls a second, some are left for typing and look-ups.
		Rate:        40,
		LaneRate:    1,
		Concurrency: 16,
	}
}

var errNoIntent = errors.New("turn on Message Content Intent on the application's Bot page, or set message_content: false")

// Check tries the token, and whether the application may read messages.
func (a *adapter) Check(ctx context.Context) error {
	const messageContentFlags = 1<<18 | 1<<19
	var application struct {
		Flags *int64 `json:"flags"`
	}
	if _, err := a.me(ctx); err != nil {
		return err
	}
	if err := a.call(ctx, http.MethodGet, "/applications/@me", nil, &application); err != nil && !web.IsRejected(err) {
		return err
	}
	if a.options.MessageContent && application.Flags != nil && *application.Flags&messageContentFlags == 0 {
		return errNoIntent
	}
	return nil
}

// Probe asks who the bot is, which takes the same way and token as a send.
func (a *adapter) Probe(ctx context.Context) error {
	_, err := a.me(ctx)
	return err
}
