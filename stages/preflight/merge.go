package preflight

import (
	"cmp"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/text/cut"
	"github.com/chatweir/chatweir/schemas"
)

// mayGoOn reports whether a text may be a piece of a longer one. Clients look for
// the end of a paragraph or a word to cut at, as far back as half of the limit.
func mayGoOn(e *schemas.Event) bool {
	return e.TextLimit > 0 && 2*len(e.Text) >= e.TextLimit && 2*cut.Length(e.Text) >= e.TextLimit
}

// cutAtLimit reports whether a piece fills its message, so that the cut may lie inside a word.
func cutAtLimit(e *schemas.Event) bool {
	return e.TextLimit > 0 && cut.Length(e.Text) >= e.TextLimit
}

// joinTexts joins one text of each event, a line each. The pieces of a text that was cut at the limit are joined as they were.
// ends holds where each event's words end.
func joinTexts(events []*schemas.Event, own func(*schemas.Event) string) (_ string, ends []int) {
	var joined strings.Builder
	separator := ""
	for _, e := range events {
		if text := cmp.Or(own(e), e.Text); text != "" {
			joined.WriteString(separator)
			joined.WriteString(text)
			separator = "\n"
		}
		if cutAtLimit(e) {
			separator = ""
		}
		ends = append(ends, joined.Len())
	}
	return joined.String(), ends
}

// mergeEvents returns the last of events with the texts, media and mentions of them all.
func mergeEvents(events []*schemas.Event) *schemas.Event {
	merged := *events[len(events)-1]
	if len(events) == 1 {
		return &merged
	}
	merged.Kind = events[0].Kind
	merged.Text, _ = joinTexts(events, func(e *schemas.Event) string { return e.Text })
	unlessText := func(text string, _ []int) string {
		if text == merged.Text {
			return ""
		}
		return text
	}
	merged.TextForAgent = unlessText(joinTexts(events, func(e *schemas.Event) string { return e.TextForAgent }))
	merged.TextForCommands = unlessText(joinTexts(events, func(e *schemas.Event) string { return e.TextForCommands }))

	merged.Media = nil
	var refs schemas.Supplemental
	for _, e := range events {
		merged.Media = append(merged.Media, channel.NormalizeMedia(e.Media, schemas.Media{MessageID: e.ID})...)
		merged.Mentions.Mentioned = merged.Mentions.Mentioned || e.Mentions.Mentioned
		merged.Mentions.Implicit = merged.Mentions.Implicit || e.Mentions.Implicit
		merged.Mentions.Any = merged.Mentions.Any || e.Mentions.Any
		if s := e.Supplemental; s != nil {
			refs = schemas.Supplemental{Quote: cmp.Or(s.Quote, refs.Quote), Forwarded: cmp.Or(s.Forwarded, refs.Forwarded), ThreadStarter: cmp.Or(s.ThreadStarter, refs.ThreadStarter)}
			merged.Supplemental = &refs
		}
		if len(e.History) > 0 {
			merged.History = e.History
		}
		if len(e.ChannelContext) > 0 {
			merged.ChannelContext = e.ChannelContext
		}
	}
	return &merged
}
