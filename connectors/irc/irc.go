// Package irc connects chatweir to an IRC network.
//
// One connection serves both directions, so nothing can be sent while Receive
// is not running. IRC has no idempotency key: a line whose answer is lost
// stays unknown.
package irc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// Connector returns the connector "irc".
func Connector() channel.Connector {
	return channel.Connector{Name: "irc", Open: open, Format: openFormat, Starter: channel.Starter{
		Keys: "server: irc.example.org:6697 # change this to your network\n" +
			"nick: weir\n" +
			"sasl_password: ${IRC_PASSWORD} # leave it out if the nick has no account\n" +
			`channels: [] # those to join, such as "#ops"`,
		Groups: "channels",
	}}
}

type options struct {
	Server       string   `yaml:"server"`
	TLS          *bool    `yaml:"tls"`
	Nick         string   `yaml:"nick"`
	Username     string   `yaml:"username"`
	Realname     string   `yaml:"realname"`
	Password     string   `yaml:"password"`
	SASLUser     string   `yaml:"sasl_user"`
	SASLPassword string   `yaml:"sasl_password"`
	Channels     []string `yaml:"channels"`
}

type adapter struct {
	ingester
	options options
	address string
	secure  bool
	log     *slog.Logger

	// live is Receive's connection, from when its channels are joined.
	live atomic.Pointer[conn]
}

func open(account channel.Account) (channel.Adapter, error) {
	var o options
	if err := account.Options.Decode(&o); err != nil {
		return nil, err
	}
	o.Nick = strings.TrimSpace(o.Nick)
	o.Username, o.SASLUser, o.Realname = cmp.Or(o.Username, "chatweir"), cmp.Or(o.SASLUser, o.Nick), cmp.Or(o.Realname, o.Nick)
	a := &adapter{ingester: ingester{nick: o.Nick}, options: o, log: account.Log}
	var err error
	if a.address, a.secure, err = parseServer(o.Server, o.TLS); err != nil {
		return nil, err
	}
	return a, o.check()
}

// parseServer reads host, host:port, or either after irc:// or ircs://.
func parseServer(server string, tls *bool) (address string, secure bool, err error) {
	address, secure = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(server)), "/"), true
	if rest, ok := strings.CutPrefix(address, "irc://"); ok {
		address, secure = rest, false
	}
	address = strings.TrimPrefix(address, "ircs://")
	if tls != nil {
		secure = *tls
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), "6667"
		if secure {
			port = "6697"
		}
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.ContainsAny(host, "/@ ") {
		return "", false, errors.New("server: want the IRC server's address, such as irc.example.org:6697")
	}
	return net.JoinHostPort(host, port), secure, nil
}

func (o options) check() error {
	if !isName(o.Nick) || strings.ContainsAny(o.Nick, "!@#&*?.") {
		return errors.New("nick: want the bot's nickname, one word without any of ! @ # & * ? . ,")
	}
	if !isName(o.Username) || strings.Contains(o.Username, "@") {
		return errors.New("username: want one word")
	}
	if strings.ContainsAny(o.Realname+o.Password+o.SASLUser+o.SASLPassword, "\r\n\x00") {
		return errors.New("realname, password, sasl_user and sasl_password must each be one line")
	}
	for i, entry := range o.Channels {
		words := strings.Fields(entry)
		if len(words) == 0 || len(words) > 2 || !isName(words[0]) || !strings.Contains("#&+!", words[0][:1]) || !isName(words[len(words)-1]) {
			return fmt.Errorf(`channels: entry %d: want "#name" or "#name key", in quotes`, i+1)
		}
	}
	return nil
}

// isName reports whether s can stand in a command as exactly one nick or channel.
func isName(s string) bool {
	return s != "" && len(s) <= 200 && s[0] != ':' && s[0] != '$' &&
		!strings.ContainsFunc(s, func(r rune) bool { return r == ' ' || r == ',' || unicode.IsControl(r) })
}

func (a *adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{schemas.CanReplyTo, schemas.CanMedia, schemas.CanType, schemas.CanMention},
		Markup:       markup.IRC,
		MaxLength:    380,
		// Servers have no way to say "slow down": they delay, then disconnect.
		Rate:        0.5,
		Concurrency: 1,
	}
}

var errOffline = fmt.Errorf("not connected to the IRC server: %w", channel.ErrAbsent)

func (a *adapter) Ping(context.Context) error {
	if c := a.live.Load(); c == nil || c.ctx.Err() != nil {
		return errOffline
	}
	return nil
}

// Probe asks the server itself, since a link that has gone silent still counts as connected.
func (a *adapter) Probe(ctx context.Context) error {
	c := a.live.Load()
	if c == nil {
		return errOffline
	}
	_, _, err := c.do(ctx, command("PING", "probe"))
	return err
}

// Check logs in and leaves again. It joins no channel, so nobody sees it.
func (a *adapter) Check(ctx context.Context) error {
	if a.Ping(ctx) == nil {
		return nil
	}
	c, err := a.connect(ctx)
	if err == nil {
		c.quit()
	}
	return err
}
