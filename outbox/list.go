package outbox

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// filters reports whether a filter excludes anything.
func filters(f schemas.Filter) bool {
	if len(f.Status) == 0 {
		f.Status = nil
	}
	if len(f.Without) == 0 {
		f.Without = nil
	}
	return !reflect.ValueOf(f).IsZero()
}

func checkStatuses(call step.Call) error {
	for _, name := range call.Status {
		if !isStatus(schemas.DeliveryStatus(name)) {
			return step.UsageError(fmt.Sprintf("%q is no status of a delivery: use queued, held, sending, retrying, sent, suppressed, partial_failed, failed, unknown or cancelled", name))
		}
	}
	return nil
}

func (d *delivery) matches(want schemas.Filter) bool {
	status := string(d.listedAs())
	if slices.Contains(want.Status, string(d.Status)) {
		status = string(d.Status)
	}
	return step.Matches(want, schemas.Filter{
		Search: d.Payload.Text, Status: []string{status}, Channel: d.Channel, Account: d.Account, To: d.Plan.To, Reason: d.Reason, Code: d.Code,
		Ref: d.Ref, MessageID: d.MessageID, Sender: d.SenderID, Conversation: cmp.Or(d.Conversation, d.Plan.To),
	}, d.Updated.time())
}

// each makes a page from the deliveries that a call names or matches. Unless it
// names them, or their status, only those with one of the usual statuses are
// visited; with no usual ones, all. It reads the index where that has them all.
func each[T any](r step.Reader, call step.Call, usual []schemas.DeliveryStatus, visit func(*delivery) (*T, error)) (step.Page, error) {
	if err := checkStatuses(call); err != nil {
		return step.Page{}, err
	}
	if len(call.IDs) == 0 && len(call.Status) == 0 {
		for _, status := range usual {
			call.Status = append(call.Status, string(status))
		}
	}
	filtered := func(d *delivery, err error) (*T, error) {
		if err != nil || !d.matches(call.Filter) {
			return nil, err
		}
		return visit(d)
	}
	unindexed := func(status string) bool { return !alwaysIndexed(schemas.DeliveryStatus(status)) }
	if len(call.Status) > 0 && !slices.ContainsFunc(call.Status, unindexed) {
		return step.Named(r, call, indexPrefix, func(id string, status []byte) (*T, error) {
			if !slices.Contains(call.Status, string(status)) {
				return nil, nil
			}
			return filtered(read(r, id))
		})
	}
	if len(call.Status) > 0 {
		return step.Named(r, call, statePrefix, func(id string, state []byte) (*T, error) {
			hasStatus := func(status string) bool { return bytes.HasPrefix(state, []byte(`{"s":"`+status+`"`)) }
			if !slices.ContainsFunc(call.Status, hasStatus) && !bytes.Contains(state, []byte(schemas.ReasonUndelivered)) {
				return nil, nil
			}
			return filtered(parse(id, r.Get(bodyPrefix+id), state))
		})
	}
	needle := storedForm(cmp.Or(call.Ref, call.MessageID, call.Sender, call.To, call.Conversation, call.Account, call.Channel))
	return step.Named(r, call, bodyPrefix, func(id string, body []byte) (*T, error) {
		if !bytes.Contains(body, needle) {
			return nil, nil
		}
		return filtered(parse(id, body, r.Get(statePrefix+id)))
	})
}

// storedForm returns bytes that a stored body holds if one of its fields has that value. Looking for them spares most rows a decode.
func storedForm(value string) []byte {
	if value == "" {
		return nil
	}
	return codec.Marshal(&value)
}

func (m *machine) list(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	pauses, err := loadRules(r, pauseKey)
	if err != nil {
		return step.Page{}, err
	}
	page, err := each(r, call, nil, func(d *delivery) (*schemas.Delivery, error) {
		if d.Closes != "" && d.Status == schemas.Sent && len(call.IDs) == 0 { // the question's own row says it all
			return nil, nil
		}
		all, err := results(r, d)
		row := d.row()
		row.Receipt, row.WaitsFor = receipt(&d.Plan, all), d.waitsFor(r, pauses)
		row.ExpiresAt = d.expiry(m.env.Roster.Load().Account(d.Channel, d.Account)).time()
		fitRow(row)
		return row, err
	})
	if err == nil && !filters(call.Filter) {
		addRefused(r, call, &page)
	}
	return page, err
}

// addRefused adds the named replies that admission turned away to the last page of a list.
func addRefused(r step.Reader, call step.Call, page *step.Page) {
	if page.Next != nil || len(page.Rows) == len(call.IDs) {
		return
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(call.IDs))) {
		if stored := r.Get(refusedPrefix + id); stored != nil {
			page.Rows = append(page.Rows, step.Row{Key: []byte(id), Value: bytes.Clone(stored)})
		}
	}
	slices.SortFunc(page.Rows, func(a, b step.Row) int { return bytes.Compare(a.Key, b.Key) })
	if call.NewestFirst {
		slices.Reverse(page.Rows)
	}
}

// row returns what operators see of a delivery, as far as the delivery alone tells it.
func (d *delivery) row() *schemas.Delivery {
	row := &schemas.Delivery{
		ID: d.id, Status: d.Status, Reason: d.Reason, Code: d.Code, Error: d.Error,
		Channel: d.Channel, Account: d.Account, To: d.Plan.To, ThreadID: d.Plan.ThreadID,
		Ref: d.Ref, MessageID: d.MessageID, SenderID: d.SenderID, SessionKey: d.SessionKey,
		Text: d.Payload.Text, Payload: d.Payload, Author: d.author(), Parts: d.Parts, Closes: d.Closes,
		Seen: d.seen(), LeftOut: d.omissions(), Reach: d.reach(), Question: d.Question.row(),
		Attempts:  make([]schemas.Attempt, len(d.Attempts)),
		CreatedAt: d.Created.time(), UpdatedAt: d.Updated.time(), NextAt: d.NextAt.time(),
	}
	key := ""
	for i, made := range d.Attempts {
		switch made.Work {
		case reconcile: // it asks about the key before it
		case postPreview, dropPreview:
			key = d.key(made.Work, made.Part)
		default:
			key = partKey(d.id, made.Part, made.Round)
		}
		row.Attempts[i] = schemas.Attempt{
			Part: made.Part, Key: key, StartedAt: made.Started.time(), EndedAt: made.Ended.time(), Status: made.Status, Code: made.Code, Error: made.Error,
		}
		switch made.Work {
		case postPreview:
		case editButtons:
			row.Attempts[i].Op = string(editPart)
		default:
			row.Attempts[i].Op = string(made.Work)
		}
	}
	return row
}

func (d *delivery) seen() schemas.Seen {
	failed := len(d.failedParts())
	switch {
	case failed > 0 && failed >= d.Next:
		return schemas.SeenNothing
	case d.Status == schemas.Sent && failed == 0 && len(d.LeftOut) == 0:
		return schemas.SeenAll
	case d.Status == schemas.Sent || d.visible() || (d.Preview != nil && d.Preview.MessageID != ""):
		return schemas.SeenPart
	case d.Doubt != nil || d.open() != nil:
		return schemas.SeenPerhaps
	}
	return schemas.SeenNothing
}

func (d *delivery) waitsFor(r step.Reader, pauses rules) schemas.Wait {
	switch {
	case d.Status.Ended() || d.open() != nil:
		return ""
	case d.Reason == schemas.ReasonHeldByHook:
		return schemas.WaitsForApproval
	case pauses.on(d.Channel, d.Account):
		return schemas.WaitsForResume
	case d.Status == schemas.Held || (d.InLane && r.Get(outagePrefix+d.group()) != nil):
		return schemas.WaitsForAccount
	case d.Code == hookFailed:
		return schemas.WaitsForHook
	case d.NextAt != 0:
		return schemas.WaitsForTime
	}
	return ""
}

// maxRowBytes is what a message of 1 MiB has room for behind the other rows of a page.
const maxRowBytes = 700 << 10

// fitRow cuts a text that JSON's escapes make so long that its page could not be sent.
func fitRow(row *schemas.Delivery) {
	const worstEscape = 6
	if len(row.Text)*worstEscape < maxRowBytes/2 {
		return
	}
	for text := row.Text; text != "" && len(codec.Marshal(row)) > maxRowBytes; {
		text = fit.Text(text, len(text)*3/4)
		row.Text = text + "…"
	}
}

// causes reads the counters. Only a filter that they can't answer makes it count rows.
func causes(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	if err := checkStatuses(call); err != nil {
		return step.Page{}, err
	}
	rest := call.Filter
	rest.Status, rest.Channel, rest.Account, rest.Reason, rest.Code = nil, "", "", "", ""
	if filters(rest) {
		return countCauses(r, call)
	}
	return step.Paged(r, call, causePrefix, func(key string, value []byte) (*schemas.Cause, error) {
		count, _ := binary.Varint(value)
		c := parseCause(key, int(count))
		have := schemas.Filter{Status: []string{string(c.Status)}, Channel: c.Channel, Account: c.Account, Reason: c.Reason, Code: c.Code}
		if !step.Matches(call.Filter, have, time.Time{}) {
			return nil, nil
		}
		return c, nil
	})
}

func parseCause(key string, count int) *schemas.Cause {
	f := strings.Split(key, "\x00")
	return &schemas.Cause{Channel: f[0], Account: f[1], Status: schemas.DeliveryStatus(f[2]), Reason: f[3], Code: f[4], Count: count}
}

func countCauses(r step.Reader, call step.Call) (page step.Page, err error) {
	found := map[string]int{}
	for id, status := range step.Under(r, indexPrefix) {
		if !needsPerson(schemas.DeliveryStatus(status)) {
			continue
		}
		d, err := read(r, id)
		if err != nil {
			return page, err
		}
		if d.matches(call.Filter) {
			found[causeKey(d, d.filed)]++
		}
	}
	return step.Listed(call, slices.Collect(maps.Keys(found)), func(key string) (*schemas.Cause, error) { return parseCause(key, found[key]), nil })
}
