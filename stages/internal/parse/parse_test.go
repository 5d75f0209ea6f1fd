package parse

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/internal/text/loose"
	"github.com/chatweir/chatweir/schemas"
)

const clean = `{"id":"m1","text":"hello","sender":{"id":"u1","name":"Ada"},"conversation":{"kind":"direct","id":"c1"}}`

// with returns the clean event with more fields, which are read over its own.
func with(fields string) string { return clean[:len(clean)-1] + "," + fields + "}" }

func nested(levels int) string {
	return with(`"x":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1))
}

func TestSplit(t *testing.T) {
	const a, b, pretty = `{"a":"}\"["}`, `{"b":[1,{}]}`, "{\n  \"p\": [\n    {\"q\": 1}\n  ]\n}"
	deep := nested(100_000)
	for name, tc := range map[string]struct {
		message string
		want    []string
	}{
		"object":                  {a, []string{a}},
		"pretty-printed":          {pretty + "\n", []string{pretty}},
		"pretty-printed twice":    {pretty + "\n" + pretty, []string{pretty, pretty}},
		"array":                   {"[" + a + ", 7,\"x,\",null ,\n" + b + "]\n", []string{a, "7", `"x,"`, "null ", b}},
		"empty array":             {" [ ] ", nil},
		"an array a line":         {"[" + a + "]\n[" + b + "," + a + "]", []string{a, b, a}},
		"saved on Windows":        {"\uFEFF" + a + "\r\n\r\n \t\r\n\uFEFF" + b + "\r\n", []string{a, b}},
		"array with a BOM":        {"\uFEFF[\r\n" + a + "\r\n]\r\n", []string{a}},
		"back to back":            {a + b, []string{a, b}},
		"broken line":             {a + "\n{\"id\":oops}\nprose\n" + b, []string{a, `{"id":oops}`, "prose", b}},
		"cut-off line":            {"{\"x\":\n" + a + "\n{\"x\":\"open\n" + b, []string{`{"x":`, a, `{"x":"open`, b}},
		"broken first line":       {"[INFO] started\n" + a, []string{"[INFO] started", a}},
		"text after an object":    {a + " oops\n" + b, []string{a + " oops", b}},
		"broken pretty-printed":   {"{\n  \"p\": oops,\n  \"q\": 1\n}\n" + a, []string{"{\n  \"p\": oops,\n  \"q\": 1\n}", a}},
		"unclosed array":          {"[\n" + a + ",\n" + b + "\n", []string{"[\n" + a + ",\n" + b + "\n"}},
		"array with a bad member": {"[\n" + a + ",\n{oops}\n]", []string{"[\n" + a + ",\n{oops}\n]"}},
		"trailing comma":          {"[" + a + ",]", []string{"[" + a + ",]"}},
		"missing comma":           {"[" + a + b + "]", []string{"[" + a + b + "]"}},
		"deep member":             {"[" + a + "," + deep + "]", []string{a, deep}},
		"deep line":               {deep + "\n" + a, []string{deep, a}},
		"blank":                   {"\n", []string{"\n"}},
	} {
		var got []string
		for _, piece := range Split([]byte(tc.message)) {
			got = append(got, string(piece))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%.600s", name, diff)
		}
	}
}

func TestEventIsTolerant(t *testing.T) {
	at := time.Date(2026, 3, 9, 8, 15, 0, 0, time.UTC)
	for fields, change := range map[string]func(*schemas.Event){
		`"id":12345678901234567891`: func(e *schemas.Event) { e.ID = "12345678901234567891" },
		`"id":" M\u00e91 "`:         func(e *schemas.Event) { e.ID = " Mé1 " },
		`"conversation":{"id":-100,"thread_id":1700000000.000100}`: func(e *schemas.Event) { e.Conversation.ID, e.Conversation.ThreadID = "-100", "1700000000.000100" },
		`"sender":{"roles":[7,"b"]}`:                               func(e *schemas.Event) { e.Sender.Roles = []string{"7", "b"} },
		`"kind":" Command","conversation":{"kind":"GROUP"}`:        func(e *schemas.Event) { e.Kind, e.Conversation.Kind = schemas.KindCommand, schemas.Group },
		`"kind":"novel"`:                                                func(e *schemas.Event) { e.Kind = schemas.KindUnknown },
		`"text":"caf` + "\xe9" + `"`:                                    func(e *schemas.Event) { e.Text = "caf\uFFFD" },
		`"channel_context": { "n": [1e400] } `:                          func(e *schemas.Event) { e.ChannelContext = []byte(`{ "n": [1e400] }`) },
		`"timestamp":1773044100`:                                        func(e *schemas.Event) { e.Timestamp = at },
		`"timestamp":1773044100000`:                                     func(e *schemas.Event) { e.Timestamp = at },
		`"timestamp":"1773044100.25"`:                                   func(e *schemas.Event) { e.Timestamp = at.Add(250 * time.Millisecond) },
		`"timestamp":"2026-03-09t09:15:00+01:00"`:                       func(e *schemas.Event) { e.Timestamp = at },
		`"timestamp":"2026-03-09T08:15:00+0000"`:                        func(e *schemas.Event) { e.Timestamp = at },
		`"timestamp":"2026-03-09 10:15:00.000+02"`:                      func(e *schemas.Event) { e.Timestamp = at },
		`"timestamp":"2026-03-09 07:15:00 -0100"`:                       func(e *schemas.Event) { e.Timestamp = at },
		`"timestamp":"2026-03-09 08:15:00 UTC"`:                         func(e *schemas.Event) { e.Timestamp = at },
		`"text_limit":"4096","media":[{"size":2e3}]`:                    func(e *schemas.Event) { e.TextLimit, e.Media = 4096, []schemas.Media{{Size: 2000}} },
		`"timestamp":0,"kind":"MESSAGE","route":{},"new":{"id":[{}]}`:   func(*schemas.Event) {},
		`"media":null,"route":null,"channel_context":null,"album":null`: func(*schemas.Event) {},
	} {
		want, _ := Event([]byte(clean))
		change(want)
		got, err := Event([]byte(with(fields)))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", fields, err, diff)
		}
	}
	if _, err := Event([]byte(nested(maxDepth))); err != nil {
		t.Errorf("%d levels: %v", maxDepth, err)
	}
}

func TestEventNamesTheCause(t *testing.T) {
	for _, tc := range [][2]string{
		{"", "the message is empty"},
		{`"private"`, "not a JSON object"},
		{`{"text":private}`, "the event is not valid JSON: it breaks at byte 9"},
		{`[{"text":"private"},`, "the array is not valid JSON"},
		{"\xff\xfe{\x00", "UTF-16"},
		{nested(maxDepth + 1), "at most 64 levels"},
		{with(`"text":"` + strings.Repeat("private ", MaxBytes/8) + `"`), "at most 256 KiB"},
		{with(`"id":" "`), "id: is required"},
		{with(`"id":true`), "id: want a string or a number"},
		{with(`"id":"` + "\xff" + `"`), "id: want valid UTF-8"},
		{with(`"id":"` + strings.Repeat("x", loose.MaxID+1) + `"`), "id: want at most 1024 bytes"},
		{`{"id":1,"conversation":null}`, "conversation: is required"},
		{with(`"conversation":"private"`), "conversation: want an object"},
		{with(`"conversation":{"kind":"private"}`), "conversation.kind: want direct, group or channel"},
		{with(`"conversation":{"id":""}`), "conversation.id: is required"},
		{with(`"conversation":{"route_peer":{"kind":"group"}}`), "conversation.route_peer.id: is required"},
		{with(`"sender":{"id":""}`), "sender.id: is required"},
		{with(`"text":{"private":1}`), "text: want a string"},
		{with(`"mentions":{"any":"private"}`), "mentions.any: want true or false"},
		{with(`"media":[{},{"url":5}]`), "media[1].url: want a string"},
		{with(`"media":[` + strings.Repeat("{},", loose.MaxItems) + `{}]`), "media: want at most 1000 items"},
		{with(`"history":[{"timestamp":"private"}]`), "history[0].timestamp: want epoch"},
		{with(`"media":[{"size":1.5}]`), "media[0].size: want a whole number"},
		{with(`"kind":"reaction","reaction":{"emoji":"x"}`), "reaction.message_id: is required"},
		{with(`"kind":"lifecycle","status":{"key":"k","state":"private"}`), "status.state: want"},
		{"[" + strings.Repeat("{},", schemas.MaxPublishEvents) + "{}]", "more than 20000 events"},
		{strings.Repeat("{}\n", schemas.MaxPublishEvents+1), "more than 20000 events"},
		{with(`"timestamp":"2026-03-09T08:15:00"`), "with its zone"},
		{with(`"timestamp":-1`), "timestamp: want epoch"},
		{with(`"timestamp":1e18`), "timestamp: want epoch"},
		{with(`"timestamp":"NaN"`), "timestamp: want epoch"},
		{with(`"channel_context":["private"]`), "channel_context: want an object"},
		{with(`"admission":{"kind":"private"}`), "admission.kind: want"},
		{with(`"access":{"dm":"private"}`), "access.dm: want"},
		{with(`"reply":{"mode":"private"}`), "reply.mode: want"},
		{with(`"kind":"lifecycle","sender":{"id":""},"reply":{"mode":"direct"}`), "reply.mode: direct needs sender.id"},
	} {
		if _, err := Event([]byte(tc[0])); err == nil || !strings.Contains(err.Error(), tc[1]) || strings.Contains(err.Error(), "private") {
			t.Errorf("%.200s: error %v, want %q and no text", tc[0], err, tc[1])
		}
	}
}

// fill sets every field that v leads to.
func fill(v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Date(2026, 3, 9, 8, 15, 0, 0, time.UTC)
	case *json.RawMessage:
		*p = []byte(`{"a":1}`)
	case *bool:
		*p = true
	default:
		switch v.Kind() {
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		case reflect.Int, reflect.Int64:
			v.SetInt(7)
		default:
			v.SetString("x")
		}
	}
}

func TestEveryFieldOfAnEventIsRead(t *testing.T) {
	want := new(schemas.Event)
	fill(reflect.ValueOf(want).Elem())
	want.Kind, want.Conversation.Kind, want.Conversation.RoutePeer.Kind = schemas.KindCommand, schemas.Group, schemas.Direct
	want.Admission.Kind, want.Access.DM, want.Reply.Mode = schemas.Drop, schemas.DMPair, schemas.ReplyNone
	want.Status.State = schemas.ReachRead
	got, err := Built(want)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	want.ChannelContext = []byte("{")
	if _, err := Built(want); err == nil {
		t.Error("a broken channel context passed")
	}
}

func TestAMebibyteOfTheShortestEventsIsWithinTheLimit(t *testing.T) {
	const shortest = `{"id":1,"kind":"x","conversation":{"kind":"group","id":1}}`
	if _, err := Event([]byte(shortest)); err != nil {
		t.Fatal(err)
	}
	events := 1 << 20 / len(shortest)
	if got := len(Split([]byte(strings.Repeat(shortest, events)))); got != events {
		t.Errorf("%d events were cut into %d pieces", events, got)
	}
}

func TestAuthorsAreTheOutermostSenders(t *testing.T) {
	for data, want := range map[string]string{
		`{"id":"m42","text":"42 apples","sender":{"id":"u142"},`:                              "u142",
		`{"message":{"reply_to_message":{"from":{"id":7}},"from":{"name":"id","id":42}}}`:     "42",
		`[{"sender":{"id":"a"}},{"sender":"b","mentions":[{"user":"c"}]},{"sender":{"id":"a"`: "a b",
		`{'sender': {'id': 'u1'}}`:        "u1",
		`{"text":"\"sender\":\"42\""} 42`: "",
	} {
		if got := strings.Join(Authors([]byte(data)), " "); got != want {
			t.Errorf("Authors(%s) = %q, want %q", data, got, want)
		}
	}
}

func TestPreview(t *testing.T) {
	for text, want := range map[string]string{
		" hello,\r\n\tworld \x1b[2J\u202e":            "hello, world [2J",
		"mail jo.b+x@mail.example, or @weir.":         "mail [email], or @weir.",
		"12345678@mail.example":                       "[email]",
		"key sk-a1B2c3D4e5F6g7H8 ok":                  "key [token] ok",
		"token=abcdefghijklmnopqrstuvwxyzabcdefgh":    "token=[token]",
		"card 4111 1111 1111 1111, +1 (555) 010-2030": "card [number], [number]",
		"order A12345678 at 10:30 for 25.50":          "order [number] at 10:30 for 25.50",
		"internationalisation":                        "internationalisation",
		strings.Repeat("é", 200):                      strings.Repeat("é", 80) + "…",
		strings.Repeat("é", 78) + " jo@mail.example":  strings.Repeat("é", 78) + " [email]",
	} {
		if got := Preview(text); got != want {
			t.Errorf("Preview(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzMessage(f *testing.F) {
	for _, seed := range []string{clean, "[" + clean + ",1]", clean + "\r\n{\n" + clean, with(`"timestamp":1.5,"media":[null,{"url":"\ud800"}],"channel_context":{"a":[]}`)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		if preview := Preview(string(message)); !utf8.ValidString(preview) || strings.ContainsAny(preview, "\r\n\x1b") || len(preview) > 400 {
			t.Fatalf("preview = %q", preview)
		}
		Authors(message)
		var array []json.RawMessage
		pieces := Split(message)
		if bytes.HasPrefix(message, []byte("[")) && json.Unmarshal(message, &array) == nil && len(array) != len(pieces) {
			t.Fatalf("%d pieces of an array of %d", len(pieces), len(array))
		}
		for _, piece := range pieces {
			event, err := Event(piece)
			if err != nil {
				continue
			}
			// What was accepted must survive being stored and read again.
			again, err := Built(event)
			if event.ChannelContext, again.ChannelContext = nil, nil; err != nil || !cmp.Equal(event, again) {
				t.Fatalf("error %v:\n%s", err, cmp.Diff(event, again))
			}
		}
	})
}

func BenchmarkCleanEvent(b *testing.B) {
	message := []byte(with(`"timestamp":1773044100000`))
	b.ReportAllocs()
	for b.Loop() {
		event, err := Event(Split(message)[0])
		if err != nil || Preview(event.Text) == "" {
			b.Fatal(err)
		}
	}
}
