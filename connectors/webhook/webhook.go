// Package webhook connects any HTTP service through Standard Webhooks: it
// takes signed events on a port of its own, and posts signed replies.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Connector returns the connector webhook.
func Connector() channel.Connector {
	return channel.Connector{Name: "webhook", Open: open, Format: format}
}

type options struct {
	Secret         string `yaml:"secret"`
	PreviousSecret string `yaml:"previous_secret"`
	BaseURL        string `yaml:"base_url"`
	Listen         string `yaml:"listen"`
	Receive        bool   `yaml:"receive"`
}

type adapter struct {
	ingester
	options
	client *http.Client
	// keys each sign every request out, and any one vouches for a request in.
	keys []*standardwebhooks.Webhook
}

func open(account channel.Account) (channel.Adapter, error) {
	a := &adapter{options: options{Listen: "127.0.0.1:8423", Receive: true}, client: web.NewClient()}
	if err := account.Options.Decode(&a.options); err != nil {
		return nil, err
	}
	if err := a.addKey("secret", a.Secret); err != nil {
		return nil, err
	}
	if strings.TrimSpace(a.PreviousSecret) != "" {
		if err := a.addKey("previous_secret", a.PreviousSecret); err != nil {
			return nil, err
		}
	}
	a.BaseURL, a.Listen = strings.TrimSpace(a.BaseURL), strings.TrimSpace(a.Listen)
	if _, err := web.MediaURL(schemas.Media{URL: a.BaseURL}); err != nil {
		return nil, errors.New("base_url: want the http or https address that replies are posted to")
	}
	if !strings.Contains(a.Listen, ":") {
		a.Listen = "127.0.0.1:" + a.Listen
	}
	_, port, _ := net.SplitHostPort(a.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, errors.New("listen: want a port, or a host and port such as 127.0.0.1:8423")
	}
	return a, nil
}

func (a *adapter) addKey(option, secret string) error {
	key, err := standardwebhooks.NewWebhook(strings.TrimSpace(secret))
	if err != nil {
		return fmt.Errorf("%s: want whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)", option)
	}
	a.keys = append(a.keys, key)
	return nil
}

func format(account channel.Account) (channel.Ingester, error) {
	return ingester{}, account.Options.Decode(&struct{}{})
}

// Profile has only what every endpoint can take or ignore. An account adds
// edit, delete, typing and idempotent_for if its endpoint has them.
func (a *adapter) Profile() channel.Profile {
	return channel.Profile{Capabilities: []schemas.Capability{schemas.CanReplyTo, schemas.CanThread, schemas.CanMedia, schemas.CanSilent}}
}

// Check posts a signed ping, for the endpoint to verify and ignore.
func (a *adapter) Check(ctx context.Context) error {
	_, err := post(ctx, a, "ping", randomID(), struct{}{})
	return err
}

func (a *adapter) Close() error {
	a.client.CloseIdleConnections()
	return nil
}
