package channel

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	historyHeading = "[Chat messages since your last reply - for context]\n"
	currentHeading = "\n[Current message - respond to this]\n"
	// maxEnvelopePart bounds a label, in bytes: it is repeated on every line of history.
	maxEnvelopePart = 256
)

// Envelope is what a context's body says about a message beside its text.
type Envelope struct {
	Channel      string
	Conversation schemas.Conversation
	Sender       schemas.Sender
	// From and SenderLabel, if set, are used in place of the labels made of Conversation and Sender.
	From, SenderLabel string
	// Timestamp is when the message was written, and Previous when the one before it was. Either may be zero.
	Timestamp, Previous time.Time
}

// Body returns the history and then text, each message as "[channel from +elapsed time] sender: text".
func (e *Envelope) Body(history []schemas.HistoryEntry, text string) string {
	direct := e.Conversation.Kind == schemas.Direct
	where := fit.Join(" ", envelopePart(e.Channel), cmp.Or(envelopePart(e.From), fromLabel(e)))
	var body strings.Builder
	var previous time.Time
	if len(history) > 0 {
		body.WriteString(historyHeading)
		for _, entry := range history {
			body.WriteString(enveloped(where, when(previous, entry.Timestamp), senderLabel(&entry.Sender, direct), entry.Text) + "\n")
			previous = entry.Timestamp
		}
		body.WriteString(currentHeading)
	}
	if e.Previous.After(previous) {
		previous = e.Previous
	}
	sender := cmp.Or(envelopePart(e.SenderLabel), senderLabel(&e.Sender, direct))
	return body.String() + enveloped(where, when(previous, e.Timestamp), sender, text)
}

func enveloped(where, when, sender, text string) string {
	if sender != "" {
		sender += ":"
	}
	return fit.Join(" ", "["+fit.Join(" ", where, when)+"]", sender, text)
}

// when returns a message's time, after the time since the one before if that is known.
func when(previous, at time.Time) string {
	if at.IsZero() {
		return ""
	}
	written := at.UTC().Format("Mon " + time.RFC3339)
	if previous.IsZero() || at.Before(previous) {
		return written
	}
	return elapsed(at.Sub(previous)) + " " + written
}

func elapsed(gap time.Duration) string {
	gap = gap.Round(time.Second)
	unit, suffix := 24*time.Hour, "d"
	switch {
	case gap < 30*time.Second:
		unit, suffix = time.Second, "s"
	case gap.Round(time.Minute) < time.Hour:
		unit, suffix = time.Minute, "m"
	case gap.Round(time.Hour) < 48*time.Hour:
		unit, suffix = time.Hour, "h"
	}
	return fmt.Sprintf("+%d%s", gap.Round(unit)/unit, suffix)
}

// fromLabel names the conversation. A direct one that has no label goes by its sender.
func fromLabel(e *Envelope) string {
	label, id := envelopePart(e.Conversation.Label), envelopePart(e.Conversation.ID)
	if e.Conversation.Kind != schemas.Direct {
		label = cmp.Or(label, "Group")
	} else {
		if label == "" {
			label, id = senderName(&e.Sender), cmp.Or(envelopePart(e.Sender.ID), id)
		}
		if label == "" || label == id {
			return id
		}
	}
	if id == "" {
		return label
	}
	return label + " id:" + id
}

func senderName(s *schemas.Sender) string {
	return cmp.Or(envelopePart(s.Name), envelopePart(s.Username), envelopePart(s.Tag), envelopePart(s.DisplayLabel))
}

func senderLabel(s *schemas.Sender, direct bool) string {
	name, id := senderName(s), envelopePart(s.ID)
	if name == "" || id == "" || direct {
		return cmp.Or(name, id)
	}
	return name + " (" + id + ")"
}

var roundBrackets = strings.NewReplacer("[", "(", "]", ")")

// envelopePart makes a label unable to close its envelope or to start another.
func envelopePart(s string) string {
	if len(s) > maxEnvelopePart {
		s = strings.ToValidUTF8(s[:maxEnvelopePart], "")
	}
	if !strings.ContainsFunc(s, func(r rune) bool { return r == '[' || r == ']' || unicode.IsSpace(r) }) {
		return s
	}
	return strings.Join(strings.Fields(roundBrackets.Replace(s)), " ")
}
