package config

import (
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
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
	SenderBudget      Budget        `yaml:"sender_budget"`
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

// Budget bounds the tokens that one sender's runs may use in a span of time. It is off while Tokens is 0.
type Budget struct {
	Tokens int64         `yaml:"tokens"`
	Per    time.Duration `yaml:"per"`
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
	if p.Streams && !d.written["streaming"] && d.Can(schemas.CanEdit) {
		d.Streaming = StreamPreview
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
