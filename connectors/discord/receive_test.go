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
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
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
		"six failed dials":  func(f *fake, _ *servertest.Bot) { f.refusals = 6; _ = f.socket.CloseNow() },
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

func TestOtherIntentsStartANewSessionOnceTheOldIsRead(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot, stop := startBot(t, f)
	stop()
	f.say(direct, "a first direct message")
	bot.Reopen(discord.Connector(), botOptions(f.URL)+"message_content: false")
	bot.Start()
	bot.Expect("a first direct message")
	wait.Until(t, "a second session", func() (started bool) {
		f.with(func() { started = f.identifies == 2 })
		return started
	})
}

func TestDeletionsAndReactionsArriveInTheirThread(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot, _ := startBot(t, f)
	f.with(func() {
		reaction := func(by string) object {
			return object{"user_id": by, "channel_id": thread, "guild_id": guildID, "message_id": "7", "message_author_id": botID, "emoji": object{"name": "👍"}}
		}
		f.dispatch("MESSAGE_REACTION_ADD", reaction(botID))
		f.dispatch("MESSAGE_REACTION_ADD", reaction(adaID))
		f.dispatch("MESSAGE_DELETE", object{"id": "7", "channel_id": thread, "guild_id": guildID})
	})
	if e := bot.Next(); *e.Reaction != (schemas.Reaction{Emoji: "👍", MessageID: "7", ToSelf: true}) || e.Sender.ID != adaID || e.Conversation != inThread {
		t.Errorf("the reaction is %+v", e)
	}
	if e := bot.Next(); e.Deleted.MessageID != "7" || e.Conversation != inThread {
		t.Errorf("the deletion is %+v", e)
	}
}

func TestAClickIsAcknowledgedOnlyOnceStored(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot, _ := startBot(t, f)
	answers := func(token string) (list string) {
		f.with(func() { list = strings.Join(f.answers[token], ", ") })
		return list
	}
	bot.Refuse(1) // the gateway repeats the click, and a second acknowledgement would be listed
	f.click(thread, "T1")
	click := bot.Next()
	if click.Conversation != inThread || click.Sender.ID != adaID {
		t.Errorf("the click is %+v", click)
	}
	wait.Until(t, "the click is acknowledged", func() bool { return answers("for-T1") != "" })

	for _, result := range []channel.ClickResult{
		{ID: click.ID, Handle: click.Interaction.Handle},
		{ID: click.ID, Handle: click.Interaction.Handle, Refusal: "Too late."},
		{ID: "8", Handle: botID + " unacknowledged", Refusal: "Not you."},
	} {
		if err := bot.Adapter.(channel.ClickAnswerer).AnswerClick(t.Context(), result); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := answers("for-T1")+"; "+answers("unacknowledged"), "type 6, flags 64: Too late.; type 4, flags 64: Not you."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAThreadsFirstMessageIsFetched(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"in the channel", "in a forum", "in the gateway's notice", "nowhere"} {
		f := newFake(t)
		bot, _ := startBot(t, f)
		starter, want := &posted{id: 32, channel: general, author: botID, content: "the report"}, "the report"
		f.with(func() {
			switch name {
			case "in a forum":
				starter.channel = thread
			case "in the gateway's notice":
				f.noHistory = true
				f.add(&posted{channel: thread, author: adaID, extra: object{"type": 21, "referenced_message": starter.object()}})
			case "nowhere":
				starter.id, want = 1, ""
			}
			f.messages = append(f.messages, starter)
		})
		f.say(thread, "why?")
		event := bot.Next()
		if event.Kind == schemas.KindLifecycle {
			event = bot.Next()
		}
		fetcher := bot.Adapter.(channel.ContextFetcher)
		fetched, err := fetcher.FetchContext(t.Context(), event)
		if got := fetched.ThreadStarter; err != nil || !fetcher.NeedsContext(event) || (got == nil) != (want == "") || got != nil && (got.Text != want || !got.Sender.IsSelf) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFetchRenewsAnExpiredAddress(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	bot, _ := startBot(t, f)
	f.postFile(direct, channeltest.File{Name: "a.txt", Data: []byte("words")})
	item := bot.Next().Media[0]
	fetch := func(item schemas.Media) schemas.Media {
		t.Helper()
		fetched, err := channel.FetchFile(t.Context(), bot.Adapter.(channel.Fetcher), bot.Files, item)
		if err != nil {
			t.Fatal(err)
		}
		return fetched
	}
	f.with(func() { f.signature++ })
	if got := fetch(item); got.Size != 5 || got.ID == "" {
		t.Errorf("got %+v, want the stored file", got)
	}
	if got := fetch(schemas.Media{Handle: strings.Replace(item.Handle, "127.0.0.1", "localhost", 1)}); got.Error != schemas.MediaRefused {
		t.Errorf("a file at another host is %+v", got)
	}
	f.with(func() { f.messages = nil })
	if got := fetch(item); got.Error != schemas.MediaGone {
		t.Errorf("the file of a deleted message is %+v", got)
	}
}
