// Package config reads and checks chatweir's configuration. A loaded Config is
// complete, with defaults and inheritance applied, and is never changed.
package config

import (
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// Config is the whole configuration.
type Config struct {
	// Path is the file that it came from, or empty.
	Path string `yaml:"-"`

	DataDir      string            `yaml:"data_dir"`
	Namespace    string            `yaml:"namespace"`
	Partitions   int               `yaml:"partitions"`
	DrainTimeout time.Duration     `yaml:"drain_timeout"`
	NATS         NATS              `yaml:"nats"`
	HTTP         HTTP              `yaml:"http"`
	Tracing      Tracing           `yaml:"tracing"`
	Limits       Limits            `yaml:"limits"`
	Retention    Retention         `yaml:"retention"`
	Agents       map[string]*Agent `yaml:"agents"`
	DefaultAgent string            `yaml:"default_agent"`
	Bindings     []Binding         `yaml:"bindings"`
	Session      Session           `yaml:"session"`
	// Channels holds the accounts by channel and name. Named ones have inherited from AnyAccount.
	Channels map[string]map[string]*Account `yaml:"channels"`
}

// AnyAccount stands for every account of a channel that has no entry of its own.
const AnyAccount = "*"

// Account returns the settings of an account, or nil if it is unknown.
func (c *Config) Account(channel, name string) *Account {
	if account := c.Channels[channel][name]; account != nil {
		return account
	}
	return c.Channels[channel][AnyAccount]
}

// NATS is the embedded server, or the way to an outside one.
type NATS struct {
	Listen   string `yaml:"listen"`
	URL      string `yaml:"url"`
	Creds    string `yaml:"creds"`
	TLS      TLS    `yaml:"tls"`
	Replicas int    `yaml:"replicas"`
	Users    []User `yaml:"users"`
	// Monitor lists the monitoring URLs of outside servers, which show whether they sync every write.
	Monitor []string `yaml:"monitor"`
	Sync    Sync     `yaml:"sync"`
}

// Sync is how chatweir comes to know that an outside server syncs every write.
type Sync string

// The ways to know it.
const (
	// SyncVerified asks the servers' monitoring URLs.
	SyncVerified Sync = "verified"
	// SyncAssumed takes the operator's word, for a host that has no such endpoint.
	SyncAssumed Sync = "assumed"
)

// TLS names PEM files: a listener's own certificate, or a client's and the authority that it trusts.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	CA   string `yaml:"ca"`
}

// User is a login to the embedded server.
type User struct {
	Name     string `yaml:"name"`
	Password string `yaml:"password"`
	Role     Role   `yaml:"role"`
	// Accounts, as channel.account or channel.*, are those of a connector or a sender.
	Accounts []string `yaml:"accounts"`
	// Agents are those of an agent.
	Agents []string `yaml:"agents"`
}

// Role is what a user may reach.
type Role string

// The roles.
const (
	RoleOperator  Role = "operator"
	RoleConnector Role = "connector"
	RoleAgent     Role = "agent"
	RoleHook      Role = "hook"
	RoleSender    Role = "sender"
	RoleDashboard Role = "dashboard"
)

// HTTP is the listener for health checks, metrics and the console.
type HTTP struct {
	Listen string `yaml:"listen"`
	// URL is how agents reach Listen. It is empty when that address itself will do.
	URL    string `yaml:"url"`
	TLS    TLS    `yaml:"tls"`
	Tokens Tokens `yaml:"tokens"`
	// Hosts are the names, beyond loopback, that the console may be reached by.
	Hosts []string `yaml:"hosts"`
}

// Tokens open the console and its API.
type Tokens struct {
	Operator string `yaml:"operator"`
	ReadOnly string `yaml:"read_only"`
	// People holds a token by a support person's name. It may read and answer sessions, and nothing else.
	People map[string]string `yaml:"people"`
}

// IsZero reports whether no token is set.
func (t Tokens) IsZero() bool { return t.Operator == "" && t.ReadOnly == "" && len(t.People) == 0 }

// Tracing exports OpenTelemetry spans. It is off without an endpoint.
type Tracing struct {
	Endpoint string `yaml:"endpoint"`
	// Sample is the share of the events with no trace context of their own that get one.
	Sample float64 `yaml:"sample"`
}

// Bytes is a size, written as 10GiB or 500MB.
type Bytes int64

// Limits are the budgets of disk and memory.
type Limits struct {
	Disk   Bytes `yaml:"disk"`
	Events Bytes `yaml:"events"`
	// Cache is the memory for blocks of the state, which all partitions share.
	Cache Bytes `yaml:"cache"`
	// Media is the budget for all stored files, and File the size of the largest one.
	Media Bytes `yaml:"media"`
	File  Bytes `yaml:"file"`
}

// Retention is how long finished things are kept.
type Retention struct {
	Dedupe   time.Duration `yaml:"dedupe"`
	Settled  time.Duration `yaml:"settled"`
	Traces   time.Duration `yaml:"traces"`
	Sessions time.Duration `yaml:"sessions"`
	Media    time.Duration `yaml:"media"`
}

// Agent is the settings of one agent.
type Agent struct {
	Type    string        `yaml:"type"`
	Timeout time.Duration `yaml:"timeout"`
	// RetryFor is how long after a run's first passing error it is still tried again.
	RetryFor time.Duration `yaml:"retry_for"`
	// Attempts, above 0, also caps the tries.
	Attempts    int `yaml:"attempts"`
	Concurrency int `yaml:"concurrency"`
	// Transcript is nil when the agent's type decides.
	Transcript *int            `yaml:"transcript"`
	Busy       Busy            `yaml:"busy"`
	Options    channel.Options `yaml:"-"`
}

// Busy is what happens to a message that arrives while its session runs.
type Busy string

// The ways to treat a busy session.
const (
	BusyQueue     Busy = "queue"
	BusyMerge     Busy = "merge"
	BusyInterrupt Busy = "interrupt"
)

// Binding routes matching events to an agent.
type Binding struct {
	Agent     string   `yaml:"agent"`
	Observers []string `yaml:"observers"`
	Match     Match    `yaml:"match"`
}

// Match is what a binding requires. Channel, Account and Peer.Kind are in lower case.
type Match struct {
	Channel string   `yaml:"channel"`
	Account string   `yaml:"account"`
	Peer    *Peer    `yaml:"peer"`
	Space   string   `yaml:"space"`
	Roles   []string `yaml:"roles"`
}

// Peer is the peer that a binding requires. ID may be "*".
type Peer struct {
	Kind schemas.ConversationKind `yaml:"kind"`
	ID   string                   `yaml:"id"`
}

// Session says which conversations share a session.
type Session struct {
	Scope         Scope               `yaml:"scope"`
	IdentityLinks map[string][]string `yaml:"identity_links"`
	// Keep is how many of its last messages each session keeps.
	Keep int `yaml:"keep"`
}

// Scope is how widely a direct session is shared.
type Scope string

// The session scopes.
const (
	ScopeMain                  Scope = "main"
	ScopePerPeer               Scope = "per-peer"
	ScopePerChannelPeer        Scope = "per-channel-peer"
	ScopePerAccountChannelPeer Scope = "per-account-channel-peer"
)

// Names that need no registration.
const (
	// OverNATS is the connector, and the agent type, that another process serves.
	OverNATS = "nats"
	// NativeFormat is the format of raw events that are already [schemas.Event].
	NativeFormat = "chatweir"
)

// Account is the settings of one account.
type Account struct {
	Connector string `yaml:"connector"`
	// Format is empty when the connector decides.
	Format            string        `yaml:"format"`
	DM                DM            `yaml:"dm"`
	Groups            Groups        `yaml:"groups"`
	Commands          Commands      `yaml:"commands"`
	AllowBots         bool          `yaml:"allow_bots"`
	SenderRate        int           `yaml:"sender_rate"`
	ObserveOnly       bool          `yaml:"observe_only"`
	TrustRoutes       bool          `yaml:"trust_routes"`
	ContextVisibility Visibility    `yaml:"context_visibility"`
	Debounce          time.Duration `yaml:"debounce"`
	MaxAge            time.Duration `yaml:"max_age"`
	ErrorReply        string        `yaml:"error_reply"`
	DelayReply        DelayReply    `yaml:"delay_reply"`
	LimitReply        string        `yaml:"limit_reply"`
	Edits             Edits         `yaml:"edits"`
	// RunOn lists the kinds of event that start a run beside those that always do.
	RunOn    []Trigger       `yaml:"run_on"`
	Hooks    []schemas.Hook  `yaml:"hooks"`
	Delivery Delivery        `yaml:"delivery"`
	Options  channel.Options `yaml:"-"`
}

// DelayReply is a text that is sent once when an answer is After late.
type DelayReply struct {
	After time.Duration `yaml:"after"`
	Text  string        `yaml:"text"`
}

// Edits is what a changed message does.
type Edits string

// The ways to treat an edit.
const (
	// EditsRerun changes the conversation's entry and starts a run.
	EditsRerun Edits = "rerun"
	// EditsUpdate changes the entry and starts no run.
	EditsUpdate Edits = "update"
	EditsIgnore Edits = "ignore"
)

// Trigger is a kind of event that an account may let start a run.
type Trigger string

// OnReaction makes a reaction to the bot's message start a run.
const OnReaction Trigger = "reaction"

// Policy is who may write.
type Policy string

// The policies. Pairing is for direct messages only.
const (
	Pairing   Policy = "pairing"
	Allowlist Policy = "allowlist"
	Open      Policy = "open"
	Disabled  Policy = "disabled"
)

// List is a list of trimmed ids.
type List []string

// Has reports whether the list names id, or everyone.
func (l List) Has(id string) bool { return slices.Contains(l, id) || slices.Contains(l, "*") }

// DM is the policy for direct messages.
type DM struct {
	Policy    Policy `yaml:"policy"`
	AllowFrom List   `yaml:"allow_from"`
}

// Groups is the policy for groups and channels.
type Groups struct {
	Policy         Policy              `yaml:"policy"`
	Allow          List                `yaml:"allow"`
	AllowFrom      List                `yaml:"allow_from"`
	RequireMention bool                `yaml:"require_mention"`
	History        int                 `yaml:"history"`
	Overrides      map[string]Override `yaml:"overrides"`
}

// Override changes the policy for one group. A nil field changes nothing.
type Override struct {
	RequireMention *bool `yaml:"require_mention"`
	AllowFrom      List  `yaml:"allow_from"`
	ObserveOnly    *bool `yaml:"observe_only"`
}

// Commands is the policy for commands.
type Commands struct {
	AllowFrom List   `yaml:"allow_from"`
	Ack       string `yaml:"ack"`
}

// Visibility is which quoted, forwarded and earlier messages an agent may see.
type Visibility string

// The modes of context visibility.
const (
	VisibleAll            Visibility = "all"
	VisibleAllowlist      Visibility = "allowlist"
	VisibleAllowlistQuote Visibility = "allowlist_quote"
)

// Delivery is how an account's replies are sent.
type Delivery struct {
	Enabled       bool                 `yaml:"enabled"`
	DenyTo        List                 `yaml:"deny_to"`
	Capabilities  []schemas.Capability `yaml:"capabilities"`
	IdempotentFor time.Duration        `yaml:"idempotent_for"`
	OnUnknown     OnUnknown            `yaml:"on_unknown"`
	Markup        markup.Dialect       `yaml:"markup"`
	MaxLength     int                  `yaml:"max_length"`
	Streaming     Streaming            `yaml:"streaming"`
	Timeout       time.Duration        `yaml:"timeout"`
	Backoff       []time.Duration      `yaml:"backoff"`
	ExpireAfter   time.Duration        `yaml:"expire_after"`
	Concurrency   int                  `yaml:"concurrency"`
	Rate          float64              `yaml:"rate"`
	// LaneRate is in sends a second to one destination; 0 is unlimited.
	LaneRate float64 `yaml:"lane_rate"`

	// written holds the keys above that the user set, which a profile leaves alone.
	written map[string]bool
}

// Can reports whether the connector has a capability.
func (d *Delivery) Can(c schemas.Capability) bool { return slices.Contains(d.Capabilities, c) }

// WithProfile returns d with an adapter's own values in place of the defaults.
func (d Delivery) WithProfile(p channel.Profile) Delivery {
	if p.Capabilities != nil && !d.written["capabilities"] {
		d.Capabilities = p.Capabilities
	}
	fill(&d.IdempotentFor, p.IdempotentFor, d.written["idempotent_for"])
	fill(&d.Markup, p.Markup, d.written["markup"])
	fill(&d.MaxLength, p.MaxLength, d.written["max_length"])
	fill(&d.Rate, p.Rate, d.written["rate"])
	fill(&d.LaneRate, p.LaneRate, d.written["lane_rate"])
	fill(&d.Concurrency, p.Concurrency, d.written["concurrency"])
	return d
}

func fill[T comparable](field *T, value T, written bool) {
	var zero T
	if value != zero && !written {
		*field = value
	}
}

// OnUnknown is what happens to an unknown attempt that nothing can settle.
type OnUnknown string

// The ways to treat an unknown attempt.
const (
	Park   OnUnknown = "park"
	Resend OnUnknown = "resend"
)

// Streaming is how a reply is shown while the agent writes it.
type Streaming string

// The streaming modes.
const (
	StreamOff     Streaming = "off"
	StreamBlocks  Streaming = "blocks"
	StreamPreview Streaming = "preview"
)
