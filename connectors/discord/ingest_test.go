package discord_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

func ingest(t testing.TB, data string) ([]schemas.Event, error) {
	ingester, err := discord.Connector().Format(channeltest.Account(t, `{bot_id: 11, bot_name: weir}`))
	if err != nil {
		t.Fatal(err)
	}
	return ingester.Ingest(t.Context(), channel.Raw{Data: []byte(data)})
}

func message(fields string) string {
	return `{"id":"1234567890123456789","channel_id":"33","author":{"id":"12","username":"ada","global_name":"Ada"},"content":"hi",
		"timestamp":"2026-03-09T08:15:00.000000+00:00","edited_timestamp":null,` + fields + `"tts":false}`
}

func dispatch(name, data string) string { return `{"op":0,"s":4,"t":"` + name + `","d":` + data + `}` }

var (
	sentAt  = time.Date(2026, 3, 9, 8, 15, 0, 0, time.UTC)
	mention = schemas.Mentions{Mentioned: true, Any: true}
)

var ingestCases = map[string]func(*schemas.Event){
	"\uFEFF" + message(`"id":1234567890123456789,`): func(*schemas.Event) {},
	dispatch("MESSAGE_CREATE", message("")):         func(*schemas.Event) {},
	// From history: the same revision as when it was live.
	message(`"edited_timestamp":"2026-03-09T08:16:00Z",`): func(*schemas.Event) {},
	dispatch("MESSAGE_UPDATE", message(`"edited_timestamp":"2026-03-09T08:16:00+00:00",`)): func(e *schemas.Event) {
		e.Revision, e.Timestamp = "2026-03-09T08:16:00Z", sentAt.Add(time.Minute)
		e.Edited, e.OriginalTimestamp = true, sentAt
	},
	message(`"guild_id":"21","member":{"nick":"Countess","roles":["23"]},`): func(e *schemas.Event) {
		e.Conversation.Kind, e.Conversation.SpaceID, e.Sender.Name, e.Sender.Roles = schemas.Channel, "21", "Countess", []string{"23"}
	},
	message(`"webhook_id":"5",`):        func(e *schemas.Event) { e.Sender.IsBot = true },
	message(`"mention_everyone":true,`): func(e *schemas.Event) { e.Mentions.Any = true },
	message(`"content":"<@11> /reset","mentions":[{"id":"11","username":"weir"}],`): func(e *schemas.Event) {
		e.Text, e.TextForAgent, e.TextForCommands, e.Mentions = "<@11> /reset", "@weir /reset", "/reset", mention
	},
	message(`"content":"/status@weir",`): func(e *schemas.Event) { e.Text, e.TextForCommands, e.Mentions = "/status@weir", "/status", mention },
	message(`"content":"/status@other",`): func(e *schemas.Event) {
		e.Text, e.Admission = "/status@other", &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	},
	message(`"type":19,"referenced_message":{"id":"7","content":"earlier","author":{"id":"11","bot":true}},`): func(e *schemas.Event) {
		e.Mentions.Implicit = true
		e.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{ID: "7", Text: "earlier", Sender: schemas.Sender{ID: "11", IsBot: true, IsSelf: true}}}
	},
	message(`"message_reference":{"type":1,"message_id":"7"},"message_snapshots":[{"message":{"content":"news"}}],`): func(e *schemas.Event) {
		e.Text = "hi\n[forwarded message]"
		e.Supplemental = &schemas.Supplemental{Forwarded: &schemas.Excerpt{ID: "7", Text: "news", Inline: true}}
	},
	message(`"attachments":[{"url":"https://t.example/a","content_type":"audio/ogg"},{"url":"https://t.example/b.png?ex=1"}],`): func(e *schemas.Event) {
		e.Media = []schemas.Media{
			{Kind: "audio", ContentType: "audio/ogg", URL: "https://t.example/a", Handle: "33 " + e.ID + " https://t.example/a", MessageID: e.ID},
			{Kind: "image", URL: "https://t.example/b.png?ex=1", Handle: "33 " + e.ID + " https://t.example/b.png?ex=1", MessageID: e.ID},
		}
	},
}

func TestIngest(t *testing.T) {
	for data, change := range ingestCases {
		want := schemas.Event{
			ID: "1234567890123456789", Text: "hi", Timestamp: sentAt,
			Sender: schemas.Sender{ID: "12", Name: "Ada", Username: "ada"}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "33"},
		}
		change(&want)
		got, err := ingest(t, data)
		if diff := cmp.Diff([]schemas.Event{want}, got); err != nil || diff != "" {
			t.Errorf("Ingest(%s): %v\n%s", data, err, diff)
		}
		if strings.HasPrefix(data, `{"id"`) {
			wirelog.JSON("discord.GatewayMessageCreateDispatchData", []byte(data))
		}
	}
}

func TestIngestPassesOver(t *testing.T) {
	for _, data := range []string{`{"op":11}`, dispatch("TYPING_START", "{}"), dispatch("MESSAGE_UPDATE", `{"id":"1"}`)} {
		if got, err := ingest(t, data); got != nil || err != nil {
			t.Errorf("Ingest(%s) = %v, %v", data, got, err)
		}
	}
	for data, want := range map[string]string{`{}`: "channel_id", `hi`: "not a Discord payload", message(`"id":"x",`): "not a Discord id"} {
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
