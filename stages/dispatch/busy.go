package dispatch

import (
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
)

// What one run may take in by busy: merge or interrupt.
const (
	maxBusyMessages = 50
	maxBusyBytes    = 256 << 10
)

// mergeAndSeal joins to a run the messages that wait right behind it, and returns the run of them all.
// That is committed before the agent sees it, so that a crash repeats the same request.
func (m *dispatcher) mergeAndSeal(tx step.Tx, run *run) *run {
	size, merged := len(m.lanes.First(tx, run.lane)), []*record.Record(nil)
	for len(merged)+1 < maxBusyMessages {
		item := m.lanes.Second(tx, run.lane)
		size += len(item)
		if item == nil || size > maxBusyBytes {
			break
		}
		next, err := openRun(tx, run.lane, item)
		if err != nil || !canMerge(run, next) {
			break
		}
		m.lanes.DropSecond(tx, run.lane)
		m.takeTurn(tx, next, false)
		next.absorb(run)
		run.deleteRows(tx)
		merged, run = append(merged, run.event), next
	}
	for _, event := range merged {
		event.MergedInto = run.event.Ref
		event.Facts.Clear()
		m.End(tx, event, schemas.Handled, schemas.ReasonMerged)
	}
	run.flags |= sealed
	m.saveJob(tx, run)
	return run
}

// isPlainMessage is false for a click, a reaction and the expiry of a question.
func (run *run) isPlainMessage() bool { return run.facts.Answer == nil && run.facts.Reaction == nil }

// mayMerge reports whether a message can share a run at all.
func (run *run) mayMerge() bool {
	return run.kind == jobRun && !run.is(sealed) && run.prompt != nil && !run.awaitsFiles && !run.facts.Edited &&
		kinds.Of(&schemas.Event{Kind: run.facts.Kind}).Merges && !strings.HasPrefix(strings.TrimSpace(run.prompt.TextForCommands()), "/")
}

// canMerge reports whether two messages can be one without either gaining
// the other's rights or destination, or losing anything of its own.
func canMerge(older, newer *run) bool {
	if !older.mayMerge() || !newer.mayMerge() {
		return false
	}
	a, b := older.event, newer.event
	return a.Kind == b.Kind && sameSender(a, b) && a.ConversationID == b.ConversationID && a.Admission == b.Admission &&
		older.facts.SessionID == newer.facts.SessionID && older.facts.CommandAuthorized == newer.facts.CommandAuthorized &&
		older.facts.Route.Account == newer.facts.Route.Account && unanchored(older.facts.Reply) == unanchored(newer.facts.Reply) &&
		(older.prompt.Supplemental == nil || newer.prompt.Supplemental == nil) &&
		len(newer.prompt.History) == 0 // others spoke in between
}

func (run *run) messageIDs() []string {
	if len(run.facts.MessageIDs) > 0 {
		return run.facts.MessageIDs
	}
	return []string{run.event.MessageID}
}

// absorb puts an older message before the run's own. The newer keeps its id, anchor and channel context.
func (run *run) absorb(older *run) {
	run.prompt.Absorb(older.prompt)
	run.facts.MessageIDs = slices.Concat(older.messageIDs(), run.messageIDs())
	run.facts.WasMentioned = older.facts.WasMentioned || run.facts.WasMentioned
	run.event.Facts.Set(run.facts)
	run.event.SetPrompt(run.prompt)
}
