// Package policy holds the rules that say who may start a run. They read an
// account's settings and an event, and no state.
package policy

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// Refusal is why an event is dropped, and what would change that. The zero value admits.
type Refusal struct{ Reason, Hint string }

// Sender is the first gate: whether this sender may write in this conversation.
// The reason pairing_required means that only an approval would admit them; it has no hint.
func Sender(a *config.Account, e *schemas.Event) Refusal {
	switch {
	case e.Sender.IsBot && !a.AllowBots:
		return Refusal{schemas.ReasonBot, "Set allow_bots: true on the account to answer other bots."}
	case e.Conversation.Kind == schemas.Direct:
		return direct(&a.DM, e.Sender.ID, access(e))
	}
	return Group(a, e)
}

func access(e *schemas.Event) schemas.Access {
	if e.Access == nil {
		return schemas.Access{}
	}
	return *e.Access
}

func byConnector(reason, field string) Refusal {
	return Refusal{reason, "The connector refused this through access." + field + ", so change the connector's own matching."}
}

func direct(dm *config.DM, sender string, verdict schemas.Access) Refusal {
	switch {
	case dm.Policy == config.Disabled:
		return Refusal{schemas.ReasonDMDenied, "Set dm.policy to pairing, allowlist or open on the account."}
	case verdict.DM == schemas.DMDeny:
		return byConnector(schemas.ReasonDMDenied, "dm")
	case verdict.DM == schemas.DMAllow:
		return Refusal{}
	case verdict.DM == schemas.DMPair:
	case verdict.SenderAllowed != nil && *verdict.SenderAllowed:
		return Refusal{}
	case verdict.SenderAllowed != nil:
		if dm.Policy != config.Pairing {
			return byConnector(schemas.ReasonDMDenied, "sender_allowed")
		}
	case dm.Policy == config.Open || dm.AllowFrom.Has(sender):
		return Refusal{}
	case dm.Policy == config.Allowlist && sender != "":
		return Refusal{schemas.ReasonDMDenied, "Add " + sender + " to dm.allow_from on the account."}
	}
	if sender == "" {
		return Refusal{schemas.ReasonDMDenied, "The event has no sender to admit, so have the connector set sender.id or access.dm."}
	}
	return Refusal{Reason: schemas.ReasonPairingRequired}
}

// Group judges an event of a group or channel by the lists.
func Group(a *config.Account, e *schemas.Event) Refusal {
	g, c, verdict := &a.Groups, &e.Conversation, access(e)
	senders, sendersKey := g.AllowFrom, "groups.allow_from"
	restricted := len(senders) > 0
	if id, own := override(a, c, func(o config.Override) bool { return o.AllowFrom != nil }); id != "" {
		senders, sendersKey, restricted = own.AllowFrom, overrideKey(id, "allow_from"), true
	}

	switch {
	case g.Policy == config.Disabled:
		return Refusal{schemas.ReasonGroupDenied, "Set groups.policy to allowlist or open on the account."}
	case verdict.GroupAllowed != nil:
		if !*verdict.GroupAllowed {
			return byConnector(schemas.ReasonGroupDenied, "group_allowed")
		}
	case g.Policy == config.Open, slices.ContainsFunc(namesOf(c), g.Allow.Has):
	case len(g.Allow) > 0 || !restricted:
		return Refusal{schemas.ReasonGroupDenied, "Add " + c.ID + " to groups.allow on the account, or set groups.policy: open."}
	}

	switch {
	case verdict.SenderAllowed != nil:
		if !*verdict.SenderAllowed {
			return byConnector(schemas.ReasonSenderDenied, "sender_allowed")
		}
	case restricted && !senders.Has(e.Sender.ID):
		return Refusal{schemas.ReasonSenderDenied, "Add " + cmp.Or(e.Sender.ID, `"*"`) + " to " + sendersKey + " on the account."}
	}
	return Refusal{}
}

// namesOf returns the ids under which the config may name a group, the most exact first.
func namesOf(c *schemas.Conversation) []string {
	return slices.DeleteFunc([]string{c.ID, c.FormerID, c.ParentID}, func(id string) bool { return id == "" })
}

// override returns the most exact of a group's overrides that states something, and its id, or "".
func override(a *config.Account, c *schemas.Conversation, states func(config.Override) bool) (string, config.Override) {
	if c.Kind != schemas.Direct && len(a.Groups.Overrides) > 0 {
		for _, id := range namesOf(c) {
			if own := a.Groups.Overrides[id]; states(own) {
				return id, own
			}
		}
	}
	return "", config.Override{}
}

func overrideKey(id, key string) string { return "groups.overrides." + id + "." + key }

// RequiresMention reports whether the bot answers in a conversation only when it is addressed.
func RequiresMention(a *config.Account, c *schemas.Conversation) bool {
	required, _ := mentionRule(a, c)
	return required
}

// mentionRule also returns the key of the config that decides.
func mentionRule(a *config.Account, c *schemas.Conversation) (required bool, key string) {
	if id, own := override(a, c, func(o config.Override) bool { return o.RequireMention != nil }); id != "" {
		return *own.RequireMention, overrideKey(id, "require_mention")
	}
	return c.Kind != schemas.Direct && a.Groups.RequireMention, "groups.require_mention"
}

// ObservesOnly reports whether nothing may become visible in a conversation.
func ObservesOnly(a *config.Account, c *schemas.Conversation) bool { return ObservingKey(a, c) != "" }

// ObservingKey returns the key of the config that lets nothing become visible in a conversation, or "".
func ObservingKey(a *config.Account, c *schemas.Conversation) string {
	id, own := override(a, c, func(o config.Override) bool { return o.ObserveOnly != nil })
	switch {
	case id != "" && *own.ObserveOnly:
		return overrideKey(id, "observe_only")
	case id == "" && a.ObserveOnly:
		return "observe_only"
	}
	return ""
}

// Admits reports whether the lists admit another sender than an event's own in its conversation.
// It is what context_visibility goes by for a message that a connector could not judge itself.
func Admits(a *config.Account, e *schemas.Event, other *schemas.Sender) bool {
	if other.IsSelf || (other.ID != "" && other.ID == e.Sender.ID) {
		return true
	}
	theirs := schemas.Event{Conversation: e.Conversation, Sender: schemas.Sender{ID: other.ID}}
	return other.ID != "" && Sender(a, &theirs).Reason == ""
}

// Mentioned reports whether an event addresses the bot, by name or implicitly.
func Mentioned(e *schemas.Event) bool { return e.Mentions.Mentioned || e.Mentions.Implicit }

// IsCommand reports whether an event is a command, chatweir's own or any other.
func IsCommand(e *schemas.Event) bool {
	return e.Kind == schemas.KindCommand || channel.IsCommand(cmp.Or(e.TextForCommands, e.Text))
}

// Address is how an admitted sender's event addresses the bot.
type Address struct {
	Mentioned, CommandAuthorized bool
	// Command is set for one that chatweir carries out itself.
	Command record.Command
}

// Message is the gates after [Sender]: the command's, then the mention's.
func Message(a *config.Account, e *schemas.Event) (Address, Refusal) {
	address := Address{Mentioned: Mentioned(e)}
	required, requiredBy := mentionRule(a, &e.Conversation)
	if IsCommand(e) {
		verb, target := commandWord(cmp.Or(e.TextForCommands, e.Text))
		// A connector takes its own bot's name out of "/verb@bot". One that is left is ours only if the event says so.
		forOther := target != "" && !e.Mentions.Mentioned
		address.CommandAuthorized = mayCommand(a, e)
		if own := record.Command(verb); !forOther && (own == record.CommandNew || own == record.CommandReset || own == record.CommandStop) {
			// Anyone may stop a run that they started. Only dispatch knows whose run it is.
			if !address.CommandAuthorized && (own != record.CommandStop || e.Conversation.Kind == schemas.Direct || access(e).CommandAuthorized != nil) {
				return address, commandDenied(e)
			}
			address.Command = own
		}
		address.Mentioned = address.Mentioned || (required && (address.CommandAuthorized || address.Command != "") && !forOther && !e.Mentions.Any)
	}
	if canDetect := e.Mentions.CanDetect == nil || *e.Mentions.CanDetect; required && canDetect && !address.Mentioned {
		return address, Refusal{schemas.ReasonMissingMention, "Mention the bot, or set " + requiredBy + ": false on the account."}
	}
	return address, Refusal{}
}

func commandWord(text string) (verb, target string) {
	word := strings.TrimSpace(text)
	if end := strings.IndexFunc(word, unicode.IsSpace); end >= 0 {
		word = word[:end]
	}
	verb, target, _ = strings.Cut(strings.TrimPrefix(word, "/"), "@")
	return strings.ToLower(verb), target
}

func mayCommand(a *config.Account, e *schemas.Event) bool {
	if verdict := access(e).CommandAuthorized; verdict != nil {
		return *verdict
	}
	if len(a.Commands.AllowFrom) > 0 {
		return a.Commands.AllowFrom.Has(e.Sender.ID)
	}
	return e.Conversation.Kind == schemas.Direct
}

func commandDenied(e *schemas.Event) Refusal {
	if access(e).CommandAuthorized != nil {
		return byConnector(schemas.ReasonCommandDenied, "command_authorized")
	}
	return Refusal{schemas.ReasonCommandDenied, "Add " + e.Sender.ID + " to commands.allow_from on the account."}
}
