package telegram_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

const secret, token = faketelegram.Secret, faketelegram.Token

var (
	ada     = faketelegram.Ada
	picture = schemas.Media{URL: "https://t.example/a.png"}
)

// bot is an adapter with its fake and its files.
type bot struct {
	channel.Adapter
	api   *faketelegram.Server
	files channel.Files
}

func newBot(t *testing.T, moreOptions string) bot {
	t.Helper()
	api := faketelegram.Start(t)
	account := channeltest.Account(t, "{"+api.Options()+", "+moreOptions+"}")
	return bot{farside.OpenAccount(t, telegram.Connector(), account), api, account.Files}
}

func TestConformance(t *testing.T) {
	b, inbox := newBot(t, ""), channeltest.NewInbox()
	farside.Receive(t, b.Adapter, inbox)
	channeltest.Run(t, channeltest.Config{
		Files: b.files, Person: ada.Chat(),
		Click: func(_ context.Context, messageID string, button schemas.PartButton) (schemas.Event, error) {
			b.api.Click(ada, ada.Chat(), messageID, faketelegram.Button{Data: button.Token})
			return farside.Next(t, b.Adapter, inbox), nil
		},
		PostFile: func(_ context.Context, file channeltest.File) (schemas.Event, error) {
			document := b.api.File(string(file.Data))
			document["file_name"] = file.Name
			b.api.Post(ada, ada.Chat(), map[string]any{"document": document})
			return farside.Next(t, b.Adapter, inbox), nil
		},
		Adapter: b.Adapter, To: ada.Chat(), ThreadID: "12", RejectedTo: faketelegram.GoneChat, Media: picture,
		Visible: b.api.Visible, LoseNextAnswer: b.api.LoseNextAnswer,
		Typing: func(string) bool { return len(b.api.Calls("sendChatAction")) > 0 },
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
	api := faketelegram.Start(t)
	check := func(token string) error {
		return farside.Open(t, telegram.Connector(), "base_url: "+api.URL+"/\ntoken: "+token).(channel.Checker).Check(t.Context())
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

func TestAProbePostsNothing(t *testing.T) {
	b := newBot(t, "")
	b.api.Outage(502)
	if err := b.Adapter.(channel.Prober).Probe(t.Context()); !strings.Contains(fmt.Sprint(err), "502") {
		t.Errorf("in an outage, Probe = %v", err)
	}
	b.api.Outage(0)
	if err := b.Adapter.(channel.Prober).Probe(t.Context()); err != nil || len(b.api.Calls("send")) > 0 {
		t.Errorf("Probe = %v, after the calls %v", err, b.api.Calls(""))
	}
}

func TestAnUpdateIsConfirmedOnlyOnceStored(t *testing.T) {
	b, inbox := newBot(t, ""), channeltest.NewInbox()
	b.api.RestartUpdateIDs(5000)
	b.api.Write(ada, "/status@Weir_Bot")
	full := errors.New("the disk is full")
	inbox.Fail(full)
	if err := b.Adapter.(channel.Receiver).Receive(t.Context(), inbox); !errors.Is(err, full) || b.api.Unconfirmed() != 1 {
		t.Fatalf("got %v with %d updates left, want the inbox's error and the update", err, b.api.Unconfirmed())
	}

	inbox.Fail(nil)
	farside.Receive(t, b.Adapter, inbox)
	if got := farside.Next(t, b.Adapter, inbox); got.TextForCommands != "/status" {
		t.Errorf("got %+v, want the command read with the name from getMe", got)
	}
	wait.Until(t, "the update is confirmed", func() bool { return b.api.Unconfirmed() == 0 })

	b.api.RestartUpdateIDs(11)
	id := b.api.Write(ada, "after an idle week, with a lower id")
	if got := farside.Next(t, b.Adapter, inbox); got.ID != id {
		t.Errorf("got %+v, want the second message", got)
	}
}

func TestASecondPollerIsNamed(t *testing.T) {
	b := newBot(t, "")
	b.api.Script(0, "")
	b.api.Script(409, `{"ok":false,"description":"Conflict: terminated by other getUpdates request"}`)
	if err := b.Adapter.(channel.Receiver).Receive(t.Context(), channeltest.NewInbox()); !strings.Contains(fmt.Sprint(err), "another program polls") {
		t.Errorf("got %v", err)
	}
}

func TestAClickIsAnsweredOnceWithItsVerdictOrWithout(t *testing.T) {
	t.Parallel()
	b, inbox := newBot(t, ""), channeltest.NewInbox()
	farside.Receive(t, b.Adapter, inbox)
	refused := b.api.Click(ada, ada.Chat(), "1", faketelegram.Button{Data: "T1"})
	farside.Next(t, b.Adapter, inbox)
	if err := b.Adapter.(channel.ClickAnswerer).AnswerClick(t.Context(), channel.ClickResult{ID: refused, Refusal: "Too late."}); err != nil {
		t.Fatal(err)
	}
	undecided := b.api.Click(ada, ada.Chat(), "1", faketelegram.Button{Data: "T1"})
	answers := func() string { return fmt.Sprint(b.api.Calls("answerCallbackQuery")) }
	wait.Until(t, "the second click is answered", func() bool { return strings.Contains(answers(), undecided) })
	want := fmt.Sprintf("[{answerCallbackQuery map[callback_query_id:%s show_alert:true text:Too late.]} {answerCallbackQuery map[callback_query_id:%s]}]", refused, undecided)
	if got := answers(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if asked := b.api.Calls("getUpdates")[0].Fields["allowed_updates"]; !strings.Contains(asked, "callback_query") || !strings.Contains(asked, "message_reaction") {
		t.Errorf("the bot asked only for %s", asked)
	}
}

func TestFetch(t *testing.T) {
	b := newBot(t, "")
	fetch := func(handle string) schemas.Media {
		t.Helper()
		got, err := channel.FetchFile(t.Context(), b.Adapter.(channel.Fetcher), b.files, schemas.Media{Handle: handle})
		if err != nil {
			got.Error = "try again"
		}
		if strings.Contains(fmt.Sprint(got, err), secret) {
			t.Errorf("%+v, %v holds the token", got, err)
		}
		return got
	}
	handle := b.api.File("pixels")["file_id"].(string)
	if got := fetch(handle); got.ID == "" || got.Size != 6 {
		t.Errorf("got %+v, want a stored file", got)
	}
	if got := fetch("other"); got.Error != schemas.MediaGone {
		t.Errorf("an unknown file is %+v", got)
	}
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{400, `{"ok":false,"description":"Bad Request: file is too big"}`, schemas.MediaTooLarge},
		{200, `{"ok":true,"result":{"file_path":"../../bot/logOut"}}`, schemas.MediaGone},
		{502, ``, "try again"},
	} {
		b.api.Script(tc.status, tc.body)
		if got := fetch(handle); got.Error != tc.want {
			t.Errorf("after %d %s: got %q, want %q", tc.status, tc.body, got.Error, tc.want)
		}
	}
}
