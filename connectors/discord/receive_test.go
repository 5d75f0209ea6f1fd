package discord_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func startBot(t *testing.T, f *fake) (bot *servertest.Bot, stop func()) {
	bot = servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
	stop = bot.Start()
	bot.AwaitCheckpoint()
	return bot, stop
}

func (f *fake) wantSessions(t *testing.T, identifies int) {
	t.Helper()
	f.with(func() {
		if f.identifies != identifies {
			t.Errorf("the bot identified %d times, want %d", f.identifies, identifies)
		}
	})
}

var inThread = schemas.Conversation{Kind: schemas.Channel, ID: general, ParentID: general, ThreadID: thread, SpaceID: guildID, Label: "a thread"}

func TestMessagesArrive(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.say(general, "before the first start")
	bot, _ := startBot(t, f)
	send(t, bot, schemas.Part{Key: "k", To: general, Text: "the bot's own"}, "sent")
	m := f.say(general, "<@&22> hi")
	if e := bot.Expect("<@&22> hi"); !e.Mentions.Mentioned || e.Conversation.ID != general || e.Conversation.ThreadID != "" {
		t.Errorf("a mention of the bot's role is %+v", e)
	}
	f.with(func() {
		for _, edit := range []struct {
			content string
			at      any
		}{{"a link's preview", nil}, {"a pin", time.Now().AddDate(0, 0, -9)}, {"edited", time.Now()}} {
			update := m.event()
			update["content"], update["edited_timestamp"] = edit.content, edit.at
			f.dispatch("MESSAGE_UPDATE", update)
		}
	})
	if e := bot.Expect("edited"); e.ID != fmt.Sprint(m.id) || e.Revision == "" {
		t.Errorf("an edit is %+v", e)
	}
}

func TestASessionIsResumed(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*fake, *servertest.Bot){
		"a lost connection": func(f *fake, _ *servertest.Bot) { _ = f.socket.CloseNow() },
		"a request":         func(f *fake, _ *servertest.Bot) { write(f.socket, object{"op": 7}); f.socket = nil },
		"silence":           func(f *fake, _ *servertest.Bot) { f.deaf, f.socket = f.socket, nil },
		"a full log":        func(_ *fake, bot *servertest.Bot) { bot.Refuse(1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t)
			f.heartbeatMS = 200
			bot, _ := startBot(t, f)
			f.say(direct, "one")
			bot.Expect("one")
			f.with(func() { interrupt(f, bot) })
			f.say(direct, "two")
			f.say(direct, "three")
			bot.Expect("two", "three")
			f.wantSessions(t, 1)
		})
	}
}

func TestARestartResumes(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	f := newFake(t)
	bot, stop := startBot(t, f)
	f.say(direct, "one")
	bot.Expect("one")
	stop()
	f.say(thread, "two")
	bot.Reopen(discord.Connector(), botOptions(f.URL))
	bot.Start()
	if e := bot.Expect("two"); e.Conversation != inThread {
		t.Errorf("with no list of threads, a message in one is in %+v", e.Conversation)
	}
	f.wantSessions(t, 1)
}

func TestHistoryFillsTheGapBetweenSessions(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot, stop := startBot(t, f)
	f.say(direct, "seen")
	bot.Expect("seen")
	stop()
	f.with(func() { f.session = "" })
	f.say(direct, "missed in private")
	var missed []string
	for i := range 230 {
		missed = append(missed, fmt.Sprint("missed ", i))
		f.say(thread, missed[i])
	}

	bot.Reopen(discord.Connector(), botOptions(f.URL))
	bot.Refuse(1) // catching up survives its own interruption
	bot.Start()
	if e := bot.Expect("missed in private"); e.Conversation.Kind != schemas.Direct {
		t.Errorf("got %+v", e)
	}
	if e := bot.Expect(missed...); e.Conversation != inThread || !slices.Equal(e.Sender.Roles, []string{adaRole}) {
		t.Errorf("a message from history is %+v", e)
	}
	f.say(general, "live")
	bot.Expect("live")
	f.wantSessions(t, 2)
}

func TestARefusedBotDoesNotUseUpItsSessions(t *testing.T) {
	t.Parallel()
	for want, tc := range map[string]struct {
		prepare    func(*fake)
		identifies int
	}{
		"Message Content Intent": {func(f *fake) { f.noIntent = true }, 1},
		"nearly used up":         {func(f *fake) { f.sessionsLeft = 3 }, 0},
	} {
		f := newFake(t)
		tc.prepare(f)
		bot := servertest.NewBot(t, discord.Connector(), botOptions(f.URL))
		receiver := bot.Adapter.(channel.Receiver)
		if err := receiver.Receive(t.Context(), bot); !strings.Contains(err.Error(), want) {
			t.Errorf("Receive = %v, want %q", err, want)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err := receiver.Receive(ctx, bot); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("called again, Receive = %v, want it to wait", err)
		}
		cancel()
		f.wantSessions(t, tc.identifies)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.noIntent = true
	for options, want := range map[string]string{
		botOptions(f.URL+"/api/v10/") + "message_content: false": "",
		botOptions(f.URL):                    "Message Content Intent",
		"token: revoked\nbase_url: " + f.URL: "check token",
	} {
		err := servertest.NewBot(t, discord.Connector(), options).Adapter.(channel.Checker).Check(t.Context())
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Check with %q = %v, want %q", options, err, want)
		}
	}
}
