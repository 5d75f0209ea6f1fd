package channel

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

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
	channel, from := envelopePart(e.Channel), envelopePart(e.From)
	if from == "" {
		from = fromLabel(e)
	}

	body := make([]byte, 0, 256)
	var previous time.Time
	if len(history) > 0 {
		body = append(body, historyHeading...)
		for _, entry := range history {
			body = appendHeader(body, channel, from, previous, entry.Timestamp)
			body = append(appendMessage(body, senderLabel(&entry.Sender, direct), entry.Text), '\n')
			previous = entry.Timestamp
		}
		body = append(body, currentHeading...)
	}
	if e.Previous.After(previous) {
		previous = e.Previous
	}
	sender := envelopePart(e.SenderLabel)
	if sender == "" {
		sender = senderLabel(&e.Sender, direct)
	}
	return string(appendMessage(appendHeader(body, channel, from, previous, e.Timestamp), sender, text))
}

func appendHeader(dst []byte, channel, from string, previous, at time.Time) []byte {
	dst = append(dst, '[')
	start := len(dst)
	for _, part := range [...]string{channel, from} {
		if part != "" {
			dst = append(append(dst, part...), ' ')
		}
	}
	if !at.IsZero() {
		if !previous.IsZero() && !at.Before(previous) {
			dst = append(appendElapsed(dst, at.Sub(previous)), ' ')
		}
		at = at.UTC()
		dst = append(append(dst, at.Weekday().String()[:3]...), ' ')
		dst = append(at.AppendFormat(dst, time.RFC3339), ' ')
	}
	return append(dst[:max(start, len(dst)-1)], ']')
}

func appendMessage(dst []byte, sender, text string) []byte {
	if sender != "" {
		dst = append(append(append(dst, ' '), sender...), ':')
	}
	if text != "" {
		dst = append(append(dst, ' '), text...)
	}
	return dst
}

func appendElapsed(dst []byte, gap time.Duration) []byte {
	gap = gap.Round(time.Second)
	unit, suffix := 24*time.Hour, byte('d')
	switch {
	case gap < 30*time.Second:
		unit, suffix = time.Second, 's'
	case gap.Round(time.Minute) < time.Hour:
		unit, suffix = time.Minute, 'm'
	case gap.Round(time.Hour) < 48*time.Hour:
		unit, suffix = time.Hour, 'h'
	}
	return append(strconv.AppendInt(append(dst, '+'), int64(gap.Round(unit)/unit), 10), suffix)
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
		end := maxEnvelopePart
		for end > 0 && !utf8.RuneStart(s[end]) {
			end--
		}
		s = s[:end]
	}
	if !strings.ContainsFunc(s, func(r rune) bool { return r == '[' || r == ']' || unicode.IsSpace(r) }) {
		return s
	}
	return strings.Join(strings.Fields(roundBrackets.Replace(s)), " ")
}
