// Package config reads and checks chatweir's configuration. A loaded Config is
// complete, with defaults and inheritance applied, and is never changed.
package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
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
	Ingress      Ingress           `yaml:"ingress"`
	Tracing      Tracing           `yaml:"tracing"`
	Limits       Limits            `yaml:"limits"`
	Retention    Retention         `yaml:"retention"`
	Agents       map[string]*Agent `yaml:"agents"`
	DefaultAgent string            `yaml:"default_agent"`
	Bindings     []Binding         `yaml:"bindings"`
	Session      Session           `yaml:"session"`
	// Channels holds the accounts by channel and name. Named ones have inherited from AnyAccount.
	Channels map[string]map[string]*Account `yaml:"channels"`

	// root is the config as it was written.
	root *node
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

// Entry is an account's settings with their place in the config. Name may be [AnyAccount].
type Entry struct {
	*Account
	Channel, Name string
}

// Address returns CHANNEL.ACCOUNT.
func (e Entry) Address() string { return e.Channel + "." + e.Name }

// Entries returns, in order, the accounts that have this channel and this name. An empty one stands for all.
func (c *Config) Entries(channel, name string) (entries []Entry) {
	for _, ofChannel := range slices.Sorted(maps.Keys(c.Channels)) {
		for _, ofName := range slices.Sorted(maps.Keys(c.Channels[ofChannel])) {
			if cmp.Or(channel, ofChannel) == ofChannel && cmp.Or(name, ofName) == ofName {
				entries = append(entries, Entry{c.Channels[ofChannel][ofName], ofChannel, ofName})
			}
		}
	}
	return entries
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
	// Senders holds, by a name of the user's choice, the tokens that may only send.
	Senders map[string]SenderToken `yaml:"senders"`
}

// IsZero reports whether no token is set.
func (t Tokens) IsZero() bool {
	return t.Operator == "" && t.ReadOnly == "" && len(t.People)+len(t.Senders) == 0
}

// SenderToken may send on its accounts, and do nothing else.
type SenderToken struct {
	Token string `yaml:"token"`
	// Accounts are written channel.account or channel.*.
	Accounts List `yaml:"accounts"`
}

// Covers reports whether the token may send on an account.
func (s SenderToken) Covers(channel, account string) bool {
	return slices.Contains(s.Accounts, channel+"."+account) || slices.Contains(s.Accounts, channel+"."+AnyAccount)
}

// Ingress is the public port, which platforms and visitors reach.
type Ingress struct {
	Listen string `yaml:"listen"`
	// URL is how the public reaches Listen. It is empty when that address itself will do.
	URL string `yaml:"url"`
	TLS TLS    `yaml:"tls"`
}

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
	// Raw is how long accepted events are kept after they are read, for whatif.
	Raw time.Duration `yaml:"raw"`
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
	Transcript *int `yaml:"transcript"`
	Busy       Busy `yaml:"busy"`
	// Fallback names the agent that takes the runs while this one is away, or when it fails for good.
	Fallback string `yaml:"fallback"`
	// Heartbeat, above 0, is the silence that ends an attempt of an agent that sends heartbeats.
	Heartbeat time.Duration   `yaml:"heartbeat"`
	Options   channel.Options `yaml:"-"`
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
