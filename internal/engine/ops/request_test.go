package ops

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// admit takes a request the way that NATS and HTTP do.
func admit(t *testing.T, name, body string) (schemas.OpRequest, error) {
	t.Helper()
	op, _ := Find(name)
	request, err := op.Decode([]byte(body))
	if err == nil {
		request, err = op.Check(request)
	}
	if _, usage := errors.AsType[step.UsageError](err); err != nil && !usage {
		t.Errorf("%s %s: %v is no usage error", name, body, err)
	}
	return request, err
}

func TestNoSlipWidensAChange(t *testing.T) {
	slips := []string{`{"id":"x"}`, `{"IDs":["x"]}`, `{"filter":{"to":"x"}}`, `null`, `[]`, `"x"`, `{"to":"x"} {}`, `{"ids":"x"}`, `{"ids":["x",""]}`}
	for _, name := range selectors {
		for _, empty := range []string{`null`, `""`, `" "`, `[]`, `[""]`, `[null]`, `"0001-01-01T00:00:00Z"`} {
			if requestFields[name].Type.Kind() != reflect.String || !strings.HasPrefix(empty, `"0`) {
				slips = append(slips, fmt.Sprintf(`{%q:%s}`, name, empty), fmt.Sprintf(`{%q:%s,"all":true}`, name, empty))
			}
		}
	}
	for _, op := range All {
		for _, slip := range slips {
			if _, err := op.Decode([]byte(slip)); op.Changes && err == nil {
				t.Errorf("%s took %s", op.Name, slip)
			}
		}
		if _, err := op.Check(schemas.OpRequest{IDs: []string{}}); op.Changes && err == nil {
			t.Errorf("%s took an empty list of ids from Go", op.Name)
		}
	}
}

func TestWhatCantBeUndoneNeedsAll(t *testing.T) {
	for _, name := range []string{InboundRetry, InboundDiscard, SessionsReset, OutboxReplay, OutboxCancel, OutboxApprove, ReplayCancel} {
		for body, admitted := range map[string]bool{
			``: false, `{}`: false, `{"all":false}`: false, `{"limit":1,"actor":"ada"}`: false,
			`{"all":true}`: true, `{"dry_run":true}`: true, `{"ids":["x"]}`: true, `{"since":"2026-01-31T14:00:00Z"}`: true,
		} {
			if _, err := admit(t, name, body); (err == nil) != admitted {
				t.Errorf("%s %s: %v", name, body, err)
			}
		}
	}
}

func TestAChangeRefusesWhatItWouldIgnore(t *testing.T) {
	for _, c := range [][3]string{
		{OutboxPause, `{"to":"c1"}`, `"to"`},
		{OutboxPause, `{"ids":["x"]}`, `"ids"`},
		{Erase, `{"account":"a.b","sender":"1","since":"2026-01-31T14:00:00Z"}`, `"since"`},
		{Erase, `{"channel":"a","sender":"1"}`, "needs"},
		{Reload, `{"channel":"a"}`, `"channel"`},
		{OutboxCancel, `{"ids":["x"],"rate":5}`, `"rate"`},
		{SessionsResume, `{"ids":["x"],"for":"2h"}`, `"for"`},
		{SessionsPause, `{"ids":["x"],"for":7200}`, "duration"},
		{SessionsAssign, `{"ids":["x"],"assign_to":" "}`, "either"},
		{SessionsReply, `{"ids":["x","y"],"text":"hi"}`, "one session"},
		{SessionsRead, `{}`, "needs"},
		{OutboxCancel, `{"without":["text"]}`, "not one of"},
		{OutboxCancel, `{"since":"yesterday"}`, "since: want a time"},
		{OutboxPause, `{"channel":"a","account":"b.c"}`, "contradict"},
		{OutboxPause, `{"account":"a."}`, "CHANNEL.ACCOUNT"},
	} {
		if _, err := admit(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s %s: %v, want an error with %s", c[0], c[1], err, c[2])
		}
	}
}

func TestEveryFieldThatAnOpTakesExists(t *testing.T) {
	for _, op := range All {
		for _, name := range op.Takes {
			if !slices.Contains(slices.Collect(maps.Keys(requestFields)), name) {
				t.Errorf("%s takes %s, which no request has", op.Name, name)
			}
		}
	}
}

func TestARequestIsReadAsPeopleWriteIt(t *testing.T) {
	got, err := admit(t, SessionsPause, "\ufeff"+`{"ids":[7,"x"],"account":" Support.Main","sender":-1001234567890123456,"state":["Needs human"],"for":"1d2H"}`+"\r\n")
	want := schemas.OpRequest{
		IDs: []string{"7", "x"}, For: schemas.Duration(26 * time.Hour),
		Filter: schemas.Filter{Channel: "support", Account: "main", Sender: "-1001234567890123456", State: []string{"needs_human"}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := admit(t, Trace, `{"reason":"missing mention","to":"","later":1}`); err != nil || got.Reason != schemas.ReasonMissingMention {
		t.Errorf("a list got %+v, %v", got, err)
	}
}
