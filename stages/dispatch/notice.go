package dispatch

import (
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// timeDelay sets the alarm for a new run's delay_reply. Its row holds what it takes to
// reply, since the job itself may lie anywhere in a long lane when the alarm rings.
func (m *dispatcher) timeDelay(tx step.Tx, run *run) {
	account := m.Account(run.event)
	if account == nil || account.DelayReply.After <= 0 || account.DelayReply.Text == "" || !run.visible || run.isRetry() {
		return
	}
	run.flags |= timed
	slim := *run.event
	slim.Slim()
	machine.ForgetWords(&slim)
	tx.Set(delayPrefix+run.runID, slim.Append(nil))
	m.delays.Add(tx, time.UnixMicro(run.event.Accepted).Add(account.DelayReply.After), run.runID+"\x00"+laneName(run.lane))
}

// tellOfDelay sends delay_reply, unless the answer has begun to show or the session was told about an earlier message that still waits.
func (m *dispatcher) tellOfDelay(tx step.Tx, alarm string) error {
	runID, lane, _ := strings.Cut(alarm, "\x00")
	row := tx.Get(delayPrefix + runID)
	if row == nil {
		return nil
	}
	tx.Delete(delayPrefix + runID)
	if tx.Get(delayToldPrefix+lane) != nil {
		return nil
	}
	return step.Isolate(tx, func(tx step.Tx) error {
		event, err := record.Decode(row)
		if err != nil {
			return err
		}
		late, err := newRun(tx, parseLaneName(lane), job{event: event})
		if err != nil {
			return err
		}
		if account := m.Account(event); account != nil && account.DelayReply.Text != "" && !m.isPaused(tx, late) {
			reply := late.deliver(tx, new(progress), schemas.Payload{Text: account.DelayReply.Text}, false)
			late.emitInterim(tx, reply)
			m.rememberReplies(tx, late, reply)
			tx.Set(delayToldPrefix+lane, []byte(runID))
		}
		return nil
	}, func(step.Tx, error) error { return nil }) // the run itself goes on, and reports what is wrong with its event
}

// endDelay calls off a run's delay_reply, and lets its session be told again.
func (run *run) endDelay(tx step.Tx) {
	if !run.is(timed) {
		return
	}
	tx.Delete(delayPrefix + run.runID)
	if told := delayToldPrefix + laneName(run.lane); string(tx.Get(told)) == run.runID {
		tx.Delete(told)
	}
}

// budget is what a sender has used of sender_budget. Its window begins with the first tokens.
type budget struct {
	ends   time.Time
	tokens uint64
	// told is true once the sender has had limit_reply in this window.
	told bool
}

func (run *run) budgetKey() string {
	return budgetPrefix + step.Key(run.event.Channel, run.event.Account, run.event.SenderID)
}

func parseBudget(data []byte) budget {
	in := codec.Reader{Rest: data}
	return budget{ends: time.UnixMilli(int64(in.Uint())), tokens: in.Uint(), told: in.Uint() == 1}
}

func (b budget) save(tx step.Tx, key string) {
	data := append(codec.AppendUints(nil, uint64(b.ends.UnixMilli()), b.tokens), 0)
	if b.told {
		data[len(data)-1] = 1
	}
	tx.Set(key, data)
}

func expireBudgets(tx step.Tx) {
	machine.ExpireRows(tx, budgetPrefix, func() time.Duration { return time.Hour }, func(value []byte, before time.Time) bool {
		return parseBudget(value).ends.Before(before)
	})
}

// hasBudget reports whether a run counts against its sender's budget. An observer's does not, and account may be nil.
func (run *run) hasBudget(account *roster.Account) bool {
	return account != nil && account.SenderBudget.Tokens > 0 && run.event.Kind == record.Inbound && run.event.SenderID != ""
}

// spend counts tokens against the budget of a run's sender.
func (m *dispatcher) spend(tx step.Tx, run *run, tokens int64) {
	if tokens <= 0 {
		return
	}
	account := m.Account(run.event)
	if !run.hasBudget(account) {
		return
	}
	used := parseBudget(tx.Get(run.budgetKey()))
	if !tx.Now().Before(used.ends) {
		used = budget{ends: tx.Now().Add(account.SenderBudget.Per)}
	}
	used.tokens += uint64(tokens)
	used.save(tx, run.budgetKey())
}

// overBudget returns the ending of a run whose sender has used up sender_budget.
// Work that has begun is finished: a run that was tried before, and one that waited for an approval.
func overBudget(tx step.Tx, run *run, account *roster.Account) (end ending, over bool) {
	if !run.hasBudget(account) || run.is(hasProgress) || run.isRetry() || run.resumesCheckpoint(tx) {
		return end, false
	}
	used := parseBudget(tx.Get(run.budgetKey()))
	if !tx.Now().Before(used.ends) || used.tokens < uint64(account.SenderBudget.Tokens) {
		return end, false
	}
	end.reason = schemas.ReasonOverBudget
	end.hint = fmt.Sprintf("The sender has used %d tokens, and sender_budget.tokens allows %d. Their budget begins anew at %s.",
		used.tokens, account.SenderBudget.Tokens, used.ends.UTC().Format(time.RFC3339))
	if !used.told {
		used.told, end.payloads = true, notice(account.LimitReply)
		used.save(tx, run.budgetKey())
	}
	return end, true
}
