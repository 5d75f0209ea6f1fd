package cli

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/chatweir/chatweir/schemas"
)

// moment is a time, typed as one or as a duration ago.
type moment struct{ time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	m.Time, err = parseTime(string(text), time.Now(), -1)
	return err
}

// comingMoment is a time, typed as one or as a duration from now.
type comingMoment struct{ time.Time }

func (m *comingMoment) UnmarshalText(text []byte) (err error) {
	m.Time, err = parseTime(string(text), time.Now(), +1)
	return err
}

// parseTime reads a time, in now's zone unless it names one, or a duration from now in a direction.
func parseTime(text string, now time.Time, direction int) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), now.Location()); err == nil {
			return at.UTC(), nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} { // today
		if at, err := time.ParseInLocation(time.DateOnly+" "+layout, now.Format(time.DateOnly)+" "+text, now.Location()); err == nil {
			return at.UTC(), nil
		}
	}
	span := strings.ReplaceAll(strings.ToLower(text), " ", "")
	if direction < 0 {
		span = strings.TrimPrefix(strings.TrimSuffix(span, "ago"), "-")
	}
	var length schemas.Duration
	if length.UnmarshalText([]byte(span)) != nil {
		return time.Time{}, fmt.Errorf("%q is neither a duration (90s, 2h, 7d) nor a time (14:05, 2026-01-31, \"2026-01-31 14:00\", 2026-01-31T14:00:00Z)", text)
	}
	return now.UTC().Add(time.Duration(direction) * time.Duration(length)), nil
}

// accountFilter, timeFilter and the others are the filters that commands share.
type accountFilter struct {
	Channel accountName `group:"Filters" placeholder:"NAME" help:"Only this channel."`
	Account accountName `group:"Filters" placeholder:"NAME" help:"Only this account: its name, or CHANNEL.ACCOUNT."`
}

func (f accountFilter) filter() schemas.Filter {
	return schemas.Filter{Channel: string(f.Channel), Account: string(f.Account)}
}

type timeFilter struct {
	Since moment `group:"Filters" placeholder:"WHEN" help:"Only from this time on, or from this long ago: 2h, 7d, \"2026-01-31 14:00\"."`
	Until moment `group:"Filters" placeholder:"WHEN" help:"Only up to this time, or this long ago."`
}

func (f timeFilter) within(filter schemas.Filter) schemas.Filter {
	filter.Since, filter.Until = f.Since.Time, f.Until.Time
	return filter
}

type searchFilter struct {
	Search     string `group:"Filters" placeholder:"TEXT" help:"Only those with this in their text or in their sender's name, in any letter case."`
	SenderName string `group:"Filters" placeholder:"TEXT" help:"Only those with this in their sender's name."`
}

type eventFilter struct {
	accountFilter
	Reason       string `group:"Filters" placeholder:"REASON" help:"Only this reason."`
	Ref          string `group:"Filters" placeholder:"REF" help:"Only the event with this ref."`
	Sender       string `group:"Filters" placeholder:"ID" help:"Only this sender's events."`
	Conversation string `group:"Filters" placeholder:"ID" help:"Only this conversation's events."`
	searchFilter
	timeFilter
}

func (f eventFilter) filter() schemas.Filter {
	filter := f.within(f.accountFilter.filter())
	filter.Reason, filter.Ref, filter.Sender, filter.Conversation = strings.ToLower(f.Reason), f.Ref, f.Sender, f.Conversation
	filter.Search, filter.SenderName = f.Search, f.SenderName
	return filter
}

type deliveryFilter struct {
	Status words `group:"Filters" of:"queued,held,sending,retrying,sent,suppressed,partial_failed,failed,unknown,cancelled" placeholder:"STATUS,…" help:"Only these: queued, held, sending, retrying, sent, suppressed, partial_failed, failed, unknown, cancelled."`
	accountFilter
	To        string `group:"Filters" placeholder:"ID" help:"Only this destination."`
	Reason    string `group:"Filters" placeholder:"REASON" help:"Only this reason, such as rejected or retries_exhausted."`
	Code      string `group:"Filters" placeholder:"CODE" help:"Only this code of the connector."`
	Ref       string `group:"Filters" placeholder:"REF" help:"Only replies to the event with this ref."`
	MessageID string `group:"Filters" placeholder:"ID" help:"Only replies to this message."`
	Sender    string `group:"Filters" placeholder:"ID" help:"Only replies to this sender."`
	Search    string `group:"Filters" placeholder:"TEXT" help:"Only those with this in their text, in any letter case."`
	Without   words  `group:"Filters" of:"reason,code" placeholder:"reason|code" help:"Only those that have no reason, or no code."`
	timeFilter
}

func (f deliveryFilter) filter() schemas.Filter {
	filter := f.within(f.accountFilter.filter())
	filter.Status, filter.To, filter.Reason, filter.Code = f.Status, f.To, strings.ToLower(f.Reason), f.Code
	filter.Ref, filter.MessageID, filter.Sender = f.Ref, f.MessageID, f.Sender
	filter.Search, filter.Without = f.Search, f.Without
	return filter
}

// words is a flag that takes, in any letter case and with commas, any of the choices in its tag `of`.
type words []string

func (w *words) Decode(ctx *kong.DecodeContext) error {
	var text string
	if err := ctx.Scan.PopValueInto("value", &text); err != nil {
		return err
	}
	choices := choicesOf(ctx.Value)
	for choice := range strings.SplitSeq(strings.ToLower(text), ",") {
		choice = strings.Join(strings.Fields(choice), "_") // the console shows a space
		if !slices.Contains(choices, choice) {
			return fmt.Errorf("%q is not one of %s", choice, strings.Join(choices, ", "))
		}
		*w = append(*w, choice)
	}
	return nil
}

// choicesOf returns the words that a flag takes. The tag `enum` has those that depend on the [Builtins].
func choicesOf(value *kong.Value) []string {
	return strings.FieldsFunc(cmp.Or(value.Enum, value.Tag.Get("of")), func(r rune) bool { return r == ',' || r == ' ' })
}

// word is [words] for one choice.
type word string

func (w *word) Decode(ctx *kong.DecodeContext) error {
	var all words
	if err := all.Decode(ctx); err != nil {
		return err
	}
	*w = word(all[0])
	if len(all) > 1 {
		return errors.New("want one value")
	}
	return nil
}

// refuseEmpty finds a flag or an id that is empty, as an unset shell variable
// makes it. Taken as absent, it would widen a change to every row.
func refuseEmpty(parsed *kong.Context) error {
	for _, element := range parsed.Path {
		value := element.Positional
		if element.Flag != nil && element.Flag.Name != "server" {
			value = element.Flag.Value
		} else if value == nil {
			continue
		}
		list, _ := reflect.TypeAssert[[]string](value.Target)
		if value.Target.Kind() == reflect.String {
			list = []string{value.Target.String()}
		}
		if slices.ContainsFunc(list, func(text string) bool { return strings.TrimSpace(text) == "" }) && value.Name != "text" {
			return usagef("%s is empty", strings.Trim(value.ShortSummary(), "[] ."))
		}
		// Unquoted, it leaves the flag to take the next one as its value.
		if element.Flag != nil && value.Target.Kind() == reflect.String && strings.HasPrefix(value.Target.String(), "--") {
			return usagef("--%s has no value: %s follows it", value.Name, value.Target.String())
		}
	}
	return nil
}
