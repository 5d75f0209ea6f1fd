// Package matrix connects chatweir to a Matrix homeserver, as an ordinary
// client without end-to-end encryption.
package matrix

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"unicode"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Connector returns the connector "matrix".
func Connector() channel.Connector {
	return channel.Connector{Name: "matrix", Open: open, Format: openFormat, Starter: channel.Starter{
		Keys: "base_url: https://matrix.example.org # change this to your homeserver\n" +
			"token: ${MATRIX_TOKEN} # the access token of the bot's user",
		Groups: "room ids",
	}}
}

type options struct {
	BaseURL  string `yaml:"base_url"`
	Token    string `yaml:"token"`
	AutoJoin bool   `yaml:"auto_join"`
	MediaDir string `yaml:"media_dir"`
}

type adapter struct {
	ingester
	*client
	options options
	files   channel.Files
	log     *slog.Logger
	// ownMessages says, by event id, whether the bot wrote a message.
	ownMessages web.Cache[string, bool]
}

func open(account channel.Account) (channel.Adapter, error) {
	o := options{AutoJoin: true}
	if err := account.Options.Decode(&o); err != nil {
		return nil, err
	}
	base, err := web.BaseURL("base_url", o.BaseURL)
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(o.Token)
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("token: want the access token of the bot's Matrix user")
	}
	return &adapter{client: &client{Connections: web.NewConnections(), base: base, token: token}, options: o, files: account.Files, log: account.Log}, nil
}

// Profile claims no idempotency. A transaction id does stop a repeat, but for
// how long is up to the server, and Dendrite forgets them when it restarts. So
// an unknown send is looked for in the room before it is made again.
func (a *adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{
			schemas.CanReplyTo, schemas.CanThread, schemas.CanMedia, schemas.CanSilent,
			schemas.CanType, schemas.CanEdit, schemas.CanDelete, schemas.CanReconcile, schemas.CanReact, schemas.CanMention,
		},
		Markup:      markup.Matrix,
		MaxLength:   16000,
		Rate:        10,
		Concurrency: 8,
	}
}

func (a *adapter) Check(ctx context.Context) error {
	_, err := a.whoAmI(ctx)
	return err
}

func (a *adapter) Probe(ctx context.Context) error { return a.Check(ctx) }
