package record

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/question"
	"github.com/chatweir/chatweir/stages/internal/session"
)

const (
	maxPreviewBytes = 200
	// sessionsPerSearch is how many sessions one page of a search looks through, since it reads their conversations.
	sessionsPerSearch = 2000
)

// matches reports whether a session passes a call's filter.
func (m *recorder) matches(row *session.Row, want schemas.Filter) bool {
	view := row.View()
	have := schemas.Filter{
		Status: []string{view.Status}, State: []string{string(row.State)}, Channel: row.Channel, Account: row.Account, To: row.To,
		Sender: row.Sender, SenderName: row.Name, Conversation: row.Conversation, Assignee: row.Assignee, Search: row.Key,
	}
	if slices.Contains(want.Status, string(row.State)) {
		have.Status = have.State
	}
	if step.Matches(want, have, view.UpdatedAt) {
		return true
	}
	text := strings.ToLower(want.Search)
	want.Search = ""
	return text != "" && step.Matches(want, have, view.UpdatedAt) && conversation.Contains(m.State(record.Dispatch), row.ID, text)
}

// eachSession pages through the sessions that a call selects: by key, or newest first by their last message.
func eachSession[Row any](m *recorder, r step.Reader, call step.Call, visit func(*session.Row) (*Row, error)) (step.Page, error) {
	looked := 0
	// consider returns the row of a session that passes. One that is unreadable must not hide the others.
	consider := func(key string, value []byte) (*Row, error) {
		looked++
		row, err := session.Parse(key, value)
		if err != nil || !m.matches(row, call.Filter) {
			return nil, laterFormatOnly(err)
		}
		return visit(row)
	}
	if len(call.IDs) > 0 {
		return step.Named(r, call, session.Prefix, consider)
	}

	prefix, each := session.Prefix, consider
	if call.NewestFirst && (call.Op == ops.SessionsList || call.Op == ops.SessionsShow) {
		prefix = indexFor(call.Filter)
		each = func(entry string, _ []byte) (*Row, error) {
			key := entry[len(step.Number(0)):]
			return consider(key, r.Get(session.Prefix+key))
		}
	}
	if call.Search == "" {
		return step.Paged(r, call, prefix, each)
	}
	// The reader below ends the scan early, and the page then says where to go on.
	var last string
	page, err := step.Paged(limitedReader{r, sessionsPerSearch}, call, prefix, func(key string, value []byte) (*Row, error) {
		last = key
		return each(key, value)
	})
	if page.Next == nil && looked == sessionsPerSearch {
		page.Next = []byte(last)
	}
	return page, err
}

// limitedReader ends every scan after a number of rows.
type limitedReader struct {
	step.Reader
	rows int
}

func (l limitedReader) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		left := l.rows
		for key, value := range l.Reader.Scan(lo, hi, order) {
			left--
			if !yield(key, value) || left == 0 {
				return
			}
		}
	}
}

// indexFor returns the smallest index that lists all the sessions which a filter can select.
func indexFor(filter schemas.Filter) string {
	onlyAttended := func(states []string) bool {
		return len(states) > 0 && !slices.Contains(states, string(schemas.SessionActive))
	}
	if filter.Assignee != "" || onlyAttended(filter.State) || onlyAttended(filter.Status) {
		return session.AttendedIndex
	}
	return session.ActivityIndex
}

func (m *recorder) list(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	conversations := m.State(record.Dispatch)
	return eachSession(m, r, call, func(row *session.Row) (*schemas.Session, error) {
		view := row.View()
		last, err := conversation.Last(conversations, row.ID)
		if err == nil && last != nil {
			text := cmp.Or(strings.TrimSpace(last.Text), channel.MediaPlaceholder(last.Media))
			view.Preview, view.PreviewAuthor = strings.Join(strings.Fields(fit.Text(text, maxPreviewBytes)), " "), string(last.Author.Kind)
		}
		if call.Op != ops.SessionsShow {
			return &view, nil
		}
		view.Transcript, err = conversation.Entries(conversations, row.ID, conversation.MaxShownBytes)
		if files := m.Roster.Load().Files; files != nil {
			addDownloadURLs(files.For(row.Channel, row.Account), view.Transcript)
		}
		return &view, err
	})
}

func addDownloadURLs(files channel.Files, entries []schemas.TranscriptEntry) {
	for i := range entries {
		entries[i].Media = channel.WithDownloadURLs(files, entries[i].Media)
		entries[i].Supplemental = conversation.WithDownloadURLs(files, entries[i].Supplemental)
	}
}

// sessionChange is an operator's change to sessions.
type sessionChange struct {
	action string
	// skip, unless nil, returns why a row needs no change.
	skip  func(*session.Row, step.Call) string
	apply func(step.Tx, *session.Row, step.Call) error
}

func skipIf(unchanged bool, reason string) string {
	if unchanged {
		return reason
	}
	return ""
}

func (m *recorder) addChanges(unit step.Unit) {
	for op, change := range map[string]sessionChange{
		ops.SessionsReset: {action: "reset", apply: func(tx step.Tx, row *session.Row, _ step.Call) error {
			for _, id := range question.OfSession(tx, row.Key) {
				m.Switch(tx, journal.Switch{Kind: journal.Withdrawal, Key: id})
			}
			err := m.reset(tx, row)
			m.announce(tx, row, schemas.EventReset, "", new(record.SessionUpdate))
			return err
		}},
		ops.SessionsPause: {action: "pause", apply: m.pause, skip: func(row *session.Row, call step.Call) string {
			sameTerms := call.For == 0 && row.PausedUntil == 0 && (call.AssignTo == "" || call.AssignTo == row.Assignee)
			return skipIf(row.State == schemas.SessionPaused && sameTerms, "already_paused")
		}},
		ops.SessionsResume: {
			action: "resume",
			skip:   func(row *session.Row, _ step.Call) string { return skipIf(!row.Paused(), "not_paused") },
			apply: func(tx step.Tx, row *session.Row, _ step.Call) error {
				m.setState(tx, row, schemas.SessionActive)
				return nil
			},
		},
		ops.SessionsAssign: {
			action: "assign",
			skip: func(row *session.Row, call step.Call) string {
				return skipIf(row.Assignee == call.AssignTo, "already_assigned")
			},
			apply: func(tx step.Tx, row *session.Row, call step.Call) error {
				m.assign(tx, row, call.AssignTo)
				return nil
			},
		},
		ops.SessionsRead: {
			action: "read",
			skip:   func(row *session.Row, _ step.Call) string { return skipIf(row.Unread == 0, "already_read") },
			apply: func(_ step.Tx, row *session.Row, _ step.Call) error {
				row.Unread = 0
				return nil
			},
		},
	} {
		unit.AddChange(op, func(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
			return eachSession(m, r, call, func(row *session.Row) (*schemas.Change, error) { return change.to(tx, row, call) })
		})
	}
}

// to makes the change to one session. tx is nil in a dry run.
func (c sessionChange) to(tx step.Tx, row *session.Row, call step.Call) (*schemas.Change, error) {
	change := &schemas.Change{ID: row.Key, Action: c.action, Channel: row.Channel, Account: row.Account, To: row.To}
	if c.skip != nil {
		change.Reason = c.skip(row, call)
	}
	if change.Reason != "" {
		change.Action = schemas.ActionSkip
		return change, nil
	}
	if tx == nil {
		return change, nil
	}
	if err := c.apply(tx, row, call); err != nil {
		return nil, err
	}
	row.Updated = tx.Now().UnixMilli()
	row.Save(tx)
	return change, nil
}

// pause takes a session over. Pausing it again sets its end anew: to the new span, or to never.
func (m *recorder) pause(tx step.Tx, row *session.Row, call step.Call) error {
	var until int64
	if call.For > 0 {
		until = tx.Now().Add(time.Duration(call.For)).UnixMicro()
	}
	m.setPauseEnd(tx, row, until)
	if row.State != schemas.SessionPaused {
		m.setState(tx, row, schemas.SessionPaused)
	}
	if call.AssignTo != "" && call.AssignTo != row.Assignee {
		m.assign(tx, row, call.AssignTo)
	}
	return nil
}

func (m *recorder) assign(tx step.Tx, row *session.Row, assignee string) {
	row.Assignee = assignee
	m.announce(tx, row, schemas.EventAssigned, "", new(record.SessionUpdate))
}
