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
