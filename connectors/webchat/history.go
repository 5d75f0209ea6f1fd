package webchat

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// entryKind says what an entry does to what the visitor sees.
type entryKind string

const (
	// said is a visitor's message, and replied one from the bot's side. Of several with one id, the first counts.
	said    entryKind = "said"
	replied entryKind = "replied"
	// edited, deleted and reacted change the message that has their id.
	edited  entryKind = "edited"
	deleted entryKind = "deleted"
	reacted entryKind = "reacted"
	// seen says that the visitor has read up to the message with its id, so that their other tabs know too.
	seen entryKind = "seen"
)

// entry is an entry of the chat log, as it is stored and as browsers get it.
type entry struct {
	// Position is set only for browsers.
	Position uint64    `json:"position,omitzero"`
	Kind     entryKind `json:"kind"`
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Text     string    `json:"text,omitempty"`
	// Nonce is the browser's own name for a message that the visitor said.
	Nonce string `json:"nonce,omitempty"`
	// Author is the name of a human who replied.
	Author  string               `json:"author,omitempty"`
	Files   []file               `json:"files,omitempty"`
	Buttons []schemas.PartButton `json:"buttons,omitempty"`
}

// file is an attachment: a stored one with an ID, or else a link.
type file struct {
	ID          string `json:"id,omitempty"`
	URL         string `json:"url,omitempty"`
	Name        string `json:"name,omitempty"`
	ContentType string `json:"content_type,omitempty"`
	Size        int64  `json:"size,omitzero"`
}

func storedFile(media schemas.Media) file {
	return file{ID: media.ID, Name: media.Name, ContentType: media.ContentType, Size: media.Size}
}

// digest makes an id from values, from which they can't be worked out.
func digest(values ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(values, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// add stores an entry, and then tells the visitor's browsers on every node.
func (s *site) add(ctx context.Context, visitor string, e entry) error {
	e.Time = time.Now().UTC().Truncate(time.Millisecond)
	if err := s.chats.Append(ctx, visitor, web.JSON(e)); err != nil {
		return err
	}
	s.announce(note{Visitor: visitor, Signal: signal{Changed: true}})
	return nil
}

// entries yields a visitor's entries from a position on.
func (s *site) entries(ctx context.Context, visitor string, from uint64) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for stored, err := range s.chats.Read(ctx, visitor, from) {
			var e entry
			if err == nil {
				err = json.Unmarshal(stored.Data, &e)
			}
			e.Position = stored.Position
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (s *site) hasHistory(ctx context.Context, visitor string) (bool, error) {
	for _, err := range s.chats.Read(ctx, visitor, 0) {
		return err == nil, err
	}
	return false, nil
}

// A page of history ends at either of these.
const pageEntries, pageBytes = 500, 512 << 10

// historyRequest asks for what follows the last entry that a browser has.
type historyRequest struct {
	After   uint64 `json:"after"`
	AfterID string `json:"after_id"`
}

type historyPage struct {
	Entries []entry `json:"entries"`
	// Reset says that the browser's last entry is gone, as after an erase or a restore. The page then starts at the oldest.
	Reset bool `json:"reset,omitzero"`
	More  bool `json:"more,omitzero"`
}

func (s *site) history(ctx context.Context, visitor string, request historyRequest) (historyPage, error) {
	page := historyPage{Entries: []entry{}}
	found, size := request.After == 0, 0
	for e, err := range s.entries(ctx, visitor, request.After) {
		if err != nil {
			return page, err
		}
		if !found {
			if found = e.Position == request.After && e.ID == request.AfterID; !found {
				break
			}
			continue
		}
		// Of the edits that a streamed answer makes in a row, only the last matters.
		if last := len(page.Entries) - 1; e.Kind == edited && last >= 0 && page.Entries[last].Kind == edited && page.Entries[last].ID == e.ID {
			page.Entries = slices.Delete(page.Entries, last, last+1)
		}
		page.Entries, size = append(page.Entries, e), size+len(e.Text)+pageBytes/pageEntries
		if page.More = size >= pageBytes; page.More {
			break
		}
	}
	if found {
		return page, nil
	}
	page, err := s.history(ctx, visitor, historyRequest{})
	page.Reset = true
	return page, err
}
