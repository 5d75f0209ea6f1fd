package ingest

import (
	"cmp"
	"fmt"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/policy"
	"github.com/chatweir/chatweir/stages/internal/routing"
)

// maxPreparedBytes allows for a context holding an event's text four times.
const maxPreparedBytes = 4 * parse.MaxBytes

// prepare starts an event whose context its channel has built. The caller is
// waiting, so what is wrong with it is refused here and not quarantined.
func (m *ingest) prepare(tx step.Tx, call step.Call) (step.Page, error) {
	if len(call.Body) > maxPreparedBytes {
		return step.Page{}, step.UsageError("a prepared context may be 1 MiB at most")
	}
	prepared, err := step.Body[ops.Prepared](call)
	if err != nil {
		return step.Page{}, err
	}
	r := &record.Record{
		Ref: call.Ref, Channel: call.Channel, Account: call.Account,
		Accepted: tx.Now().UnixMicro(), Traceparent: prepared.Context.Traceparent,
	}
	if err := m.fillPrepared(r, prepared); err != nil {
		return step.Page{}, step.UsageError(err.Error())
	}
	if r.Ref == "" {
		r.Ref = tx.NewID()
	}
	m.keepForWhatIf(tx, r)
	tx.Emit(r)
	return step.One(&schemas.Change{ID: r.Ref, Action: ops.Prepare, Channel: r.Channel, Account: r.Account, To: r.ConversationID}), nil
}

// fillPrepared makes r what assemble would have passed on.
func (m *ingest) fillPrepared(r *record.Record, prepared *ops.Prepared) error {
	live, c := m.Roster.Load(), &prepared.Context
	account := live.Account(r.Channel, r.Account)
	switch {
	case account == nil:
		return fmt.Errorf("%s: the config has no account %s.%s", schemas.ReasonUnknownAccount, r.Channel, r.Account)
	case c.MessageID == "":
		return fmt.Errorf("message_id: is required")
	case c.Admission != "" && c.Admission != schemas.Dispatch && c.Admission != schemas.ObserveOnly:
		return fmt.Errorf("admission: want %s or %s", schemas.Dispatch, schemas.ObserveOnly)
	}
	// As an interaction it needs no sender.
	event, err := parse.Built(&schemas.Event{ID: c.MessageID, Kind: schemas.KindInteraction, Conversation: c.Conversation, Sender: c.Sender, Reply: &c.Reply})
	if err != nil {
		return err
	}
	c.Conversation = event.Conversation
	event.Text, event.Media = cmp.Or(c.RawBody, c.BodyForAgent), c.Media
	machine.DescribeEvent(r, event)

	table, origin := m.routes.Of(live), machine.OriginOf(r, event)
	agent, _ := table.Agents(origin)
	c.Route.Agent, c.Route.SessionKey = cmp.Or(c.Agent, c.Route.Agent), cmp.Or(c.SessionKey, c.Route.SessionKey)
	facts := &record.Facts{
		MessageIDs: c.MessageIDs, Route: table.Route(origin, agent, c.Route), Reply: routing.Reply(origin, c.MessageID, *event.Reply),
		WasMentioned: c.WasMentioned, CommandAuthorized: c.CommandAuthorized, Dispatcher: prepared.Dispatcher,
		Group: machine.GroupOf(&c.Conversation),
	}
	r.Agent, r.SessionKey = facts.Route.Agent, facts.Route.SessionKey
	if prepared.Dispatcher != "" {
		r.Agent = roster.DispatcherName(prepared.Dispatcher)
	}
	if live.Agent(r.Agent) == nil {
		return fmt.Errorf("agent: there is no %q", r.Agent)
	}
	r.Admission = cmp.Or(c.Admission, schemas.Dispatch)
	if policy.ObservesOnly(&account.Account, &c.Conversation) {
		r.Admission = schemas.ObserveOnly
	}
	r.Facts.Set(facts)
	r.SetContext(c)
	return table.Reach(origin, &facts.Route)
}
