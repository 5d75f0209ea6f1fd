package machine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

const (
	// FailedPrefix starts the key of a failed event, and its ref ends it.
	FailedPrefix   = "!e"
	failedCountKey = "!n"
	failedBytesKey = "!b"

	maxErrorBytes = 2048
	// maxShownBody is how much of an unreadable event inbound.list shows.
	maxShownBody = 1024
)

func readCounter(r step.Reader, key string) int64 {
	n, _ := binary.Uvarint(r.Get(key))
	return int64(n)
}

func addToCounter(tx step.Tx, key string, by int) {
	tx.Set(key, binary.AppendUvarint(nil, uint64(max(0, readCounter(tx, key)+int64(by)))))
}

// Keep stores r, which has not ended, for inbound.list and inbound.retry, and notes the cause in it.
func (b *Base) Keep(tx step.Tx, r *record.Record, reason, cause string) {
	if r.Ref == "" {
		r.Ref = tx.NewID()
	}
	r.Error = fit.Text(cause, maxErrorBytes)
	kept := *r
	kept.Reason, kept.Passed[b.Stage] = reason, tx.Now().UnixMicro()
	b.makeRoom(tx)
	SaveFailed(tx, &kept)
}

// KeepUnreadable quarantines a row of the stage's own state that the stage failed on.
// Operators see it in inbound.list and can discard it, but not retry it.
func (b *Base) KeepUnreadable(tx step.Tx, row []byte, cause error) {
	r := &record.Record{Kind: record.Note}
	if stored, err := record.Decode(row); err == nil {
		r.Ref, r.Channel, r.Account = stored.Ref, stored.Channel, stored.Account
		r.ConversationID, r.MessageID, r.SenderID = stored.ConversationID, stored.MessageID, stored.SenderID
	}
	b.Keep(tx, r, schemas.ReasonInternalError, cause.Error())
	b.Roster.Load().Log.Error("a stored row could not be worked on, and is quarantined", "stage", b.Stage, "ref", r.Ref)
}

// Isolate runs work on a row, which may be nil. If that fails, an operator finds the cause in inbound.list, and the stage goes on.
func (b *Base) Isolate(tx step.Tx, row []byte, work step.Step) error {
	return step.Isolate(tx, work, func(tx step.Tx, cause error) error {
		b.KeepUnreadable(tx, row, cause)
		return nil
	})
}

// SaveFailed writes the row of a failed event, new or changed.
func SaveFailed(tx step.Tx, kept *record.Record) {
	before, row := tx.Get(FailedPrefix+kept.Ref), kept.Append(nil)
	if before == nil {
		addToCounter(tx, failedCountKey, 1)
	}
	addToCounter(tx, failedBytesKey, len(row)-len(before))
	tx.Set(FailedPrefix+kept.Ref, row)
}

// ForgetFailed removes a failed event, if there is one with that ref.
func ForgetFailed(tx step.Tx, ref string) {
	if row := tx.Get(FailedPrefix + ref); row != nil {
		addToCounter(tx, failedCountKey, -1)
		addToCounter(tx, failedBytesKey, -len(row))
		tx.Delete(FailedPrefix + ref)
	}
}

// makeRoom keeps the failed events within their share of the disk, so that junk can't stop intake.
// The oldest give way, a tenth of the share at a time, since finding them takes a scan.
func (b *Base) makeRoom(tx step.Tx) {
	share := tx.Room().Quarantine
	if share == 0 || readCounter(tx, failedBytesKey) < share {
		return
	}
	const mostAtOnce = 4096
	forgotten := 0
	for ref := range step.Under(tx, FailedPrefix) {
		if readCounter(tx, failedBytesKey) < share-share/10 || forgotten == mostAtOnce {
			break
		}
		ForgetFailed(tx, ref)
		forgotten++
	}
	if tx.Now().Sub(b.warnedOfRoom) >= time.Minute {
		b.warnedOfRoom = tx.Now()
		b.Roster.Load().Log.Warn("quarantine has used up its share of limits.disk, so its oldest events give way", "stage", b.Stage)
	}
}

// EachFailed pages through the kept events that a call selects.
func EachFailed[Row any](b *Base, r step.Reader, call step.Call, visit func(*record.Record, time.Time) (*Row, error)) (step.Page, error) {
	return step.Named(r, call, FailedPrefix, func(ref string, value []byte) (*Row, error) {
		kept, err := record.Decode(bytes.Clone(value))
		if errors.Is(err, record.ErrLaterFormat) {
			return nil, err
		}
		if err != nil { // it must not hide the others, and can still be discarded
			kept = &record.Record{Kind: record.Note, Ref: ref, Reason: schemas.ReasonInternalError, Error: err.Error()}
		}
		failedAt := time.UnixMicro(kept.Passed[b.Stage]).UTC()
		have := schemas.Filter{
			Channel: kept.Channel, Account: kept.Account, Reason: kept.Reason, Ref: kept.Ref, Stage: b.Stage.String(),
			MessageID: kept.MessageID, Sender: kept.SenderID, Conversation: kept.ConversationID, To: kept.ConversationID,
			SenderName: kept.SenderName,
		}
		if call.Search != "" {
			have.Search = kept.Preview + "\n" + shownBody(kept)
		}
		if !step.Matches(call.Filter, have, failedAt) {
			return nil, nil
		}
		return visit(kept, failedAt)
	})
}

// shownBody returns the start of the bytes of an event that was not read.
func shownBody(kept *record.Record) string {
	return string(bytes.ToValidUTF8(kept.Body[:min(len(kept.Body), maxShownBody)], []byte("\uFFFD")))
}

func failedChange(kept *record.Record, action string) *schemas.Change {
	change := &schemas.Change{
		ID: kept.Ref, Action: action, Reason: kept.Reason, Channel: kept.Channel, Account: kept.Account, To: kept.ConversationID, Text: kept.Preview,
	}
	if change.Text == "" {
		change.Text = parse.Preview(shownBody(kept))
	}
	if action == "retry" && kept.Kind == record.Note {
		change.Action, change.Detail = schemas.ActionSkip, "This row is damaged, so it can only be discarded."
	}
	return change
}

// Unit returns the unit of m, which embeds b, with the ops on failed events in place.
// needs name the files of the work that waits in m; those of its failed events are added.
func (b *Base) Unit(m step.Machine, needs ...func(step.Reader, func([]schemas.Media)) error) step.Unit {
	unit := step.Unit{
		Stage: b.Stage, Machine: m,
		Queries: map[string]step.Query{ops.InboundList: b.listFailed}, Commands: map[string]step.Command{},
	}
	unit.AddChange(ops.InboundRetry, func(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
		return EachFailed(b, r, call, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
			change := failedChange(kept, "retry")
			if tx == nil || change.Action == schemas.ActionSkip {
				return change, nil
			}
			return change, retry(tx, m, kept)
		})
	})
	unit.AddChange(ops.InboundDiscard, func(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
		return EachFailed(b, r, call, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
			if tx != nil {
				ForgetFailed(tx, kept.Ref)
			}
			return failedChange(kept, "discard"), nil
		})
	})
	unit.NeededFiles = func(r step.Reader, need func([]schemas.Media)) (err error) {
		for _, row := range step.Under(r, FailedPrefix) {
			NeedFilesOf(row, need)
		}
		for _, more := range needs {
			err = errors.Join(err, more(r, need))
		}
		return err
	}
	return unit
}

// NeedFilesOf names the files of a stored record. An unreadable one can never run, so it needs none.
func NeedFilesOf(stored []byte, need func([]schemas.Media)) {
	if !bytes.Contains(stored, []byte(`"media"`)) {
		return
	}
	r, err := record.Decode(stored)
	if err != nil {
		return
	}
	event, err := r.Event.Get()
	if err != nil {
		return
	}
	if IsPrepared(r) {
		context, err := r.FullContext()
		if err != nil {
			return
		}
		event = &schemas.Event{Media: context.Media, Supplemental: context.Supplemental}
	}
	for _, list := range fit.MediaLists(event) {
		need(*list)
	}
}

// retry steps a kept event again. If it fails again it ends alone, as it would have on arrival.
func retry(tx step.Tx, m step.Machine, kept *record.Record) error {
	ForgetFailed(tx, kept.Ref)
	kept.Reason, kept.Error, kept.Hint = "", "", ""
	arrived := kept.Append(nil)
	cause := tx.Try(func(tx step.Tx) error { return m.Record(tx, kept) })
	if cause == nil {
		return nil
	}
	if err := kept.Load(arrived); err != nil {
		return err
	}
	return m.Fail(tx, kept, cause)
}

func (b *Base) listFailed(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return EachFailed(b, r, call, func(kept *record.Record, failedAt time.Time) (*schemas.FailedEvent, error) {
		return &schemas.FailedEvent{
			Ref: kept.Ref, Time: failedAt, Stage: b.Stage.String(), Channel: kept.Channel, Account: kept.Account,
			ConversationID: kept.ConversationID, MessageID: kept.MessageID, SenderID: kept.SenderID, SenderName: kept.SenderName,
			Reason: kept.Reason, Error: kept.Error, Preview: kept.Preview, Body: shownBody(kept),
		}, nil
	})
}
