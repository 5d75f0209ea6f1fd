package preflight

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/policy"
)

const (
	burstPrefix      = "b"
	burstItemPrefix  = "i"
	burstAlarmPrefix = "t"

	albumGap = time.Second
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
	// used is false until the state may hold a burst. It saves the look-up where nothing ever waits.
	used bool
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
}

func newBursts(f *machine.Front) *bursts {
	b := &bursts{Front: f}
	b.alarms = queue.NewSchedule(burstAlarmPrefix, func(tx step.Tx, key string) error {
		open, err := step.Load[burst](tx, burstPrefix+key)
		if open == nil {
			return err
		}
		return b.flush(tx, key, open)
	})
	return b
}

func (b *bursts) start(tx step.Tx) {
	for range tx.Scan(burstPrefix, step.End(burstPrefix), step.Ascending) {
		b.used = true
		break
	}
	b.alarms.Start(tx)
}

// burstWindow is how long an event waits for another, or 0 if it goes alone.
func burstWindow(account *roster.Account, e *schemas.Event) time.Duration {
	switch {
	case e.Kind != "" || policy.IsCommand(e):
		return 0
	case e.Album != "":
		return albumGap
	case len(e.Media) > 0:
		return 0
	}
	return account.Debounce
}

// burstTerms digests what would make a merge change a message's rights, route or destination.
func burstTerms(e *schemas.Event) []byte {
	terms := schemas.Event{Album: e.Album, Access: e.Access, Route: e.Route, Admission: e.Admission}
	terms.Conversation.Kind, terms.Conversation.RoutePeer = e.Conversation.Kind, e.Conversation.RoutePeer
	if e.Reply != nil {
		terms.Reply = new(*e.Reply)
		terms.Reply.ReplyToID, terms.Reply.ReplyToIDFull = "", ""
	}
	sum := sha256.Sum256(codec.Marshal(&terms))
	return sum[:16]
}

// offer passes an event on, now or with its burst. What waited before it always goes first.
func (b *bursts) offer(tx step.Tx, account *roster.Account, r *record.Record, e *schemas.Event) error {
	window := burstWindow(account, e)
	if window <= 0 && !b.used {
		tx.Emit(r)
		return nil
	}
	key := step.Key(r.Channel, r.Account, r.ConversationID, e.Conversation.ThreadID, r.SenderID)
	open, err := step.Load[burst](tx, burstPrefix+key)
	if err != nil {
		return err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	switch {
	case facts.Twin && open != nil && slices.Contains(open.IDs, r.MessageID):
		open.Mentioned = true
		step.Save(tx, burstPrefix+key, open)
		b.Drop(tx, r, schemas.ReasonDuplicate, "The first copy of this message was still waiting, and took this one's mention.")
		return nil
	case window > 0 && !facts.Twin: // a twin goes alone, since authorize may yet find it a duplicate
		return b.add(tx, key, open, window, r, e)
	case open != nil:
		err = b.flush(tx, key, open)
	}
	tx.Emit(r)
	return err
}

func (b *bursts) add(tx step.Tx, key string, open *burst, window time.Duration, r *record.Record, e *schemas.Event) error {
	now, item, terms := tx.Now().UnixMicro(), r.Append(nil), burstTerms(e)
	refers := e.Album == "" && e.Supplemental != nil && (e.Supplemental.Quote != nil || e.Supplemental.Forwarded != nil)
	if open != nil && (open.Due <= now || !bytes.Equal(open.Terms, terms) || (open.Refers && refers) ||
		slices.Contains(open.IDs, r.MessageID) || len(open.IDs) >= maxBurstMessages || open.Bytes+len(item) > maxBurstBytes) {
		if err := b.flush(tx, key, open); err != nil {
			return err
		}
		open = nil
	}
	if open == nil {
		open = &burst{Sender: r.SenderID, Opened: now, Terms: terms}
	} else {
		b.alarms.Remove(tx, time.UnixMicro(open.Due), key)
	}
	b.used = true
	tx.Set(burstItemKey(key, len(open.IDs)), item)
	open.IDs, open.Bytes, open.Refers = append(open.IDs, r.MessageID), open.Bytes+len(item), open.Refers || refers
	open.Opened = min(open.Opened, now) // the clock may have been set back
	open.Due = min(now+window.Microseconds(), open.Opened+maxBurstWindows*window.Microseconds())
	step.Save(tx, burstPrefix+key, open)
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

// flush passes a burst on in its newest event, and ends the others as merged.
func (b *bursts) flush(tx step.Tx, key string, open *burst) error {
	records, err := b.take(tx, key, open)
	if err != nil {
		return err
	}
	events := make([]*schemas.Event, len(records))
	for i, r := range records {
		if events[i], err = r.Event.Get(); err != nil {
			return err
		}
	}
	newest, merged := records[len(records)-1], mergeEvents(events)
	merged.Mentions.Mentioned = merged.Mentions.Mentioned || open.Mentioned
	newest.Event.Set(merged)
	if len(records) > 1 {
		newest.Facts.Set(&record.Facts{MessageIDs: open.IDs})
	}
	for _, r := range records[:len(records)-1] {
		r.MergedInto, r.Hint = newest.Ref, "It went on as part of a later message: see `chatweir trace --ref "+newest.Ref+"`."
		b.End(tx, r, schemas.Handled, schemas.ReasonMerged)
	}
	tx.Emit(newest)
	return nil
}

// mergeEvents returns the last of events with the texts, media and mentions of them all.
func mergeEvents(events []*schemas.Event) *schemas.Event {
	merged := *events[len(events)-1]
	if len(events) == 1 {
		return &merged
	}
	join := func(own func(*schemas.Event) string) string {
		var texts []string
		for _, e := range events {
			if text := cmp.Or(own(e), e.Text); text != "" {
				texts = append(texts, text)
			}
		}
		return strings.Join(texts, "\n")
	}
	merged.Text = join(func(*schemas.Event) string { return "" })
	if merged.TextForAgent = join(func(e *schemas.Event) string { return e.TextForAgent }); merged.TextForAgent == merged.Text {
		merged.TextForAgent = ""
	}
	if merged.TextForCommands = join(func(e *schemas.Event) string { return e.TextForCommands }); merged.TextForCommands == merged.Text {
		merged.TextForCommands = ""
	}

	merged.Media = nil
	var refs schemas.Supplemental
	for _, e := range events {
		merged.Media = append(merged.Media, channel.NormalizeMedia(e.Media, schemas.Media{MessageID: e.ID})...)
		merged.Mentions.Mentioned = merged.Mentions.Mentioned || e.Mentions.Mentioned
		merged.Mentions.Implicit = merged.Mentions.Implicit || e.Mentions.Implicit
		merged.Mentions.Any = merged.Mentions.Any || e.Mentions.Any
		if s := e.Supplemental; s != nil {
			refs = schemas.Supplemental{Quote: cmp.Or(s.Quote, refs.Quote), Forwarded: cmp.Or(s.Forwarded, refs.Forwarded), ThreadStarter: cmp.Or(s.ThreadStarter, refs.ThreadStarter)}
			merged.Supplemental = &refs
		}
		if len(e.History) > 0 {
			merged.History = e.History
		}
		if len(e.ChannelContext) > 0 {
			merged.ChannelContext = e.ChannelContext
		}
	}
	return &merged
}

// erase drops the sender's waiting messages.
func (b *bursts) erase(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	account := step.Key(call.Channel, call.Account)
	return step.Paged(r, call, burstPrefix+account, func(key string, value []byte) (*schemas.Change, error) {
		open, err := step.Parse[burst](value)
		if err != nil || open.Sender != call.Sender {
			return nil, err
		}
		if tx != nil {
			records, err := b.take(tx, account+key, open)
			if err != nil {
				return nil, err
			}
			for _, waiting := range records {
				waiting.Preview = ""
				b.End(tx, waiting, schemas.Drop, schemas.ReasonErased)
			}
		}
		return machine.Erased(call, open.IDs[len(open.IDs)-1], "waiting_burst"), nil
	})
}
