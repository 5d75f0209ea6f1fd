package dispatch

import (
	"cmp"
	"slices"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/session"
)

func (m *dispatcher) Record(tx step.Tx, r *record.Record) error {
	if r.Kind == record.Update {
		return m.acceptUpdate(tx, r)
	}
	paused := r.EndedBy == record.Recording && r.Reason == schemas.ReasonPaused
	if r.Kind != record.Inbound || (r.Ended() && !paused) {
		tx.Emit(r)
		return nil
	}
	r.Body = nil
	r.Meta.Clear()
	r.Event.Clear()
	arrived, err := arrival(tx, r)
	if err != nil {
		return err
	}
	switch facts := arrived.facts; {
	case facts.NoRun != "":
		return m.acceptChange(tx, arrived)
	case paused || (facts.Command == "" && isHandingOff(tx, arrived)):
		m.acceptPaused(tx, arrived)
	case facts.Command == record.CommandStop:
		return m.stop(tx, arrived)
	case facts.Command != "":
		m.acceptCommand(tx, arrived)
	default:
		return m.acceptRun(tx, arrived)
	}
	return nil
}

// arrival opens an event that is in no lane yet.
func arrival(tx step.Tx, event *record.Record) (*run, error) {
	facts, err := event.Facts.Get()
	if err != nil {
		return nil, err
	}
	arrived, err := newRun(tx, laneOf(event, facts), job{event: event})
	if err == nil && arrived.prompt != nil {
		arrived.putInWords()
		arrived.reuseStarterFiles(tx)
	}
	return arrived, err
}

// putInWords gives a click, an expiry or a reaction a text, for the agents that read nothing else.
func (run *run) putInWords() {
	var words string
	switch answer, reaction := run.facts.Answer, run.facts.Reaction; {
	case answer != nil && answer.Expired:
		words = conversation.ExpiryInWords
	case answer != nil:
		words = answer.Label
	case reaction != nil && run.prompt.Text == "":
		words = conversation.ReactionInWords(reaction)
	default:
		return
	}
	run.prompt.Text, run.prompt.ForAgent = cmp.Or(run.prompt.Text, words), &words
	run.event.SetPrompt(run.prompt)
}

// withObservers returns the arrival, from which it takes the observers, and an arrival of a Note for each of them.
func withObservers(tx step.Tx, arrived *run) ([]*run, error) {
	all, observers := []*run{arrived}, arrived.facts.Observers
	if len(observers) > 0 {
		arrived.facts.Observers = nil
		arrived.event.Facts.Set(arrived.facts)
	}
	for _, observer := range observers {
		note, facts := *arrived.event, *arrived.facts
		note.Kind, note.Agent, note.SessionKey, note.Admission = record.Note, observer.Agent, observer.SessionKey, schemas.ObserveOnly
		facts.Route = schemas.Route{Agent: observer.Agent, Account: facts.Route.Account, SessionKey: observer.SessionKey}
		facts.SessionID, facts.Dispatcher = observer.SessionID, ""
		note.Facts.Set(&facts)
		observed, err := arrival(tx, &note)
		if err != nil {
			return nil, err
		}
		all = append(all, observed)
	}
	return all, nil
}

// isRetry reports whether `inbound retry` has brought the event here again.
func (run *run) isRetry() bool { return run.event.Passed[record.Dispatch] != 0 }

func (m *dispatcher) acceptRun(tx step.Tx, arrived *run) error {
	all, err := withObservers(tx, arrived)
	if err != nil {
		return err
	}
	for _, run := range all {
		run.runID = tx.NewID()
	}
	m.fetcher.add(tx, all)
	m.timeDelay(tx, arrived)
	var interrupted []*run
	for _, run := range all {
		if current := m.enqueue(tx, run); current != nil && !slices.Contains(interrupted, current) {
			interrupted = append(interrupted, current)
		}
	}
	for _, current := range interrupted {
		m.cancel(tx, current, "A newer message in the session interrupted the run (busy: interrupt).")
	}
	return nil
}

// enqueue queues a run, and returns the one that it interrupts, if any.
func (m *dispatcher) enqueue(tx step.Tx, run *run) (interrupted *run) {
	idle, busy := m.lanes.First(tx, run.lane) == nil, config.BusyQueue
	// A retry is no news, and a click or a reaction is no new thought, so these merge with nothing and interrupt nothing.
	if agent := m.Roster.Load().Agent(run.lane.Group); agent != nil && !run.isRetry() && run.isPlainMessage() {
		busy = agent.Busy
	}
	switch {
	case busy == config.BusyInterrupt:
		if current := m.running[run.lane]; current != nil && current.isPlainMessage() {
			interrupted = current
		}
	case busy == config.BusyMerge && !idle:
	default: // under merge too, one that finds its session idle runs alone, however the frames fall
		run.flags |= sealed
	}
	m.rememberArrival(tx, run, !idle)
	m.push(tx, run)
	return interrupted
}

// push adds a job to its lane. The accounts take turns at an agent, so that a flood on one delays no other.
func (m *dispatcher) push(tx step.Tx, run *run) {
	m.lanes.PushFor(tx, run.event.Channel+"."+run.event.Account, run.lane, run.encode())
}

// acceptPaused ends a message that a person will answer, and keeps it for them.
func (m *dispatcher) acceptPaused(tx step.Tx, arrived *run) {
	if arrived.facts.Command == "" {
		m.rememberInPause(tx, arrived)
		m.fetcher.add(tx, []*run{arrived})
	}
	if event := arrived.event; event.Ended() {
		event.Slim()
		tx.Emit(event)
		return
	}
	arrived.event.Hint = session.ResumeHint(arrived.sessionKey())
	m.End(tx, arrived.event, schemas.Drop, schemas.ReasonPaused)
}

// acceptChange takes an edit, a reaction or a deletion that starts no run.
func (m *dispatcher) acceptChange(tx step.Tx, arrived *run) error {
	all, err := withObservers(tx, arrived)
	if err != nil {
		return err
	}
	for _, run := range all {
		if run.facts.Deleted != nil {
			m.forgetDeleted(tx, run)
		} else {
			m.rememberChange(tx, run)
		}
	}
	m.End(tx, arrived.event, schemas.Handled, arrived.facts.NoRun)
	return nil
}

// acceptCommand carries out /new or /reset, once the lane's earlier jobs have ended.
func (m *dispatcher) acceptCommand(tx step.Tx, command *run) {
	command.kind = jobCommand
	if m.lanes.First(tx, command.lane) != nil {
		m.push(tx, command)
	} else {
		m.carryOut(tx, command)
	}
}

// carryOut ends a job that needs no agent.
func (m *dispatcher) carryOut(tx step.Tx, run *run) {
	switch run.kind {
	case jobCommand:
		run.event.Admission = schemas.Handled
		end := ending{
			outcome: schemas.EventHandled, reason: schemas.ReasonCommand,
			hint: "chatweir carries out /new, /reset and /stop itself; any other command goes to the agent.",
		}
		if account := m.Account(run.event); account != nil {
			end.payloads = notice(account.Commands.Ack)
		}
		m.emitEnding(tx, run, end)
	case jobRemember:
		m.rememberInPause(tx, run)
	}
}

// stop cancels the lane's first run, whether the agent has it yet or not. Those behind it go on.
func (m *dispatcher) stop(tx step.Tx, command *run) error {
	current, err := m.firstRun(tx, command.lane)
	if err != nil {
		return err
	}
	if current != nil && current.kind != jobRun {
		current = nil
	}
	if !command.facts.CommandAuthorized && (current == nil || !sameSender(current.event, command.event)) {
		command.event.Hint = "A sender who is not in commands.allow_from may /stop only a run that they started."
		m.End(tx, command.event, schemas.Drop, schemas.ReasonCommandDenied)
		return nil
	}
	command.kind = jobCommand
	m.carryOut(tx, command)
	if current != nil {
		m.cancel(tx, current, "The run was cancelled with /stop.")
	}
	return nil
}

func sameSender(a, b *record.Record) bool {
	return a.Channel == b.Channel && a.Account == b.Account && a.SenderID == b.SenderID
}

// acceptUpdate takes news of a session from the stage record, and passes it on to the outbox.
func (m *dispatcher) acceptUpdate(tx step.Tx, r *record.Record) error {
	update, err := r.Update.Get()
	if err != nil {
		return err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	tx.Emit(r)
	switch {
	case update.Sent != nil:
		m.rememberSent(tx, r, facts.SessionID, update.Sent)
	case update.Delivery != nil:
		m.rememberDelivery(tx, facts.SessionID, update.Delivery)
	case update.State != nil:
		m.changeState(tx, r, facts, update.State)
	}
	return nil
}
