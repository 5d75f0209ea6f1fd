package finalize

import (
	"bytes"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// A trace is the header of a finalized record, under its ref. Refs sort by the
// time that they were made, so age is a range of keys.
const (
	tracePrefix     = machine.TracePrefix
	oldestRefPrefix = "o"
	oldestRefPeriod = 5 * time.Minute
	// refLead is how far ahead of finalize's clock a ref's own time may be.
	refLead = time.Minute
)

// oldestRefs stores the oldest ref that was finalized in each period. An event
// can end days after it got its ref, so only this tells where a search by time may start.
type oldestRefs struct {
	period int64
	ref    string
}

func oldestRefKey(at time.Time) string {
	return oldestRefPrefix + step.Number(uint64(max(0, at.Unix())/int64(oldestRefPeriod.Seconds())))
}

// note changes memory, so nothing that can fail may follow it in a step.
func (o *oldestRefs) note(tx step.Tx, ref string) {
	period := tx.Now().Unix() / int64(oldestRefPeriod.Seconds())
	if period == o.period && ref >= o.ref {
		return
	}
	key := oldestRefKey(tx.Now())
	if stored := tx.Get(key); stored != nil && string(stored) <= ref {
		ref = string(stored)
	} else {
		tx.Set(key, []byte(ref))
	}
	o.period, o.ref = period, ref
}

func expireTraces(tx step.Tx, before time.Time) (bool, error) {
	step.DeleteBefore(tx, tracePrefix, tracePrefix+step.FirstID(before))
	step.DeleteBefore(tx, oldestRefPrefix, oldestRefKey(before))
	return false, nil
}

func (m *finalizer) queryTraces(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 && call.Ref != "" {
		call.IDs = []string{call.Ref}
	}
	window := machine.KeyWindow{Reader: r, Lo: tracePrefix, Hi: step.End(tracePrefix)}
	if !call.Until.IsZero() {
		window.Hi = tracePrefix + step.FirstID(call.Until.Add(refLead))
	}
	if !call.Since.IsZero() {
		window.Lo = window.Hi
		for _, ref := range r.Scan(oldestRefKey(call.Since), step.End(oldestRefPrefix), step.Ascending) {
			window.Lo = min(window.Lo, tracePrefix+string(ref))
		}
	}
	return step.Named(window, call, tracePrefix, func(_ string, value []byte) (*schemas.Trace, error) {
		if !machine.MayMatch(value, call.Filter) {
			return nil, nil
		}
		ended, err := record.Decode(value)
		if err != nil {
			return nil, err
		}
		if ended.Preview != "" && machine.WasDeleted(r, ended) {
			ended.Preview = ""
		}
		trace := machine.MatchingTrace(machine.TraceOf(ended), call.Filter)
		if trace != nil && ended.Error != "" && ended.EndedBy < m.Stage {
			trace.Quarantined = m.State(ended.EndedBy).Get(machine.FailedPrefix+ended.Ref) != nil
			if !trace.Quarantined && strings.Contains(trace.Hint, "inbound retry") {
				trace.Hint = "The event is no longer in quarantine: it was retried, discarded or erased, or gave way to newer ones."
			}
		}
		return trace, nil
	})
}

// forgetDeleted takes a deleted message's text out of the traces that preflight knew of. The row that it
// leaves hides the text in any others, such as that of a run which is still under way.
func forgetDeleted(tx step.Tx, r *record.Record) error {
	facts, err := r.Facts.Get()
	if err != nil || facts.Deleted == nil {
		return err
	}
	machine.Stamp(tx, machine.DeletedKey(r, facts.Deleted.MessageID))
	for _, ref := range facts.Deleted.Refs {
		if earlier, err := record.Decode(tx.Get(tracePrefix + ref)); err == nil {
			earlier.Preview = ""
			tx.Set(tracePrefix+ref, earlier.Append(nil))
		}
	}
	return nil
}

// eraseTraces keeps the outcome, and removes what may hold the sender's words.
func eraseTraces(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return step.Paged(r, call, tracePrefix, func(ref string, value []byte) (*schemas.Change, error) {
		if !bytes.Contains(value, []byte(call.Sender)) {
			return nil, nil
		}
		ended, err := record.Decode(value)
		if err != nil || !machine.FromSender(ended, call) || ended.Preview+ended.SenderName+ended.Error == "" {
			return nil, err
		}
		if tx != nil {
			machine.ForgetWords(ended)
			tx.Set(tracePrefix+ref, ended.Append(nil))
		}
		return machine.Erased(call, ref, "trace"), nil
	})
}
