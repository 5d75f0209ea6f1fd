package step

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

// Call is one page of an op, put to one stage.
type Call struct {
	Op string `json:"op"`
	schemas.OpRequest
	// After is the Next of this stage's page before.
	After string `json:"-"`
	// Body is the argument of an op that only chatweir itself calls.
	Body json.RawMessage `json:"body,omitempty"`
	// Action is the entry in the record of operator actions that a command's rows count towards.
	// All pages of one request carry the same, in every partition.
	Action *schemas.OperatorAction `json:"action,omitempty"`
}

// Page is a stage's answer to a [Call].
type Page struct {
	Rows []Row `json:"rows,omitempty"`
	// Next, unless empty, is the key to go on after.
	Next []byte `json:"next,omitempty"`
	size int
}

// Row is a row of a page. The pages of all stages and partitions are merged in the order of their keys.
type Row struct {
	Key   []byte          `json:"key"`
	Value json.RawMessage `json:"value"`
}

// Command changes a stage's state. Its error rolls it back and goes to the caller.
type Command func(Tx, Call) (Page, error)

// Query reads a stage's state.
type Query func(r Reader, now time.Time, call Call) (Page, error)

// Change makes one page of an op that changes rows. In a dry run tx is nil, and
// it runs beside the machine, so it may then touch nothing that the machine holds in memory.
type Change func(r Reader, tx Tx, now time.Time, call Call) (Page, error)

// AddChange gives a unit an op as a command, and its dry run as a query.
func (u Unit) AddChange(op string, change Change) {
	u.Queries[op] = func(r Reader, now time.Time, call Call) (Page, error) { return change(r, nil, now, call) }
	u.Commands[op] = func(tx Tx, call Call) (Page, error) { return change(tx, tx, tx.Now(), call) }
}

// What one page may cost, so that no op holds a stage up for long.
const (
	maxPageRows  = 500
	maxPageBytes = 256 << 10
	maxPageScan  = 50_000
)

// Add appends a row to a page.
func Add[T any](p *Page, key string, value *T) {
	data := codec.Marshal(value)
	p.Rows, p.size = append(p.Rows, Row{Key: []byte(key), Value: data}), p.size+len(key)+len(data)
}

// One returns a page of one row.
func One[T any](value *T) (p Page) {
	Add(&p, "", value)
	return p
}

// Full reports whether the page should end here.
func (p *Page) Full(call Call) bool {
	return len(p.Rows) >= maxPageRows || (call.Limit > 0 && len(p.Rows) >= call.Limit) || p.size >= maxPageBytes
}

// Paged makes a call's page from the keys under prefix. visit gets each key,
// less the prefix, and returns its row or nil.
func Paged[T any](r Reader, call Call, prefix string, visit func(key string, value []byte) (*T, error)) (page Page, err error) {
	lo, hi := prefix, End(prefix)
	if call.After != "" && call.NewestFirst {
		hi = prefix + call.After
	} else if call.After != "" {
		lo = prefix + call.After + "\x00"
	}
	scanned := 0
	for key, value := range r.Scan(lo, hi, Order(call.NewestFirst)) {
		key = strings.TrimPrefix(key, prefix)
		row, err := visit(key, value)
		if err != nil {
			return Page{}, err
		}
		if row != nil {
			Add(&page, key, row)
		}
		if scanned++; page.Full(call) || scanned >= maxPageScan {
			page.Next = []byte(key)
			break
		}
	}
	return page, nil
}

// Named is [Paged] over the keys in call.IDs, or over all keys if it names none. visit isn't called for an absent key.
func Named[T any](r Reader, call Call, prefix string, visit func(key string, value []byte) (*T, error)) (page Page, err error) {
	if len(call.IDs) == 0 {
		return Paged(r, call, prefix, visit)
	}
	return Listed(call, call.IDs, func(id string) (*T, error) {
		if value := r.Get(prefix + id); value != nil {
			return visit(id, value)
		}
		return nil, nil
	})
}

// Listed makes a call's page from a list of keys in any order. visit returns a key's row or nil.
func Listed[T any](call Call, keys []string, visit func(key string) (*T, error)) (page Page, err error) {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	if call.NewestFirst {
		slices.Reverse(keys)
	}
	for _, key := range keys {
		if call.After != "" && (key == call.After || (key < call.After) != call.NewestFirst) {
			continue
		}
		row, err := visit(key)
		if err != nil {
			return Page{}, err
		}
		if row != nil {
			Add(&page, key, row)
		}
		if page.Full(call) {
			page.Next = []byte(key)
			break
		}
	}
	return page, nil
}

// Matches reports whether a row passes a filter. have holds the row's own
// values: at most one status and one state, its text in Search, and its
// sender's name in SenderName. changed is the row's last change. A filter on
// something that the row doesn't have excludes it.
func Matches(want, have schemas.Filter, changed time.Time) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	oneOf := func(want, have []string) bool {
		return len(want) == 0 || (len(have) > 0 && slices.Contains(want, have[0]))
	}
	holds := func(want, have string) bool {
		return want == "" || strings.Contains(strings.ToLower(have), strings.ToLower(want))
	}
	lacks := func(field, have string) bool { return have == "" || !slices.Contains(want.Without, field) }
	return oneOf(want.Status, have.Status) && oneOf(want.State, have.State) &&
		is(want.Channel, have.Channel) && is(want.Account, have.Account) && is(want.To, have.To) &&
		is(want.Reason, have.Reason) && is(want.Code, have.Code) && is(want.Ref, have.Ref) && is(want.Stage, have.Stage) &&
		is(want.MessageID, have.MessageID) && is(want.Sender, have.Sender) && is(want.Conversation, have.Conversation) &&
		(want.Assignee == "" || strings.EqualFold(want.Assignee, have.Assignee)) &&
		lacks("reason", have.Reason) && lacks("code", have.Code) && lacks("assignee", have.Assignee) &&
		!changed.Before(want.Since) && (want.Until.IsZero() || !changed.After(want.Until)) &&
		holds(want.SenderName, have.SenderName) &&
		(holds(want.Search, have.Search) || holds(want.Search, have.SenderName) || want.Search == have.Sender)
}

// UsageError is a call that can't be carried out as it was put.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// Body reads the argument of an internal op.
func Body[T any](call Call) (*T, error) {
	body := new(T)
	if codec.Unmarshal(call.Body, body) != nil {
		return nil, UsageError(fmt.Sprintf("%s: the request is not a %T", call.Op, *body))
	}
	return body, nil
}
