package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// What one run may take in by busy: merge or interrupt.
const (
	maxBusyMessages = 50
	maxBusyBytes    = 256 << 10
)

// mergeAndSeal joins to a run the messages that wait right behind it, and
// commits the result before the agent sees it, so that a crash repeats the same request.
func (m *dispatcher) mergeAndSeal(tx step.Tx, u *run) {
	size, merged := len(m.lanes.First(tx, u.lane)), []*record.Record(nil)
	for len(merged)+1 < maxBusyMessages {
		item := m.lanes.Second(tx, u.lane)
		if size += len(item); item == nil || size > maxBusyBytes {
			break
		}
		next, err := m.openRun(tx, u.lane, item)
		if err != nil || !canJoinRun(u, next) {
			break
		}
		m.lanes.DropSecond(tx, u.lane)
		merged = append(merged, u.event)
		next.absorb(u.request)
		*u = run{job: next.job, lane: u.lane, facts: next.facts, visible: u.visible}
		u.readContext()
	}
	for _, r := range merged {
		r.MergedInto = u.event.Ref
		r.Facts.Clear()
		m.End(tx, r, schemas.Handled, schemas.ReasonMerged)
	}
	u.sealed = true
	m.lanes.SetFirst(tx, u.lane, u.encode())
}

// canJoinRun reports whether two messages can be one without either gaining
// the other's rights or destination, or losing anything of its own.
func canJoinRun(older, newer *run) bool {
	if newer.kind != jobRun || newer.sealed || newer.request == nil || older.event.Kind != newer.event.Kind {
		return false
	}
	a, b := older.request, newer.request
	isCommand := func(c *schemas.Context) bool { return strings.HasPrefix(strings.TrimSpace(c.CommandBody), "/") }
	return a.Channel == b.Channel && a.Account == b.Account && a.Sender.ID == b.Sender.ID && a.Conversation.ID == b.Conversation.ID &&
		a.SessionID == b.SessionID && a.Admission == b.Admission && a.CommandAuthorized == b.CommandAuthorized &&
		a.Route.Account == b.Route.Account && unanchored(a.Reply) == unanchored(b.Reply) &&
		!isCommand(a) && !isCommand(b) && (a.Supplemental == nil || b.Supplemental == nil) &&
		len(b.History) == 0 // others spoke in between
}

// absorb puts an older message before the run's own. The newer keeps its id, anchor and channel context.
func (u *run) absorb(older *schemas.Context) {
	c := u.request
	c.Body, c.RawBody = joinTexts("\n", older.Body, c.Body), joinTexts("\n", older.RawBody, c.RawBody)
	c.BodyForAgent, c.CommandBody = joinTexts("\n", older.BodyForAgent, c.BodyForAgent), joinTexts("\n", older.CommandBody, c.CommandBody)
	c.History, c.Media, c.Supplemental = older.History, slices.Concat(older.Media, c.Media), cmp.Or(c.Supplemental, older.Supplemental)
	if len(c.ChannelContext) == 0 {
		c.ChannelContext = older.ChannelContext
	}
	u.facts.MessageIDs, u.facts.WasMentioned = slices.Concat(older.MessageIDs, c.MessageIDs), older.WasMentioned || c.WasMentioned
	u.event.Facts.Set(u.facts)
	u.event.SetContext(c)
}
