// Package slack connects a Slack app through Socket Mode and the Web API.
package slack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const cloudURL, govURL = "https://slack.com/api", "https://slack-gov.com/api"

// Connector returns the connector slack, whose raw events are Events API payloads.
func Connector() channel.Connector {
	return channel.Connector{
		Name: "slack", Open: open, Format: format,
		Starter: channel.Starter{
			Keys: "token: ${SLACK_BOT_TOKEN} # the Bot User OAuth Token, xoxb-…\n" +
				"app_token: ${SLACK_APP_TOKEN} # an app-level token for Socket Mode, xapp-…",
			Groups:  "channel ids",
			Samples: map[string]string{"token": "xoxb-sample", "app_token": "xapp-sample"},
		},
	}
}

type options struct {
	Token         string        `yaml:"token"`
	AppToken      string        `yaml:"app_token"`
	BaseURL       string        `yaml:"base_url"`
	MediaDir      string        `yaml:"media_dir"`
	Receive       bool          `yaml:"receive"`
	Backfill      time.Duration `yaml:"backfill"`
	ReplyInThread bool          `yaml:"reply_in_thread"`
	BotUserID     string        `yaml:"bot_user_id"`
}

type adapter struct {
	ingester
	options
	web.Connections
	files channel.Files
	log   *slog.Logger

	me atomic.Pointer[identity]
	// channelTypes holds the type of each conversation: im, mpim, channel, group or othersDM.
	channelTypes web.Cache[string, string]
	// sending holds the keys of the parts whose Send has not returned.
	sending sync.Map
}

func open(account channel.Account) (channel.Adapter, error) {
	o := options{BaseURL: cloudURL, Receive: true, Backfill: 24 * time.Hour}
	err := account.Options.Decode(&o)
	if err != nil {
		return nil, err
	}
	if o.BaseURL, err = web.BaseURL("base_url", o.BaseURL); err != nil {
		return nil, err
	}
	o.Token, o.AppToken = strings.TrimSpace(o.Token), strings.TrimSpace(o.AppToken)
	if !isToken(o.Token, "xox") {
		return nil, errors.New("token: want the app's Bot User OAuth Token, which starts with xoxb-")
	}
	if o.Receive && !isToken(o.AppToken, "xapp-") {
		return nil, errors.New("app_token: want an app-level token with the scope connections:write, which starts with xapp-; or set receive: false")
	}
	return &adapter{
		ingester: newIngester(o.BotUserID, o.ReplyInThread), options: o, Connections: web.NewConnections(), files: account.Files, log: account.Log,
		channelTypes: web.Cache[string, string]{Keep: 50_000},
	}, nil
}

func isToken(token, prefix string) bool {
	return strings.HasPrefix(token, prefix) && !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

func format(account channel.Account) (channel.Ingester, error) {
	var o struct {
		BotUserID     string `yaml:"bot_user_id"`
		ReplyInThread bool   `yaml:"reply_in_thread"`
	}
	if err := account.Options.Decode(&o); err != nil {
		return nil, err
	}
	return newIngester(o.BotUserID, o.ReplyInThread), nil
}

func (a *adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{
			schemas.CanThread, schemas.CanMedia, schemas.CanEdit, schemas.CanDelete, schemas.CanReconcile,
			schemas.CanButtons, schemas.CanReact, schemas.CanMention,
		},
		Markup: markup.Slack, MaxLength: 3900, LaneRate: 1,
	}
}

// Check tries both tokens. It opens no socket, which would take events from the service.
func (a *adapter) Check(ctx context.Context) error {
	var me identity
	if err := a.call(ctx, "auth.test", nil, &me); err != nil {
		return fmt.Errorf("token: %w", err)
	}
	scopes := strings.FieldsFunc(me.header.Get("X-OAuth-Scopes"), func(r rune) bool { return r == ',' || r == ' ' })
	if len(scopes) > 0 && !slices.Contains(scopes, "chat:write") {
		return errors.New("token: it lacks the scope chat:write; add that and install the app again")
	}
	if !a.options.Receive {
		return nil
	}
	_, err := a.openSocket(ctx)
	return err
}

// Probe asks who the bot is, which takes the same way and token as a send.
func (a *adapter) Probe(ctx context.Context) error {
	return a.call(ctx, "auth.test", nil, new(status))
}

// identity is the answer of auth.test.
type identity struct {
	status
	UserID string `json:"user_id"`
	Name   string `json:"user"`
	BotID  string `json:"bot_id"`
	TeamID string `json:"team_id"`
}

func (a *adapter) identify(ctx context.Context) (*identity, error) {
	if me := a.me.Load(); me != nil {
		return me, nil
	}
	me := new(identity)
	if err := a.call(ctx, "auth.test", nil, me); err != nil {
		return nil, fmt.Errorf("token: %w", err)
	}
	a.me.Store(me)
	return me, nil
}
