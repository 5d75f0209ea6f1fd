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
	return !reflect.ValueOf(f).IsZero()
}

func checkStatuses(call step.Call) error {
	for _, name := range call.Status {
		if status := schemas.DeliveryStatus(name); !settled(status) && !slices.Contains(counted[:], status) {
			return step.UsageError(fmt.Sprintf("%q is no status of a delivery: use queued, held, sending, retrying, sent, suppressed, partial_failed, failed, unknown or cancelled", name))
		}
	}
	return nil
}

func (d *delivery) matches(want schemas.Filter) bool {
	return step.Matches(want, schemas.Filter{
		Status: []string{string(d.Status)}, Channel: d.Channel, Account: d.Account, To: d.Plan.To, Reason: d.Reason, Code: d.Code,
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
			if !slices.ContainsFunc(call.Status, func(status string) bool { return bytes.HasPrefix(state, []byte(`{"s":"`+status+`"`)) }) {
				return nil, nil
			}
			return filtered(parse(id, r.Get(bodyPrefix+id), state))
		})
	}
	needle := mention(cmp.Or(call.Ref, call.MessageID, call.Sender, call.To, call.Conversation, call.Account, call.Channel))
	return step.Named(r, call, bodyPrefix, func(id string, body []byte) (*T, error) {
		if !bytes.Contains(body, needle) {
			return nil, nil
		}
		return filtered(parse(id, body, r.Get(statePrefix+id)))
	})
}

// mention returns bytes that a stored body holds if one of its fields has that value. Looking for them spares most rows a decode.
func mention(value string) []byte {
	if value == "" {
		return nil
	}
	return codec.Marshal(&value)
}

func (m *machine) list(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return each(r, call, nil, func(d *delivery) (*schemas.Delivery, error) {
		all, err := results(r, d)
		row := &schemas.Delivery{
			ID: d.id, Status: d.Status, Reason: d.Reason, Code: d.Code, Error: d.Error,
			Channel: d.Channel, Account: d.Account, To: d.Plan.To, ThreadID: d.Plan.ThreadID,
			Ref: d.Ref, MessageID: d.MessageID, SenderID: d.SenderID, SessionKey: d.SessionKey,
			Text: d.Text, Payload: schemas.Payload{Media: d.Media}, Parts: d.Parts, Receipt: receipt(&d.Plan, all), Attempts: make([]schemas.Attempt, len(d.Attempts)),
			CreatedAt: d.Created.time(), UpdatedAt: d.Updated.time(), NextAt: d.NextAt.time(), ExpiresAt: d.expiry(m.env.Roster.Load().Account(d.Channel, d.Account)).time(),
		}
		key := ""
		for i, a := range d.Attempts {
			if a.Work != reconcile { // which asks about the key before it
				key = d.key(a.Work, a.Part)
			}
			row.Attempts[i] = schemas.Attempt{
				Part: a.Part, Key: key, StartedAt: a.Started.time(), EndedAt: a.Ended.time(), Status: a.Status, Code: a.Code, Error: a.Error,
			}
			if a.Work != postPreview {
				row.Attempts[i].Op = string(a.Work)
			}
		}
		fitRow(row)
		return row, err
	})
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
	for key, status := range r.Scan(indexPrefix, step.End(indexPrefix), step.Ascending) {
		if !troubled(schemas.DeliveryStatus(status)) {
			continue
		}
		d, err := read(r, key[len(indexPrefix):])
		if err != nil {
			return page, err
		}
		if d.matches(call.Filter) {
			found[causeKey(d, d.filed)]++
		}
	}
	keys := slices.Sorted(maps.Keys(found))
	if call.NewestFirst {
		slices.Reverse(keys)
	}
	for _, key := range keys {
		if call.After != "" && (key == call.After || (key < call.After) != call.NewestFirst) {
			continue
		}
		if step.Add(&page, key, parseCause(key, found[key])); page.Full(call) {
			page.Next = []byte(key)
			break
		}
	}
	return page, nil
}
