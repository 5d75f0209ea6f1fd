// Package webhook connects any HTTP service through Standard Webhooks: it
// takes signed events on the public port or on one of its own,
// and posts signed replies.
package webhook

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	defaultListen = "127.0.0.1:8423"
	// onPublicPort, as the option listen, takes events on the port that every node serves.
	onPublicPort = "ingress"

	secretPrefix = "whsec_"
	// shortestSecret is in bytes, as Standard Webhooks has it.
	shortestSecret = 24
	makeSecret     = "echo whsec_$(openssl rand -base64 32)"
	sampleSecret   = secretPrefix + "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
)

// Connector returns the connector webhook.
func Connector() channel.Connector {
	return channel.Connector{Name: "webhook", Open: open, Format: format, Starter: channel.Starter{
		Keys: "secret: ${WEBHOOK_SECRET} # make one: " + makeSecret + "\n" +
			"base_url: http://127.0.0.1:3000/replies # change this to where replies are posted",
		Note:    "takes signed events on " + defaultListen,
		Groups:  "conversation ids",
		Samples: map[string]string{"secret": sampleSecret, "previous_secret": sampleSecret},
	}}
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
	web.Connections
	// keys each sign every request out, and any one vouches for a request in.
	keys []*standardwebhooks.Webhook
}

func open(account channel.Account) (channel.Adapter, error) {
	a := &adapter{options: options{Listen: defaultListen, Receive: true}, Connections: web.NewConnections()}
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
	if _, ok := web.ParseURL(a.BaseURL); !ok {
		return nil, errors.New("base_url: want the http or https address that replies are posted to")
	}
	if strings.EqualFold(a.Listen, onPublicPort) {
		a.Listen = onPublicPort
		return a, nil
	}
	if !strings.Contains(a.Listen, ":") {
		a.Listen = "127.0.0.1:" + a.Listen
	}
	_, port, _ := net.SplitHostPort(a.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, errors.New("listen: want ingress, a port, or a host and port such as 127.0.0.1:8423")
	}
	return a, nil
}

func (a *adapter) addKey(option, secret string) error {
	bytes, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), secretPrefix))
	if err != nil || len(bytes) < shortestSecret {
		return fmt.Errorf("%s: want %s and then at least %d bytes in base64; make one with: %s", option, secretPrefix, shortestSecret, makeSecret)
	}
	key, err := standardwebhooks.NewWebhookRaw(bytes)
	if err != nil {
		return fmt.Errorf("%s: %w", option, err)
	}
	a.keys = append(a.keys, key)
	return nil
}

func format(account channel.Account) (channel.Ingester, error) {
	return ingester{}, account.Options.Decode(&struct{}{})
}

// Profile has only what every endpoint can take or ignore. An account adds
// edit, delete, typing, template and idempotent_for if its endpoint has them.
func (a *adapter) Profile() channel.Profile {
	return channel.Profile{Capabilities: []schemas.Capability{
		schemas.CanReplyTo, schemas.CanThread, schemas.CanMedia, schemas.CanSilent, schemas.CanButtons, schemas.CanReact, schemas.CanMention,
	}}
}

// Check posts a signed ping, for the endpoint to verify and ignore.
func (a *adapter) Check(ctx context.Context) error {
	_, err := a.post(ctx, "ping", randomID(), struct{}{})
	return err
}

// Probe takes a refusal of the ping as a sign of life: the endpoint is there, and does not know the type.
func (a *adapter) Probe(ctx context.Context) error {
	if err := a.Check(ctx); !web.IsRejected(err) {
		return err
	}
	return nil
}
