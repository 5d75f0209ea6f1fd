package discord_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func send(t *testing.T, bot *servertest.Bot, part schemas.Part, want string) channel.Result {
	t.Helper()
	result, err := bot.Send(t.Context(), part)
	if got := farside.Outcome(result, err); got != want && !strings.HasPrefix(got, want+" ") {
		t.Fatalf("Send(%s) = %s (%v), want %s", part.Key, got, err, want)
	}
	return result
}

func wantRequest(t *testing.T, m posted, request string) {
	t.Helper()
	var want object
	if err := web.Unmarshal([]byte(request), &want); err != nil {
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
	wantRequest(t, f.sent(thread)[0], `{"content":"edited","allowed_mentions":{"parse":[]},"components":[]}`)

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
	if len(m.files) != 1 || m.files[0].Name != "cat.png" || string(m.files[0].Data) != "pixels" {
		t.Errorf("the files are %q", m.files)
	}
	large, _ := bot.Files.Put(t.Context(), schemas.Media{}, strings.NewReader(strings.Repeat("x", 25<<20+1)))
	send(t, bot, schemas.Part{Key: "d", To: general, Media: []schemas.Media{large}}, "rejected too_large")
	send(t, bot, schemas.Part{Key: "no room for the link", To: general, Text: strings.Repeat("x", 2000), Media: media}, "sent")
}

func TestEveryErrorHasAnOutcome(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	check := func(status int, body, want string) {
		t.Helper()
		f.with(func() {
			f.canned = func(w http.ResponseWriter, _ *http.Request) {
				if status == http.StatusServiceUnavailable {
					w.Header().Set("Retry-After", "7")
				}
				w.WriteHeader(status)
				fmt.Fprint(w, body)
			}
		})
		result, err := farside.Open(t, discord.Connector(), botOptions(f.URL)).Send(t.Context(), schemas.Part{To: general, Text: "x"})
		if got := farside.Outcome(result, err); got != want || strings.Contains(fmt.Sprint(err), token) || f.sent(general) != nil {
			t.Errorf("%d %s: got %s (%v), want %s with no secret", status, body, got, err, want)
		}
	}
	check(429, `{"retry_after":1.5}`, "not_dispatched rate_limited 1.5s")
	check(429, `{"retry_after":2,"global":true}`, "not_dispatched rate_limited 2s account")
	check(429, `<html>`, "not_dispatched rate_limited 1s")
	check(401, `{"message":"`+token+`"}`, "not_dispatched unauthorized account")
	check(403, `<html>`, "not_dispatched http_403")
	check(503, `<html>`, "not_dispatched unavailable 7s account")
	check(400, `{"code":50035,"errors":{"message_reference":{}}}`, "rejected bad_reference")
	check(502, `<html>`, "unknown http_502")
	check(500, `{"code":50007}`, "unknown http_500")
	check(200, `{}`, "unknown unreadable_answer")
	for want, codes := range map[string][]int{
		"not_dispatched rate_limited 1s":          {20016, 20022, 20028, 20029, 30046, 40003, 40062},
		"not_dispatched unauthorized account":     {40001, 50014},
		"not_dispatched unverified account":       {40002},
		"not_dispatched revoked account":          {40012},
		"not_dispatched sending_disabled account": {40004},
		"not_dispatched blocked account":          {40333},
		"not_dispatched bad_api_version account":  {50041},
		"rejected unknown_channel":                {10003},
		"rejected unknown_guild":                  {10004},
		"rejected unknown_message":                {10008},
		"rejected unknown_user":                   {10013, 50033},
		"rejected bad_emoji":                      {10014, 50151},
		"rejected too_large":                      {40005, 50045},
		"rejected bad_media":                      {50046},
		"rejected uploads_limited":                {400001},
		"rejected missing_access":                 {50001},
		"rejected missing_permissions":            {50009, 50013},
		"rejected dms_closed":                     {50007, 50278},
		"rejected not_a_text_channel":             {40058, 50008},
		"rejected empty_message":                  {50006},
		"rejected invalid_body":                   {50035},
		"rejected thread_archived":                {50083},
		"rejected thread_locked":                  {160005},
		"rejected blocked_content":                {20009, 200000, 240000},
		"rejected bad_reference":                  {50021, 160002, 160009, 160010},
		// Every other code is classed by its status.
		"rejected http_400": {30015, 50109, 999999},
	} {
		for _, code := range codes {
			check(400, fmt.Sprintf(`{"code":%d}`, code), want)
		}
	}
}

func TestARefusedReferenceIsLeftOut(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.noHistory = true
	bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
	item, _ := bot.Files.Put(t.Context(), schemas.Media{}, strings.NewReader("pixels"))
	send(t, bot, schemas.Part{Key: "a", To: general, ReplyToID: "77", Text: "hi", Media: []schemas.Media{item}}, "sent")
	if sent := f.sent(general); len(sent) != 1 || string(sent[0].files[0].Data) != "pixels" {
		t.Errorf("the channel has %+v", sent)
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
		if got := farside.Outcome(bot.Adapter.(channel.Reconciler).Reconcile(t.Context(), part)); got != want {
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
