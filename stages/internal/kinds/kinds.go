// Package kinds is the one table of what each kind of event does. The stages
// ask it, and compare no event's kind themselves.
package kinds

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// Rules is what the stages do with one sort of event. The zero value ends it as not_a_message.
type Rules struct {
	// Kind selects the row, together with Has unless that is nil.
	Kind schemas.EventKind
	Has  func(*schemas.Event) bool
	// Missing, unless nil, returns the name of a field that the event needs and lacks.
	Missing func(*schemas.Event) string

	// StartsRun says whether the event goes to an agent, unless it has can_start_run of its own.
	StartsRun bool
	// NoRun is the reason with which it ends if it starts no run but changes the conversation.
	NoRun string
	// Merges lets it share a run with its sender's other messages.
	Merges bool
	// Identity, unless nil, marks an event that is about another message, whose id it may
	// share. It returns what tells two such events with one id apart.
	Identity func(*schemas.Event) string
	// About, unless nil, returns the id of that message. The event then belongs to the same thread.
	About func(*schemas.Event) string
	// Addressed means that it needs no mention.
	Addressed bool
	// FromPlatform means that no person wrote it, so no list, rate or age applies.
	FromPlatform bool

	// Note, unless nil, puts what later stages need into the record's facts.
	Note func(*schemas.Event, *record.Facts)
	// ForOutbox, unless nil, makes the event an update for the outbox, which ends it with the reason NoRun.
	ForOutbox func(*schemas.Event) *record.SessionUpdate
}

// table is searched from the top.
var table = []Rules{
	{Kind: schemas.KindMessage, Missing: missingSender, StartsRun: true, Merges: true},
	{Kind: schemas.KindCommand, Missing: missingSender, StartsRun: true},
	{
		Kind: schemas.KindInteraction, Has: func(e *schemas.Event) bool { return e.Interaction != nil && e.Interaction.Token != "" },
		Missing: missingSender, StartsRun: true, Addressed: true,
		Identity: func(e *schemas.Event) string { return e.Sender.ID + " " + e.Interaction.Token },
		Note: func(e *schemas.Event, facts *record.Facts) {
			facts.Click = &record.Click{Token: e.Interaction.Token, Handle: e.Interaction.Handle}
		},
	},
	{Kind: schemas.KindInteraction},
	{
		Kind: schemas.KindReaction, Has: func(e *schemas.Event) bool { return e.Reaction != nil },
		Missing: func(e *schemas.Event) string {
			if e.Reaction.Removed { // WhatsApp doesn't say which one
				return need("reaction.message_id", e.Reaction.MessageID)
			}
			return cmp.Or(need("reaction.emoji", e.Reaction.Emoji), need("reaction.message_id", e.Reaction.MessageID))
		},
		NoRun: schemas.ReasonReaction, Addressed: true,
		Identity: func(e *schemas.Event) string {
			return fmt.Sprintf("%s %s %t %d", e.Sender.ID, e.Reaction.Emoji, e.Reaction.Removed, e.Timestamp.UnixMilli())
		},
		About: func(e *schemas.Event) string { return e.Reaction.MessageID },
		Note:  func(e *schemas.Event, facts *record.Facts) { facts.Reaction = e.Reaction },
	},
	{Kind: schemas.KindReaction},
	{
		Kind: schemas.KindLifecycle, Has: func(e *schemas.Event) bool { return e.Deleted != nil },
		Missing: func(e *schemas.Event) string { return need("deleted.message_id", e.Deleted.MessageID) },
		NoRun:   schemas.ReasonDeleted, FromPlatform: true,
		Identity: func(e *schemas.Event) string { return "deleted " + e.Deleted.MessageID },
		About:    func(e *schemas.Event) string { return e.Deleted.MessageID },
		Note: func(e *schemas.Event, facts *record.Facts) {
			facts.Deleted = &record.Deleted{MessageID: e.Deleted.MessageID}
		},
	},
	{
		Kind: schemas.KindLifecycle, Has: func(e *schemas.Event) bool { return e.Status != nil },
		Missing: func(e *schemas.Event) string {
			return need("status.message_id or status.key", e.Status.MessageID+e.Status.Key)
		},
		NoRun: schemas.ReasonReach, FromPlatform: true,
		Identity: func(e *schemas.Event) string {
			return string(e.Status.State) + " " + e.Status.MessageID + " " + e.Status.Key
		},
		ForOutbox: func(e *schemas.Event) *record.SessionUpdate { return &record.SessionUpdate{Reach: e.Status} },
	},
	{Kind: schemas.KindLifecycle},
}

var unknown = Rules{Kind: schemas.KindUnknown}

// Of returns the rules for an event, which the caller must not change.
func Of(e *schemas.Event) *Rules {
	kind := cmp.Or(e.Kind, schemas.KindMessage)
	for i := range table {
		if rules := &table[i]; rules.Kind == kind && (rules.Has == nil || rules.Has(e)) {
			return rules
		}
	}
	return &unknown
}

func missingSender(e *schemas.Event) string { return need("sender.id", e.Sender.ID) }

// need returns the name of a field if its value is blank.
func need(name, value string) string {
	if strings.TrimSpace(value) == "" {
		return name
	}
	return ""
}
