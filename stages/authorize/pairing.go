package authorize

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/policy"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// A pairing is a [schemas.Pairing] under its account and sender. Requests
// expire; approvals are an operator's own list, and stay until they are revoked.
const (
	pairingPrefix  = "p"
	approvedPrefix = session.ApprovalPrefix
	// A request is under requestPrefix if its sender was told the code, and otherwise under untoldPrefix.
	requestPrefix = pairingPrefix + "p"
	untoldPrefix  = pairingPrefix + "u"

	pairingPending  = "pending"
	pairingApproved = "approved"

	pairingAlphabet   = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
	pairingCodeLength = 8
	pairingLifetime   = time.Hour
	// maxToldPairings is how many strangers an account writes to at a time, so that a flood can't make it send.
	maxToldPairings = 3
	// untoldPairingsPerMinute bounds the further requests that are listed.
	untoldPairingsPerMinute = 100
)

func pairingKey(channel, account, sender string) string { return step.Key(channel, account, sender) }

func pairingExpired(p *schemas.Pairing, now time.Time) bool {
	return p.Status == pairingPending && !now.Before(p.ExpiresAt)
}

// countRequests counts the open requests whose keys start with prefix. One that is unreadable is left for the sweep.
func countRequests(tx step.Tx, prefix string) (n int) {
	for _, value := range step.Under(tx, prefix) {
		if request, err := step.Parse[schemas.Pairing](value); err == nil && !pairingExpired(request, tx.Now()) {
			n++
		}
	}
	return n
}

// openRequest returns the request at key, unless it has expired or is unreadable.
func openRequest(tx step.Tx, key string) *schemas.Pairing {
	request, err := step.Load[schemas.Pairing](tx, key)
	if err != nil || request == nil || pairingExpired(request, tx.Now()) {
		return nil
	}
	return request
}

// offerPairing drops a stranger's event, and opens a request for the operator to decide.
func (m *authorize) offerPairing(tx step.Tx, r *record.Record, e *schemas.Event, facts *record.Facts, mayNotify bool) error {
	key := pairingKey(r.Channel, r.Account, r.SenderID)
	request := openRequest(tx, requestPrefix+key)
	if request == nil && facts.NoRun == "" && facts.Click == nil {
		request = m.makeRequest(tx, r, e, facts, mayNotify)
	}
	hint := "Add " + r.SenderID + " to dm.allow_from on the account, or approve their request from `chatweir pairing list` once they write again."
	if request != nil {
		hint = "Run `chatweir pairing approve " + request.Code + "` to admit this sender."
	}
	m.Drop(tx, r, schemas.ReasonPairingRequired, hint)
	return nil
}

// makeRequest stores the request of a sender who has not been told a code, and tells
// them if it is their turn. It returns nil if too many strangers are writing to list another.
func (m *authorize) makeRequest(tx step.Tx, r *record.Record, e *schemas.Event, facts *record.Facts, mayNotify bool) *schemas.Pairing {
	account, key := step.Key(r.Channel, r.Account), pairingKey(r.Channel, r.Account, r.SenderID)
	untold, tell := openRequest(tx, untoldPrefix+key), countRequests(tx, requestPrefix+account) < maxToldPairings
	if !tell && untold != nil {
		return untold
	}
	if !tell {
		listed, _ := m.windows.Get(tx, tx.Now(), account)
		listed, ok := policy.Count(listed, tx.Now(), untoldPairingsPerMinute)
		if !ok {
			return nil
		}
		m.windows.Put(tx, account, listed)
	}
	request := &schemas.Pairing{
		Code: newPairingCode(tx), Status: pairingPending, Channel: r.Channel, Account: r.Account,
		SenderID: r.SenderID, SenderName: parse.Preview(cmp.Or(e.Sender.Name, e.Sender.Username, e.Sender.Tag)),
		CreatedAt: tx.Now(), ExpiresAt: tx.Now().Add(pairingLifetime),
	}
	if !tell {
		step.Save(tx, untoldPrefix+key, request)
		return request
	}
	if untold != nil { // an operator may be looking at its code
		request.Code = untold.Code
		tx.Delete(untoldPrefix + key)
	}
	step.Save(tx, requestPrefix+key, request)
	if mayNotify {
		addNotice(tx, r, e, facts, "This bot answers only people that its operator has approved. Your pairing code is "+request.Code+
			" and it lasts one hour. Pass it on to the operator, and write again once they have approved it.")
	}
	return request
}

func newPairingCode(tx step.Tx) string {
	code := make([]byte, pairingCodeLength)
	for i := range code {
		code[i] = pairingAlphabet[tx.Rand().IntN(len(pairingAlphabet))]
	}
	return string(code)
}

func sweepPairings(tx step.Tx) {
	for _, prefix := range [...]string{requestPrefix, untoldPrefix} {
		machine.ExpireRows(tx, prefix, func() time.Duration { return pairingLifetime }, func(value []byte, before time.Time) bool {
			request, err := step.Parse[schemas.Pairing](value)
			return err != nil || request.CreatedAt.Before(before)
		})
	}
}

// eachPairing pages through the live requests and approvals that a call selects.
// visit gets a row's key and, if the call named its code, the code as it was typed.
func eachPairing[Row any](r step.Reader, now time.Time, call step.Call, visit func(key, typed string, p *schemas.Pairing) *Row) (step.Page, error) {
	filter := call.Filter
	filter.Code = strings.ToUpper(strings.TrimSpace(filter.Code))
	return step.Paged(r, call, pairingPrefix, func(key string, value []byte) (*Row, error) {
		p, err := step.Parse[schemas.Pairing](value)
		if err != nil || pairingExpired(p, now) {
			return nil, err
		}
		have := schemas.Filter{Status: []string{p.Status}, Channel: p.Channel, Account: p.Account, Sender: p.SenderID, SenderName: p.SenderName, Code: p.Code}
		named := slices.IndexFunc(call.IDs, func(id string) bool { return p.Code != "" && strings.EqualFold(strings.TrimSpace(id), p.Code) })
		switch {
		case !step.Matches(filter, have, p.CreatedAt):
		case named >= 0:
			return visit(pairingPrefix+key, call.IDs[named], p), nil
		case len(call.IDs) == 0:
			return visit(pairingPrefix+key, "", p), nil
		}
		return nil, nil
	})
}

func listPairings(r step.Reader, now time.Time, call step.Call) (step.Page, error) {
	if len(call.Status) == 0 {
		call.Status = []string{pairingPending}
	}
	return eachPairing(r, now, call, func(_, _ string, p *schemas.Pairing) *schemas.Pairing { return p })
}

func changedPairing(action, typed string, p *schemas.Pairing) *schemas.Change {
	return &schemas.Change{ID: cmp.Or(typed, p.Code, p.SenderID), Action: action, Reason: p.Status, Channel: p.Channel, Account: p.Account, To: p.SenderID}
}

func (m *authorize) approvePairings(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 && call.Code == "" && call.Sender == "" {
		return step.Page{}, step.UsageError("name the codes to approve; `chatweir pairing list` shows them")
	}
	return eachPairing(r, now, call, func(key, typed string, p *schemas.Pairing) *schemas.Change {
		if p.Status != pairingPending {
			return nil
		}
		if tx != nil {
			m.noteApproval(tx, p, true)
			approval := *p
			approval.Code, approval.Status, approval.CreatedAt, approval.ExpiresAt = "", pairingApproved, now, time.Time{}
			tx.Delete(key)
			step.Save(tx, approvedPrefix+pairingKey(p.Channel, p.Account, p.SenderID), &approval)
		}
		return changedPairing("approve", typed, p)
	})
}

// revokePairings removes requests and approvals. A call that names a status was decided on a row
// as it was then, so a row whose status has changed since is left alone, and the answer says why.
func (m *authorize) revokePairings(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 && call.Code == "" && call.Sender == "" {
		return step.Page{}, step.UsageError("name the sender, or the codes, to revoke")
	}
	expected := call.Status
	call.Status = nil
	return eachPairing(r, now, call, func(key, typed string, p *schemas.Pairing) *schemas.Change {
		change := changedPairing("revoke", typed, p)
		if len(expected) > 0 && !slices.Contains(expected, p.Status) {
			change.Action, change.Detail = schemas.ActionSkip, "This pairing is "+p.Status+" by now, so it was left as it is."
			return change
		}
		switch account := m.Roster.Load().Config.Account(p.Channel, p.Account); {
		case account == nil || account.DM.Policy == config.Disabled:
		case account.DM.Policy == config.Open:
			change.Detail = "dm.policy is open on this account, so the sender is still answered."
		case account.DM.AllowFrom.Has(p.SenderID):
			change.Detail = "dm.allow_from still admits this sender. Take them off that list too."
		}
		if tx != nil && p.Status == pairingApproved {
			m.noteApproval(tx, p, false)
		}
		if tx != nil {
			tx.Delete(key)
		}
		return change
	})
}

// erasePairings removes the sender's name. Whether they may write is not text, and stays.
func erasePairings(r step.Reader, tx step.Tx, call step.Call) (page step.Page, err error) {
	for _, prefix := range [...]string{approvedPrefix, requestPrefix, untoldPrefix} {
		key := prefix + pairingKey(call.Channel, call.Account, call.Sender)
		p, err := step.Load[schemas.Pairing](r, key)
		if err != nil {
			return step.Page{}, err
		}
		if p == nil || p.SenderName == "" {
			continue
		}
		p.SenderName = ""
		if tx != nil {
			step.Save(tx, key, p)
		}
		step.Add(&page, key, machine.Erased(call, p.SenderID, "pairing_name"))
	}
	return page, nil
}
