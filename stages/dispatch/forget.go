package dispatch

import (
	"bytes"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// forgetting takes words out of the waiting jobs: those of an erased sender, or of a deleted message.
type forgetting struct {
	m *dispatcher
	// reason is what a job ends with that is forgotten whole.
	reason string
	// wrote reports whether a message, by its sender and id, is to be forgotten.
	wrote func(senderID, messageID string) bool

	// The writes wait until all jobs have been looked at: they would move items
	// under a scan, and must not be rolled back once they have touched a running attempt.
	writes []func(step.Tx)
	firsts []*run
}

// covers reports whether a run's own message, or one that was merged into it, is to be forgotten.
func (f *forgetting) covers(run *run) bool {
	return slices.ContainsFunc(run.messageIDs(), func(id string) bool { return f.wrote(run.event.SenderID, id) })
}

// plan notes what is to become of a job, and reports whether that is anything.
func (f *forgetting) plan(entry queue.Entry, waiting *run) bool {
	event := waiting.event
	own := f.covers(waiting)
	switch {
	case own && entry.First:
		f.firsts = append(f.firsts, waiting)
	case own:
		f.writes = append(f.writes, func(tx step.Tx) {
			f.m.lanes.Replace(tx, entry, (&job{kind: jobGone, event: &record.Record{Kind: record.Note}}).encode())
			f.emitEnding(tx, waiting)
		})
	case removeQuoted(event, f.wrote):
		f.writes = append(f.writes, func(tx step.Tx) {
			f.m.lanes.Replace(tx, entry, waiting.encode())
			if current := f.m.running[entry.Lane]; current != nil && entry.First {
				current.event, current.prompt = event, waiting.prompt
			}
		})
	default:
		return false
	}
	return true
}

func (f *forgetting) carryOut(tx step.Tx) {
	for _, write := range f.writes {
		write(tx)
	}
	for _, first := range f.firsts {
		if current := f.m.running[first.lane]; current != nil {
			first = current
		}
		f.emitEnding(tx, first)
		f.m.leave(tx, first)
	}
}

func (f *forgetting) emitEnding(tx step.Tx, run *run) {
	if run.prompt != nil {
		step.EraseFiles(tx, run.prompt.Media)
	}
	if run.kind == jobRemember { // it has had its outcome
		return
	}
	machine.ForgetWords(run.event)
	run.event.Admission = schemas.Drop
	f.m.emitEnding(tx, run, ending{outcome: schemas.EventDrop, reason: f.reason, forgotten: true})
}

// removeQuoted takes others' unwanted messages out of an event's history and excerpts, and reports whether there were any.
func removeQuoted(event *record.Record, unwanted func(senderID, messageID string) bool) bool {
	prompt, err := event.Context.Get()
	if err != nil {
		return false
	}
	history := slices.DeleteFunc(slices.Clone(prompt.History), func(h schemas.HistoryEntry) bool { return unwanted(h.Sender.ID, h.MessageID) })
	found := len(history) < len(prompt.History)
	if found {
		prompt.SetHistory(history)
	}
	// The quoted files go with the conversation's entry, or by their sender.
	if conversation.RemoveExcerpts(nil, &prompt.Supplemental, func(x *schemas.Excerpt) bool { return unwanted(x.Sender.ID, x.ID) }) {
		found = true
	}
	if found {
		event.SetPrompt(prompt)
	}
	return found
}

// forgetDeleted removes a message that was deleted on its platform from one session: from its
// conversation, its waiting jobs and its failed events. A run that is answering the message is cancelled.
func (m *dispatcher) forgetDeleted(tx step.Tx, deletion *run) {
	event, deleted := deletion.event, deletion.facts.Deleted
	jobs := forgetting{m: m, reason: schemas.ReasonDeleted, wrote: func(_, messageID string) bool { return messageID == deleted.MessageID }}
	jobs.forgetFailed(tx, deletion)
	jobs.forgetState(tx, deletion)
	for entry := range m.lanes.Entries(tx, deletion.lane) {
		if !bytes.Contains(entry.Item, []byte(deleted.MessageID)) {
			continue
		}
		waiting, err := openRun(tx, entry.Lane, entry.Item)
		if err != nil {
			continue // Pump will quarantine it
		}
		if sameChat(waiting.event, event) {
			jobs.plan(entry, waiting)
		}
	}
	m.remember(tx, deletion.facts.SessionID, func(writer *conversation.Writer) error {
		gone := conversation.Entry{Channel: event.Channel, Account: event.Account, ConversationID: event.ConversationID}
		gone.MessageID, gone.DeliveryID = deleted.MessageID, deleted.DeliveryID
		return writer.Forget(&gone)
	})
	m.fetcher.forget(tx, deletion)
	jobs.carryOut(tx)
}

func sameChat(a, b *record.Record) bool {
	return a.Channel == b.Channel && a.Account == b.Account && a.ConversationID == b.ConversationID
}

// forgetFailed removes a deleted message's failed runs, and its words from the failed runs of others.
func (f *forgetting) forgetFailed(tx step.Tx, deletion *run) {
	for _, row := range step.Under(tx, machine.FailedPrefix) {
		if !bytes.Contains(row, []byte(deletion.facts.Deleted.MessageID)) {
			continue
		}
		kept, err := record.Decode(bytes.Clone(row))
		if err != nil || !sameChat(kept, deletion.event) {
			continue
		}
		if failed, err := newRun(tx, deletion.lane, job{event: kept}); err == nil && f.covers(failed) {
			machine.ForgetFailed(tx, kept.Ref)
		} else if removeQuoted(kept, f.wrote) {
			machine.SaveFailed(tx, kept)
		}
	}
}

func writtenBy(call step.Call) func(senderID, messageID string) bool {
	return func(senderID, _ string) bool { return senderID == call.Sender }
}

// eraseJobs ends the sender's jobs, and takes the sender's words out of those of others.
func (m *dispatcher) eraseJobs(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	jobs := forgetting{m: m, reason: schemas.ReasonErased, wrote: writtenBy(call)}
	page, err := queue.Paged(m.lanes, r, call, func(entry queue.Entry) (*schemas.Change, error) {
		waiting, err := openRun(r, entry.Lane, bytes.Clone(entry.Item))
		if err != nil || waiting.event.Channel != call.Channel || waiting.event.Account != call.Account || !jobs.plan(entry, waiting) {
			return nil, err
		}
		return machine.Erased(call, waiting.event.Ref, "waiting_run"), nil
	})
	if err == nil && tx != nil {
		jobs.carryOut(tx)
	}
	return page, err
}

// eraseFromFailed takes the sender's words out of the failed runs of others.
func (m *dispatcher) eraseFromFailed(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	account := call
	account.Filter = schemas.Filter{Channel: call.Channel, Account: call.Account}
	return machine.EachFailed(&m.Base, r, account, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
		switch own := machine.FromSender(kept, call); {
		case own && tx != nil: // it failed while the erasure was on its way to the jobs
			machine.ForgetFailed(tx, kept.Ref)
		case own || !removeQuoted(kept, writtenBy(call)):
			return nil, nil
		case tx != nil:
			machine.SaveFailed(tx, kept)
		}
		return machine.Erased(call, kept.Ref, "failed_event"), nil
	})
}

// eraseFeed removes the handoffs that the stage record has read, whose reasons may quote a sender.
func (m *dispatcher) eraseFeed(_ step.Reader, tx step.Tx, _ step.Call) (step.Page, error) {
	if tx != nil {
		queue.DispatchFeed.Trim(tx, m.State(record.Recording))
	}
	return step.Page{}, nil
}
