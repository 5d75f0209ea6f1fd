package matrix_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/matrix"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// scene is a bot, behind a proxy, in a room with Ada.
type scene struct {
	*homeserver
	ada, weir      *person
	room, mediaDir string
	proxy          *servertest.Proxy
	bot            *servertest.Bot
}

func newScene(t *testing.T, h *homeserver) *scene {
	s := &scene{homeserver: h, ada: h.register(t, "ada"), weir: h.register(t, "weir"), mediaDir: t.TempDir(), proxy: servertest.NewProxy(t, h.address)}
	s.room = s.ada.createRoom(`{"name":"Ops","preset":"public_chat"}`)
	s.weir.join(s.room)
	s.ada.messages(s.room, s.ada)
	s.bot = servertest.NewBot(t, matrix.Connector(), botOptions(s.proxy.Address, s.weir)+"media_dir: "+s.mediaDir)
	return s
}

func (s *scene) start() (stop func()) {
	stop = s.bot.Start()
	s.bot.AwaitCheckpoint()
	return stop
}

func (s *scene) send(t *testing.T, part schemas.Part, want string) channel.Result {
	t.Helper()
	result, err := s.bot.Send(t.Context(), part)
	if got := farside.Outcome(result, err); !strings.HasPrefix(got, want) {
		t.Fatalf("Send(%s) = %s (%v), want %s", part.Key, got, err, want)
	}
	return result
}

func TestOnTheFake(t *testing.T) { testOn(t, startFake(t)) }

// testOn runs the tests that need a homeserver. The fake passes the same ones as the real servers.
func testOn(t *testing.T, h *homeserver) {
	for name, test := range map[string]func(*testing.T, *scene){
		"catching up":              testCatchingUp,
		"conformance":              testConformance,
		"invites":                  testInvites,
		"relations":                testRelations,
		"sending":                  testSending,
		"media":                    testMedia,
		"largest edit":             testLargestEdit,
		"refusals":                 testRefusals,
		"revoked tokens":           testRevokedToken,
		"a lost answer":            testALostAnswerIsFoundAfterTheServerRestarts,
		"mentions":                 testMentions,
		"reactions and redactions": testReactionsAndRedactions,
		"read receipts":            testReadReceipts,
		"an upgrade":               testUpgrade,
		"a kill in mid-send":       testAKillInMidSend,
		"a conversation":           testFilesAndAQuestionThroughTheService,
	} {
		t.Run(name, func(t *testing.T) { test(t, newScene(t, h)) })
	}
}

func testCatchingUp(t *testing.T, s *scene) {
	s.ada.say(s.room, "before the first start")
	s.ada.messages(s.room, s.ada)
	stop := s.start()
	s.bot.Refuse(1)
	s.weir.say(s.room, "the bot's own")
	id := s.ada.say(s.room, "live")
	want := schemas.Conversation{Kind: schemas.Group, ID: s.room, Label: "Ops"}
	if e := s.bot.Expect("live"); e.ID != id || e.Conversation != want || e.Sender.ID != s.ada.ID || e.Sender.Name == "" {
		t.Errorf("got %+v", e)
	}
	// The sync token now points into another room, as it mostly does.
	other := s.weir.createRoom(`{"preset":"public_chat"}`)
	s.ada.join(other)
	s.ada.say(other, "elsewhere")
	id = s.bot.Expect("elsewhere").ID
	stop()

	var missed []string // more than a timeline and a page of history hold
	for i := range 130 {
		missed = append(missed, fmt.Sprint("missed ", i))
		s.ada.say(s.room, missed[i])
	}
	s.start()
	e := s.bot.Next()
	if e.ID == id { // stopped between the event and its checkpoint
		e = s.bot.Next()
	}
	if e.Text != missed[0] {
		t.Fatalf("catching up began with %q", e.Text)
	}
	s.bot.Expect(missed[1:]...)
}

func testInvites(t *testing.T, s *scene) {
	s.start()()
	direct := s.ada.createRoom(`{"is_direct":true,"preset":"trusted_private_chat","invite":[%q]}`, s.weir.ID)
	var early []string
	for i := range 30 {
		early = append(early, fmt.Sprint("before the join ", i))
		s.ada.say(direct, early[i])
	}
	stop := s.start()
	if e := s.bot.Expect(early...); e.Conversation.Kind != schemas.Direct {
		t.Errorf("a direct chat is %+v", e.Conversation)
	}
	s.send(t, schemas.Part{Key: "k", To: s.ada.ID, Text: "by user id"}, "sent")
	if got := s.ada.texts(direct, s.weir); !slices.Equal(got, []string{"by user id"}) {
		t.Errorf("the direct chat has %q", got)
	}

	old := s.ada.createRoom(`{"preset":"private_chat"}`)
	s.ada.say(old, "before the invite")
	s.ada.invite(old, s.weir)
	s.ada.say(old, "after the invite")
	s.bot.Expect("after the invite")

	// The room is still direct after a restart, until a third member joins.
	stop()
	s.start()
	for _, want := range []schemas.ConversationKind{schemas.Direct, schemas.Group} {
		if want == schemas.Group {
			bo := s.register(t, "bo")
			s.ada.invite(direct, bo)
			bo.join(direct)
		}
		id := s.ada.say(direct, "which kind?")
		e := s.bot.Next()
		if e.Text == "after the invite" {
			e = s.bot.Next()
		}
		if e.ID != id || e.Conversation.Kind != want {
			t.Errorf("got %+v, want it %s", e, want)
		}
	}
}

func testRelations(t *testing.T, s *scene) {
	s.start()
	preflight := func(text string) schemas.Event {
		t.Helper()
		e, err := s.bot.Adapter.(channel.Preflighter).Preflight(t.Context(), s.bot.Expect(text))
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	root := s.weir.say(s.room, "the bot's words")
	s.ada.post(s.room, `"body":"why?","m.relates_to":{"m.in_reply_to":{"event_id":%q}}`, root)
	reply := preflight("why?")
	if !reply.Mentions.Implicit || reply.Supplemental.Quote.Text != "" {
		t.Errorf("before it is admitted, a reply to the bot is %+v", reply)
	}
	fetcher := s.bot.Adapter.(channel.ContextFetcher)
	if fetched, err := fetcher.FetchContext(t.Context(), reply); err != nil || fetched.Quote.Text != "the bot's words" {
		t.Errorf("FetchContext = %+v, %v", fetched.Quote, err)
	}

	photo := s.ada.postFile(s.room, "cat.png", "pixels")
	s.bot.Expect("")
	s.ada.post(s.room, `"body":"what is this?","m.relates_to":{"rel_type":"m.thread","event_id":%q}`, photo)
	reply = preflight("what is this?")
	fetched, err := fetcher.FetchContext(t.Context(), reply)
	if err != nil || reply.Mentions.Implicit || len(fetched.ThreadStarter.Media) != 1 || !fetched.ThreadStarter.Media[0].NeedsFetch() {
		t.Errorf("a thread under a photo is %+v, and begins with %+v, %v", reply, fetched.ThreadStarter, err)
	}

	const edit = `"body":"* x","m.new_content":{"msgtype":"m.text","body":%q},"m.relates_to":{"rel_type":"m.replace","event_id":%q}`
	original := s.ada.post(s.room, `"body":"tpyo","m.relates_to":{"rel_type":"m.thread","event_id":%q}`, root)
	s.bot.Expect("tpyo")
	revision := s.ada.post(s.room, edit, "typo", original)
	if e := preflight("typo"); e.ID != original || e.Revision != revision || !e.Edited || e.OriginalTimestamp.IsZero() || e.Conversation.ThreadID != root || e.Admission != nil {
		t.Errorf("an edit in a thread is %+v", e)
	}
	s.ada.post(s.room, edit, "not hers", root)
	if e := preflight("not hers"); e.Admission == nil || e.Admission.Kind != schemas.Drop {
		t.Errorf("an edit of another's message is %+v", e)
	}
}

func testSending(t *testing.T, s *scene) {
	question := s.ada.say(s.room, "question")
	part := schemas.Part{Key: "k1", To: s.room, ThreadID: question, Text: markup.Parts(markup.Matrix, "**a** < b", 0)[0]}
	first, again := s.send(t, part, "sent"), s.send(t, part, "sent")
	if !slices.Equal(first.MessageIDs, again.MessageIDs) {
		t.Errorf("one key gave %v and %v", first.MessageIDs, again.MessageIDs)
	}
	s.send(t, schemas.Part{Key: "k2", To: s.room, ReplyToID: question, Text: "quiet", Silent: true}, "sent")
	part.MessageID = first.MessageIDs[0]
	for _, part.Text = range []string{"draft", "final"} {
		if result, err := s.bot.Adapter.(channel.Editor).Edit(t.Context(), part); err != nil || !slices.Equal(result.MessageIDs, first.MessageIDs) {
			t.Fatalf("Edit = %+v, %v", result, err)
		}
	}
	const edit = `{"msgtype":"m.text","body":"* %[1]s","m.mentions":{},"m.relates_to":{"rel_type":"m.replace","event_id":%[2]q},
		"m.new_content":{"msgtype":"m.text","body":%[1]q,"m.mentions":{}}}`
	var got, want []map[string]any
	if err := web.Unmarshal(fmt.Appendf(nil, `[
		{"msgtype":"m.text","body":"a < b","format":"org.matrix.custom.html","formatted_body":"<strong>a</strong> &lt; b","m.mentions":{},
			"m.relates_to":{"rel_type":"m.thread","event_id":%[1]q,"is_falling_back":true,"m.in_reply_to":{"event_id":%[1]q}}},
		{"msgtype":"m.notice","body":"quiet","m.mentions":{},"m.relates_to":{"m.in_reply_to":{"event_id":%[1]q}}}, %s, %s]`,
		question, fmt.Sprintf(edit, "draft", part.MessageID), fmt.Sprintf(edit, "final", part.MessageID)), &want); err != nil {
		t.Fatal(err)
	}
	for _, e := range s.ada.messages(s.room, s.weir) {
		delete(e.Content, "io.github.chatweir.txn")
		got = append(got, e.Content)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func testMedia(t *testing.T, s *scene) {
	servertest.WriteFile(t, s.mediaDir, "cat.png", "pixels")
	servertest.WriteFile(t, s.mediaDir, "film.mp4", strings.Repeat("x", 11<<20))
	outside := servertest.WriteFile(t, t.TempDir(), "secret.txt", "secret")
	s.send(t, schemas.Part{Key: "k1", To: s.room, Media: []schemas.Media{{Path: outside}}}, "rejected media_denied")
	s.send(t, schemas.Part{Key: "k2", To: s.room, Media: []schemas.Media{{Path: "film.mp4"}}}, "rejected too_large")
	s.send(t, schemas.Part{Key: "k3", To: s.room, Media: []schemas.Media{{Path: "cat.png"}}}, "sent")
	s.send(t, schemas.Part{Key: "k4", To: s.room, Text: "look", Media: []schemas.Media{{URL: "https://t.example/?a=1&b=2"}}}, "sent")
	if got, want := s.ada.texts(s.room, s.weir), []string{"cat.png", "look\nhttps://t.example/?a=1&b=2"}; !slices.Equal(got, want) {
		t.Fatalf("the room has %q, want %q", got, want)
	}
	image := s.ada.messages(s.room, s.weir)[0]
	if data := s.ada.download(image.field("url")); image.field("msgtype") != "m.image" || string(data) != "pixels" {
		t.Errorf("the image is %v, and holds %q", image, data)
	}
	_, err := s.bot.Adapter.(channel.Fetcher).Fetch(t.Context(), schemas.Media{Handle: "mxc://hs.test/nothing"})
	if got := farside.Outcome(channel.Result{}, err); got != "rejected gone" {
		t.Errorf("Fetch of a file that is not there = %s", got)
	}
}

func testMentions(t *testing.T, s *scene) {
	s.send(t, schemas.Part{Key: "k", To: s.room, Text: "over to " + s.ada.ID + ".", Mentions: []string{s.ada.ID, "@room", `@x:y"><b>`}}, "sent")
	got := s.ada.messages(s.room, s.weir)[0]
	want := fmt.Sprintf(`over to <a href="https://matrix.to/#/%s">%[1]s</a>.`, s.ada.ID)
	if got.field("formatted_body") != want || got.field("body") != "over to "+s.ada.ID+"." || fmt.Sprint(got.Content["m.mentions"]) != "map[user_ids:["+s.ada.ID+"]]" {
		t.Errorf("the message is %v", got.Content)
	}
}

func testReactionsAndRedactions(t *testing.T, s *scene) {
	s.start()
	own := s.weir.say(s.room, "the bot's words")
	reaction := s.ada.put(s.room, "send/m.reaction", fmt.Sprintf(`{"m.relates_to":{"rel_type":"m.annotation","event_id":%q,"key":"👍"}}`, own))
	if e := s.bot.Next(); e.ID != reaction || !cmp.Equal(e.Reaction, &schemas.Reaction{Emoji: "👍", MessageID: own}) {
		t.Errorf("a reaction is %+v", e)
	}
	regretted := s.ada.say(s.room, "my password")
	s.bot.Expect("my password")
	s.ada.put(s.room, "redact/"+regretted, "{}")
	if e := s.bot.Next(); e.Kind != schemas.KindLifecycle || !cmp.Equal(e.Deleted, &schemas.Deletion{MessageID: regretted}) {
		t.Errorf("a redaction is %+v", e)
	}
}

func testReadReceipts(t *testing.T, s *scene) {
	// These two are from before the start, so the receiver has not seen them.
	first, second := s.weir.say(s.room, "one"), s.weir.say(s.room, "two")
	s.ada.messages(s.room, s.weir)
	s.start()
	expectRead := func(upTo string, want ...string) {
		t.Helper()
		s.ada.call("POST", "/rooms/"+s.room+"/receipt/m.read/"+upTo, "{}", nil)
		var got []string
		for len(got) < len(want) {
			if e := s.bot.Next(); e.Status != nil && e.Status.State == schemas.ReachRead {
				got = append(got, e.Status.MessageID)
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("the reports are for %q, want %q", got, want)
		}
	}
	expectRead(second, first, second)
	third, others, fourth := s.weir.say(s.room, "three"), s.ada.say(s.room, "not the bot's"), s.weir.say(s.room, "four")
	expectRead(others, third)
	expectRead(fourth, fourth)
}

func testUpgrade(t *testing.T, s *scene) {
	s.start()
	claim := s.ada.createRoom(`{"invite":[%q],"creation_content":{"predecessor":{"room_id":%q,"event_id":"$x"}}}`, s.weir.ID, s.room)
	s.ada.say(claim, "I claim to be the old room")
	claimed := s.bot.Expect("I claim to be the old room")
	if claimed.Conversation.FormerID != "" {
		t.Errorf("a room that only claims a predecessor is %+v", claimed.Conversation)
	}

	var upgraded struct {
		Room string `json:"replacement_room"`
	}
	s.ada.call("POST", "/rooms/"+s.room+"/upgrade", `{"new_version":"10"}`, &upgraded)
	upgrade := s.bot.Next()
	for upgrade.ID == claimed.ID { // Dendrite can repeat the timeline of a room that was just joined, which preflight drops as duplicates
		upgrade = s.bot.Next()
	}
	if upgrade.Kind != schemas.KindLifecycle {
		t.Errorf("the upgrade is %+v", upgrade)
	}
	wait.Until(t, "the bot to follow", func() bool {
		_, members := s.ada.fetch("GET", "/_matrix/client/v3/rooms/"+upgraded.Room+"/joined_members", "")
		return strings.Contains(string(members), s.weir.ID)
	})
	s.ada.say(upgraded.Room, "in the new room")
	if e := s.bot.Expect("in the new room"); e.Conversation.ID != upgraded.Room || e.Conversation.FormerID != s.room {
		t.Errorf("the new room is %+v", e.Conversation)
	}
}

func testLargestEdit(t *testing.T, s *scene) {
	part := schemas.Part{Key: "k", To: s.room, Text: markup.Parts(markup.Matrix, strings.Repeat("<é&", 20000), 0)[0]}
	part.MessageID = s.send(t, part, "sent").MessageIDs[0]
	if _, err := s.bot.Adapter.(channel.Editor).Edit(t.Context(), part); err != nil {
		t.Error(err)
	}
}

func testRefusals(t *testing.T, s *scene) {
	s.send(t, schemas.Part{Key: "k1", To: s.ada.createRoom(`{}`), Text: "x"}, "rejected forbidden")
	s.send(t, schemas.Part{Key: "k2", To: s.room, Text: strings.Repeat("x", 70000)}, "rejected")
	s.send(t, schemas.Part{Key: "k3", To: "#nowhere:hs.test", Text: "x"}, "rejected not_found")
	s.send(t, schemas.Part{Key: "k4", To: s.ada.ID, Text: "x"}, "rejected no_direct_room")
	s.send(t, schemas.Part{Key: "k5", To: "../..", Text: "x"}, "rejected bad_target")
	// Synapse refuses a thread under an event that it lacks. The reply then goes without it.
	s.send(t, schemas.Part{Key: "k6", To: s.room, ThreadID: "$purged", Text: "x"}, "sent")
}

func testRevokedToken(t *testing.T, s *scene) {
	checker := s.bot.Adapter.(channel.Checker)
	if err := checker.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.weir.call("POST", "/logout", "{}", nil)
	if err := checker.Check(t.Context()); err == nil {
		t.Error("Check passed with a revoked token")
	}
	part := schemas.Part{Key: "k", To: s.room, Text: "x"}
	if answer := channel.Answer(s.bot.Send(t.Context(), part)); answer.Status != schemas.AttemptNotDispatched || answer.Scope != schemas.ScopeAccount {
		t.Errorf("Send = %+v", answer)
	}
	if got := farside.Outcome(s.bot.Adapter.(channel.Reconciler).Reconcile(t.Context(), part)); got != "unknown search_failed" {
		t.Errorf("Reconcile = %s, though it could not look", got)
	}
}

func testALostAnswerIsFoundAfterTheServerRestarts(t *testing.T, s *scene) {
	part := schemas.Part{Key: "k", To: s.room, Text: "only-once", FirstAttemptAt: time.Now()}
	reconciler := s.bot.Adapter.(channel.Reconciler)
	if got := farside.Outcome(reconciler.Reconcile(t.Context(), part)); got != "not_dispatched not_found" {
		t.Errorf("before the send, Reconcile = %s", got)
	}
	s.proxy.Drop("only-once")
	s.send(t, part, "unknown connection_lost")
	id := s.ada.messages(s.room, s.weir)[0].ID
	for range 110 { // a whole page without the bot
		s.ada.say(s.room, "later")
	}
	s.restart()
	if result, err := reconciler.Reconcile(t.Context(), part); err != nil || !slices.Equal(result.MessageIDs, []string{id}) {
		t.Errorf("Reconcile = %+v, %v; want %s", result, err, id)
	}
}
