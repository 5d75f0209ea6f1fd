// Package telegram connects a Telegram bot through the Bot API.
package telegram

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	cloudURL = "https://api.telegram.org"
	// maxText and maxCaption are in UTF-16 units.
	maxText, maxCaption = 4096, 1024
)

// Connector returns the connector telegram, whose raw events are Update objects.
func Connector() channel.Connector {
	return channel.Connector{
		Name: "telegram", Open: open, Format: format,
		Starter: channel.Starter{
			Keys:    "token: ${TELEGRAM_TOKEN} # from @BotFather",
			Groups:  "chat ids",
			Samples: map[string]string{"token": "1:sample"},
		},
	}
}

type options struct {
	Token       string `yaml:"token"`
	BaseURL     string `yaml:"base_url"`
	MediaDir    string `yaml:"media_dir"`
	Receive     bool   `yaml:"receive"`
	BotUsername string `yaml:"bot_username"`
}

type adapter struct {
	ingester
	options
	web.Connections
	files channel.Files
	// unanswered holds the ids of the clicks that were just received. Telegram takes one answer to a click, which both
	// ends the client's spinner and shows a notice. So the answer waits for the verdict, but only for verdictWait.
	unanswered sync.Map
	// secret is the token without the bot's id, which is public.
	secret string
}

var tokenForm = regexp.MustCompile(`^([0-9]+):([A-Za-z0-9_-]+)$`)

func open(account channel.Account) (channel.Adapter, error) {
	o := options{BaseURL: cloudURL, Receive: true}
	err := account.Options.Decode(&o)
	if err != nil {
		return nil, err
	}
	if o.BaseURL, err = web.BaseURL("base_url", o.BaseURL); err != nil {
		return nil, err
	}
	o.Token = strings.TrimPrefix(strings.TrimSpace(o.Token), "bot")
	token := tokenForm.FindStringSubmatch(o.Token)
	if token == nil {
		return nil, errors.New("token: want the bot's token from @BotFather, which looks like 123456:ABC-def")
	}
	return &adapter{ingester: newIngester(token[1], o.BotUsername), options: o, Connections: web.NewConnections(), files: account.Files, secret: token[2]}, nil
}

func format(account channel.Account) (channel.Ingester, error) {
	var o struct {
		BotID       string `yaml:"bot_id"`
		BotUsername string `yaml:"bot_username"`
	}
	if err := account.Options.Decode(&o); err != nil {
		return nil, err
	}
	in := newIngester(o.BotID, o.BotUsername)
	if _, err := strconv.ParseUint(in.botID, 10, 63); in.botID != "" && err != nil {
		return nil, errors.New("bot_id: want the digits before the colon of the bot's token")
	}
	return in, nil
}

func (a *adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{
			schemas.CanReplyTo, schemas.CanThread, schemas.CanMedia, schemas.CanSilent,
			schemas.CanType, schemas.CanEdit, schemas.CanDelete, schemas.CanButtons, schemas.CanReact, schemas.CanMention,
		},
		Markup: markup.Telegram, MaxLength: maxText, Rate: 30, LaneRate: 1,
	}
}

// Check tries the token, and looks for a webhook that would keep updates from us.
func (a *adapter) Check(ctx context.Context) error {
	if _, err := a.me(ctx); err != nil || !a.options.Receive {
		return err
	}
	type webhookInfo struct {
		URL string `json:"url"`
	}
	hook, err := call[webhookInfo](ctx, a, "getWebhookInfo", nil)
	if err == nil && hook.URL != "" {
		return errors.New("the bot has a webhook, so it can't be polled: call deleteWebhook, or set receive: false")
	}
	return err
}

// Probe asks who the bot is, which takes the same way and token as a send.
func (a *adapter) Probe(ctx context.Context) error {
	_, err := a.me(ctx)
	return err
}

func (a *adapter) me(ctx context.Context) (user, error) {
	me, err := call[user](ctx, a, "getMe", nil)
	if err != nil {
		return me, fmt.Errorf("ask Telegram who the bot is: %w", err)
	}
	return me, nil
}
