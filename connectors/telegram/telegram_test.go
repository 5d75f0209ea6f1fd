package telegram_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/schemas"
)

var picture = schemas.Media{URL: "https://t.example/a.png"}

func TestConformance(t *testing.T) {
	api := newBotAPI(t)
	channeltest.Run(t, channeltest.Config{
		Adapter: api.open(t, ""), To: "7", ThreadID: "12", RejectedTo: goneChat, Media: picture,
		Visible: api.Visible, LoseNextAnswer: api.LoseNextAnswer,
		Typing: func(to string) bool { action, _ := api.typing.Load(to); return action == "typing" },
	})
}

func TestBadOptions(t *testing.T) {
	for options, want := range map[string]string{
		"": "token:", "token: " + secret: "token:", "token: 99:" + secret + "/x": "token:",
		"token: " + token + "\nbase_url: t.example": "base_url:",
	} {
		_, err := telegram.Connector().Open(channeltest.Account(t, options))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v, want an error about %s with no secret", options, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	api := newBotAPI(t)
	check := func(token string) error {
		return farside.Open(t, telegram.Connector(), "base_url: "+api.url+"/\ntoken: "+token).(channel.Checker).Check(t.Context())
	}
	if err := check(`" bot` + token + `\r\n"`); err != nil {
		t.Errorf("a token as people paste it: %v", err)
	}
	if err := check("99:revoked"); err == nil || !strings.Contains(err.Error(), "check token") {
		t.Errorf("a revoked token: %v", err)
	}
	api.Script(0, "")
	api.Script(200, `{"ok":true,"result":{"url":"https://t.example/hook"}}`)
	if err := check(token); err == nil || !strings.Contains(err.Error(), "deleteWebhook") {
		t.Errorf("a bot with a webhook: %v", err)
	}
}

func TestAnswers(t *testing.T) {
	api := newBotAPI(t)
	adapter := api.open(t, "")
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{429, `{"ok":false,"error_code":429,"parameters":{"retry_after":5}}`, "not_dispatched rate_limited 5s"},
		{429, `<html>`, "not_dispatched rate_limited 7s"},
		{401, `{"ok":false,"error_code":401,"description":"Unauthorized"}`, "not_dispatched unauthorized account"},
		{404, `{"ok":false,"description":"no /bot` + token + ` here"}`, "not_dispatched unauthorized account"},
		{403, `{"ok":false,"description":"Forbidden: bot was blocked by the user"}`, "rejected forbidden"},
		{400, `{"ok":false,"description":"Bad Request: message thread not found"}`, "rejected thread_not_found"},
		{413, ``, "rejected too_large"},
		{502, `{"ok":false,"description":"can't parse entities"}`, "unknown http_502"},
		{302, ``, "unknown http_302"},
		{200, `{"ok":true,"resu`, "unknown unreadable_answer"},
		{200, `{"ok":true,"result":{}}`, "unknown unreadable_answer"},
	} {
		api.Script(tc.status, tc.body)
		result, err := adapter.Send(t.Context(), schemas.Part{To: "7", Text: "hi"})
		if got := farside.Outcome(result, err); got != tc.want || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%d %s: got %s (%v), want %s with no secret", tc.status, tc.body, got, err, tc.want)
		}
	}
	if sends := api.sends(); len(sends) != 0 {
		t.Errorf("the adapter tried again by itself: %q", sends)
	}
}

func TestRefusedMarkupGoesPlainToTheMigratedGroup(t *testing.T) {
	api := newBotAPI(t)
	if _, err := api.open(t, "").Send(t.Context(), schemas.Part{To: oldGroup, ReplyToID: "3", Text: "<b>1 &lt; 2</i>"}); err != nil {
		t.Fatal(err)
	}
	if got, want := api.Shown(newGroup), []channeltest.Message{{ID: "1", Text: "1 < 2"}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMedia(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "b.png"), []byte("PNG"), 0o600), os.WriteFile(filepath.Join(dir, "c.pdf"), []byte("PDF"), 0o600)); err != nil {
		t.Fatal(err)
	}
	type media = []schemas.Media
	for _, tc := range []struct {
		name, text string
		media      media
		outcome    string
		sends      []string
	}{
		{"an upload", "hi", media{{Path: "c.pdf"}}, "sent", []string{"sendDocument c.pdf=PDF"}},
		{"a file that came in", "hi", media{{Kind: "sticker", URL: "telegram-file:F1"}}, "sent", []string{"sendSticker F1", "sendMessage"}},
		{"several files", "hi", media{picture, {Path: "b.png"}}, "sent", []string{"sendPhoto " + picture.URL, "sendPhoto b.png=PNG"}},
		{"the longest caption", strings.Repeat("🚀", 512), media{picture}, "sent", []string{"sendPhoto " + picture.URL}},
		{"a longer text", strings.Repeat("🚀", 513), media{picture}, "sent", []string{"sendPhoto " + picture.URL, "sendMessage"}},
		{"a path outside", "hi", media{picture, {Path: "../c.pdf"}}, "rejected media_denied", nil},
		{"a file URL, which a local server would read", "hi", media{{URL: "file://" + dir + "/c.pdf"}}, "rejected bad_media", nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			api := newBotAPI(t)
			result, err := api.open(t, "media_dir: "+dir).Send(t.Context(), schemas.Part{To: "7", Text: tc.text, Media: tc.media})
			if got := farside.Outcome(result, err); got != tc.outcome || !slices.Equal(api.sends(), tc.sends) {
				t.Fatalf("got %s after %q, want %s after %q", got, api.sends(), tc.outcome, tc.sends)
			}
			var ids []string
			text := ""
			for _, m := range api.Shown("7") {
				ids, text = append(ids, m.ID), text+m.Text
			}
			if !slices.Equal(result.MessageIDs, ids) || err == nil && text != tc.text {
				t.Errorf("the receipt is %q; the chat shows %q with the text %q", result.MessageIDs, ids, text)
			}
		})
	}
}

func TestAFailureAfterTheFirstMessageIsPartial(t *testing.T) {
	api := newBotAPI(t)
	api.Script(0, "")
	api.Script(429, "")
	got := channel.Answer(api.open(t, "").Send(t.Context(), schemas.Part{To: "7", Text: strings.Repeat("x", 1025), Media: []schemas.Media{picture}}))
	if got.Status != schemas.AttemptPartial || !slices.Equal(got.MessageIDs, []string{"1"}) {
		t.Errorf("got %+v, want partial with the picture's id", got)
	}
}

func TestAnUpdateIsConfirmedOnlyOnceStored(t *testing.T) {
	api, inbox := newBotAPI(t), channeltest.NewInbox()
	adapter := api.open(t, "")
	api.write(5000, "/status@Weir_Bot")
	full := errors.New("the disk is full")
	inbox.Fail(full)
	if err := adapter.(channel.Receiver).Receive(t.Context(), inbox); !errors.Is(err, full) || len(api.pending(0)) != 1 {
		t.Fatalf("got %v with %d updates left, want the inbox's error and the update", err, len(api.pending(0)))
	}

	inbox.Fail(nil)
	farside.Receive(t, adapter, inbox)
	if got := farside.Next(t, adapter, inbox); got.TextForCommands != "/status" {
		t.Errorf("got %+v, want the command read with the name from getMe", got)
	}
	farside.Until(t, "the update is confirmed", func() bool { return len(api.pending(0)) == 0 })

	api.write(12, "after an idle week, with a lower id")
	if got := farside.Next(t, adapter, inbox); got.ID != "2" {
		t.Errorf("got %+v, want the second message", got)
	}
}

func TestASecondPollerIsNamed(t *testing.T) {
	api := newBotAPI(t)
	api.Script(0, "")
	api.Script(409, `{"ok":false,"description":"Conflict: terminated by other getUpdates request"}`)
	if err := api.open(t, "").(channel.Receiver).Receive(t.Context(), channeltest.NewInbox()); !strings.Contains(fmt.Sprint(err), "another program polls") {
		t.Errorf("got %v", err)
	}
}
