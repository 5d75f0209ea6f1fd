package preflight

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

const (
	burstPrefix      = "b"
	burstItemPrefix  = "i"
	burstAlarmPrefix = "t"

	// These are how long the next message of an album, and the next piece of a long text, may take.
	albumGap = time.Second
	pieceGap = time.Second
	// A burst goes on at the first of these bounds, however long its sender keeps writing.
	maxBurstWindows  = 5
	maxBurstMessages = 100
	maxBurstBytes    = 128 << 10
)

// bursts holds the messages that wait for their sender to pause: one burst for
// each sender, conversation and thread. The records wait in the state, whole and
// with no stage event yet, so a crash loses none and changes no deadline.
type bursts struct {
	*machine.Front
	alarms *queue.Schedule
}

// burst is the row of an open burst. Its records are the rows numbered from 0 under burstItemPrefix.
type burst struct {
	Sender string   `json:"s"`
	IDs    []string `json:"ids"`
	Bytes  int      `json:"n"`
	// Opened and Due are in Unix microseconds.
	Opened int64 `json:"o"`
	Due    int64 `json:"d"`
	// Terms is what its messages must agree on: see burstTerms.
	Terms []byte `json:"t"`
	// Refers is true if one of its messages quotes or forwards. A merged event has room for one.
	Refers bool `json:"r,omitempty"`
	// Mentioned is true once a twin has added a mention to one of its messages.
	Mentioned bool `json:"m,omitempty"`
	// GoesOn and CutAtLimit are what mayGoOn and cutAtLimit say of its last message.
	GoesOn     bool `json:"g,omitempty"`
	CutAtLimit bool `json:"c,omitempty"`
}

func newBursts(f *machine.Front) *bursts {
	b := &bursts{Front: f}
	b.alarms = queue.NewSchedule(burstAlarmPrefix, b.flush)
	return b
}

// burstWindow is how long an event waits for another, or 0 if it need not.
func burstWindow(account *roster.Account, e *schemas.Event, facts *record.Facts) time.Duration {
	switch {
	case facts.Twin: // authorize may yet find it a duplicate
		return 0
	case facts.Edited || facts.Click != nil:
		return 0
	case mayGoOn(e) && kinds.Of(e).Identity == nil:
		return max(pieceGap, account.Debounce)
	case !kinds.Of(e).Merges || policy.IsCommand(e):
		return 0
	case e.Album != "":
		return albumGap
	case len(e.Media) > 0:
		return 0
	}
	return account.Debounce
}

// continuedBy reports whether an event is the next piece of the burst's last text.
func (open *burst) continuedBy(e *schemas.Event, facts *record.Facts) bool {
	if !open.GoesOn || facts.Twin || facts.Edited || facts.Click != nil || len(e.Media) > 0 || kinds.Of(e).Identity != nil {
		return false
	}
	// What follows a cut inside a word may well start with a slash.
	return open.CutAtLimit || !policy.IsCommand(e)
}

// burstTerms digests what would make a merge change a message's rights, route or destination.
func burstTerms(e *schemas.Event) []byte {
	terms := schemas.Event{Album: e.Album, Access: e.Access, Route: e.Route, Admission: e.Admission}
	if e.Supplemental != nil && e.Supplemental.Forwarded != nil && e.Supplemental.Forwarded.Inline {
		// It may yet be hidden, and must take nothing with it but the rest of the same forward.
		terms.Supplemental = &schemas.Supplemental{Forwarded: &schemas.Excerpt{Sender: e.Supplemental.Forwarded.Sender}}
	}
	terms.Conversation.Kind, terms.Conversation.RoutePeer = e.Conversation.Kind, e.Conversation.RoutePeer
	if e.Reply != nil {
		terms.Reply = new(*e.Reply)
		terms.Reply.ReplyToID, terms.Reply.ReplyToIDFull = "", ""
	}
	sum := sha256.Sum256(codec.Marshal(&terms))
	return sum[:16]
}

// offer passes an event on, now or with its burst. What waited before it always goes first.
func (b *bursts) offer(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event, facts *record.Facts) error {
	window := burstWindow(account, e, facts)
	key := step.Key(r.Channel, r.Account, r.ConversationID, e.Conversation.ThreadID, r.SenderID)
	open, err := step.Load[burst](tx, burstPrefix+key)
	if err != nil {
		return err
	}
	switch {
	case open != nil && facts.Twin && slices.Contains(open.IDs, r.MessageID):
		open.Mentioned = true
		step.Save(tx, burstPrefix+key, open)
		b.Drop(tx, r, schemas.ReasonDuplicate, "The first copy of this message was still waiting, and took this one's mention.")
		return nil
	case open != nil && facts.Deleted != nil:
		err = b.withdraw(tx, key, open, facts.Deleted.MessageID)
	case open != nil && open.continuedBy(e, facts):
		return b.add(tx, key, open, window, true, r, e)
	case window > 0:
		return b.add(tx, key, open, window, false, r, e)
	case open != nil:
		err = b.flush(tx, key)
	}
	tx.Emit(r)
	return err
}

// add puts an event in its sender's burst. With no window it is the last piece of a text, and the burst goes on at once.
func (b *bursts) add(tx step.Tx, key string, open *burst, window time.Duration, continues bool, r *record.Record, e *schemas.Event) error {
	now, item, terms := tx.Now().UnixMicro(), r.Append(nil), burstTerms(e)
	refers := !continues && e.Album == "" && e.Supplemental != nil && (e.Supplemental.Quote != nil || e.Supplemental.Forwarded != nil)
	if open != nil {
		differs := !bytes.Equal(open.Terms, terms) || (open.Refers && refers) || (!continues && policy.IsCommand(e))
		full := len(open.IDs) >= maxBurstMessages || open.Bytes+len(item) > maxBurstBytes
		if open.Due <= now || differs || full || slices.Contains(open.IDs, r.MessageID) {
			if err := b.flush(tx, key); err != nil {
				return err
			}
			open = nil
		}
	}
	if open == nil {
		open = &burst{Sender: r.SenderID, Opened: now, Terms: terms}
	} else {
		b.alarms.Remove(tx, time.UnixMicro(open.Due), key)
	}
	tx.Set(burstItemKey(key, len(open.IDs)), item)
	open.IDs, open.Bytes, open.Refers = append(open.IDs, r.MessageID), open.Bytes+len(item), open.Refers || refers
	open.GoesOn, open.CutAtLimit = mayGoOn(e), cutAtLimit(e)
	open.Opened = min(open.Opened, now) // the clock may have been set back
	open.Due = min(now+window.Microseconds(), open.Opened+maxBurstWindows*window.Microseconds())
	step.Save(tx, burstPrefix+key, open)
	if window <= 0 {
		return b.flush(tx, key)
	}
	b.alarms.Add(tx, time.UnixMicro(open.Due), key)
	return nil
}

func burstItemKey(key string, n int) string { return burstItemPrefix + key + step.Number(uint64(n)) }

// take removes a burst and returns its records, oldest first.
func (b *bursts) take(tx step.Tx, key string, open *burst) (records []*record.Record, err error) {
	records = make([]*record.Record, len(open.IDs))
	for i := range records {
		if records[i], err = record.Decode(tx.Get(burstItemKey(key, i))); err != nil {
			return nil, err
		}
		tx.Delete(burstItemKey(key, i))
	}
	tx.Delete(burstPrefix + key)
	b.alarms.Remove(tx, time.UnixMicro(open.Due), key)
	return records, nil
}

// flush passes a burst on, if there is one. If that fails, its messages are quarantined one by one.
func (b *bursts) flush(tx step.Tx, key string) error {
	pass := func(tx step.Tx) error {
		open, err := step.Load[burst](tx, burstPrefix+key)
		if open == nil {
			return err
		}
		records, err := b.take(tx, key, open)
		if err != nil {
			return err
		}
		return b.merge(tx, open, records)
	}
	return step.Isolate(tx, pass, func(tx step.Tx, cause error) error {
		b.quarantine(tx, key, cause)
		return nil
	})
}

func (b *bursts) quarantine(tx step.Tx, key string, cause error) {
	tx.Delete(burstPrefix + key)
	for itemKey, item := range tx.Scan(burstItemPrefix+key, step.End(burstItemPrefix+key), step.Ascending) {
		tx.Delete(itemKey)
		waiting, err := record.Decode(bytes.Clone(item))
		if err == nil { // so that a retry is not its own duplicate
			err = machine.ChangeFacts(waiting, func(facts *record.Facts) { facts.Seen = true })
		}
		if err == nil {
			b.FailEvent(tx, waiting, schemas.ReasonInternalError, cause.Error())
		} else {
			b.KeepUnreadable(tx, item, err)
		}
	}
}

// merge passes the records of a burst on in the newest, and ends the others as merged.
func (b *bursts) merge(tx step.Tx, open *burst, records []*record.Record) (err error) {
	events, ids := make([]*schemas.Event, len(records)), make([]string, len(records))
	for i, r := range records {
		ids[i] = r.MessageID
		if events[i], err = r.Event.Get(); err != nil {
			return err
		}
	}
	newest, merged := records[len(records)-1], mergeEvents(events)
	merged.Mentions.Mentioned = merged.Mentions.Mentioned || open.Mentioned
	newest.Event.Set(merged)
	if len(records) > 1 {
		_, ends := joinTexts(events, func(e *schemas.Event) string { return e.TextForAgent })
		newest.Facts.Set(&record.Facts{MessageIDs: ids, TextEnds: ends, Kind: merged.Kind})
	}
	for _, r := range records[:len(records)-1] {
		r.MergedInto, r.Hint = newest.Ref, "It went on as part of a later message: see `chatweir trace --ref "+newest.Ref+"`."
		b.End(tx, r, schemas.Handled, schemas.ReasonMerged)
	}
	tx.Emit(newest)
	return nil
}

// withdraw ends a message that was deleted while it waited, and passes the rest of its burst on.
func (b *bursts) withdraw(tx step.Tx, key string, open *burst, messageID string) error {
	at := slices.Index(open.IDs, messageID)
	if at < 0 {
		return nil
	}
	records, err := b.take(tx, key, open)
	if err != nil {
		return err
	}
	deleted := records[at]
	deleted.Preview, deleted.Hint = "", "The message was deleted before it could be answered."
	b.End(tx, deleted, schemas.Handled, schemas.ReasonDeleted)
	if len(records) == 1 {
		return nil
	}
	return b.merge(tx, open, slices.Delete(records, at, at+1))
}

// erase drops the sender's waiting messages, and takes the sender's words out of those of others.
func (b *bursts) erase(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	account := step.Key(call.Channel, call.Account)
	return step.Paged(r, call, burstPrefix+account, func(rest string, value []byte) (*schemas.Change, error) {
		open, err := step.Parse[burst](value)
		switch {
		case err != nil:
			return nil, err
		case open.Sender != call.Sender && !eraseQuotes(r, tx, call, account+rest, open):
			return nil, nil
		case open.Sender == call.Sender && tx != nil:
			records, err := b.take(tx, account+rest, open)
			if err != nil {
				return nil, err
			}
			for _, waiting := range records {
				b.EndErased(tx, waiting)
			}
		}
		return machine.Erased(call, open.IDs[len(open.IDs)-1], "waiting_burst"), nil
	})
}

func eraseQuotes(r step.Reader, tx step.Tx, call step.Call, key string, open *burst) (found bool) {
	for i := range open.IDs {
		waiting, err := record.Decode(r.Get(burstItemKey(key, i)))
		if err != nil || !machine.EraseQuoted(waiting, call) {
			continue
		}
		found = true
		if tx != nil {
			tx.Set(burstItemKey(key, i), waiting.Append(nil))
		}
	}
	return found
}

// burstFiles names the files of the messages that wait.
func burstFiles(r step.Reader, need func([]schemas.Media)) error {
	for _, item := range step.Under(r, burstItemPrefix) {
		machine.NeedFilesOf(item, need)
	}
	return nil
}
