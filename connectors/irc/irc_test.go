package irc_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func send(t *testing.T, bot *servertest.Bot, part schemas.Part, want string) {
	t.Helper()
	result, err := bot.Send(t.Context(), part)
	if got := servertest.Outcome(result, err); got != want {
		t.Errorf("Send(to %q, %.40q) = %s (%v), want %s", part.To, part.Text, got, err, want)
	}
}

func TestMessagesArrive(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		ada := connectPerson(t, address, "Ada")
		bot, _ := startBot(t, address)
		bot.Refuse(2)
		ada.write("NOTICE weir :never answered\r\nPRIVMSG weir :again\r\nPRIVMSG WEIR :again\r\nPRIVMSG #OPS :weir: hi")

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
	})
}

func TestSendOutcomes(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		ada := connectPerson(t, address, "ada")
		bot, stop := startBot(t, address)
		send(t, bot, schemas.Part{To: "nobody", Text: "x"}, "rejected no_such_nick")
		send(t, bot, schemas.Part{To: "#ops", Text: ":) hello"}, "sent")
		send(t, bot, schemas.Part{To: "ada,#ops", Text: "x"}, "rejected bad_target")
		send(t, bot, schemas.Part{To: "ada :x\r\nQUIT", Text: "x"}, "rejected bad_target")
		send(t, bot, schemas.Part{To: "ada", Media: []schemas.Media{{Path: "a.png"}}}, "rejected unsupported")
		send(t, bot, schemas.Part{To: "ada", Media: []schemas.Media{{URL: "https://t.example/a b.png"}}}, "sent")
		send(t, bot, schemas.Part{To: "ada", Text: "a\r\nQUIT :bye\r\x01VERSION\x01\n\x02\x0304red\x00"}, "sent")
		want := []string{":) hello", "https://t.example/a%20b.png", "a", "QUIT :bye", "VERSION", "red"}
		if got := ada.heard(); !slices.Equal(got, want) {
			t.Errorf("ada heard %q, want %q", got, want)
		}

		ada.write("MODE #ops +m")
		ada.await("MODE")
		send(t, bot, schemas.Part{To: "#ops", Text: "x"}, "rejected cannot_send_to_channel")

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if got := servertest.Outcome(bot.Send(ended, schemas.Part{To: "ada", Text: "late"})); got != "not_dispatched timeout" {
			t.Errorf("Send after its deadline = %s", got)
		}
		stop()
		if _, err := bot.Send(t.Context(), schemas.Part{To: "ada", Text: "x"}); !errors.Is(err, channel.ErrAbsent) {
			t.Errorf("Send with no connection: %v, want ErrAbsent", err)
		}
		if got := ada.heard(); got != nil {
			t.Errorf("ada heard %q of sends that failed", got)
		}
	})
}

func TestLongTextLosesNothingInTheRelay(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		ada := connectPerson(t, address, "ada")
		bot, _ := startBot(t, address)
		text := "x" + strings.Repeat("🚀", 300)
		send(t, bot, schemas.Part{To: "#ops", Text: text}, "sent")
		lines := ada.heard()
		if strings.Join(lines, "") != text || slices.ContainsFunc(lines, func(s string) bool { return !utf8.ValidString(s) }) {
			t.Errorf("ada heard %q", lines)
		}
	})
}

func TestALostAnswerIsUnknown(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		ada, proxy := connectPerson(t, address, "ada"), servertest.NewProxy(t, address)
		bot, _ := startBot(t, proxy.Address)
		proxy.Drop("first")
		send(t, bot, schemas.Part{To: "#ops", Text: "first"}, "unknown no_answer")
		awaitOnline(t, bot)
		send(t, bot, schemas.Part{To: "#ops", Text: "second"}, "sent")
		if got := ada.heard(); !slices.Equal(got, []string{"first", "second"}) {
			t.Errorf("ada heard %q", got)
		}
	})
}

func TestATakenNick(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		other := connectPerson(t, address, "weir")
		bot, _ := startBot(t, address)
		other.write("PRIVMSG #ops :weir1: who are you?")
		if e := bot.Next(); !e.Mentions.Mentioned || e.Sender.IsSelf {
			t.Errorf("want a stranger's mention of the spare nick, got %+v", e)
		}
	})
}

func TestCheck(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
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
	})
}

func TestIRCv3(t *testing.T) {
	t.Parallel()
	address := startServer(t, "inspircd")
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
	result, err := bot.Send(t.Context(), schemas.Part{To: "#ops", Text: "answer", ReplyToID: question.ID})
	m := ada.await("PRIVMSG")
	if tags := m.AllTags(); err != nil || !slices.Equal(result.MessageIDs, []string{tags["msgid"]}) || tags["+draft/reply"] != question.ID {
		t.Errorf("Send = %+v, %v; ada saw the tags %v", result, err, tags)
	}
}

func TestHistoryFillsAnAbsence(t *testing.T) {
	t.Parallel()
	address := startServer(t, "inspircd")
	ada := connectPerson(t, address, "ada")
	ada.write("MODE #ops +H 50:1h\r\nPRIVMSG #ops :before the bot's time")
	ada.heard()
	// History has whole seconds, and two logins take the server more than one.
	connectPerson(t, address, "bo")

	bot, stop := startBot(t, address)
	ada.write("PRIVMSG #ops :live")
	live := bot.Expect("live")
	stop()
	ada.write("PRIVMSG #ops :missed")
	ada.heard()
	bot.Start()
	e := bot.Next()
	if e.ID == live.ID { // a duplicate, by its id
		e = bot.Next()
	}
	if e.Text != "missed" {
		t.Errorf("after the absence came %q", e.Text)
	}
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
	address := startServer(t, "ngircd")
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	_, stop := startBot(t, address)
	stop()
}
