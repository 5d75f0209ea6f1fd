package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/schemas"
)

const (
	chatChannel = "chat"
	// The account plain has an adapter that only delivers. That of the account rich has every inbound callback too.
	plainAccount, richAccount = "plain", "rich"
	mainAgent, observerAgent  = "main", "observer"
	// watchedGroup is observe_only.
	watchedGroup = "watched"
	errorReply   = "sorry"
)

// settings is what varies of a config. Both accounts share it.
type settings struct {
	// These are facts about the platform, which no reload changes.
	capabilities  []schemas.Capability
	idempotentFor time.Duration

	observed             bool
	busy                 config.Busy
	attempts             int
	transcript           int
	debounce             time.Duration
	dm                   config.Policy
	errorReply           string
	hooks                []schemas.Hook
	streaming            config.Streaming
	resend, disabled     bool
	maxLength            int
	concurrency, rate    int
	timeout, expireAfter time.Duration
	backoff, removed     string
}

func (w *world) settings() settings { return w.configs[len(w.configs)-1] }

// ever reports whether something was true of any config so far.
func (w *world) ever(is func(settings) bool) bool { return slices.ContainsFunc(w.configs, is) }

func (w *world) alwaysHooks(hook schemas.Hook) bool {
	return !w.ever(func(s settings) bool { return !slices.Contains(s.hooks, hook) })
}

func subset[T any](w *world, p float64, all ...T) []T {
	return slices.DeleteFunc(all, func(T) bool { return !w.chance(p) })
}

func (w *world) newSettings() settings {
	s := w.policies()
	s.capabilities = slices.Concat(
		subset(w, 0.85, schemas.CanReplyTo, schemas.CanThread, schemas.CanMedia, schemas.CanEdit, schemas.CanDelete),
		subset(w, 0.4, schemas.CanType, schemas.CanReconcile), subset(w, 0.6, schemas.CanButtons))
	s.idempotentFor = pick(w, 0, 0, 5*time.Second, time.Hour) // never less than the time-out
	return s
}

func (w *world) policies() settings {
	return settings{
		observed: w.chance(0.3), busy: pick(w, config.BusyQueue, config.BusyQueue, config.BusyMerge, config.BusyInterrupt), transcript: pick(w, 0, 2), attempts: pick(w, 0, 2),
		debounce: pick(w, 0, 0, 300*time.Millisecond), dm: pick(w, config.Open, config.Open, config.Open, config.Pairing), errorReply: pick(w, "", errorReply, errorReply),
		hooks:     subset(w, pick(w, 0, 0, 0.6), schemas.HookReplyPayloadSending, schemas.HookMessageSending, schemas.HookMessageSent),
		streaming: pick(w, config.StreamOff, config.StreamBlocks, config.StreamPreview, config.StreamPreview), resend: w.chance(0.15),
		maxLength: pick(w, 32, 48, 4000), concurrency: pick(w, 1, 2, 64), rate: pick(w, 0, 0, 5),
		timeout: pick(w, time.Second, 5*time.Second), expireAfter: pick(w, 10*time.Second, 24*time.Hour, 24*time.Hour),
		backoff: pick(w, "[200ms]", "[100ms, 1s, 3s]"),
	}
}

// changedSettings returns the config of a reload.
func (w *world) changedSettings() settings {
	s := w.settings()
	switch w.random.IntN(4) {
	case 0:
		s.removed = pick(w, plainAccount, richAccount, "")
	case 1:
		s.disabled = !s.disabled
	default:
		before := s
		s = w.policies()
		s.capabilities, s.idempotentFor = before.capabilities, before.idempotentFor
		if w.chance(0.7) { // or little could be checked of hooks and doubles
			s.hooks, s.resend = before.hooks, before.resend
		}
	}
	return s
}

func list[T ~string](items []T) string { return strings.ReplaceAll(fmt.Sprint(items), " ", ", ") }

func (s settings) yaml() string {
	if s.streaming == config.StreamPreview && !slices.Contains(s.capabilities, schemas.CanEdit) {
		s.streaming = config.StreamBlocks
	}
	onUnknown, observers := config.Park, []string{}
	if s.resend {
		onUnknown = config.Resend
	}
	if s.observed {
		observers = append(observers, observerAgent)
	}
	return fmt.Sprintf(`agents:
  main: {type: sim, timeout: 3s, attempts: %d, concurrency: %d, busy: %s, transcript: %d}
  observer: {type: sim, timeout: 3s}
default_agent: main
bindings: [{agent: main, observers: %s, match: {channel: chat, account: "*"}}]
channels:
  chat:
    plain:
      connector: plain
      dm: {policy: %s, allow_from: [ann]}
      groups: {policy: open, overrides: {watched: {observe_only: true}}}
      commands: {allow_from: ["*"], ack: ok}
      debounce: %s
      error_reply: %q
      hooks: %s
      delivery: {enabled: %t, capabilities: %s, idempotent_for: %s, on_unknown: %s, streaming: %q,
        max_length: %d, concurrency: %d, rate: %d, timeout: %s, expire_after: %s, backoff: %s}
`, s.attempts, s.concurrency, s.busy, s.transcript, list(observers), s.dm, s.debounce, s.errorReply, list(s.hooks),
		!s.disabled, list(s.capabilities), s.idempotentFor, onUnknown, s.streaming, s.maxLength, s.concurrency, s.rate, s.timeout, s.expireAfter, s.backoff)
}

// load makes s the config of every node.
func (w *world) load(s settings) {
	text := s.yaml()
	w.say("config, with the account rich like plain, less the account %q:\n%s", s.removed, text)
	cfg, err := config.Parse("sim.yaml", []byte(text))
	if err != nil {
		panic(err)
	}
	accounts := cfg.Channels[chatChannel]
	accounts[richAccount] = new(*accounts[plainAccount])
	accounts[richAccount].Connector = richAccount
	delete(accounts, s.removed)

	loaded, err := roster.New(cfg, roster.Registry{
		Connectors: map[string]channel.Connector{
			plainAccount: channel.NewConnector(plainAccount, &connector{&w.platform, plainAccount}),
			richAccount:  channel.NewConnector(richAccount, &richConnector{connector{&w.platform, richAccount}}),
		},
		Agents: map[string]agents.Type{"sim": {Open: func(agents.Config) (agents.Agent, error) { return agent{w}, nil }}},
		Hooks:  w.hooks(), Files: &w.files, Log: quiet,
	}, w.live.Load())
	if err != nil {
		panic(err)
	}
	w.configs = append(w.configs, s)
	w.live.Store(loaded)
	w.pokeAll()
}
