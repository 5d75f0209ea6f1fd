package ops

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Limits on one request.
const (
	maxIDs = 10_000
	// maxNameBytes bounds what is stored about a person: an actor, an author or an assignee.
	maxNameBytes = 200
	// maxSearchBytes bounds a text to look for.
	maxSearchBytes = 1000
)

// everyOpTakes names the fields that select no rows, and that any op may be given.
var everyOpTakes = []string{"cursor", "limit", "newest_first", "dry_run", "actor"}

// optionalFields names what the filter `without` can ask a row to lack.
var optionalFields = []string{"reason", "code", "assignee"}

// requestFields holds the fields of a request, and selectors the names of those that choose rows.
var (
	requestFields = fieldsOf[schemas.OpRequest]()
	selectors     = append([]string{"ids"}, slices.Sorted(maps.Keys(fieldsOf[schemas.Filter]()))...)
)

// fieldsOf returns the fields of a struct by their JSON names.
func fieldsOf[T any]() map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field
		}
	}
	return fields
}

func valueOf(request *schemas.OpRequest, name string) reflect.Value {
	return reflect.ValueOf(request).Elem().FieldByIndex(requestFields[name].Index)
}

func usagef(format string, args ...any) error { return step.UsageError(fmt.Sprintf(format, args...)) }

// Decode reads an op's request from JSON. Its errors are of type [step.UsageError].
//
// A misspelt or empty selector would widen a change to every row, so an op that
// changes things refuses both. An op that only reads ignores them.
func (op Op) Decode(data []byte) (schemas.OpRequest, error) {
	var request schemas.OpRequest
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) == 0 {
		return request, nil
	}
	var given map[string]json.RawMessage
	if data[0] != '{' || codec.Unmarshal(data, &given) != nil {
		return request, usagef("the request must be one JSON object")
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field, known := requestFields[name]
		if !known && op.Changes {
			return request, op.refuseField(name)
		} else if !known {
			continue
		}
		single := fmt.Appendf(nil, `{%q:%s}`, name, quoteNumbers(given[name], field.Type))
		if codec.Unmarshal(single, &request) != nil {
			return request, usagef("%s: want %s", name, describeType(field.Type))
		}
		if op.Changes && slices.Contains(selectors, name) && isBlank(valueOf(&request, name)) {
			return request, refuseBlank(name)
		}
	}
	return request, nil
}

// quoteNumbers lets an id, or each in a list of them, be written as a number.
func quoteNumbers(value json.RawMessage, want reflect.Type) json.RawMessage {
	value = bytes.TrimSpace(value)
	var list []json.RawMessage
	switch {
	case want.Kind() == reflect.String && len(value) > 0 && strings.ContainsRune("-0123456789", rune(value[0])):
		return fmt.Appendf(nil, `"%s"`, value)
	case want == reflect.TypeFor[[]string]() && codec.Unmarshal(value, &list) == nil && len(list) > 0:
		for i := range list {
			list[i] = quoteNumbers(list[i], want.Elem())
		}
		return codec.Marshal(&list)
	}
	return value
}

func describeType(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return "a time such as 2026-01-31T14:00:00Z"
	case t == reflect.TypeFor[schemas.Duration]():
		return `a duration such as "2h"`
	case t == reflect.TypeFor[[]string]():
		return "a list of strings"
	case t.Kind() == reflect.Slice:
		return "a list of objects"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int:
		return "a whole number"
	}
	return "a number"
}

// isBlank reports whether a selector, or an item in it, names nothing.
func isBlank(value reflect.Value) bool {
	blank := func(text string) bool { return strings.TrimSpace(text) == "" }
	switch typed := value.Interface().(type) {
	case string:
		return blank(typed)
	case []string:
		return len(typed) == 0 || slices.ContainsFunc(typed, blank)
	case time.Time:
		return typed.IsZero()
	}
	return false
}

func refuseBlank(name string) error {
	return usagef("%s is empty, so nothing was changed; give it a value or leave it out", name)
}

func (op Op) refuseField(name string) error {
	return usagef("%s doesn't take the field %q; it takes %s", op.Name, name, strings.Join(slices.Concat(op.Takes, everyOpTakes), ", "))
}

// Selects reports whether a request names rows or has a filter.
func Selects(request schemas.OpRequest) bool {
	return slices.ContainsFunc(selectors, func(name string) bool { return !isBlank(valueOf(&request, name)) })
}

// Check returns a request in the form that the stages compare with their rows,
// or a [step.UsageError] that says why the op can't carry it out.
func (op Op) Check(request schemas.OpRequest) (schemas.OpRequest, error) {
	if op.Changes {
		if err := op.checkFields(&request); err != nil {
			return request, err
		}
	}
	if err := normalize(&request.Filter); err != nil {
		return request, err
	}
	request.AssignTo, request.Author = strings.TrimSpace(request.AssignTo), strings.TrimSpace(request.Author)
	switch {
	case len(request.IDs) > maxIDs:
		return request, usagef("a request may name %d ids at most", maxIDs)
	case request.Rate < 0:
		return request, usagef("the rate can't be negative")
	case max(len(request.Actor), len(request.Author), len(request.AssignTo)) > maxNameBytes:
		return request, usagef("a person's name may be %d bytes at most", maxNameBytes)
	case op.NeedsAll && !request.All && !request.DryRun && !Selects(request):
		return request, usagef(`%s can't be undone, and this request selects every row; name ids or a filter, or add "all": true`, op.Name)
	}
	return request, op.checkNeeds(request)
}

// checkFields refuses what a change would ignore, or take for absent.
func (op Op) checkFields(request *schemas.OpRequest) error {
	for _, name := range slices.Sorted(maps.Keys(requestFields)) {
		value := valueOf(request, name)
		switch {
		case value.IsZero() || slices.Contains(everyOpTakes, name):
		case !slices.Contains(op.Takes, name):
			return op.refuseField(name)
		case slices.Contains(selectors, name) && isBlank(value):
			return refuseBlank(name)
		}
	}
	return nil
}

// checkNeeds finds what a particular op lacks.
func (op Op) checkNeeds(request schemas.OpRequest) error {
	switch op.Name {
	case Reload:
		if request.DryRun {
			return usagef("reload has no dry run; use `chatweir config check`")
		}
	case Erase:
		if request.Channel == "" || request.Account == "" || request.Sender == "" {
			return usagef("erase needs a channel, an account and a sender")
		}
	case SessionsAssign:
		if (request.AssignTo != "") == request.Unassign {
			return usagef("sessions.assign needs either assign_to or unassign")
		}
	case SessionsReply:
		if len(request.IDs) != 1 || (strings.TrimSpace(request.Text) == "" && len(request.Media) == 0) {
			return usagef("sessions.reply needs one session key in ids, and text or media")
		}
	case SessionsRead:
		if len(request.IDs) == 0 {
			return usagef("sessions.read needs session keys in ids")
		}
	}
	return nil
}

// normalize lets a filter be written as tables show its values: "Support.Main" for an account, "missing mention" for a reason.
func normalize(filter *schemas.Filter) error {
	var err error
	if filter.Channel, filter.Account, err = SplitAccount(filter.Channel, filter.Account); err != nil {
		return err
	}
	filter.Reason, filter.Stage = asWord(filter.Reason), asWord(filter.Stage)
	filter.Status, filter.State, filter.Without = asWords(filter.Status), asWords(filter.State), asWords(filter.Without)
	filter.Search, filter.SenderName = strings.TrimSpace(filter.Search), strings.TrimSpace(filter.SenderName)
	filter.Assignee = strings.TrimSpace(filter.Assignee)
	if max(len(filter.Search), len(filter.SenderName)) > maxSearchBytes {
		return usagef("a text to search for may be %d bytes at most", maxSearchBytes)
	}
	for _, name := range filter.Without {
		if !slices.Contains(optionalFields, name) {
			return usagef("without: %q is not one of %s", name, strings.Join(optionalFields, ", "))
		}
	}
	return nil
}

// SplitAccount returns the channel and the account that two selectors name
// between them. Either may hold both, as "channel.account".
func SplitAccount(channel, account string) (string, string, error) {
	channel, account = strings.ToLower(strings.TrimSpace(channel)), strings.ToLower(strings.TrimSpace(account))
	for _, given := range []string{channel, account} {
		ofChannel, ofAccount, both := strings.Cut(given, ".")
		agrees := func(selector, part string) bool { return selector == "" || selector == given || selector == part }
		switch {
		case !both:
		case ofChannel == "" || ofAccount == "" || strings.Contains(ofAccount, "."):
			return "", "", usagef("%q is no account; write it as CHANNEL.ACCOUNT", given)
		case !agrees(channel, ofChannel) || !agrees(account, ofAccount):
			return "", "", usagef("the channel %q and the account %q contradict each other", channel, account)
		default:
			return ofChannel, ofAccount, nil
		}
	}
	return channel, account, nil
}

func asWord(shown string) string { return strings.Join(strings.Fields(strings.ToLower(shown)), "_") }

func asWords(shown []string) (words []string) {
	for _, text := range shown {
		words = append(words, asWord(text))
	}
	return words
}
