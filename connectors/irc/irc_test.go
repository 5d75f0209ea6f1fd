package irc_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func send(t *testing.T, bot *servertest.Bot, part schemas.Part, want string) {
	t.Helper()
	result, err := bot.Send(t.Context(), part)
	if got := farside.Outcome(result, err); got != want {
		t.Errorf("Send(to %q, %.40q) = %s (%v), want %s", part.To, part.Text, got, err, want)
	}
}

func testMessagesArrive(t *testing.T, address string) {
	ada := connectPerson(t, address, "Ada")
	bot, _ := startBot(t, address)
	bot.Refuse(2)
	ada.write("NOTICE weir :never answered\r\nPRIVMSG weir :again\r\nPRIVMSG WEIR :again\r\nPRIVMSG #OPS :weir: hi")

	if notice := bot.Next(); notice.Admission == nil || notice.Admission.Reason != "notice" {
		t.Errorf("a notice is %+v", notice)
	}
	first, second := bot.Expect("again"), bot.Expect("again")
	if first.ID == second.ID || first.Conversation != (schemas.Conversation{Kind: schemas.Direct, ID: "ada", Label: "Ada"}) {
		t.Errorf("want two messages in Ada's direct chat, got %+v and %+v", first, second)
	}
	if !strings.HasPrefix(first.Sender.ID, "ada!") {
		t.Errorf("the sender's id is %q, want a whole mask", first.Sender.ID)
	}
	if e := bot.Expect("weir: hi"); e.Conversation.ID != "#ops" || !e.Mentions.Mentioned {
		t.Errorf("want a mention in #ops, got %+v", e)
	}
}

func testSendOutcomes(t *testing.T, address string) {
	ada := connectPerson(t, address, "ada")
	bot, stop := startBot(t, address)
	send(t, bot, schemas.Part{To: "nobody", Text: "x"}, "rejected no_such_nick")
	send(t, bot, schemas.Part{To: "#ops", Text: ":) hello"}, "sent")
	send(t, bot, schemas.Part{To: "ada,#ops", Text: "x"}, "rejected bad_target")
	send(t, bot, schemas.Part{To: "ada :x\r\nQUIT", Text: "x"}, "rejected bad_target")
	send(t, bot, schemas.Part{To: "ada", Media: []schemas.Media{{Path: "a.png"}}}, "rejected unsupported")
	send(t, bot, schemas.Part{To: "ada", Media: []schemas.Media{{URL: "https://t.example/a b.png"}}}, "sent")
	send(t, bot, schemas.Part{To: "ada", Text: "a\r\nQUIT :bye\r\x01VERSION\x01\n\x02\x0304red\x00"}, "sent")
	send(t, bot, schemas.Part{To: "#ops", Text: "ask @bo!b@host", Mentions: []string{"ada", "bo!b@host", "x\r\nQUIT"}}, "sent")
	want := []string{":) hello", "https://t.example/a%20b.png", "a", "QUIT :bye", "VERSION", "red", "ada: ask bo"}
	if got := ada.heard(); !slices.Equal(got, want) {
		t.Errorf("ada heard %q, want %q", got, want)
	}

	ada.write("MODE #ops +m")
	ada.await("MODE")
	send(t, bot, schemas.Part{To: "#ops", Text: "x"}, "rejected cannot_send_to_channel")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if got := farside.Outcome(bot.Send(ended, schemas.Part{To: "ada", Text: "late"})); got != "not_dispatched timeout" {
		t.Errorf("Send after its deadline = %s", got)
	}
	stop()
	if _, err := bot.Send(t.Context(), schemas.Part{To: "ada", Text: "x"}); !errors.Is(err, channel.ErrAbsent) {
		t.Errorf("Send with no connection: %v, want ErrAbsent", err)
	}
	if got := ada.heard(); got != nil {
		t.Errorf("ada heard %q of sends that failed", got)
	}
}

func testLongTextLosesNothingInTheRelay(t *testing.T, address string) {
	ada := connectPerson(t, address, "ada")
	bot, _ := startBot(t, address)
	text := "x" + strings.Repeat("🚀", 300)
	send(t, bot, schemas.Part{To: "#ops", Text: text}, "sent")
	lines := ada.heard()
	if strings.Join(lines, "") != text || slices.ContainsFunc(lines, func(s string) bool { return !utf8.ValidString(s) }) {
		t.Errorf("ada heard %q", lines)
	}
}

func testALostAnswerIsUnknown(t *testing.T, address string) {
	ada, proxy := connectPerson(t, address, "ada"), servertest.NewProxy(t, address)
	bot, _ := startBot(t, proxy.Address)
	proxy.Drop("first")
	send(t, bot, schemas.Part{To: "#ops", Text: "first"}, "unknown no_answer")
	awaitOnline(t, bot)
	send(t, bot, schemas.Part{To: "#ops", Text: "second"}, "sent")
	if got := ada.heard(); !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("ada heard %q", got)
	}
}

func testATakenNick(t *testing.T, address string) {
	other := connectPerson(t, address, "weir")
	bot, _ := startBot(t, address)
	other.write("PRIVMSG #ops :weir1: who are you?")
	if e := bot.Next(); !e.Mentions.Mentioned || e.Sender.IsSelf {
		t.Errorf("want a stranger's mention of the spare nick, got %+v", e)
	}
}

func testCheck(t *testing.T, address string) {
	good := botOptions(address)
	for options, want := range map[string]string{
		good: "",
		strings.Replace(good, serverPassword, "wrong-password", 1): "log in to",
		strings.Replace(good, "{", "{sasl_password: secret, ", 1):  "does not offer SASL",
	} {
		err := servertest.NewBot(t, irc.Connector(), options).Adapter.(channel.Checker).Check(t.Context())
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "wrong-password")) {
			t.Errorf("Check(%s) = %v, want %q", options, err, want)
		}
	}
}

func testIRCv3(t *testing.T, address string) {
	ada := connectPerson(t, address, "ada")
	bot, _ := startBot(t, address)
	ada.write("PRIVMSG #ops :question")
	question := bot.Expect("question")

	if err := bot.Adapter.(channel.Typer).Typing(t.Context(), schemas.Typing{To: "#ops", Active: true}); err != nil {
		t.Fatal(err)
	}
	if m := ada.await("TAGMSG"); m.AllTags()["+typing"] != "active" {
		t.Errorf("typing has the tags %v", m.AllTags())
	}
	ada.write("@+typing=active TAGMSG #ops\r\n@+draft/react=yes;+draft/reply=%s TAGMSG #ops", question.ID)
	if e := bot.Next(); e.Reaction == nil || *e.Reaction != (schemas.Reaction{Emoji: "yes", MessageID: question.ID}) {
		t.Errorf("a reaction is %+v", e)
	}
	result, err := bot.Send(t.Context(), schemas.Part{To: "#ops", Text: "answer", ReplyToID: question.ID})
	m := ada.await("PRIVMSG")
	if tags := m.AllTags(); err != nil || !slices.Equal(result.MessageIDs, []string{tags["msgid"]}) || tags["+draft/reply"] != question.ID {
		t.Errorf("Send = %+v, %v; ada saw the tags %v", result, err, tags)
	}
}

// The real servers give most of these only when they are configured for it, or have services.
func TestEachRefusal(t *testing.T) {
	for _, hasIRCv3 := range []bool{true, false} {
		server := startFake(t, hasIRCv3)
		bot, _ := startBot(t, server.address)
		for refusal, want := range map[string]string{
			"263 weir PRIVMSG":          "not_dispatched rate_limited",
			"439 weir #ops":             "not_dispatched rate_limited",
			"707 weir #ops":             "not_dispatched rate_limited",
			"451 weir":                  "not_dispatched irc_451 account",
			"463 weir":                  "not_dispatched irc_463 account",
			"465 weir":                  "not_dispatched irc_465 account",
			"484 weir":                  "not_dispatched irc_484 account",
			"401 weir #ops":             "rejected no_such_nick",
			"403 weir #ops":             "rejected no_such_channel",
			"404 weir #ops":             "rejected cannot_send_to_channel",
			"407 weir #ops":             "rejected irc_407",
			"412 weir":                  "rejected irc_412",
			"417 weir":                  "rejected irc_417",
			"442 weir #ops":             "rejected irc_442",
			"477 weir #ops":             "rejected irc_477",
			"486 weir #ops":             "rejected irc_486",
			"531 weir #ops":             "rejected irc_531",
			"716 weir #ops":             "rejected irc_716",
			"FAIL PRIVMSG INVALID_UTF8": "rejected irc_fail",
		} {
			server.refuseNext(refusal)
			if got := farside.Outcome(bot.Send(t.Context(), schemas.Part{To: "#ops", Text: "x"})); got != want {
				t.Errorf("%s, with IRCv3 %v: got %s, want %s", refusal, hasIRCv3, got, want)
			}
		}
	}
}

func TestALineGoesWithoutAnAnchorThatIsRefused(t *testing.T) {
	server := startFake(t, true)
	ada := connectPerson(t, server.address, "ada")
	bot, _ := startBot(t, server.address)
	server.refuseNext("FAIL PRIVMSG INVALID_TAG")
	send(t, bot, schemas.Part{To: "#ops", Text: "hello", ReplyToID: "m0"}, "sent")
	if m := ada.await("PRIVMSG"); m.HasTag("+draft/reply") || m.Params[1] != "hello" {
		t.Errorf("ada heard %+v", m)
	}
}

func TestAStopWaitsForTheLineUnderWay(t *testing.T) {
	server := startFake(t, true)
	bot := servertest.NewBot(t, irc.Connector(), botOptions(server.address))
	ctx, stop := context.WithCancel(t.Context())
	var receiving sync.WaitGroup
	defer receiving.Wait()
	receiving.Go(func() { _ = bot.Adapter.(channel.Receiver).Receive(ctx, bot) })
	awaitOnline(t, bot)
	server.mu.Lock()
	server.beforeSaying = func() {
		stop()
		time.Sleep(100 * time.Millisecond) // This is a slow server, which gives a hasty stop the time to hang up.
	}
	server.mu.Unlock()
	send(t, bot, schemas.Part{To: "#ops", Text: "last words"}, "sent")
}

func TestOptions(t *testing.T) {
	for options, want := range map[string]string{
		`{nick: weir}`: "server:",
		`{server: "https://t.example", nick: weir}`:         "server:",
		`{server: t.example}`:                               "nick:",
		`{server: t.example, nick: "two words"}`:            "nick:",
		`{server: t.example, nick: w, channels: [ops]}`:     "channels:",
		`{server: t.example, nick: w, channels: ["#a,#b"]}`: "channels:",
		`{server: t.example, nick: w, password: "a\nb"}`:    "one line",
	} {
		if _, err := irc.Connector().Open(channeltest.Account(t, options)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%s) = %v, want %q", options, err, want)
		}
	}
}

func TestStoppingLeavesNoGoroutine(t *testing.T) {
	address := startFake(t, false).address
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	_, stop := startBot(t, address)
	stop()
}
