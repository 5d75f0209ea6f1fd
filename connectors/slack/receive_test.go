package slack_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func checkpoint(t *testing.T, inbox *channeltest.Inbox) string {
	data, err := inbox.Checkpoint(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// downFor returns the inbox of a service that stopped that long ago.
func downFor(t *testing.T, bot string, d time.Duration) *channeltest.Inbox {
	inbox := channeltest.NewInbox()
	if err := inbox.Accept(t.Context(), fmt.Appendf(nil, `{"bot_user_id":%q,"until":%q}`, bot, time.Now().Add(-d).Format(time.RFC3339))); err != nil {
		t.Fatal(err)
	}
	return inbox
}

func wantTexts(t *testing.T, adapter channel.Adapter, inbox *channeltest.Inbox, texts ...string) {
	t.Helper()
	for _, want := range texts {
		if got := farside.Next(t, adapter, inbox).Text; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestAnEventIsAcknowledgedOnlyOnceStored(t *testing.T) {
	w, inbox := newWorkspace(t), channeltest.NewInbox()
	adapter, ended := w.open(""), make(chan error, 1)
	go func() { ended <- adapter.(channel.Receiver).Receive(t.Context(), inbox) }()
	w.write(general, "<@UBOT> hi")
	wantTexts(t, adapter, inbox, "@weir hi")
	w.push(`{"type":"events_api","envelope_id":"odd","payload":"no object"}`)
	if raw, err := inbox.Next(t.Context()); err != nil || string(raw.Data) != `"no object"` {
		t.Errorf("an unreadable payload was stored as %s, %v", raw.Data, err)
	}

	full := errors.New("the disk is full")
	inbox.Fail(full)
	w.write(general, "refused")
	if err := <-ended; !errors.Is(err, full) {
		t.Errorf("got %v, want the inbox's error", err)
	}
	w.until("the socket is closed", func() bool { return w.socket == nil })
	if want := []string{"<@UBOT> hi", "odd"}; !slices.Equal(w.acked, want) {
		t.Errorf("acknowledged %q, want %q", w.acked, want)
	}

	inbox.Fail(nil)
	farside.Receive(t, adapter, inbox)
	wantTexts(t, adapter, inbox, "@weir hi", "refused")
}

func TestBackfill(t *testing.T) {
	w := newWorkspace(t)
	old := w.record(general, 3*time.Hour, entry{User: ada, Text: "an old thread"})
	w.record(general, 2*time.Hour, entry{User: ada, Text: "seen", ThreadTS: old.TS})
	w.record(dm, time.Minute, entry{User: ada, Text: "direct"})
	w.record(general, time.Minute, entry{User: ada, Text: "1"})
	w.record(general, time.Minute, entry{User: ada, Text: "2", ThreadTS: old.TS})
	w.record(general, time.Minute, entry{User: botUser, Text: "our own"})
	w.record(general, time.Minute, entry{User: ada, Text: "3"})
	w.record(general, time.Minute, entry{User: ada, Text: "4"})
	w.listHold = make(chan struct{})

	adapter, inbox := w.open(""), downFor(t, botUser, time.Hour)
	before := checkpoint(t, inbox)
	farside.Receive(t, adapter, inbox)
	w.write(general, "live")
	// The live message is in history too, and its second copy is dropped later.
	wantTexts(t, adapter, inbox, "1", "2", "3", "4", "live", "live")
	if got := checkpoint(t, inbox); got != before {
		t.Errorf("the checkpoint moved to %s while a conversation was unread", got)
	}
	close(w.listHold)
	if got := farside.Next(t, adapter, inbox); got.Text != "direct" || got.Conversation.ID != dm || got.Conversation.SpaceID != "T1" {
		t.Errorf("got %+v, want the direct message", got)
	}
	wait.Until(t, "the checkpoint moves", func() bool { return checkpoint(t, inbox) != before })
}

func TestOldMessagesAreLeftAlone(t *testing.T) {
	for name, tc := range map[string]struct {
		inbox   *channeltest.Inbox
		options string
	}{
		"first start":   {channeltest.NewInbox(), ""},
		"another bot":   {downFor(t, "UOTHER", time.Hour), ""},
		"backfill off":  {downFor(t, botUser, time.Hour), "backfill: 0s"},
		"past backfill": {downFor(t, botUser, time.Hour), "backfill: 10s"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.record(dm, 30*time.Second, entry{User: ada, Text: "old"})
			adapter := w.open(tc.options)
			farside.Receive(t, adapter, tc.inbox)
			w.write(dm, "new")
			wantTexts(t, adapter, tc.inbox, "new")
		})
	}
}

func TestDisconnect(t *testing.T) {
	w, inbox := newWorkspace(t), channeltest.NewInbox()
	adapter, ended := w.open(""), make(chan error, 1)
	go func() { ended <- adapter.(channel.Receiver).Receive(t.Context(), inbox) }()
	w.push(`{"type":"disconnect","reason":"refresh_requested"}`)
	w.record(dm, 0, entry{User: ada, Text: "between sockets"})
	w.until("a second socket is open", func() bool { return w.sockets == 2 })
	wantTexts(t, adapter, inbox, "between sockets")
	w.push(`{"type":"disconnect","reason":"link_disabled"}`)
	if err := <-ended; !strings.Contains(fmt.Sprint(err), "Socket Mode turned off") {
		t.Errorf("got %v", err)
	}
}

func TestASlashCommandStaysInItsOwnChat(t *testing.T) {
	w, inbox := newWorkspace(t), channeltest.NewInbox()
	adapter := w.open("")
	farside.Receive(t, adapter, inbox)
	command := func(conversation, name string) schemas.Event {
		w.push(fmt.Sprintf(`{"type":"slash_commands","envelope_id":"e","payload":{"command":"/ask","trigger_id":"1.2.x","user_id":"UADA",
			"channel_id":%q,"channel_name":%q,"response_url":"%s/hook"}}`, conversation, name, w.url))
		return farside.Next(t, adapter, inbox)
	}
	if e := command(groupDM, "privategroup"); e.Conversation.Kind != schemas.Group {
		t.Errorf("in a group DM: %+v", e.Conversation)
	}
	if e := command(dm, "directmessage"); e.Conversation.RoutePeer != nil || e.Reply != nil {
		t.Errorf("in the bot's own DM: %+v", e)
	}
	e := command(othersDM, "directmessage")
	if peer := e.Conversation.RoutePeer; e.Conversation.Kind != schemas.Direct || peer == nil || peer.ID != othersDM {
		t.Fatalf("between two people: %+v", e.Conversation)
	}
	if _, err := adapter.Send(t.Context(), schemas.Part{To: othersDM, Text: "hi", Reply: *e.Reply}); err != nil {
		t.Fatal(err)
	}
	w.wantResponses(`{"response_type":"in_channel","text":"hi","replace_original":false}`)

	w.Script(0, "")
	w.Script(404, "used_url")
	for _, tc := range []struct{ address, want string }{
		{e.Reply.Handle, "rejected used_url"}, {w.url + "/api/auth.revoke", "rejected bad_response_url"},
		{strings.Replace(w.url, "127.0.0.1", "localhost", 1) + "/hook", "rejected bad_response_url"},
	} {
		if got := farside.Outcome(adapter.Send(t.Context(), schemas.Part{To: othersDM, Text: "hi", Reply: schemas.ReplyPlan{Handle: tc.address}})); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.address, got, tc.want)
		}
	}
}

func TestAClickIsAcknowledgedAndOnlyItsRefusalIsShown(t *testing.T) {
	w, inbox := newWorkspace(t), channeltest.NewInbox()
	adapter := w.open("")
	farside.Receive(t, adapter, inbox)
	w.click(groupDM, "1.5", "T1")
	click := farside.Next(t, adapter, inbox)
	if click.Conversation.Kind != schemas.Group {
		t.Errorf("a click in a group DM is in %+v", click.Conversation)
	}
	w.until("the click is acknowledged", func() bool { return slices.Contains(w.acked, "click") })
	for _, refusal := range []string{"", "Not <you>."} {
		if err := adapter.(channel.ClickAnswerer).AnswerClick(t.Context(), channel.ClickResult{Handle: click.Interaction.Handle, Refusal: refusal}); err != nil {
			t.Fatal(err)
		}
	}
	w.wantResponses(`{"response_type":"ephemeral","text":"Not &lt;you&gt;.","replace_original":false}`)
}

func TestAThreadsFirstMessageIsFetched(t *testing.T) {
	w := newWorkspace(t)
	report := w.record(general, 0, entry{User: "UBO", Text: "Sales &amp; costs"})
	reply := w.record(general, 0, entry{User: ada, Text: "why?", ThreadTS: report.TS})
	fetcher := w.open("").(channel.ContextFetcher)
	event := schemas.Event{ID: report.TS, Kind: schemas.KindMessage, Conversation: schemas.Conversation{ID: general, ThreadID: report.TS}}
	if fetcher.NeedsContext(event) {
		t.Error("a thread's first message needs itself")
	}
	event.ID = reply.TS
	got, err := fetcher.FetchContext(t.Context(), event)
	if starter := got.ThreadStarter; err != nil || !fetcher.NeedsContext(event) || starter.Text != "Sales & costs" || starter.Sender.ID != "UBO" {
		t.Errorf("got %+v, %v", starter, err)
	}
}
