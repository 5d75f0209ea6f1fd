package ingest

import (
	"bytes"
	"time"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

func (m *ingest) Start(tx step.Tx) error {
	m.followRetention(tx)
	journal.Sweep(tx, m.RawRetention, func(tx step.Tx, before time.Time) {
		if step.DeleteBefore(tx, journal.EventPrefix, journal.TimeKey(journal.EventPrefix, before)) {
			tx.Set(journal.SinceKey, []byte(journal.TimeKey("", before)))
		}
	})
	return m.Calling.Start(tx)
}

func (m *ingest) Pump(tx step.Tx) error {
	m.followRetention(tx)
	return m.Calling.Pump(tx)
}

// followRetention begins the recording when retention.raw is set, and removes it when that is unset, so that it never has a gap.
func (m *ingest) followRetention(tx step.Tx) (recording bool) {
	wanted, begun := m.RawRetention() > 0, tx.Get(journal.SinceKey) != nil
	switch {
	case wanted && !begun:
		tx.Set(journal.SinceKey, []byte(journal.TimeKey("", tx.Now())))
	case begun && !wanted:
		tx.Delete(journal.SinceKey)
		tx.DeleteRange(journal.EventPrefix, step.End(journal.EventPrefix))
	}
	return wanted
}

// keepForWhatIf records an event that goes on, or the bytes of one that only the config stops.
func (m *ingest) keepForWhatIf(tx step.Tx, r *record.Record) {
	if m.RawRetention() == 0 || !m.followRetention(tx) {
		return
	}
	m.recorded++
	r.Event.Seal()
	kept := *r
	kept.Passed[m.Stage] = tx.Now().UnixMicro()
	tx.Set(journal.TimeKey(journal.EventPrefix, tx.Now())+step.Number(m.recorded), kept.Append(nil))
}

// playRecorded passes on an event that whatif has read from a recording. It was checked then, but under another config.
func (m *ingest) playRecorded(tx step.Tx, r *record.Record) error {
	account, event, err := m.Open(tx, r)
	if event != nil {
		m.accept(tx, r, event, refusalOf(account, event, nil))
	}
	return err
}

func (m *ingest) outline(r step.Reader, now time.Time, _ step.Call) (step.Page, error) {
	outline := &journal.Outline{Now: now}
	if since := r.Get(journal.SinceKey); since != nil {
		outline.Since = time.UnixMicro(int64(step.ParseNumber(string(since)))).UTC()
	}
	return step.One(outline), nil
}

func (m *ingest) changedKeys(_ step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return journal.ChangedKeys(m.Roster.Load().Config, call)
}

// recordedEvents answers journal.OpEvents, with each event's trace and notes from the stages that keep them.
func (m *ingest) recordedEvents(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	if call.After == "" {
		call.After = journal.TimeKey("", call.Since)
	}
	span := machine.KeyWindow{Reader: r, Lo: journal.EventPrefix, Hi: journal.TimeKey(journal.EventPrefix, call.Until.Add(time.Microsecond))}
	traces := m.State(record.Finalize)
	return step.Paged(span, call, journal.EventPrefix, func(_ string, value []byte) (*journal.Event, error) {
		kept, err := record.Decode(value)
		if err != nil || (call.Channel != "" && call.Channel != kept.Channel) || (call.Account != "" && call.Account != kept.Account) {
			return nil, err
		}
		event := &journal.Event{Record: value, Trace: traces.Get(machine.TracePrefix + kept.Ref), Deleted: machine.WasDeleted(traces, kept)}
		for _, stage := range [...]record.Stage{record.Classify, record.Preflight, record.Resolve, record.Authorize, record.Recording} {
			note, err := journal.ReadNote(m.State(stage), kept.Ref)
			if err != nil {
				return nil, err
			}
			if note != nil && event.Notes == nil {
				event.Notes = map[uint8]*journal.Note{}
			}
			if note != nil {
				event.Notes[uint8(stage)] = note
			}
		}
		return event, nil
	})
}

// eraseRecorded removes the sender's events from the recording, and the sender's words from those of others.
func eraseRecorded(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return step.Paged(r, call, journal.EventPrefix, func(key string, value []byte) (*schemas.Change, error) {
		if !bytes.Contains(value, []byte(call.Account)) {
			return nil, nil
		}
		kept, err := record.Decode(bytes.Clone(value))
		switch {
		case err != nil:
			return nil, err
		case machine.WrittenBy(kept, call) || quotesInContext(kept, call):
			if tx != nil {
				tx.Delete(journal.EventPrefix + key)
			}
		case machine.EraseQuoted(kept, call):
			if tx != nil {
				tx.Set(journal.EventPrefix+key, kept.Append(nil))
			}
		default:
			return nil, nil
		}
		return machine.Erased(call, kept.Ref, "recorded_event"), nil
	})
}

// quotesInContext reports whether a prepared event has the erased sender's words. Its body came rendered, so they can't be taken out.
func quotesInContext(r *record.Record, call step.Call) bool {
	if !machine.IsPrepared(r) || r.Channel != call.Channel || r.Account != call.Account {
		return false
	}
	context, err := r.FullContext()
	if err != nil {
		return false
	}
	asEvent := &record.Record{Channel: r.Channel, Account: r.Account}
	asEvent.Event.Set(&schemas.Event{History: context.History, Supplemental: context.Supplemental})
	return machine.EraseQuoted(asEvent, call)
}
