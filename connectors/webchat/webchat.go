// Package webchat puts a chat on a web site: a widget that one script tag adds, and a full page.
//
// The platform is ours, so the connector also keeps what each visitor sees, as entries in the account's
// [channel.ChatLog]. A visitor's message is accepted like any other event, and enters that log once the
// pipeline has it. A reply is sent by appending it. Every entry has an id that a repeat shares, and readers
// take the first. So any step may be repeated, and none leaves a doubt.
//
// Browsers read the log by position, from any node. A socket only tells them when to read.
package webchat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// Connector returns the connector webchat.
func Connector() channel.Connector {
	return channel.Connector{Name: "webchat", Open: open, Starter: channel.Starter{
		Note:   "a chat for your web site, on the public port",
		Keys:   "title: Chat with us\norigins: [] # the sites that may embed it, such as https://example.com",
		Public: true,
	}}
}

const (
	// maxTextUnits is the length of one message, in either direction, in UTF-16 units.
	maxTextUnits = 16_000
	// maxFiles is how many files a visitor's message may have.
	maxFiles = 10
	// minSecretBytes is the least that HS256 allows.
	minSecretBytes = 32
)

type options struct {
	Origins        []string          `yaml:"origins"`
	Title          string            `yaml:"title"`
	Color          string            `yaml:"color"`
	Language       string            `yaml:"language"`
	Words          map[string]string `yaml:"words"`
	IdentitySecret string            `yaml:"identity_secret"`
	Anonymous      bool              `yaml:"anonymous"`
	PerMinute      rates             `yaml:"per_minute"`
	MediaDir       string            `yaml:"media_dir"`
}

// defaultWords holds all that the widget says. The option `words` replaces any of them.
var defaultWords = map[string]string{
	"greeting": "Hello! How can we help?", "placeholder": "Write a message", "send": "Send",
	"open": "Open the chat", "close": "Close the chat", "attach": "Attach a file", "remove": "Remove", "download": "Download",
	"you": "You", "typing": "Typing", "unread": "unread", "latest": "Go to the latest message",
	"sending": "Sending", "sent": "Sent", "waiting": "Waiting for a connection", "not_sent": "Not sent", "retry": "Try again",
	"uploading": "Uploading", "too_large": "This file is too large.", "too_long": "This message is too long.",
	"upload_failed": "This file could not be sent.", "file_gone": "This file is no longer available.",
	"offline": "No connection. Your messages will be sent when it is back.", "slow_down": "That was a lot at once. Please wait a moment.",
	"signed_out": "Please sign in, or reload the page, to chat with us.",
}

type adapter struct {
	options
	files channel.Files
	log   *slog.Logger
	// origins matches the origins that may embed the widget. It is nil if there are none.
	origins *regexp.Regexp
	// site is set by Mount.
	site atomic.Pointer[site]
}

func open(account channel.Account) (channel.Adapter, error) {
	a := &adapter{files: account.Files, log: account.Log, options: options{
		Title: "Chat", Color: "#0b7285", Anonymous: true, PerMinute: rates{NewVisitors: 30, Messages: 30, Uploads: 10},
	}}
	if err := account.Options.Decode(&a.options); err != nil {
		return nil, err
	}
	a.Color, a.Language, a.IdentitySecret = strings.TrimSpace(a.Color), strings.TrimSpace(a.Language), strings.TrimSpace(a.IdentitySecret)
	switch {
	case !regexp.MustCompile(`^#([[:xdigit:]]{3}){1,2}$`).MatchString(a.Color):
		return nil, errors.New(`color: want one such as "#0b7285", in quotes`)
	case !regexp.MustCompile(`^([a-zA-Z]{2,3}(-[a-zA-Z0-9]{2,8})*)?$`).MatchString(a.Language):
		return nil, errors.New("language: want a tag such as en, pt-BR or ar")
	case a.IdentitySecret != "" && len(a.IdentitySecret) < minSecretBytes:
		return nil, fmt.Errorf("identity_secret: want at least %d characters; `openssl rand -hex 24` makes one", minSecretBytes)
	case a.IdentitySecret == "" && !a.Anonymous:
		return nil, errors.New("anonymous: false needs an identity_secret, or nobody could write")
	case min(a.PerMinute.NewVisitors, a.PerMinute.Messages, a.PerMinute.Uploads) < 0:
		return nil, errors.New("per_minute: want a number, or 0 for no limit")
	}
	words := maps.Clone(defaultWords)
	for _, name := range slices.Sorted(maps.Keys(a.Words)) {
		if _, known := words[name]; !known {
			return nil, fmt.Errorf("words: there is no %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(words)), ", "))
		}
		words[name] = a.Words[name]
	}
	a.Words = words
	return a, a.readOrigins()
}

var originForm = regexp.MustCompile(`^(https?)://((?:\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5}|:\*)?$`)

// readOrigins brings the origins into the form that browsers send, and makes one pattern of them, which the widget shares.
func (a *adapter) readOrigins() error {
	var patterns []string
	for i, given := range a.Origins {
		origin := strings.TrimRight(strings.ToLower(strings.TrimSpace(given)), "/")
		if origin == "*" {
			a.Origins[i], patterns = origin, append(patterns, ".*")
			continue
		}
		if !strings.Contains(origin, "://") {
			origin = "https://" + origin
		}
		parts := originForm.FindStringSubmatch(origin)
		if parts == nil {
			return fmt.Errorf("origins: %q is not an origin; want one such as https://example.com or https://*.example.com, with no path", given)
		}
		origin = strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[parts[1]])
		pattern := strings.NewReplacer(`\*\.`, `[a-z0-9.-]+\.`, `:\*`, `(:\d+)?`).Replace(regexp.QuoteMeta(origin))
		a.Origins[i], patterns = origin, append(patterns, pattern)
	}
	if len(patterns) > 0 {
		a.origins = regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$")
	}
	return nil
}

// Profile implements [channel.Profiler].
func (*adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{
			schemas.CanMedia, schemas.CanType, schemas.CanEdit, schemas.CanDelete, schemas.CanReconcile, schemas.CanButtons, schemas.CanReact,
		},
		IdempotentFor: 24 * time.Hour, Markup: markup.Markdown, MaxLength: maxTextUnits, Streams: true,
	}
}

var errNotMounted = errors.New("web chat is not on the public port; its account needs a name of its own in the config, not *")

// Check implements [channel.Checker]: it reads the chat log.
func (a *adapter) Check(ctx context.Context) error {
	site := a.site.Load()
	if site == nil {
		return nil // doctor is looking at a config, with no service
	}
	_, err := site.hasHistory(ctx, "nobody")
	return err
}
