package machine

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// RawRetention is how long events are recorded for whatif, or 0.
func (b *Base) RawRetention() time.Duration { return b.Roster.Load().Config.Retention.Raw }

// Note changes the stage's note on an event, if events are recorded.
func (b *Base) Note(tx step.Tx, r *record.Record, amend func(*journal.Note)) {
	if b.RawRetention() > 0 {
		journal.AmendNote(tx, r.Ref, amend)
	}
}

// NoteEntry notes an entry that the stage has found for an event, as it is before the event changes it.
func (b *Base) NoteEntry(tx step.Tx, r *record.Record, in queue.Recent, key string) {
	b.Note(tx, r, func(note *journal.Note) {
		note.Rows = append(note.Rows, journal.Row{Key: []byte(key), Value: in.Stored(tx, key)})
	})
}

// NoteAdapter notes that the account's adapter has changed an event, which whatif can't ask it to do again.
func (b *Base) NoteAdapter(tx step.Tx, r *record.Record, changed bool) {
	if changed {
		b.Note(tx, r, func(note *journal.Note) { note.Adapter = true })
	}
}

// Switch records a change that no event brought about, if events are recorded.
func (b *Base) Switch(tx step.Tx, change journal.Switch) {
	if b.RawRetention() > 0 {
		journal.AddSwitch(tx, change)
	}
}

// SweepNotes starts the expiry of the stage's notes and switches.
func (b *Base) SweepNotes(tx step.Tx) { journal.Sweep(tx, b.RawRetention, journal.TrimNotes) }

// OnRelive sets how a stage that is playing takes a note or a switch into its state.
func (b *Base) OnRelive(unit step.Unit, relive func(step.Tx, *journal.Moment) error) {
	if !b.Playing {
		return
	}
	unit.Commands[journal.OpRelive] = func(tx step.Tx, call step.Call) (step.Page, error) {
		moment, err := step.Body[journal.Moment](call)
		if err != nil {
			return step.Page{}, err
		}
		return step.Page{}, relive(tx, moment)
	}
}

// RestoreEntries puts the entries of a note back.
func RestoreEntries(tx step.Tx, note *journal.Note, into queue.Recent) {
	for _, row := range note.Rows {
		into.Restore(tx, string(row.Key), row.Value)
	}
}
