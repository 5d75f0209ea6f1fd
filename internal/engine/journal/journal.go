// Package journal is what the stages keep for `chatweir whatif` while retention.raw is set.
//
// To decide an event again as it was decided then, a stage needs three things, and keeps each in its own state:
//
//   - the event, which ingest keeps;
//   - what the stage found when it looked something up for that event, such as an earlier copy: a [Note];
//   - what people changed meanwhile, such as a pause: a [Switch].
//
// When each stage took the event, and what came of it, is in the event's trace.
// The package uses the keys that start with "?".
package journal

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// The ops through which the journal is read and played.
const (
	// OpOutline is a query of ingest, which answers one [Outline].
	OpOutline = "journal.outline"
	// OpChangedKeys is a query of ingest: a list of [Settings] in, one list of [ChangedKey] out.
	OpChangedKeys = "journal.changed_keys"
	// OpEvents is a query of ingest: the call's Since, Until, Channel and Account select [Event] rows, oldest first.
	OpEvents = "journal.events"
	// OpSwitchedOn is a query of authorize and record: a [Switch] for each thing that is on at present.
	OpSwitchedOn = "journal.on"
	// OpSwitches is a query of the same two: each [Switch] from the call's Since on, oldest first.
	OpSwitches = "journal.switches"
	// OpConversation is a query of record: a [ConversationRequest] in, one [Conversation] out.
	OpConversation = "journal.conversation"
	// OpRelive is a command that only machines which are playing have. It takes a [Moment].
	OpRelive = "journal.relive"
)

const (
	// EventPrefix starts the key of a recorded event. The time at which ingest passed it on follows.
	EventPrefix = "?e"
	// SinceKey holds the time from which the recording is complete. It is absent while nothing is recorded.
	SinceKey = "?s"

	notePrefix   = "?n"
	switchPrefix = "?w"
	// margin is how much longer notes and switches are kept than the events that need them.
	margin = time.Hour
)

// Outline is what a partition has recorded.
type Outline struct {
	// Since is zero if retention.raw is not set.
	Since time.Time `json:"since,omitzero"`
	Now   time.Time `json:"now"`
}

// Event is a recorded event with all that is known of it.
type Event struct {
	// Record is the event as ingest passed it on, or its bytes if the config made ingest refuse it.
	Record []byte `json:"record"`
	// Trace is its record as finalize stored it, if it has an outcome yet.
	Trace []byte `json:"trace,omitempty"`
	// Notes are by the number of their stage.
	Notes map[uint8]*Note `json:"notes,omitempty"`
	// Deleted is true if the message was deleted on its platform afterwards.
	Deleted bool `json:"deleted,omitempty"`
}

// Note is what one stage learned about one event from outside the recording. Most events have none.
type Note struct {
	// Arrived is when the stage took an event that it then held, in Unix microseconds.
	Arrived int64 `json:"arrived,omitempty"`
	// Adapter is true if the account's adapter changed the event or its route here.
	Adapter bool `json:"adapter,omitempty"`
	// Rows are rows of the stage's own state that it found, as they were.
	Rows []Row `json:"rows,omitempty"`
	// Ours lists the message ids that turned out to be the bot's own.
	Ours []string `json:"ours,omitempty"`
	// Token is the choice that the message's text named.
	Token string `json:"token,omitempty"`
	// Question was open when the click came, and Session is the one that had asked it or that the event's route required.
	Question *record.Question `json:"question,omitempty"`
	Session  *Session         `json:"session,omitempty"`
}

// Row is a key and its value.
type Row struct {
	Key   []byte `json:"k"`
	Value []byte `json:"v"`
}

// Session is a session that existed.
type Session struct {
	Key         string `json:"key"`
	Agent       string `json:"agent"`
	Provisional bool   `json:"provisional,omitempty"`
}

// SwitchKind is what a [Switch] is about.
type SwitchKind string

// The kinds of switch.
const (
	// Approval has the key of a pairing, and Pause that of a session.
	Approval SwitchKind = "approval"
	Pause    SwitchKind = "pause"
	// Withdrawal has the delivery id of a question that no event closed.
	Withdrawal SwitchKind = "withdrawal"
	// Reset has the key of a session, and its id until then in Was.
	Reset SwitchKind = "reset"
)

// Switch is a change that no recorded event brought about by itself.
type Switch struct {
	// Time is in Unix microseconds.
	Time int64      `json:"time,omitempty"`
	Kind SwitchKind `json:"kind"`
	Key  string     `json:"key"`
	// On is the new state of an approval or a pause, which was the opposite before.
	On  bool   `json:"on,omitempty"`
	Was string `json:"was,omitempty"`
}

// Moment is a note or a switch, for a stage that is playing to take into its state.
type Moment struct {
	Channel string  `json:"channel,omitempty"`
	Account string  `json:"account,omitempty"`
	Note    *Note   `json:"note,omitempty"`
	Switch  *Switch `json:"switch,omitempty"`
}

// ConversationRequest asks for a session's conversation as it was before an event.
type ConversationRequest struct {
	// Request is the event's. Without a SessionID, its SessionKey stands for the session's present one.
	Request   schemas.Context `json:"request"`
	Ref       string          `json:"ref"`
	Time      time.Time       `json:"time"`
	Exchanges int             `json:"exchanges"`
}

// Conversation answers a [ConversationRequest].
type Conversation struct {
	Transcript []schemas.TranscriptEntry `json:"transcript"`
	// Partial is true if some of it has been forgotten since.
	Partial bool `json:"partial,omitempty"`
}

// ReadNote returns a stage's note on an event, or nil.
func ReadNote(r step.Reader, ref string) (*Note, error) { return step.Load[Note](r, notePrefix+ref) }

// AmendNote changes the stage's note on an event.
func AmendNote(tx step.Tx, ref string, amend func(*Note)) {
	note, _ := ReadNote(tx, ref) // an unreadable one is replaced: no event may fail for the journal's sake
	if note == nil {
		note = new(Note)
	}
	amend(note)
	step.Save(tx, notePrefix+ref, note)
}

// AddSwitch stores a switch, at the present time unless it has its own.
func AddSwitch(tx step.Tx, change Switch) {
	if change.Time == 0 {
		change.Time = tx.Now().UnixMicro()
	}
	step.Save(tx, switchPrefix+step.Number(uint64(change.Time))+tx.NewID(), &change)
}

// TimeKey returns the key under a prefix at which the rows of a time begin.
func TimeKey(prefix string, at time.Time) string {
	return prefix + step.Number(uint64(max(0, at.UnixMicro())))
}

// Switches answers [OpSwitches].
func Switches(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	if call.After == "" {
		call.After = TimeKey("", call.Since)
	}
	return step.Paged(r, call, switchPrefix, func(_ string, value []byte) (*Switch, error) { return step.Parse[Switch](value) })
}

// Sweep runs trim now and then, with the time before which the recording is no longer wanted or has no room.
func Sweep(tx step.Tx, retention func() time.Duration, trim func(tx step.Tx, before time.Time)) {
	// The longer retention only sets the pace, so that a service which records nothing does not look every second.
	paced := func() time.Duration { return max(retention(), 4*time.Minute) }
	step.SweepSettled(tx, "?", paced, func(tx step.Tx, before time.Time) (bool, error) {
		for _, since := range [...]time.Time{tx.Now().Add(-retention()), tx.Room().RecordingSince} {
			if since.After(before) {
				before = since
			}
		}
		trim(tx, before)
		return false, nil
	})
}

// TrimNotes is for [Sweep], in a stage that keeps notes or switches.
func TrimNotes(tx step.Tx, before time.Time) {
	before = before.Add(-margin)
	step.DeleteBefore(tx, notePrefix, notePrefix+step.FirstID(before))
	step.DeleteBefore(tx, switchPrefix, TimeKey(switchPrefix, before))
}
