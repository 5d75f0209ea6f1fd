package matrix_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/matrix"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func ingest(t testing.TB, data string) ([]schemas.Event, error) {
	ingester, err := matrix.Connector().Format(channeltest.Account(t, `{user_id: "@weir:hs.test", direct_rooms: ["!dm:hs.test"]}`))
	if err != nil {
		t.Fatal(err)
	}
	return ingester.Ingest(t.Context(), channel.Raw{Data: []byte(data)})
}

func message(fields string) string {
	return `{"type":"m.room.message","event_id":"$e","room_id":"!r:hs.test","sender":"@ada:hs.test","origin_server_ts":1773044100000,
		"content":{"msgtype":"m.text","body":"hi",` + fields + `"other":1}}`
}

var mention = schemas.Mentions{Mentioned: true, Any: true}

var ingestCases = map[string]func(*schemas.Event){
	"\uFEFF" + message(""):                                                             func(*schemas.Event) {},
	message(`"m.mentions":{"room":true},`):                                             func(*schemas.Event) {},
	message(`"m.mentions":{"user_ids":["@weir:hs.test"]},`):                            func(e *schemas.Event) { e.Mentions = mention },
	message(`"m.mentions":{"user_ids":["@bo:hs.test"]},`):                              func(e *schemas.Event) { e.Mentions.Any = true },
	message(`"formatted_body":"<a href=\"https://matrix.to/#/@weir:hs.test\">W</a>",`): func(e *schemas.Event) { e.Mentions = mention },
	message(`"body":"@Weir, hi",`):                                                     func(e *schemas.Event) { e.Text, e.Mentions = "@Weir, hi", mention },
	message(`"body":"hi @weir:hs.test",`):                                              func(e *schemas.Event) { e.Text, e.Mentions = "hi @weir:hs.test", mention },
	message(`"body":"@weir:else.test hi",`):                                            func(e *schemas.Event) { e.Text = "@weir:else.test hi" },
	message(`"body":"@weir: /reset",`):                                                 func(e *schemas.Event) { e.Text, e.TextForCommands, e.Mentions = "@weir: /reset", "/reset", mention },
	message(`"msgtype":"m.emote",`):                                                    func(e *schemas.Event) { e.Text = "* hi" },
	strings.Replace(message(""), "!r", "!dm", 1): func(e *schemas.Event) {
		e.Conversation = schemas.Conversation{Kind: schemas.Direct, ID: "!dm:hs.test"}
	},
	strings.Replace(message(""), "@ada", "@weir", 1): func(e *schemas.Event) {
		e.Sender = schemas.Sender{ID: "@weir:hs.test", Username: "weir", IsSelf: true}
	},
	message(`"body":"> <@bo:hs.test> ask @weir\n> now\n\nhi","m.relates_to":{"m.in_reply_to":{"event_id":"$q"}},`): func(e *schemas.Event) {
		e.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{ID: "$q"}}
	},
	message(`"m.relates_to":{"rel_type":"m.thread","event_id":"$t","is_falling_back":true,"m.in_reply_to":{"event_id":"$q"}},`): func(e *schemas.Event) {
		e.Conversation.ThreadID, e.Supplemental = "$t", &schemas.Supplemental{ThreadStarter: &schemas.Excerpt{ID: "$t"}}
	},
	message(`"body":"* x","m.new_content":{"msgtype":"m.text","body":"hi"},"m.relates_to":{"rel_type":"m.replace","event_id":"$o"},`): func(e *schemas.Event) {
		e.ID, e.Revision = "$o", "$e"
	},
	message(`"msgtype":"m.image","url":"mxc://hs.test/a","info":{"mimetype":"image/png"},`): func(e *schemas.Event) {
		e.Text, e.Media = "", []schemas.Media{{Kind: "image", ContentType: "image/png", URL: "mxc://hs.test/a", MessageID: "$e"}}
	},
	message(`"msgtype":"m.file","url":"mxc://hs.test/a","filename":"a.pdf",`): func(e *schemas.Event) {
		e.Media = []schemas.Media{{Kind: "document", URL: "mxc://hs.test/a", MessageID: "$e"}}
	},
}

func TestIngest(t *testing.T) {
	for data, change := range ingestCases {
		want := schemas.Event{
			ID: "$e", Text: "hi", Timestamp: time.Date(2026, 3, 9, 8, 15, 0, 0, time.UTC),
			Sender: schemas.Sender{ID: "@ada:hs.test", Username: "ada"}, Conversation: schemas.Conversation{Kind: schemas.Group, ID: "!r:hs.test"},
		}
		change(&want)
		got, err := ingest(t, data)
		if diff := cmp.Diff([]schemas.Event{want}, got); err != nil || diff != "" {
			t.Errorf("Ingest(%s): %v\n%s", data, err, diff)
		}
	}
}

func TestIngestPassesOver(t *testing.T) {
	for _, data := range []string{message(`"msgtype":"m.notice",`), message(`"msgtype":"",`), `{"type":"m.reaction"}`} {
		if got, err := ingest(t, data); got != nil || err != nil {
			t.Errorf("Ingest(%s) = %v, %v", data, got, err)
		}
	}
	for data, want := range map[string]string{
		`{"type":"m.room.encrypted"}`: "encrypted", `{"type":"m.room.message"}`: "event_id", `{}`: "no type", `hi`: "not a Matrix event",
		message(`"body":7,`): "body", message(`"m.relates_to":{"rel_type":"m.replace"},`): "m.new_content",
	} {
		if _, err := ingest(t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Ingest(%s) = %v, want %q", data, err, want)
		}
	}
}

func FuzzIngest(f *testing.F) {
	for data := range ingestCases {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data string) {
		events, err := ingest(t, data)
		servertest.CheckEvents(t, events, err)
	})
}
