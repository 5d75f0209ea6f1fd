package dispatch

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// agentState is a checkpoint or a memo: bytes that only the agent that stored them can read.
//
// A memo's key is its session's id. A checkpoint's key adds the ref of the event
// that is being answered or, while a question is open, the delivery that asked.
// The row starts with the time that it was written.
type agentState struct {
	Agent string `json:"agent"`
	State []byte `json:"state"`
	// Channel, Account and Sender are those of the message, for erase.
	Channel string `json:"channel"`
	Account string `json:"account"`
	Sender  string `json:"sender"`
}

// minCheckpointRetention outlasts the questions that wait with a checkpoint, however soon sessions expire.
const minCheckpointRetention = 30 * schemas.DefaultAskExpiry

func (m *dispatcher) checkpointRetention() time.Duration {
	return max(m.SessionRetention(), minCheckpointRetention)
}

// of returns the state if it is that agent's. s may be nil.
func (s *agentState) of(agent *roster.Agent) []byte {
	if s == nil || s.Agent != agent.Name {
		return nil
	}
	return s.State
}

func parseState(data []byte) (*agentState, error) {
	in := codec.Reader{Rest: data}
	in.Uint() // when it was written
	return step.Parse[agentState](in.Rest)
}

func loadState(r step.Reader, key string) (*agentState, error) {
	data := r.Get(key)
	if data == nil {
		return nil, nil
	}
	return parseState(data)
}

// saveState stores what the agent of a running run has given, or removes the row if that is empty.
func (run *run) saveState(tx step.Tx, key string, state []byte) {
	if len(state) == 0 {
		tx.Delete(key)
		return
	}
	event := run.event
	row := &agentState{Agent: run.attempt.agent.Name, State: state, Channel: event.Channel, Account: event.Account, Sender: event.SenderID}
	tx.Set(key, codec.Append(binary.AppendUvarint(nil, uint64(tx.Now().UnixMilli())), row))
}

func (run *run) checkpointKey(id string) string {
	return checkpointPrefix + run.facts.SessionID + "\x00" + id
}

// mayHaveCheckpoint spares the usual run a read.
func (run *run) mayHaveCheckpoint() bool {
	return run.is(hasProgress) || run.isRetry() || run.facts.Answer != nil
}

// resumesCheckpoint reports whether the run answers a question that its agent left a checkpoint with.
func (run *run) resumesCheckpoint(r step.Reader) bool {
	answer := run.facts.Answer
	return answer != nil && (r.Get(run.checkpointKey(answer.DeliveryID)) != nil || r.Get(run.checkpointKey(run.event.Ref)) != nil)
}

// loadCheckpoint returns the run's checkpoint, or nil. The run that answers a question takes over that of the run which asked.
func loadCheckpoint(tx step.Tx, run *run) (*agentState, error) {
	if !run.mayHaveCheckpoint() {
		return nil, nil
	}
	own := run.checkpointKey(run.event.Ref)
	if answer := run.facts.Answer; answer != nil {
		if waiting := tx.Get(run.checkpointKey(answer.DeliveryID)); waiting != nil {
			tx.Set(own, waiting)
			tx.Delete(run.checkpointKey(answer.DeliveryID))
		}
	}
	return loadState(tx, own)
}

func (m *dispatcher) saveCheckpoint(tx step.Tx, run *run, state []byte) {
	m.takeReport(tx, run)
	m.saveProgress(tx, run)
	run.saveState(tx, run.checkpointKey(run.event.Ref), state)
}

// endCheckpoint leaves an ended run's checkpoint with each question among its replies, and otherwise removes it.
func (run *run) endCheckpoint(tx step.Tx, replies []record.Reply) {
	if !run.mayHaveCheckpoint() {
		return
	}
	own := run.checkpointKey(run.event.Ref)
	if row := tx.Get(own); row != nil {
		for _, reply := range replies {
			if len(reply.Payload.Buttons) > 0 {
				tx.Set(run.checkpointKey(reply.DeliveryID), row)
			}
		}
		tx.Delete(own)
	}
	if answer := run.facts.Answer; answer != nil {
		tx.Delete(run.checkpointKey(answer.DeliveryID))
	}
}

// eraseState returns the eraser of the checkpoints, or the memos, that were stored for a sender's messages.
func eraseState(prefix string) machine.Eraser {
	return func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
		return step.Paged(r, call, prefix, func(key string, value []byte) (*schemas.Change, error) {
			row, err := parseState(value)
			if err != nil || row.Channel != call.Channel || row.Account != call.Account || row.Sender != call.Sender {
				return nil, err
			}
			if tx != nil {
				tx.Delete(prefix + key)
			}
			sessionID, _, _ := strings.Cut(key, "\x00")
			return machine.Erased(call, sessionID, "agent_state"), nil
		})
	}
}
