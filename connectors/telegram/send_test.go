package telegram_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/schemas"
)

func (b bot) send(t *testing.T, part schemas.Part) channel.Result {
	t.Helper()
	result, err := b.Send(t.Context(), part)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (b bot) lastSend() map[string]string {
	calls := b.api.Calls("send")
	return calls[len(calls)-1].Fields
}

func refusal(description string) string {
	return fmt.Sprintf(`{"ok":false,"description":%q}`, description)
}

func TestEveryErrorHasAnOutcome(t *testing.T) {
	b := newBot(t, "")
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{429, `{"ok":false,"error_code":429,"parameters":{"retry_after":5}}`, "not_dispatched rate_limited 5s"},
		{200, `{"ok":false,"error_code":429,"parameters":{"retry_after":5}}`, "not_dispatched rate_limited 5s"},
		{429, `<html>`, "not_dispatched rate_limited 7s"},
		{401, refusal("Unauthorized"), "not_dispatched unauthorized account"},
		{404, refusal("no /bot" + token + " here"), "not_dispatched unauthorized account"},
		{400, refusal("Logged out"), "not_dispatched logged_out account"},
		{503, `<html>`, "not_dispatched unavailable 7s account"},
		{403, `<html>`, "not_dispatched http_403"},
		{403, refusal("Forbidden: bot was blocked by the user"), "rejected forbidden"},
		{403, refusal("Forbidden: bot was kicked from the supergroup chat"), "rejected forbidden"},
		{403, refusal("Forbidden: user is deactivated"), "rejected forbidden"},
		{403, refusal("Forbidden: bot can't initiate conversation with a user"), "rejected forbidden"},
		{400, refusal("Bad Request: not enough rights to send text messages to the chat"), "rejected forbidden"},
		{400, refusal("Bad Request: need administrator rights in the channel chat"), "rejected forbidden"},
		{400, refusal("Bad Request: CHAT_WRITE_FORBIDDEN"), "rejected forbidden"},
		{400, refusal("Bad Request: chat not found"), "rejected chat_not_found"},
		{400, refusal("Bad Request: PEER_ID_INVALID"), "rejected chat_not_found"},
		{400, refusal("Bad Request: message thread not found"), "rejected thread_not_found"},
		{400, refusal("Bad Request: TOPIC_DELETED"), "rejected thread_not_found"},
		{400, refusal("Bad Request: TOPIC_CLOSED"), "rejected topic_closed"},
		{400, refusal("Bad Request: message is too long"), "rejected too_long"},
		{400, refusal("Bad Request: failed to get HTTP URL content"), "rejected bad_media"},
		{400, refusal("Bad Request: BUTTON_DATA_INVALID"), "rejected bad_request"},
		{400, refusal("Bad Request: message text is empty"), "rejected bad_request"},
		{413, ``, "rejected too_large"},
		{409, refusal("Conflict"), "unknown conflict"},
		{500, refusal("Internal Server Error: restart"), "unknown http_500"},
		{502, refusal("can't parse entities"), "unknown http_502"},
		{302, ``, "unknown http_302"},
		{200, `{"ok":true,"resu`, "unknown unreadable_answer"},
		{200, `{"ok":true,"result":{}}`, "unknown unreadable_answer"},
	} {
		b.api.Script(tc.status, tc.body)
		result, err := b.Send(t.Context(), schemas.Part{To: "7", Text: "hi"})
		if got := farside.Outcome(result, err); got != tc.want || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%d %s: got %s (%v), want %s with no secret", tc.status, tc.body, got, err, tc.want)
		}
	}
	if sends := b.api.Calls("send"); len(sends) != 0 {
		t.Errorf("the adapter tried again by itself: %v", sends)
	}
}

func TestRefusedMarkupGoesPlainToTheMigratedGroup(t *testing.T) {
	b := newBot(t, "")
	b.send(t, schemas.Part{To: faketelegram.OldGroup, ReplyToID: "3", Text: "<b>1 &lt; 2</i>"})
	if got := b.api.Shown(faketelegram.NewGroup); len(got) != 1 || got[0].Text != "1 < 2" || got[0].ReplyToID != "" {
		t.Errorf("got %+v", got)
	}
}

func TestARefusedReferenceIsLeftOut(t *testing.T) {
	b := newBot(t, "")
	b.api.Script(400, refusal("Bad Request: message to be replied not found"))
	b.send(t, schemas.Part{To: "7", ReplyToID: "3", Text: "hi"})
	if got := b.lastSend(); got["reply_parameters"] != "" {
		t.Errorf("sent %v", got)
	}
}

func TestAReplyInAChannelsDirectMessagesGoesToItsTopic(t *testing.T) {
	b := newBot(t, "")
	b.send(t, schemas.Part{To: "-100", ThreadID: "direct-41", Text: "hi"})
	if got := b.lastSend(); got["direct_messages_topic_id"] != "41" || got["message_thread_id"] != "" {
		t.Errorf("sent %v", got)
	}
}

func TestMedia(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "c.pdf"), []byte("PDF"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		name string
		item schemas.Media
		// stored, if set, is the content of the item in the store.
		stored, want string
	}{
		{"a path", schemas.Media{Path: "c.pdf"}, "", "sendDocument c.pdf=PDF"},
		{"a stored photo", schemas.Media{Name: "cat.png", ContentType: "image/png"}, "PNG", "sendPhoto cat.png=PNG"},
		{"a photo that Telegram refuses", schemas.Media{Name: "pano.png", ContentType: "image/png"}, "too wide", "sendDocument pano.png=too wide"},
		{"a voice note with no name", schemas.Media{ContentType: "audio/ogg"}, "OGG", "sendVoice file.oga=OGG"},
		{"a file that came in", schemas.Media{Kind: "video", URL: "telegram-file:F1"}, "", "sendVideo F1"},
		{"a sticker that came in", schemas.Media{Kind: "sticker", URL: "telegram-file:F1"}, "WEBP", "sendSticker F1"},
		{"a URL", picture, "", "sendPhoto " + picture.URL},
		{"a URL that Telegram won't fetch", schemas.Media{URL: "https://t.example/a.csv"}, "", "rejected bad_media"},
		{"a path outside", schemas.Media{Path: "../c.pdf"}, "", "rejected media_denied"},
		{"a file URL, which a local server would read", schemas.Media{URL: "file://" + dir + "/c.pdf"}, "", "rejected bad_media"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, item := newBot(t, "media_dir: "+dir), tc.item
			if tc.stored != "" {
				item, _ = b.files.Put(t.Context(), item, strings.NewReader(tc.stored))
			}
			caption := strings.Repeat("🚀", b.Adapter.(channel.Captioner).MaxCaption(item)/2)
			got := farside.Outcome(b.Send(t.Context(), schemas.Part{To: "7", Text: caption, Media: []schemas.Media{item}}))
			if got == "sent" {
				calls := b.api.Calls("send")
				last := calls[len(calls)-1]
				got = last.Method + " " + last.Fields[strings.ToLower(last.Method[len("send"):])]
				if shown := b.api.Shown("7"); len(shown) != 1 || shown[0].Text != caption {
					t.Errorf("the chat shows %+v, want one message with the caption", shown)
				}
			}
			if got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestButtonsAreShownAndGiveWayToTheChoice(t *testing.T) {
	b := newBot(t, "")
	part := schemas.Part{To: "7", Text: "Refund?", Buttons: []schemas.PartButton{
		{Token: "T1", Label: "<Yes>", Style: schemas.ButtonDanger}, {Token: "T2", Label: strings.Repeat("n", 99), Style: "odd"},
	}}
	id := b.send(t, part).MessageIDs[0]
	want := []faketelegram.Button{{Text: "<Yes>", Data: "T1", Style: "danger"}, {Text: strings.Repeat("n", 63) + "…", Data: "T2"}}
	if got := b.api.Buttons(id); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := b.Adapter.(channel.Editor).Edit(t.Context(), schemas.Part{To: "7", MessageID: id, Text: "Refund? Yes"})
	if err != nil || len(b.api.Buttons(id)) > 0 {
		t.Errorf("Edit = %v, and left %v", err, b.api.Buttons(id))
	}
}

func TestReact(t *testing.T) {
	b := newBot(t, "")
	for emoji, want := range map[string]string{"👍": "sent", "❤️": "sent", "🍌": "rejected bad_emoji"} {
		err := b.Adapter.(channel.Reactor).React(t.Context(), schemas.Part{To: "7", MessageID: "3", Emoji: emoji})
		if got := farside.Outcome(channel.Result{}, err); got != want {
			t.Errorf("%s: got %s, want %s", emoji, got, want)
		}
	}
}

func TestMentions(t *testing.T) {
	b := newBot(t, "")
	b.send(t, schemas.Part{To: "-100", Text: "Ask @7.", Mentions: []string{"7", "8", `"><b>`}})
	if got, want := b.lastSend()["text"], `<a href="tg://user?id=8">8</a> Ask <a href="tg://user?id=7">Ada</a>.`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
