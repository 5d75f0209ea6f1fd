package conversation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// Past is the earlier exchanges of a session, oldest first.
type Past []*Entry

// Before returns as many of the newest exchanges as fit both limits, for the run of
// the event ref. It leaves out what that run's request says already, and what nobody saw.
func Before(r step.Reader, request *schemas.Context, ref string, exchanges, maxBytes int) (past Past, err error) {
	g := gatherer{request: request, ref: ref, exchanges: exchanges, bytes: maxBytes}
	// Most exchanges are a message and its answer, and the run's own message comes after them.
	err = walkAhead(r, request.SessionID, min(2*exchanges+1, maxAhead), g.take)
	slices.Reverse(g.past)
	return g.past, err
}

// Then is [Before] for an event of the past, which came at a time. partial is true if entries that it would return have been forgotten.
func Then(r step.Reader, request *schemas.Context, ref string, at time.Time, exchanges, maxBytes int) (past Past, partial bool, err error) {
	var entries []stored
	err = walk(r, request.SessionID, func(e stored) bool {
		entries = append(entries, e)
		return true
	})
	// An event that waited saw the answers that were written meanwhile, so its own entry marks the place better than its time.
	own := slices.IndexFunc(entries, func(e stored) bool { return e.Ref == ref && e.Role == schemas.RoleUser })
	g, wantsMore := gatherer{request: request, ref: ref, exchanges: exchanges, bytes: maxBytes}, exchanges > 0
	for _, e := range entries[own+1:] {
		if wantsMore && (own >= 0 || e.written.Before(at)) {
			wantsMore = g.take(e)
		}
	}
	slices.Reverse(g.past)
	h, _, headErr := loadHead(r, request.SessionID)
	return g.past, wantsMore && h.rings[mainRing].first > 0, cmp.Or(err, headErr)
}

// gatherer collects the past of one run, newest first. exchanges and bytes are what it may still take.
type gatherer struct {
	request          *schemas.Context
	ref              string
	exchanges, bytes int
	past             Past
}

// take reports whether there is room for an older entry.
func (g *gatherer) take(e stored) bool {
	if e.isIn(g.request, g.ref) {
		return true
	}
	g.bytes -= e.size
	if g.bytes < 0 {
		return false
	}
	if starter := starterOf(g.request.Supplemental); starter != nil {
		dropRepeatedStarter(&e.TranscriptEntry, starter.ID)
	}
	if !e.Notice && (e.Status == "" || e.Status == schemas.Unknown || e.Status == schemas.PartialFailed) {
		g.past = append(g.past, e.Entry)
	}
	if e.Opens {
		g.exchanges--
	}
	return g.exchanges > 0
}

func (e *Entry) isIn(request *schemas.Context, ref string) bool {
	if e.Role != schemas.RoleUser {
		return false
	}
	if e.Ref == ref {
		return true
	}
	here := e.Channel == request.Channel && e.Account == request.Account && e.ConversationID == request.Conversation.ID
	return here && e.MessageID != "" && (slices.Contains(request.MessageIDs, e.MessageID) ||
		slices.ContainsFunc(request.History, func(h schemas.HistoryEntry) bool { return h.MessageID == e.MessageID }))
}

// Transcript returns the past as an agent sees it. It signs addresses, so it belongs in an effect. store may be nil.
func (p Past) Transcript(store channel.FileStore) (transcript []schemas.TranscriptEntry) {
	transcript = slices.Grow(transcript, len(p))
	for i, e := range p {
		var files channel.Files
		if store != nil && (len(e.Media) > 0 || e.Supplemental != nil) {
			files = store.For(e.Channel, e.Account)
		}
		view := e.withAddresses(files)
		view.Text = e.textForAgent()
		if i == 0 || !e.continues(p[i-1]) {
			transcript = append(transcript, view)
			continue
		}
		answer := &transcript[len(transcript)-1]
		answer.Text = fit.Join("\n\n", answer.Text, view.Text)
		answer.Media, answer.Buttons = append(answer.Media, view.Media...), append(answer.Buttons, view.Buttons...)
	}
	return transcript
}

// continues reports whether e is a further message of the same answer.
func (e *Entry) continues(before *Entry) bool {
	return e.Role == schemas.RoleAssistant && before.Role == schemas.RoleAssistant && e.Ref != "" && e.Ref == before.Ref &&
		e.Status == before.Status && e.Reaction == nil
}

// textForAgent says in words all that an agent which reads only the text must know.
func (e *Entry) textForAgent() string {
	if e.Interaction != nil && e.Interaction.Expired {
		return ExpiryInWords
	}
	text := e.Text
	if len(e.Media) > 0 {
		text = fit.Join("\n", text, channel.MediaPlaceholder(e.Media))
	}
	if e.Reaction != nil && (text == "" || e.Role == schemas.RoleUser) { // beside an answer, a model would learn to write it
		text = fit.Join("\n", text, ReactionInWords(e.Reaction))
	}
	if !e.InGroup || text == "" {
		return text
	}
	return strings.Join(strings.Fields(cmp.Or(e.Author.Name, e.Author.ID)), " ") + ": " + text
}

// ExpiryInWords is the text that an agent gets for a question that nobody answered.
const ExpiryInWords = "<the question expired unanswered>"

// ReactionInWords returns the text that an agent gets for a reaction.
func ReactionInWords(reaction *schemas.Reaction) string {
	if reaction.Removed && reaction.Emoji == "" {
		return "<reaction removed>"
	}
	if reaction.Removed {
		return "<reaction removed: " + reaction.Emoji + ">"
	}
	return "<reaction: " + reaction.Emoji + ">"
}
