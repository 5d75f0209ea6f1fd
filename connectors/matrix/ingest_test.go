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

// message is an m.text that says "hi", unless its fields say otherwise.
func message(fields string) string {
	return roomEvent("m.room.message", `"content":{"msgtype":"m.text","body":"hi",`+fields+`"other":1}`)
}

func roomEvent(eventType, fields string) string {
	return `{"type":"` + eventType + `","event_id":"$e","room_id":"!r:hs.test","sender":"@ada:hs.test","origin_server_ts":1773044100000,` + fields + `}`
}

// isOfKind is the result for an event that is no message.
func isOfKind(kind schemas.EventKind) func(*schemas.Event) {
	return func(e *schemas.Event) { e.Text, e.Kind = "", kind }
}

func isHandled(reason string) func(*schemas.Event) {
	return func(e *schemas.Event) {
		e.Text, e.Kind, e.Admission = "", schemas.KindLifecycle, &schemas.Verdict{Kind: schemas.Handled, Reason: reason}
	}
}

func isDropped(reason string) func(*schemas.Event) {
	return func(e *schemas.Event) { e.Text, e.Admission = "", &schemas.Verdict{Kind: schemas.Drop, Reason: reason} }
}

func says(text string) func(*schemas.Event) { return func(e *schemas.Event) { e.Text = text } }

func hasFile(caption string, file schemas.Media) func(*schemas.Event) {
	file.MessageID = "$e"
	if file.Error == "" {
		file.URL, file.Handle = "mxc://hs.test/a", "mxc://hs.test/a"
	}
	return func(e *schemas.Event) { e.Text, e.Media = caption, []schemas.Media{file} }
}

func deletes(id string) func(*schemas.Event) {
	return func(e *schemas.Event) {
		e.Text, e.Kind, e.Deleted = "", schemas.KindLifecycle, &schemas.Deletion{MessageID: id}
	}
}

var mention = schemas.Mentions{Mentioned: true, Any: true}

// ingestCases has each type of event and each msgtype of the specification.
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
		e.ID, e.Revision, e.Edited = "$o", "$e", true
	},

	message(`"msgtype":"m.image","url":"mxc://hs.test/a","info":{"mimetype":"image/png","size":6},`):              hasFile("", schemas.Media{Kind: "image", Name: "hi", ContentType: "image/png", Size: 6}),
	message(`"msgtype":"m.file","url":"mxc://hs.test/a","filename":"a.pdf","info":{"size":"6"},`):                 hasFile("hi", schemas.Media{Kind: "document", Name: "a.pdf"}),
	message(`"msgtype":"m.audio","url":"mxc://hs.test/a","org.matrix.msc3245.voice":{},`):                         hasFile("", schemas.Media{Kind: "audio", Name: "hi"}),
	message(`"msgtype":"m.video","url":"mxc://hs.test/a","info":null,`):                                           hasFile("", schemas.Media{Kind: "video", Name: "hi"}),
	message(`"msgtype":"m.image","file":{"url":"mxc://hs.test/a"},`):                                              hasFile("", schemas.Media{Kind: "image", Name: "hi", Error: "refused"}),
	message(`"msgtype":"m.image","url":"mxc://hs.test/../../sync",`):                                              hasFile("", schemas.Media{Kind: "image", Name: "hi", Error: "refused"}),
	message(`"msgtype":"m.image","url":"https://t.example/a.png",`):                                               hasFile("", schemas.Media{Kind: "image", Name: "hi", Error: "refused"}),
	message(`"msgtype":"m.gallery","itemtypes":[{"itemtype":"m.image","body":"a.png","url":"mxc://hs.test/a"}],`): hasFile("hi", schemas.Media{Kind: "image", Name: "a.png"}),
	roomEvent("m.sticker", `"content":{"body":"A wave","url":"mxc://hs.test/a"}`):                                 hasFile("", schemas.Media{Kind: "sticker", Name: "A wave"}),

	message(`"msgtype":"m.location","geo_uri":"geo:1,2",`): says("hi geo:1,2"),
	message(`"msgtype":"nic.custom.confetti",`):            says("hi"),
	message(`"msgtype":"org.example.card","body":"",`):     says("[A message of a kind that can't be shown]"),
	roomEvent("m.poll.start", `"content":{"m.poll":{"question":{"m.text":[{"body":"Lunch?"}]},"answers":[{"m.text":[{"body":"Yes"}]}]}}`): says("[Poll] Lunch?\n- Yes"),
	roomEvent("org.matrix.msc3381.poll.start", `"content":{"org.matrix.msc3381.poll.start":{"question":{"org.matrix.msc1767.text":"Lunch?"},
		"answers":[{"id":"y","org.matrix.msc1767.text":"Yes"}]}}`): says("[Poll] Lunch?\n- Yes"),

	message(`"msgtype":"m.notice",`):                                                isHandled("notice"),
	message(`"msgtype":"m.server_notice",`):                                         isHandled("server_notice"),
	message(`"msgtype":"m.key.verification.request",`):                              isHandled("verification"),
	roomEvent("m.room.message", `"content":{}`):                                     isHandled("redacted"),
	roomEvent("m.reaction", `"content":{}`):                                         isHandled("redacted"),
	roomEvent("m.room.encrypted", `"content":{"algorithm":"m.megolm.v1.aes-sha2"}`): isDropped("encrypted"),
	message(`"body":7,`):                                                            isDropped("unreadable"),
	message(`"m.relates_to":{"rel_type":"m.replace"},`):                             isDropped("unreadable"),

	roomEvent("m.room.redaction", `"redacts":"$o","content":{}`): deletes("$o"),
	roomEvent("m.room.redaction", `"content":{"redacts":"$o"}`):  deletes("$o"),
	roomEvent("m.reaction", `"content":{"m.relates_to":{"rel_type":"m.annotation","event_id":"$o","key":"👍"}}`): func(e *schemas.Event) {
		e.Text, e.Kind, e.Reaction = "", schemas.KindReaction, &schemas.Reaction{Emoji: "👍", MessageID: "$o"}
	},
	`{"type":"m.receipt","room_id":"!r:hs.test","content":{"$e":{"m.read":{"@ada:hs.test":{"ts":1773044100000}}},"$f":{"m.read":{"@weir:hs.test":{}}}}}`: func(e *schemas.Event) {
		e.Text, e.Kind, e.Status = "", schemas.KindLifecycle, &schemas.ReachReport{MessageID: "$e", State: schemas.ReachRead}
	},
	roomEvent("m.room.member", `"state_key":"@ada:hs.test","content":{}`): isOfKind(schemas.KindLifecycle),
	roomEvent("m.room.topic", `"state_key":"","content":{}`):              isOfKind(schemas.KindLifecycle),
	roomEvent("m.room.tombstone", `"state_key":"","content":{}`):          isOfKind(schemas.KindLifecycle),
	roomEvent("m.poll.response", `"content":{}`):                          isOfKind(schemas.KindUnknown),
	roomEvent("m.poll.end", `"content":{}`):                               isOfKind(schemas.KindUnknown),
	roomEvent("m.call.invite", `"content":{}`):                            isOfKind(schemas.KindUnknown),
	roomEvent("m.key.verification.start", `"content":{}`):                 isOfKind(schemas.KindUnknown),
	roomEvent("org.example.move", `"content":{}`):                         isOfKind(schemas.KindUnknown),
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
	for _, data := range []string{`{"type":"m.typing"}`, `{"type":"m.presence"}`} {
		if got, err := ingest(t, data); got != nil || err != nil {
			t.Errorf("Ingest(%s) = %v, %v", data, got, err)
		}
	}
	for data, want := range map[string]string{
		`{"type":"m.room.message"}`: "event_id", `{}`: "no type", `hi`: "not a Matrix event",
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
