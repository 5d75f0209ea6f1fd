package discord_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func send(t *testing.T, bot *servertest.Bot, part schemas.Part, want string) channel.Result {
	t.Helper()
	result, err := bot.Send(t.Context(), part)
	if got := servertest.Outcome(result, err); got != want {
		t.Fatalf("Send(%s) = %s (%v), want %s", part.Key, got, err, want)
	}
	return result
}

func wantRequest(t *testing.T, m posted, request string) {
	t.Helper()
	var want object
	if err := json.Unmarshal([]byte(request), &want); err != nil {
		t.Fatal(err)
	}
	if want["enforce_nonce"] == true {
		want["nonce"] = m.request["nonce"]
	}
	if diff := cmp.Diff(want, m.request); diff != "" {
		t.Error(diff)
	}
}

func TestSendEditDelete(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
	part := schemas.Part{Key: strings.Repeat("k", 40), To: general, ThreadID: thread, ReplyToID: "77", Text: "hi", Silent: true}
	part.MessageID = send(t, bot, part, "sent").MessageIDs[0]
	wantRequest(t, f.sent(thread)[0], `{"content":"hi","allowed_mentions":{"parse":[]},"enforce_nonce":true,"flags":4096,
		"message_reference":{"message_id":"77","fail_if_not_exists":false}}`)

	part.Text = "edited"
	if _, err := bot.Adapter.(channel.Editor).Edit(t.Context(), part); err != nil {
		t.Fatal(err)
	}
	wantRequest(t, f.sent(thread)[0], `{"content":"edited","allowed_mentions":{"parse":[]}}`)

	for range 2 { // the second finds it gone
		if err := bot.Adapter.(channel.Deleter).Delete(t.Context(), part); err != nil || f.sent(thread) != nil {
			t.Errorf("Delete = %v, and left %v", err, f.sent(thread))
		}
	}
	err := bot.Adapter.(channel.Typer).Typing(t.Context(), schemas.Typing{To: general, ThreadID: thread, Active: true})
	f.with(func() {
		if err != nil || !slices.Contains(f.calls, "POST /channels/32/typing") {
			t.Errorf("Typing = %v, with the calls %q", err, f.calls)
		}
	})
}

func TestDestinations(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
	send(t, bot, schemas.Part{Key: "a", To: "user:" + adaID, Text: "a"}, "sent")
	send(t, bot, schemas.Part{Key: "b", To: adaID, Text: "b", Reply: schemas.ReplyPlan{Mode: schemas.ReplyDirect}}, "sent")
	send(t, bot, schemas.Part{Key: "c", To: "99", Text: "c"}, "rejected unknown_channel")
	send(t, bot, schemas.Part{Key: "d", To: "31/../33", Text: "d"}, "rejected bad_target")
	if got := f.texts(direct); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("Ada's chat has %q", got)
	}
}

func TestMedia(t *testing.T) {
	t.Parallel()
	f, dir := newFake(t), t.TempDir()
	servertest.WriteFile(t, dir, "cat.png", "pixels")
	bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL)+"media_dir: "+dir)
	send(t, bot, schemas.Part{Key: "a", To: general, Media: []schemas.Media{{Path: servertest.WriteFile(t, t.TempDir(), "secret", "x")}}}, "rejected media_denied")
	send(t, bot, schemas.Part{Key: "b", To: general, Media: []schemas.Media{{URL: "file:///secret"}}}, "rejected bad_media")
	media := []schemas.Media{{Path: "cat.png"}, {URL: "https://t.example/a.jpg"}, {URL: "https://t.example/b.pdf"}}
	send(t, bot, schemas.Part{Key: "c", To: general, Text: "look", Media: media}, "sent")
	m := f.sent(general)[0]
	wantRequest(t, m, `{"content":"look\nhttps://t.example/b.pdf","embeds":[{"image":{"url":"https://t.example/a.jpg"}}],
		"allowed_mentions":{"parse":[]},"enforce_nonce":true}`)
	if m.files["files[0] cat.png"] != "pixels" {
		t.Errorf("the files are %q", m.files)
	}
	send(t, bot, schemas.Part{Key: "no room for the link", To: general, Text: strings.Repeat("x", 2000), Media: media}, "sent")
}

func TestErrorClasses(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		status int
		body   string
		want   schemas.ConnectorAnswer
	}{
		{429, `{"retry_after":1.5}`, schemas.ConnectorAnswer{Status: "not_dispatched", Code: "rate_limited", RetryAfterMS: 1500}},
		{429, `{"retry_after":2,"global":true}`, schemas.ConnectorAnswer{Status: "not_dispatched", Code: "rate_limited", RetryAfterMS: 2000, Scope: "account"}},
		{429, `<html>`, schemas.ConnectorAnswer{Status: "not_dispatched", Code: "rate_limited", RetryAfterMS: 1000}},
		{401, `{"message":"` + token + `"}`, schemas.ConnectorAnswer{Status: "not_dispatched", Code: "unauthorized", Scope: "account"}},
		{403, `{"code":50007}`, schemas.ConnectorAnswer{Status: "rejected", Code: "dms_closed"}},
		{502, `<html>`, schemas.ConnectorAnswer{Status: "unknown", Code: "http_502"}},
		{200, `{}`, schemas.ConnectorAnswer{Status: "unknown", Code: "bad_answer"}},
	} {
		f := newFake(t)
		f.canned = func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
		}
		bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
		got := channel.Answer(bot.Send(t.Context(), schemas.Part{To: general, Text: "x"}))
		if tc.want.Error = got.Error; !cmp.Equal(got, tc.want) || strings.Contains(got.Error, token) || f.sent(general) != nil {
			t.Errorf("%d %s gave %+v", tc.status, tc.body, got)
		}
	}
}

func TestASpentLimitHoldsBackItsChannelAlone(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.canned = func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset-After", "3600.5")
		fmt.Fprint(w, `{"id":"1"}`)
	}
	bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
	send(t, bot, schemas.Part{Key: "a", To: general, Text: "x"}, "sent")
	send(t, bot, schemas.Part{Key: "b", To: general, Text: "x"}, "not_dispatched rate_limited")
	send(t, bot, schemas.Part{Key: "c", To: direct, Text: "x"}, "sent")
}

func TestALostAnswer(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	proxy := servertest.NewProxy(t, f.Listener.Addr().String())
	options := botOptions("http://" + proxy.Address)
	bot := servertest.NewBot(t, discord.Connector(), options)
	reconcile := func(part schemas.Part, want string) {
		t.Helper()
		if got := servertest.Outcome(bot.Adapter.(channel.Reconciler).Reconcile(t.Context(), part)); got != want {
			t.Errorf("Reconcile(%s) = %s, want %s", part.Key, got, want)
		}
	}
	lost := schemas.Part{Key: "lost", To: general, Text: "only-once", FirstAttemptAt: time.Now()}
	unsent := schemas.Part{Key: "unsent", To: general, Text: "only-once", FirstAttemptAt: time.Now()}
	reconcile(unsent, "unknown not_provable") // an empty history may be a hidden one
	bot.Start()
	bot.AwaitCheckpoint()
	proxy.Drop("only-once")
	send(t, bot, lost, "unknown connection_lost")
	for range 120 {
		f.say(general, "later")
		bot.Expect("later")
	}
	reconcile(lost, "sent")
	reconcile(unsent, "not_dispatched not_found")

	bot.Reopen(discord.Connector(), options) // knows no echoes, so any message of the bot's may be the one
	reconcile(lost, "unknown not_provable")
	send(t, bot, lost, "sent")
	if got := f.texts(general); len(got) != 1 {
		t.Errorf("the channel has %q", got)
	}
}
