package authorize

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

// A pairing is a [schemas.Pairing] under its account and sender. Requests
// expire; approvals are an operator's own list, and stay until they are revoked.
const (
	pairingPrefix  = "p"
	approvedPrefix = pairingPrefix + "a"
	requestPrefix  = pairingPrefix + "p"

	pairingPending  = "pending"
	pairingApproved = "approved"

	pairingAlphabet    = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
	pairingCodeLength  = 8
	pairingLifetime    = time.Hour
	maxPendingPairings = 3
)

func pairingKey(channel, account, sender string) string { return step.Key(channel, account, sender) }

func pairingExpired(p *schemas.Pairing, now time.Time) bool {
	return p.Status == pairingPending && !now.Before(p.ExpiresAt)
}

// countPendingPairings counts the open requests whose keys start with under.
func countPendingPairings(tx step.Tx, under string) (n int, err error) {
	for _, value := range tx.Scan(requestPrefix+under, step.End(requestPrefix+under), step.Ascending) {
		request, err := step.Parse[schemas.Pairing](value)
		if err != nil {
			return 0, err
		}
		if !pairingExpired(request, tx.Now()) {
			n++
		}
	}
	return n, nil
}

// offerPairing drops a stranger's message. The first one opens a request and,
// if anything may be visible, carries the notice: both are in one commit, so it is sent once.
func (m *authorize) offerPairing(tx step.Tx, r *record.Record, e *schemas.Event, visible bool) error {
	key := requestPrefix + pairingKey(r.Channel, r.Account, r.SenderID)
	request, err := step.Load[schemas.Pairing](tx, key)
	if err != nil {
		return err
	}
	if request == nil || pairingExpired(request, tx.Now()) {
		pending, err := countPendingPairings(tx, step.Key(r.Channel, r.Account))
		if err != nil {
			return err
		}
		if pending >= maxPendingPairings {
			m.Drop(tx, r, schemas.ReasonPairingRequired, "Three requests are pending on this account: settle one from `chatweir pairing list`, or add "+r.SenderID+" to dm.allow_from.")
			return nil
		}
		request = &schemas.Pairing{
			Code: newPairingCode(tx), Status: pairingPending, Channel: r.Channel, Account: r.Account,
			SenderID: r.SenderID, SenderName: parse.Preview(cmp.Or(e.Sender.Name, e.Sender.Username, e.Sender.Tag)),
			CreatedAt: tx.Now(), ExpiresAt: tx.Now().Add(pairingLifetime),
		}
		step.Save(tx, key, request)
		if visible {
			if err := addPairingNotice(tx, r, e, request.Code); err != nil {
				return err
			}
		}
	}
	m.Drop(tx, r, schemas.ReasonPairingRequired, "Run `chatweir pairing approve "+request.Code+"` to admit this sender.")
	return nil
}

func newPairingCode(tx step.Tx) string {
	code := make([]byte, pairingCodeLength)
	for i := range code {
		code[i] = pairingAlphabet[tx.Rand().IntN(len(pairingAlphabet))]
	}
	return string(code)
}

func addPairingNotice(tx step.Tx, r *record.Record, e *schemas.Event, code string) error {
	facts, err := r.Facts.Get()
	if err != nil || facts.Reply.Mode == schemas.ReplyNone {
		return err
	}
	notice := record.Reply{
		DeliveryID: tx.NewID(), Plan: facts.Reply, ChannelContext: e.ChannelContext,
		Payload: schemas.Payload{Text: "This bot answers only people that its operator has approved. Your pairing code is " + code + " and it lasts one hour. Pass it on to the operator, and write again once they have approved it."},
	}
	if facts.Route.Account != r.Account {
		notice.Account = facts.Route.Account
	}
	r.Deliveries = append(r.Deliveries, notice.DeliveryID)
	r.Replies.Set(&[]record.Reply{notice})
	return nil
}

func sweepPairings(tx step.Tx) {
	machine.ExpireRows(tx, requestPrefix, func() time.Duration { return pairingLifetime }, func(value []byte, before time.Time) bool {
		request, err := step.Parse[schemas.Pairing](value)
		return err != nil || request.CreatedAt.Before(before)
	})
}

// eachPairing pages through the live rows under prefix that a call selects.
// visit gets a row's key and, if the call named its code, the code as it was typed.
func eachPairing[Row any](r step.Reader, now time.Time, call step.Call, prefix string, visit func(key, typed string, p *schemas.Pairing) *Row) (step.Page, error) {
	filter := call.Filter
	filter.Code = strings.ToUpper(strings.TrimSpace(filter.Code))
	return step.Paged(r, call, prefix, func(key string, value []byte) (*Row, error) {
		p, err := step.Parse[schemas.Pairing](value)
		if err != nil || pairingExpired(p, now) {
			return nil, err
		}
		have := schemas.Filter{Status: []string{p.Status}, Channel: p.Channel, Account: p.Account, Sender: p.SenderID, Code: p.Code}
		named := slices.IndexFunc(call.IDs, func(id string) bool { return p.Code != "" && strings.EqualFold(strings.TrimSpace(id), p.Code) })
		switch {
		case !step.Matches(filter, have, p.CreatedAt):
		case named >= 0:
			return visit(prefix+key, call.IDs[named], p), nil
		case len(call.IDs) == 0:
			return visit(prefix+key, "", p), nil
		}
		return nil, nil
	})
}

func listPairings(r step.Reader, now time.Time, call step.Call) (step.Page, error) {
	prefix := requestPrefix
	if slices.Contains(call.Status, pairingApproved) {
		prefix = pairingPrefix
	}
	return eachPairing(r, now, call, prefix, func(_, _ string, p *schemas.Pairing) *schemas.Pairing { return p })
}

// pairingChange is an op on pairings. tx is nil in a dry run.
type pairingChange func(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error)

func changedPairing(action, typed string, p *schemas.Pairing) *schemas.Change {
	return &schemas.Change{ID: cmp.Or(typed, p.Code, p.SenderID), Action: action, Reason: p.Status, Channel: p.Channel, Account: p.Account, To: p.SenderID}
}

func approvePairings(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 && call.Code == "" && call.Sender == "" {
		return step.Page{}, step.UsageError("name the codes to approve; `chatweir pairing list` shows them")
	}
	return eachPairing(r, now, call, requestPrefix, func(key, typed string, p *schemas.Pairing) *schemas.Change {
		if tx != nil {
			approval := *p
			approval.Code, approval.Status, approval.CreatedAt, approval.ExpiresAt = "", pairingApproved, now, time.Time{}
			tx.Delete(key)
			step.Save(tx, approvedPrefix+pairingKey(p.Channel, p.Account, p.SenderID), &approval)
		}
		return changedPairing("approve", typed, p)
	})
}

func revokePairings(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 && call.Code == "" && call.Sender == "" {
		return step.Page{}, step.UsageError("name the sender, or the codes, to revoke")
	}
	return eachPairing(r, now, call, pairingPrefix, func(key, typed string, p *schemas.Pairing) *schemas.Change {
		if tx != nil {
			tx.Delete(key)
		}
		return changedPairing("revoke", typed, p)
	})
}

// erasePairings removes the sender's name. Whether they may write is not text, and stays.
func erasePairings(r step.Reader, tx step.Tx, call step.Call) (page step.Page, err error) {
	for _, prefix := range [...]string{approvedPrefix, requestPrefix} {
		key := prefix + pairingKey(call.Channel, call.Account, call.Sender)
		p, err := step.Load[schemas.Pairing](r, key)
		if err != nil {
			return step.Page{}, err
		}
		if p == nil || p.SenderName == "" {
			continue
		}
		if p.SenderName = ""; tx != nil {
			step.Save(tx, key, p)
		}
		step.Add(&page, key, machine.Erased(call, p.SenderID, "pairing_name"))
	}
	return page, nil
}
