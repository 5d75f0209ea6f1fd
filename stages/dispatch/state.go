package dispatch

import (
	"encoding/binary"
	"slices"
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
	// Sources are the messages whose runs have written the state, so that it may hold their words.
	// Past maxSources no more are listed, and any message of those accounts is taken to be one.
	Sources []source `json:"sources"`
}

type source struct {
	Channel   string `json:"channel"`
	Account   string `json:"account"`
	Sender    string `json:"sender"`
	MessageID string `json:"message_id"`
}

const maxSources = 256

// mayHold reports whether the state may hold words of an account's messages for which wrote is true.
func (s *agentState) mayHold(channel, account string, wrote func(senderID, messageID string) bool) bool {
	return slices.ContainsFunc(s.Sources, func(from source) bool {
		return from.Channel == channel && from.Account == account && (len(s.Sources) >= maxSources || wrote(from.Sender, from.MessageID))
	})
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
	row := &agentState{Agent: run.attempt.agent.Name, State: state}
	if before, err := loadState(tx, key); err == nil && before != nil {
		row.Sources = before.Sources
	}
	for _, id := range run.messageIDs() {
		from := source{Channel: run.event.Channel, Account: run.event.Account, Sender: run.event.SenderID, MessageID: id}
		if len(row.Sources) < maxSources && !slices.Contains(row.Sources, from) {
			row.Sources = append(row.Sources, from)
		}
	}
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

// forgetState removes the session's checkpoints, and its memo, that may hold a deleted message.
func (f *forgetting) forgetState(tx step.Tx, deletion *run) {
	keys, checkpoints := []string{memoPrefix + deletion.facts.SessionID}, deletion.checkpointKey("")
	for key := range tx.Scan(checkpoints, step.End(checkpoints), step.Ascending) {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if row, err := loadState(tx, key); err == nil && row != nil && row.mayHold(deletion.event.Channel, deletion.event.Account, f.wrote) {
			tx.Delete(key)
		}
	}
}

// eraseState returns the eraser of the checkpoints, or the memos, that were stored for a sender's messages.
func eraseState(prefix string) machine.Eraser {
	return func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
		return step.Paged(r, call, prefix, func(key string, value []byte) (*schemas.Change, error) {
			row, err := parseState(value)
			if err != nil || !row.mayHold(call.Channel, call.Account, writtenBy(call)) {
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
