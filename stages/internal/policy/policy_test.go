package policy

import (
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

const (
	inDirect = `"conversation":{"kind":"direct","id":"c1"}`
	inGroup  = `"conversation":{"kind":"group","id":"g1"}`
	inChild  = `"conversation":{"kind":"channel","id":"t1","parent_id":"g1"}`
)

// given returns an account with these keys, and an event of the sender ana with these fields.
func given(t *testing.T, keys, fields string) (*config.Account, *schemas.Event) {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte("agents: {a: {}}\nchannels: {c: {a: {"+keys+"}}}"))
	if err != nil {
		t.Fatal(err)
	}
	event, err := parse.Event([]byte(`{"id":1,"sender":{"id":"ana","name":"bo"},` + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Account("c", "a"), event
}

func TestSender(t *testing.T) {
	for _, tc := range [][3]string{
		{"dm: {policy: disabled, allow_from: [ana]}", inDirect, "dm_denied"},
		{"dm: {policy: open, allow_from: [bo]}", inDirect, ""},
		{`dm: {allow_from: [" ana "]}`, inDirect, ""},
		{"dm: {allow_from: [bo, Ana]}", inDirect, "pairing_required"},
		{`dm: {policy: allowlist, allow_from: ["*"]}`, inDirect, ""},
		{"dm: {policy: allowlist}", inDirect, "dm_denied"},
		{"", inDirect + `,"kind":"lifecycle","sender":{"id":""}`, "dm_denied"},
		{"", inDirect + `,"sender":{"is_bot":true}`, "bot"},
		{"", inDirect + `,"access":{"dm":"allow"}`, ""},
		{"", inDirect + `,"access":{"sender_allowed":true}`, ""},
		{"dm: {allow_from: [ana]}", inDirect + `,"access":{"sender_allowed":false}`, "pairing_required"},
		{"dm: {policy: open}", inDirect + `,"access":{"dm":"pair"}`, "pairing_required"},
		{"dm: {policy: open}", inDirect + `,"access":{"dm":"deny"}`, "dm_denied"},
		{"dm: {policy: disabled}", inDirect + `,"access":{"dm":"allow"}`, "dm_denied"},

		{"groups: {policy: disabled, allow: [g1]}", inGroup + `,"access":{"group_allowed":true}`, "group_denied"},
		{"dm: {allow_from: [ana]}", inGroup, "group_denied"},
		{"groups: {allow: [g2], allow_from: [ana]}", inGroup, "group_denied"},
		{"groups: {allow: [g1], allow_from: [bo]}", inGroup, "sender_denied"},
		{"groups: {policy: open, allow_from: [bo]}", inGroup, "sender_denied"},
		{"groups: {policy: open, allow: [g2]}", inGroup, ""},
		{"groups: {allow: [g1]}", inGroup, ""},
		{"groups: {allow: [g1]}", inChild, ""},
		{"groups: {allow_from: [ana]}", inGroup, ""},
		{"groups: {allow_from: [ana], overrides: {g1: {allow_from: [bo]}}}", inChild, "sender_denied"},
		{"groups: {allow_from: [ana], overrides: {g1: {allow_from: []}}}", inGroup, "sender_denied"},
		{"groups: {allow_from: [bo], overrides: {g1: {allow_from: [ana]}}}", inGroup, ""},
		{"", inGroup + `,"access":{"group_allowed":true}`, ""},
		{"", inGroup + `,"access":{"sender_allowed":true}`, "group_denied"},
		{"groups: {policy: open}", inGroup + `,"access":{"group_allowed":false}`, "group_denied"},
		{"groups: {policy: open}", inGroup + `,"access":{"sender_allowed":false}`, "sender_denied"},
		{"groups: {allow_from: [bo]}", inGroup + `,"access":{"sender_allowed":true}`, ""},
	} {
		got := Sender(given(t, tc[0], tc[1]))
		if wantsHint := tc[2] != "" && tc[2] != schemas.ReasonPairingRequired; got.Reason != tc[2] || (got.Hint != "") != wantsHint {
			t.Errorf("{%s} with %s: %+v, want %q", tc[0], tc[1], got, tc[2])
		}
	}
}

func TestMessage(t *testing.T) {
	const operator = "commands: {allow_from: [ana]}"
	for _, tc := range []struct {
		keys, fields, reason string
		want                 Address
	}{
		{"groups: {require_mention: false}", inGroup, "", Address{}},
		{"groups: {overrides: {g1: {require_mention: false}}}", inGroup, "", Address{}},
		{"groups: {require_mention: false, overrides: {g1: {require_mention: true}}}", inGroup, "missing_mention", Address{}},
		{"", inGroup + `,"mentions":{"can_detect":false}`, "", Address{}},
		{"", inGroup + `,"mentions":{"mentioned":true}`, "", Address{Mentioned: true}},
		{"", inGroup + `,"mentions":{"implicit":true}`, "", Address{Mentioned: true}},
		{"", inGroup + `,"mentions":{"any":true}`, "missing_mention", Address{}},
		{operator, inGroup + `,"text":"hi"`, "missing_mention", Address{}},
		{operator, inGroup + `,"text":"/reset"`, "", Address{true, true, "reset"}},
		{operator, inGroup + `,"text":"/reset @kim","mentions":{"any":true}`, "missing_mention", Address{}},
		{operator, inGroup + `,"text":"/reset@otherbot"`, "missing_mention", Address{}},
		{operator, inGroup + `,"text":"/reset@weir","mentions":{"mentioned":true,"any":true}`, "", Address{true, true, "reset"}},
		{"", inGroup + `,"text":"/reset"`, "command_denied", Address{}},
		{"", inGroup + `,"text":"/start"`, "missing_mention", Address{}},
		{"", inGroup + `,"text":"/start","mentions":{"mentioned":true}`, "", Address{Mentioned: true}},
		{"", inGroup + `,"text":"/stop","access":{"command_authorized":true}`, "", Address{true, true, "stop"}},
		{"", inDirect + `,"text":" /NEW please"`, "", Address{false, true, "new"}},
		{"", inDirect + `,"text":"stop","kind":"command"`, "", Address{false, true, "stop"}},
		{"", inDirect + `,"text":"@weir /stop","text_for_commands":"/stop"`, "", Address{false, true, "stop"}},
		{"", inDirect + `,"text":"/newer"`, "", Address{CommandAuthorized: true}},
		{"", inDirect + `,"text":"/1 stop"`, "", Address{}},
		{"", inDirect + `,"text":"stop"`, "", Address{}},
		{"commands: {allow_from: [bo]}", inDirect + `,"text":"/new"`, "command_denied", Address{}},
		{"commands: {allow_from: [bo]}", inDirect + `,"text":"/start"`, "", Address{}},
		{operator, inDirect + `,"text":"/new","access":{"command_authorized":false}`, "command_denied", Address{}},
	} {
		got, refusal := Message(given(t, tc.keys, tc.fields))
		if refusal.Reason != tc.reason || (tc.reason == "" && got != tc.want) {
			t.Errorf("{%s} with %s: %+v, %q, want %+v, %q", tc.keys, tc.fields, got, refusal.Reason, tc.want, tc.reason)
		}
	}
}

func TestCountHoldsEveryMinuteToTheLimit(t *testing.T) {
	const limit = 100
	start := time.Date(2026, 3, 9, 8, 0, 0, 0, time.UTC)
	var window []byte
	var runs []time.Time
	for at := start; at.Before(start.Add(5 * time.Minute)); at = at.Add(130 * time.Millisecond) {
		if next, ok := Count(window, at, limit); ok {
			window, runs = next, append(runs, at)
		}
	}
	for i := limit; i < len(runs); i++ {
		if gap := runs[i].Sub(runs[i-limit]); gap < time.Minute {
			t.Fatalf("%d runs within %s", limit+1, gap)
		}
	}
	if len(runs) != 5*limit {
		t.Errorf("%d runs in five minutes, want %d", len(runs), 5*limit)
	}
	if _, ok := Count(window, start, 1); !ok {
		t.Error("a clock that was set back keeps the sender locked out")
	}
}
