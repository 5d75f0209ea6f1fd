package session

import (
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// ApprovalPrefix starts the keys of approved pairings in authorize's state.
const ApprovalPrefix = "pa"

// RevokedHint is the hint of an event that ends as revoked.
const RevokedHint = "The sender's pairing was revoked while this message waited. They get a new code when they write again."

// Revoked reports whether the approval that admitted an event has been withdrawn
// since, and nothing else admits its sender. authorize reads that stage's state.
func Revoked(authorize step.Reader, account *config.Account, r *record.Record, facts *record.Facts) bool {
	if !facts.Paired || account.DM.Policy == config.Open || account.DM.AllowFrom.Has(r.SenderID) {
		return false
	}
	return authorize.Get(ApprovalPrefix+step.Key(r.Channel, r.Account, r.SenderID)) == nil
}
