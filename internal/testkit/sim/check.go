package sim

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// unfinished names something that has yet to end, or is empty.
func (w *world) unfinished() string {
	switch n := w.holder; {
	case w.open > 0:
		return "a request is under way"
	case !n.up() || n.fenced() || n.keeping:
		return "no node runs the partition"
	case w.paused:
		return "the outbox is paused"
	}
	for _, r := range w.holder.runners {
		if in, _ := r.input(); in != nil || !r.idle || r.poked || r.Stage.Busy() {
			return r.unit.Stage.String() + " is at work"
		}
	}
	for _, e := range w.events {
		if len(e.outcomes) <= e.retried {
			return "the event " + e.ref + " has no outcome"
		}
	}
	for _, d := range w.deliveries {
		if d.status != "" && !d.status.Ended() {
			return fmt.Sprintf("the delivery %s is %s", d.id, d.status)
		}
	}
	if id := w.openQuestion(); id != "" {
		return "the question " + id + " is open"
	}
	status := w.status()
	for _, a := range status.Agents {
		if a.Running+a.Waiting != 0 {
			return fmt.Sprintf("status has %d runs of %s", a.Running+a.Waiting, a.Agent)
		}
	}
	for _, job := range query[schemas.ReplayJob](w, ops.ReplayList, schemas.OpRequest{}) {
		if job.Waiting+job.Queued != 0 {
			return "the replay " + job.ID + " has deliveries left"
		}
	}
	return ""
}

// status is for when the holder's stages are idle.
func (w *world) status() (status schemas.Status) {
	for _, r := range w.holder.runners {
		if err := r.Stage.Do(func(tx step.Tx) error { return r.unit.Machine.Report(tx, &status) }); err != nil {
			w.violate(sound, "status: %v", err)
		}
	}
	return status
}

// check judges a run that has come to rest.
func (w *world) check() {
	w.checkOutcomes()
	w.checkRuns()
	w.checkDeliveries()
	w.checkLanes()
	w.checkOutagesFailedNothing()
	w.files.checkNoOrphans()
	w.checkRebuild()
}

func (w *world) checkOutcomes() {
	for i, raw := range w.accepted {
		if len(raw.refs) != raw.events {
			w.violate(oneOutcome, "raw message %d holds %d events, and ingest made %d", i+1, raw.events, len(raw.refs))
		}
	}
	traces := query[schemas.Trace](w, ops.Trace, schemas.OpRequest{})
	if len(traces) != len(w.events) {
		w.violate(oneOutcome, "%d events have %d traces", len(w.events), len(traces))
	}
	removed := w.ever(func(s settings) bool { return s.removed == richAccount })
	for _, e := range w.events {
		if len(e.outcomes) > 1+e.askedAgain {
			w.violate(oneOutcome, "the event %s has %d outcomes, and was retried %d times", e.ref, len(e.outcomes), e.askedAgain)
		}
		last := e.outcomes[len(e.outcomes)-1]
		if !slices.ContainsFunc(traces, func(t *schemas.Trace) bool {
			return t.Ref == e.ref && t.Event == last.Outcome && t.Reason == last.Reason
		}) {
			w.violate(oneOutcome, "no trace has the outcome of %s", e.ref)
		}
		if last.Account == richAccount && !removed && !e.calledBack {
			w.violate(oneOutcome, "OnFinalize was not called for %s", e.ref)
		}
		for _, outcome := range e.outcomes {
			w.checkAnswer(outcome)
			w.checkErrorReply(outcome)
		}
		// A duplicate needs a first copy that was dealt with, and a merged message a run that it went into.
		original := func(other *inbound) bool {
			return slices.ContainsFunc(other.outcomes, func(o *record.Record) bool {
				return o.MessageID == last.MessageID && o.Reason != schemas.ReasonDuplicate
			})
		}
		if last.Reason == schemas.ReasonDuplicate && !slices.ContainsFunc(w.events, original) {
			w.violate(oneOutcome, "every copy of %s was dropped as a duplicate", last.MessageID)
		}
		if last.Reason == schemas.ReasonMerged && !slices.ContainsFunc(w.events, func(other *inbound) bool { return other != e && other.ref == last.MergedInto }) {
			w.violate(oneOutcome, "%s was merged into %q, which is no event", last.MessageID, last.MergedInto)
		}
	}
}

// checkAnswer compares the replies that dispatch committed for an outcome with what the agent said.
func (w *world) checkAnswer(outcome *record.Record) {
	var said []string
	for _, id := range outcome.Deliveries {
		d := w.delivery(id)
		if !d.owed {
			w.violate(noLoss, "the outcome of %s names the delivery %s, which the outbox was never given", outcome.MessageID, id)
		}
		if d.fromAgent {
			said = append(said, d.words...)
		}
	}
	if slices.ContainsFunc(said, func(word string) bool { return author(word) != author(said[0]) }) {
		w.violate(noDouble, "the reply to %s joins what several calls said: %v", outcome.MessageID, said)
	}
	completed := outcome.Outcome == schemas.EventDone && outcome.Admission == schemas.Dispatch && outcome.Reason != schemas.ReasonCancelled
	if completed && !slices.ContainsFunc(w.calls, func(c *agentCall) bool {
		return c.answered && c.agent == mainAgent && c.messageID == outcome.MessageID && slices.Equal(c.answer, said)
	}) {
		w.violate(noLoss, "the reply to %s is %v, which no call of the agent answered", outcome.MessageID, said)
	}
}

// checkErrorReply checks that the person is told once of a run that failed, and never of another.
func (w *world) checkErrorReply(outcome *record.Record) {
	told := count(outcome.Deliveries, func(id string) bool { return slices.Equal(w.delivery(id).words, []string{errorReply}) })
	failed := outcome.Outcome == schemas.EventError && outcome.EndedBy == record.Dispatch && outcome.Admission == schemas.Dispatch
	alwaysTells := !w.ever(func(s settings) bool { return s.errorReply == "" || s.removed == outcome.Account })
	switch {
	case told > 1 || (told == 1 && outcome.Outcome != schemas.EventError):
		w.violate(toldOnce, "%s ended as %s, and the person was told of an error %d times", outcome.MessageID, outcome.Outcome, told)
	case told == 0 && failed && alwaysTells:
		w.violate(toldOnce, "the run of %s failed as %s, and the person was not told", outcome.MessageID, outcome.Reason)
	case told == 1:
		w.injected["a failed run is told"]++
	}
}

// checkRuns checks that each agent got each message in one run, and a sender's messages in the order that they came.
func (w *world) checkRuns() {
	type key struct{ agent, of string }
	runs, latest := map[key][]string{}, map[key]int{}
	for _, call := range w.calls {
		for _, id := range call.messageIDs {
			k := key{call.agent, id}
			if slices.Contains(runs[k], call.runID) {
				continue
			}
			runs[k] = append(runs[k], call.runID)
			// A retry runs again all that was merged into its event.
			retries, copies := 0, []*inbound(nil)
			for _, e := range w.events {
				if e.entered.MessageID == id {
					copies = append(copies, e)
				}
				if slices.Contains(call.messageIDs, e.entered.MessageID) {
					retries += e.askedAgain
				}
			}
			if len(runs[k]) > 1+retries {
				w.violate(oneRun, "%s got the message %s in the runs %v", call.agent, id, runs[k])
			}
			if retries == 0 && len(copies) == 1 && !call.stale && call.answers != id { // an expiry has the id of its question, and no sender
				k = key{call.agent, call.session + " " + copies[0].entered.SenderID}
				if copies[0].place < latest[k] {
					w.violate(inOrder, "%s got the message %s after a later one of its sender", call.agent, id)
				}
				latest[k] = copies[0].place
			}
		}
	}
}

// stateOf returns a stage's rows, less its position.
func stateOf(store *commit.Store, stage record.Stage) map[string][]byte {
	rows := map[string][]byte{}
	for key, value := range store.Reader(stage).Scan("", "", step.Ascending) {
		if !strings.HasPrefix(key, "\x00position") {
			rows[key] = bytes.Clone(value)
		}
	}
	return rows
}

// compareState checks a node's Pebble against all the frames ever committed, for each stage whose log ends where the node stands.
func (w *world) compareState(n *node, when string) {
	for stage := range record.Stages {
		log := &w.logs[stage]
		if log.newest().Writer != n.writer {
			continue
		}
		var cursor commit.Cursor
		for _, frame := range slices.Backward(log.frames) {
			if cursor = (commit.Cursor{Next: 1}); !frame.Fence {
				cursor = frame.Cursor
				break
			}
		}
		at, err := commit.PositionOf(n.state.Reader(stage))
		if err != nil || at.Seq != log.newest().Last || at.Cursor != cursor {
			w.violate(sameState, "%s %s: %s is at %+v (%v), and its log at %d with the cursor %+v", n, when, stage, at, err, log.newest().Last, cursor)
		}
		if have := stateOf(n.state, stage); !maps.EqualFunc(have, log.state, bytes.Equal) {
			w.violate(sameState, "%s %s: %s has\n%q\nand its log gives\n%q", n, when, stage, have, log.state)
		}
	}
}

// checkRebuild checks the live state, and one rebuilt on an empty disk from the snapshot and what is left of the logs.
func (w *world) checkRebuild() {
	w.compareState(w.holder, "at the end")
	w.holder.halt()
	n := w.newNode(vfs.NewMem())
	for stage := range record.Stages {
		n.stored.Logs[stage] = directLog{&w.logs[stage].MemLog, w, stage}
	}
	var err error
	if n.state, err = n.stored.Takeover(context.Background(), n.writer, true); err != nil {
		w.violate(sameState, "the state can't be rebuilt: %v", err)
		return
	}
	w.compareState(n, "when rebuilt")
}
