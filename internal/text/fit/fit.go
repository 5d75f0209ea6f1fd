// Package fit cuts texts, and the requests of agents, to a size.
package fit

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

// worstEscape is the most bytes that JSON makes of one.
const worstEscape = 6

// Text returns the whole characters in the first bytes of text.
func Text(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:max(0, bytes)], "")
}

// JSONBytes returns how many bytes a text takes as a JSON string, or a few more.
func JSONBytes(text string) int {
	size := len(`""`) + len(text)
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n':
			size++
		case r < ' ' || r == utf8.RuneError || r == '\u2028' || r == '\u2029':
			size += worstEscape - 1
		}
	}
	return size
}

// Request cuts a request until its JSON has at most limit bytes: the oldest history,
// the oldest of the transcript, then the texts, of which body_for_agent is the
// last. It changes nothing that c's slices and pointers lead to.
//
// body renders the request's body anew, with less history.
func Request(c *schemas.Context, limit int, body func([]schemas.HistoryEntry) string) {
	if surelyFits(c, limit) {
		return
	}
	over := jsonSize(c) - limit
	for over > 0 && len(c.History) > 0 {
		for left := over; left > 0 && len(c.History) > 0; c.History = c.History[1:] {
			left -= jsonSize(&c.History[0]) + len(c.History[0].Text) // it is in the body too
		}
		c.Body = body(c.History)
		over = jsonSize(c) - limit
	}
	// An answer goes with its question.
	for cutting := over > 0; cutting && len(c.Transcript) > 0 && (over > 0 || c.Transcript[0].Role == schemas.RoleAssistant); {
		over -= jsonSize(&c.Transcript[0])
		c.Transcript = c.Transcript[1:]
	}
	if over <= 0 {
		return
	}
	over = jsonSize(c) - limit
	for _, text := range slices.Concat([]*string{&c.CommandBody, &c.RawBody}, ownExcerpts(c), []*string{&c.Body, &c.BodyForAgent}) {
		over = shortenText(text, over)
	}
	for over > 0 && len(c.Media) > 0 {
		over -= jsonSize(&c.Media[len(c.Media)-1])
		c.Media = c.Media[:len(c.Media)-1]
	}
}

// surelyFits spares a request far below its limit the encoding of its transcript, which is most of it.
func surelyFits(c *schemas.Context, limit int) bool {
	// entryFrame is more than the names, the numbers and the punctuation of an entry take.
	const entryFrame = 320
	transcript := 0
	for i := range c.Transcript {
		e := &c.Transcript[i]
		if e.Media != nil || e.Supplemental != nil || e.Buttons != nil || e.Interaction != nil || e.Reaction != nil {
			transcript += entryFrame + jsonSize(e)
			continue
		}
		texts := len(e.Role) + len(e.Text) + len(e.MessageID) + len(e.Author.Kind) + len(e.Author.ID) + len(e.Author.Name) + len(e.DeliveryID) + len(e.Status)
		transcript += entryFrame + texts*worstEscape
	}
	texts := len(c.Body) + len(c.RawBody) + len(c.BodyForAgent) + len(c.CommandBody) + len(c.ChannelContext)
	plain := len(c.History)+len(c.Media) == 0 && c.Supplemental == nil
	if plain && transcript+texts*worstEscape < limit/8 { // the rest came in one event, so it fits
		return true
	}
	rest := *c
	rest.Transcript = nil
	return transcript+jsonSize(&rest) <= limit
}

func jsonSize[T any](v *T) int { return len(codec.Marshal(v)) }

// shortenText takes up to over bytes of JSON off the end of a text, and returns how many are still over.
func shortenText(text *string, over int) int {
	for over > 0 && *text != "" {
		before := jsonSize(text)
		*text = Text(*text, len(*text)-max(1, over*len(*text)/before))
		over -= before - jsonSize(text)
	}
	return over
}

// ownExcerpts gives c copies of its excerpts, and returns their texts.
func ownExcerpts(c *schemas.Context) (texts []*string) {
	c.Supplemental = ChangeExcerpts(c.Supplemental, func(excerpt *schemas.Excerpt) { texts = append(texts, &excerpt.Text) })
	return texts
}

// ChangeExcerpts returns a copy of s, which may be nil, in which change has been applied to a copy of each excerpt.
func ChangeExcerpts(s *schemas.Supplemental, change func(*schemas.Excerpt)) *schemas.Supplemental {
	if s == nil {
		return nil
	}
	s = new(*s)
	for _, excerpt := range Excerpts(s) {
		if *excerpt != nil {
			*excerpt = new(**excerpt)
			change(*excerpt)
		}
	}
	return s
}

// Excerpts returns the places of s's excerpts, the least valuable first.
func Excerpts(s *schemas.Supplemental) [3]**schemas.Excerpt {
	return [...]**schemas.Excerpt{&s.ThreadStarter, &s.Forwarded, &s.Quote}
}

// Join joins the texts that are not empty.
func Join(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), separator)
}
