package authorize

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// listApprovals answers journal.OpSwitchedOn.
func listApprovals(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return step.Paged(r, call, approvedPrefix, func(key string, _ []byte) (*journal.Switch, error) {
		return &journal.Switch{Kind: journal.Approval, Key: key, On: true}, nil
	})
}

// noteApproval records that a sender is about to be approved, or no longer.
func (m *authorize) noteApproval(tx step.Tx, p *schemas.Pairing, approved bool) {
	key := pairingKey(p.Channel, p.Account, p.SenderID)
	if was := tx.Get(approvedPrefix+key) != nil; was != approved {
		m.Switch(tx, journal.Switch{Kind: journal.Approval, Key: key, On: approved})
	}
}

func (m *authorize) relive(tx step.Tx, moment *journal.Moment) error {
	switch {
	case moment.Note != nil:
		machine.RestoreEntries(tx, moment.Note, m.skipped)
	case moment.Switch.On:
		step.Save(tx, approvedPrefix+moment.Switch.Key, &schemas.Pairing{Status: pairingApproved})
	default:
		tx.Delete(approvedPrefix + moment.Switch.Key)
	}
	return nil
}
