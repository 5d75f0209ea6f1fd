package conversation

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// MaxShownBytes keeps a row of sessions.show inside one message.
const MaxShownBytes = 512 << 10

// maxShownWaiting bounds the waiting messages that an operator is shown.
const maxShownWaiting = 200

// maxAhead bounds the rows that are read before they are known to be needed.
const maxAhead = 64

// cursor walks one ring backwards.
type cursor struct {
	ring
	which int
	// at is the entry under the cursor. Its Entry is nil at the ring's start.
	at stored
	// ahead is how many rows are read at once. keys and rows hold those that the cursor has yet to reach.
	ahead uint64
	keys  []string
	rows  [][]byte
}

// take returns the key and the row before the cursor. The row is nil for a hole.
func (c *cursor) take(r step.Reader, sessionID string) (key string, row []byte) {
	if len(c.keys) == 0 {
		count := min(c.ahead, c.next-c.first)
		if count <= 1 {
			key = entryKey(sessionID, c.which, c.next-1)
			return key, r.Get(key)
		}
		c.keys = make([]string, 0, count)
		for n := c.next - count; n < c.next; n++ {
			c.keys = append(c.keys, entryKey(sessionID, c.which, n))
		}
		c.rows = step.GetMany(r, c.keys)
	}
	last := len(c.keys) - 1
	key, row, c.keys = c.keys[last], c.rows[last], c.keys[:last]
	return key, row
}

// back moves to the entry before. A damaged row is passed over, since it would otherwise fail every later run of its session.
func (c *cursor) back(r step.Reader, sessionID string) error {
	for c.at = (stored{}); c.at.Entry == nil && c.next > c.first; c.next-- {
		if key, data := c.take(r, sessionID); data != nil {
			var err error
			if c.at, err = parseEntry(key, data); errors.Is(err, step.ErrLaterFormat) {
				return err
			}
		}
	}
	return nil
}

// walk visits a conversation's entries, newest turn first, until visit returns false. It leaves out those that wait.
func walk(r step.Reader, sessionID string, visit func(stored) bool) error {
	return walkAhead(r, sessionID, 1, visit)
}

// walkAhead is walk for a caller that expects to visit about that many entries.
func walkAhead(r step.Reader, sessionID string, expected int, visit func(stored) bool) error {
	h, found, err := loadHead(r, sessionID)
	if err != nil {
		return err
	}
	if !found {
		for _, entry := range slices.Backward(readReleased(r, sessionID)) {
			if !visit(entry) {
				break
			}
		}
		return nil
	}
	main, pause := &cursor{ring: h.rings[mainRing], which: mainRing, ahead: uint64(expected)}, &cursor{ring: h.rings[pauseRing], which: pauseRing}
	err = errors.Join(main.back(r, sessionID), pause.back(r, sessionID))
	for err == nil {
		newer := main
		if main.at.Entry == nil || (pause.at.Entry != nil && pause.at.turn() > main.at.turn()) {
			newer = pause
		}
		if newer.at.Entry == nil || !visit(newer.at) {
			break
		}
		err = newer.back(r, sessionID)
	}
	return err
}

// walkAll is walk, after the waiting messages, newest first.
func walkAll(r step.Reader, sessionID string, maxWaiting int, visit func(stored) bool) error {
	prefix := waitingKey(sessionID, "")
	for key, data := range r.Scan(prefix, step.End(prefix), step.Descending) {
		if maxWaiting--; maxWaiting < 0 {
			break
		}
		entry, err := parseEntry(key, data)
		if errors.Is(err, step.ErrLaterFormat) {
			return err
		}
		if err == nil && !visit(entry) {
			return nil
		}
	}
	return walk(r, sessionID, visit)
}

// Entries returns a conversation as an operator sees it: in the order that it
// was said, oldest first, as far back as fits maxBytes. r reads dispatch's state.
func Entries(r step.Reader, sessionID string, maxBytes int) (entries []schemas.TranscriptEntry, err error) {
	err = walkAll(r, sessionID, maxShownWaiting, func(e stored) bool {
		if maxBytes -= e.size; maxBytes < 0 {
			return false
		}
		entries = append(entries, e.forOperator())
		return true
	})
	slices.SortFunc(entries, func(a, b schemas.TranscriptEntry) int { return cmp.Compare(a.Seq, b.Seq) })
	var starter string
	for i := range entries {
		starter = dropRepeatedStarter(&entries[i], starter)
	}
	return entries, err
}

// dropRepeatedStarter takes the start of a thread out of an entry if it is the one with the id shown,
// since every message of a thread comes with it. It returns the id of the one that has now been shown.
func dropRepeatedStarter(entry *schemas.TranscriptEntry, shown string) string {
	starter := starterOf(entry.Supplemental)
	switch {
	case starter == nil:
		return shown
	case starter.ID == shown:
		RemoveExcerpts(nil, &entry.Supplemental, func(excerpt *schemas.Excerpt) bool { return excerpt == starter })
	}
	return starter.ID
}

// starterOf returns the thread starter in s, unless there is none or it has no id.
func starterOf(s *schemas.Supplemental) *schemas.Excerpt {
	if s == nil || s.ThreadStarter == nil || s.ThreadStarter.ID == "" {
		return nil
	}
	return s.ThreadStarter
}

// StarterFiles returns the stored files of a thread's starter, if one of the last few messages came with it, after since.
func StarterFiles(r step.Reader, sessionID string, starter *schemas.Excerpt, since time.Time) (files []schemas.Media) {
	const lookBack = 16
	left := lookBack
	_ = walkAll(r, sessionID, lookBack, func(e stored) bool { // what can't be read is fetched again
		known := starterOf(e.Supplemental)
		if known != nil && known.ID == starter.ID && len(known.Media) == len(starter.Media) && e.written.After(since) &&
			!slices.ContainsFunc(known.Media, func(file schemas.Media) bool { return file.ID == "" }) {
			files = known.Media
		}
		left--
		return files == nil && left > 0
	})
	return files
}

// Last returns the newest entry of a conversation, or nil.
func Last(r step.Reader, sessionID string) (last *schemas.TranscriptEntry, err error) {
	// The newest is the last message that waits, or among the last few that do not.
	left := 3
	err = walkAll(r, sessionID, 1, func(e stored) bool {
		if last == nil || e.Seq > last.Seq {
			last = new(e.forOperator())
		}
		left--
		return left > 0 && (e.Turn != 0 || strings.HasPrefix(e.key, waitingPrefix))
	})
	return last, err
}

// Contains reports whether a text, which must be in lower case, is in any entry's text or transcriptions, or its author's name.
func Contains(r step.Reader, sessionID, text string) (found bool) {
	has := func(in string) bool { return strings.Contains(strings.ToLower(in), text) }
	_ = walkAll(r, sessionID, maxShownWaiting, func(e stored) bool { // what can't be read is not found
		found = has(e.Text) || (e.Role == schemas.RoleUser && has(e.Author.Name)) ||
			slices.ContainsFunc(e.Media, func(m schemas.Media) bool { return has(m.Text) || has(m.Name) })
		return !found
	})
	return found
}

func (e *Entry) forOperator() schemas.TranscriptEntry {
	view := e.withAddresses(nil)
	if e.Unshown {
		view.Status = schemas.Suppressed
	}
	return view
}

// withAddresses returns the entry with its files as others may see them. files may be nil.
func (e *Entry) withAddresses(files channel.Files) schemas.TranscriptEntry {
	view := e.TranscriptEntry
	view.Media, view.Supplemental = channel.WithDownloadURLs(files, view.Media), WithDownloadURLs(files, view.Supplemental)
	return view
}

// WithDownloadURLs returns a copy of s whose files have passed through [channel.WithDownloadURLs].
func WithDownloadURLs(files channel.Files, s *schemas.Supplemental) *schemas.Supplemental {
	return fit.ChangeExcerpts(s, func(excerpt *schemas.Excerpt) { excerpt.Media = channel.WithDownloadURLs(files, excerpt.Media) })
}

// Past is the earlier exchanges of a session, oldest first.
type Past []*Entry

// Before returns as many of the newest exchanges as fit both limits, for the run of
// the event ref. It leaves out what that run's request says already, and what nobody saw.
func Before(r step.Reader, request *schemas.Context, ref string, exchanges, maxBytes int) (past Past, err error) {
	// Most exchanges are a message and its answer, and the run's own message comes after them.
	expected := min(2*exchanges+1, maxAhead)
	err = walkAhead(r, request.SessionID, expected, func(e stored) bool {
		if e.isIn(request, ref) {
			return true
		}
		if maxBytes -= e.size; maxBytes < 0 {
			return false
		}
		if starter := starterOf(request.Supplemental); starter != nil {
			dropRepeatedStarter(&e.TranscriptEntry, starter.ID)
		}
		if !e.Notice && (e.Status == "" || e.Status == schemas.Unknown || e.Status == schemas.PartialFailed) {
			past = append(past, e.Entry)
		}
		if e.Opens {
			exchanges--
		}
		return exchanges > 0
	})
	slices.Reverse(past)
	return past, err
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
