package conversation

import (
	"math"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// Change rewrites the newest entry for which change reports true, and reports whether there was one.
func (w *Writer) Change(change func(*Entry) bool) (found bool, err error) {
	err = walkAll(w.tx, w.sessionID, math.MaxInt, func(e stored) bool {
		if found = change(e.Entry); found {
			e.bound()
			e.save(w.tx)
		}
		return !found
	})
	return found, err
}

// Unheard returns those of the overheard messages that the conversation's end does not
// hold already. A connector that brings its own history repeats it with each event.
func (w *Writer) Unheard(overheard []Entry) ([]Entry, error) {
	if len(overheard) == 0 {
		return nil, nil
	}
	left := 3*len(overheard) + 8
	err := walk(w.tx, w.sessionID, func(e stored) bool {
		overheard = slices.DeleteFunc(overheard, func(o Entry) bool {
			if o.MessageID != "" {
				return e.Is(&o)
			}
			return e.Role == schemas.RoleUser && e.Person == o.Person && e.Text == o.Text
		})
		left--
		return left > 0 && len(overheard) > 0
	})
	return overheard, err
}

// Is reports whether e is the entry of the same message of a user as other.
func (e *Entry) Is(other *Entry) bool {
	return e.Role == schemas.RoleUser && e.MessageID == other.MessageID && e.sharesPlace(other)
}

// Edit gives e the words of a changed message, and reports whether it is that message's entry and could take them.
func (e *Entry) Edit(changed *Entry) bool {
	if e.Role != schemas.RoleUser || e.Person != changed.Person || !e.sharesPlace(changed) {
		return false
	}
	ids, ends := e.MessageIDs, e.TextEnds
	if len(ids) <= 1 {
		ids, ends = []string{e.MessageID}, []int{len(e.Text)}
	}
	at := slices.Index(ids, changed.MessageID)
	if at < 0 || len(ends) != len(ids) || ends[len(ends)-1] != len(e.Text) {
		return false
	}
	start := 0
	if at > 0 {
		start = ends[at-1]
	}
	// A message's share of the text starts with the line break before it, unless it went on with a text that was cut.
	words, after := changed.Text, e.Text[ends[at]:]
	if start > 0 && words != "" && (start == ends[at] || e.Text[start] == '\n') {
		words = "\n" + words
	}
	grown := len(words) - (ends[at] - start)
	if ends[at] == 0 && words != "" && after != "" {
		after = "\n" + after
	}
	inserted := len(after) - (len(e.Text) - ends[at])
	for i, end := range slices.Backward(ends[at:]) {
		if end > ends[at] {
			end += inserted
		}
		ends[at+i] = end + grown
	}
	e.Text, e.Edited = e.Text[:start]+words+after, true
	return true
}

func (e *Entry) sharesPlace(other *Entry) bool {
	return e.Channel == other.Channel && e.Account == other.Account && e.ConversationID == other.ConversationID
}

// Forget removes a deleted message, which needs only its place, its MessageID and, if it was the bot's, its DeliveryID.
// Its own entry goes, and every quote of it.
func (w *Writer) Forget(deleted *Entry) error {
	isDeleted := func(excerpt *schemas.Excerpt) bool { return excerpt.ID == deleted.MessageID }
	return walkAll(w.tx, w.sessionID, math.MaxInt, func(e stored) bool {
		switch {
		case deleted.DeliveryID != "" && e.DeliveryID == deleted.DeliveryID:
			w.tx.Delete(e.key) // its files stay, since the bot may have sent them to others too
		case !e.sharesPlace(deleted):
		case e.Is(deleted) || slices.Contains(e.MessageIDs, deleted.MessageID):
			w.tx.Delete(e.key)
			step.EraseFiles(w.tx, e.Media)
		case RemoveExcerpts(w.tx, &e.Supplemental, isDeleted):
			e.save(w.tx)
		}
		return true
	})
}

// RemoveExcerpts takes the unwanted excerpts out of a supplemental, and reports
// whether there were any. Unless tx is nil, their files are erased too.
func RemoveExcerpts(tx step.Tx, supplemental **schemas.Supplemental, unwanted func(*schemas.Excerpt) bool) (found bool) {
	if *supplemental == nil {
		return false
	}
	kept := **supplemental
	for _, excerpt := range fit.Excerpts(&kept) {
		if *excerpt == nil || !unwanted(*excerpt) {
			continue
		}
		if tx != nil {
			step.EraseFiles(tx, (*excerpt).Media)
		}
		*excerpt, found = nil, true
	}
	*supplemental = &kept
	if kept == (schemas.Supplemental{}) {
		*supplemental = nil
	}
	return found
}

// Erase is a page of the op erase over the rings. It removes a sender's messages, what was said
// in answer or sent to them alone, and their words inside others' entries. tx is nil in a dry run.
func Erase(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return erase(r, tx, call, Prefix)
}

// EraseWaiting is [Erase] over the messages that wait.
func EraseWaiting(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return erase(r, tx, call, waitingPrefix)
}

func erase(r step.Reader, tx step.Tx, call step.Call, prefix string) (step.Page, error) {
	return step.Paged(r, call, prefix, func(key string, value []byte) (*schemas.Change, error) {
		sessionID, _, isEntry := strings.Cut(key, "\x00")
		if !isEntry {
			return nil, nil
		}
		e, err := parseEntry(prefix+key, value)
		if err != nil || e.Channel != call.Channel || e.Account != call.Account {
			return nil, err
		}
		sentToThem := e.Person == "" && e.ConversationID == call.Sender
		switch {
		case e.Person == call.Sender || sentToThem:
			if prefix == waitingPrefix {
				return nil, nil // it goes with its job
			}
			if tx != nil {
				tx.Delete(e.key)
			}
			if tx != nil && e.Role == schemas.RoleUser { // the bot's side may have sent one file to many people
				step.EraseFiles(tx, e.Media)
			}
		case !RemoveExcerpts(tx, &e.Supplemental, func(x *schemas.Excerpt) bool { return x.Sender.ID == call.Sender }):
			return nil, nil
		case tx != nil:
			e.save(tx)
		}
		return machine.Erased(call, sessionID, "transcript"), nil
	})
}
