package whatsapp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/connectors/whatsapp"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func open(t *testing.T, connector channel.Connector, options string) (channel.Adapter, channel.Files) {
	t.Helper()
	account := channeltest.Account(t, "{"+options+"}")
	adapter, err := connector.Open(account)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = adapter.(io.Closer).Close() })
	return adapter, account.Files
}

func start(t *testing.T) (*graph, channel.Adapter) {
	t.Helper()
	g := startGraph(t)
	adapter, _ := open(t, whatsapp.Connector(), g.options())
	return g, adapter
}

func ingest(t *testing.T, adapter channel.Adapter, body []byte) schemas.Event {
	t.Helper()
	events, err := adapter.(channel.Ingester).Ingest(t.Context(), channel.Raw{Data: body})
	servertest.CheckEvents(t, events, err)
	if err != nil || len(events) != 1 {
		t.Fatalf("got %d events, %v", len(events), err)
	}
	return events[0]
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func outcome(result channel.Result, err error) string {
	answer := channel.Answer(result, err)
	return strings.Join(strings.Fields(fmt.Sprint(answer.Status, " ", answer.Code, " ", answer.Scope)), " ")
}

func TestConformance(t *testing.T) {
	g := startGraph(t)
	adapter, files := open(t, whatsapp.Connector(), g.options())
	ingest(t, adapter, fromAda("wamid.first", says("hello")))
	channeltest.Run(t, channeltest.Config{
		Adapter: adapter, To: ada, RejectedTo: unreachable, Visible: g.visible, Files: files,
		Media:          schemas.Media{URL: "https://files.example/cat.png"},
		Template:       &schemas.Template{Name: "shipped", Language: "en", Components: []byte(`[{"type":"body","parameters":[{"type":"text","text":"17"}]}]`)},
		LoseNextAnswer: func() { g.locked(func() { g.loseNext = true }) },
		Typing: func(string) (typing bool) {
			g.locked(func() { typing = len(g.typingOn) == 1 && g.typingOn[0] == "wamid.first" })
			return typing
		},
		Click: func(_ context.Context, messageID string, button schemas.PartButton) (schemas.Event, error) {
			return ingest(t, adapter, fromAda("wamid.click", clicks(messageID, button))), nil
		},
		PostFile: func(_ context.Context, f channeltest.File) (schemas.Event, error) {
			var id string
			g.locked(func() { id = g.keep(f) })
			fields := fmt.Sprintf(`"type":"document","document":{"id":%q,"filename":%q,"mime_type":"text/plain","sha256":"x"}`, id, f.Name)
			return ingest(t, adapter, fromAda("wamid.first", fields)), nil
		},
	})
}

func TestEachTypeOfMessage(t *testing.T) {
	_, adapter := start(t)
	const file = `"id":"9","sha256":"x","mime_type":`
	for fields, shown := range map[string]string{
		says("hi"): "message hi",
		`"type":"image","image":{` + file + `"image/jpeg","caption":"look"}`:                                                                                     "message look image 9",
		`"type":"video","video":{` + file + `"video/mp4"}`:                                                                                                       "message video 9",
		`"type":"audio","audio":{` + file + `"audio/ogg; codecs=opus","voice":true}`:                                                                             "message audio 9",
		`"type":"document","document":{` + file + `"application/pdf","filename":"a.pdf"}`:                                                                        "message document a.pdf 9",
		`"type":"sticker","sticker":{` + file + `"image/webp","animated":false}`:                                                                                 "message sticker 9",
		`"type":"location","location":{"latitude":52.5,"longitude":13.4,"name":"Shop","address":"1 Main St"}`:                                                    "message [location: 52.5, 13.4; Shop; 1 Main St]",
		`"type":"contacts","contacts":[{"name":{"formatted_name":"Bo"},"phones":[{"phone":"+1 555"}]}]`:                                                          "message [contact: Bo; +1 555]",
		`"type":"button","context":{"from":"1","id":"wamid.t"},"button":{"text":"Stop","payload":"p"}`:                                                           "message Stop quotes wamid.t",
		`"type":"reaction","reaction":{"message_id":"wamid.o","emoji":"👍"}`:                                                                                      "reaction 👍 wamid.o false",
		`"type":"unsupported","unsupported":{"type":"poll"},"errors":[]`:                                                                                         "message [a message that WhatsApp does not pass on: poll]",
		`"type":"order","order":{"catalog_id":"c","text":"soon","product_items":[{"product_retailer_id":"tea","quantity":2,"item_price":3.5,"currency":"EUR"}]}`: "message [order: 2 × tea at 3.5 EUR] soon",
		`"type":"interactive","context":{"from":"1","id":"q"},"interactive":{"type":"list_reply","list_reply":{"id":"tok","title":"A","description":""}}`:        "interaction tok",
	} {
		want(t, fields, describe(ingest(t, adapter, fromAda("wamid.1", fields))), shown)
	}
	// Meta's specification lacks these.
	for fields, shown := range map[string]string{
		says("fyi") + `,"context":{"forwarded":true}`:                                                       "message [forwarded] fyi",
		says("price?") + `,"referral":{"headline":"Tea","body":"Half price"}`:                               "message [from an ad: Tea; Half price] price?",
		`"type":"reaction","reaction":{"message_id":"wamid.o"}`:                                             "reaction wamid.o true",
		`"type":"interactive","interactive":{"type":"nfm_reply","nfm_reply":{"response_json":"{\"n\":2}"}}`: `message [answer to a form: {"n":2}]`,
		`"type":"edit","edit":{"original_message_id":"wamid.0","message":{` + says("fixed") + `}}`:          "message fixed edits wamid.0",
		`"type":"revoke","revoke":{"original_message_id":"wamid.0"}`:                                        "lifecycle deletes wamid.0",
		`"type":"system","system":{"type":"user_changed_number","body":"changed"}`:                          "lifecycle",
		`"type":"request_welcome"`: "lifecycle",
		`"type":"hologram"`:        "message [a message that can't be shown: hologram]",
	} {
		want(t, fields, describe(ingest(t, adapter, hook(numberID, `"messages":[`+messageAt("wamid.1", time.Now(), fields)+`]`))), shown)
	}
}

func TestAChangedReactionTakesTheOldOneOff(t *testing.T) {
	_, adapter := start(t)
	began := time.Now()
	for _, step := range []struct {
		second           int
		to, emoji, shown string
	}{
		{1, "a", "👍", "reaction 👍 a false"},
		{2, "b", "🎉", "reaction 🎉 b false"},
		{3, "a", "😢", "reaction 👍 a true, reaction 😢 a false"},
		{3, "a", "😢", "reaction 👍 a true, reaction 😢 a false"}, // Meta repeats a webhook,
		{1, "a", "👍", "reaction 👍 a false"},                    // or an earlier one.
		{4, "a", "🙏", "reaction 😢 a true, reaction 🙏 a false"},
		{4, "a", "😢", "reaction 😢 a false"}, // It may be the older of the two.
		{5, "a", "", "reaction a true"},
		{6, "a", "👍", "reaction 👍 a false"},
	} {
		fields := fmt.Sprintf(`"type":"reaction","reaction":{"message_id":%q,"emoji":%q}`, step.to, step.emoji)
		message := messageAt(fmt.Sprintf("wamid.%d.%x", step.second, step.emoji), began.Add(time.Duration(step.second)*time.Second), fields)
		events, err := adapter.(channel.Ingester).Ingest(t.Context(), channel.Raw{Data: hook(numberID, `"messages":[`+message+`]`)})
		servertest.CheckEvents(t, events, err)
		var shown []string
		for _, event := range events {
			shown = append(shown, describe(event))
		}
		want(t, message, strings.Join(shown, ", "), step.shown)
	}
}

func describe(e schemas.Event) string {
	words := []string{string(e.Kind), e.Text}
	for _, item := range e.Media {
		words = append(words, item.Kind, item.Name, item.Handle)
	}
	switch {
	case e.Reaction != nil:
		words = append(words, e.Reaction.Emoji, e.Reaction.MessageID, fmt.Sprint(e.Reaction.Removed))
	case e.Interaction != nil:
		words = append(words, e.Interaction.Token)
	case e.Deleted != nil:
		words = append(words, "deletes", e.Deleted.MessageID)
	case e.Edited:
		words = append(words, "edits", e.ID)
	case e.Supplemental != nil:
		words = append(words, "quotes", e.Supplemental.Quote.ID)
	case e.Status != nil:
		words = append(words, string(e.Status.State), e.Status.Key, e.Status.Code)
	case e.Admission != nil:
		words = append(words, e.Admission.Reason)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestEachStatus(t *testing.T) {
	_, adapter := start(t)
	m := sent{Message: channeltest.Message{ID: "wamid.o"}, key: "k:0"}
	for _, state := range []string{"sent", "delivered", "read"} {
		want(t, state, describe(ingest(t, adapter, statusOf(m, state, 0))), "lifecycle "+state+" k:0")
	}
	failed := ingest(t, adapter, statusOf(m, "failed", 131047))
	want(t, "failed", describe(failed), "lifecycle failed k:0 131047")
	want(t, "its cause names the window", strings.Contains(failed.Status.Error, "24-hour window"), true)
	for state, shown := range map[string]string{"played": "lifecycle read", "deleted": "lifecycle"} {
		event := ingest(t, adapter, hook(numberID, `"statuses":[{"id":"wamid.o","status":"`+state+`","recipient_user_id":"`+ada+`"}]`))
		want(t, state, describe(event)+" "+event.Conversation.ID, shown+" "+ada)
	}
}

func TestPeopleAreKnownByTheirUserID(t *testing.T) {
	g, adapter := start(t)
	for fields, id := range map[string]string{
		`"from":"` + adaPhone + `","from_user_id":"` + ada + `"`: ada,
		`"from_user_id":"DE.77"`:                                 "DE.77",
		`"from":15551230000`:                                     "15551230000",
		`"from_user_id":"DE.77","group_id":"Y2Fw"`:               "group:Y2Fw",
	} {
		event := ingest(t, adapter, hook(numberID, `"messages":[{"id":"wamid.1",`+fields+`,`+says("hi")+`}]`))
		want(t, "conversation", event.Conversation.ID, id)
		want(t, "reply to "+id, outcome(adapter.Send(t.Context(), schemas.Part{To: id, Text: "hello"})), "sent")
		want(t, "messages to "+id, len(g.shown(strings.TrimPrefix(id, "group:"))), 1)
	}
	event := ingest(t, adapter, fromAda("wamid.2", says("hi")))
	want(t, "sender", event.Sender.Name+" "+string(event.ChannelContext), `Ada {"phone_number":"`+adaPhone+`"}`)
}

func TestErrorsAreClassedByCode(t *testing.T) {
	g, adapter := start(t)
	for class, codes := range map[string][]int{
		"not_dispatched rate_limited": {130429, 131056},
		"not_dispatched %d account":   {4, 80007, 131057, 0, 190, 3, 10, 200, 299, 131005, 368, 131031, 131048, 131042},
		"rejected window_closed":      {131047},
		"rejected %d":                 {131026, 131030, 131049, 131050, 100, 131008, 131009, 131051, 131053, 132000, 132016},
		"unknown %d":                  {1, 131000, 131016, 135000},
	} {
		for _, code := range codes {
			for _, status := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
				g.locked(func() { g.refusal = func(w http.ResponseWriter, _ *http.Request) { refuse(w, status, code) } })
				result, err := adapter.Send(t.Context(), schemas.Part{To: ada, Text: "hi"})
				want(t, fmt.Sprint(code, " with ", status), outcome(result, err), strings.Replace(class, "%d", fmt.Sprint(code), 1))
				want(t, "the error holds the token", strings.Contains(err.Error(), token), false)
			}
		}
	}
	for class, refusal := range map[string]http.HandlerFunc{
		"unknown http_502":          func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) },
		"unknown unreadable_answer": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") },
		"unknown 999":               func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusInternalServerError, 999) },
	} {
		g.locked(func() { g.refusal = refusal })
		want(t, "outcome", outcome(adapter.Send(t.Context(), schemas.Part{To: ada, Text: "hi"})), class)
	}
	want(t, "the check fails too", adapter.(channel.Checker).Check(t.Context()) != nil, true)
}

func TestOutsideTheWindowOnlyATemplateIsSent(t *testing.T) {
	g, adapter := start(t)
	writes := func(age time.Duration) {
		ingest(t, adapter, hook(numberID, `"messages":[`+messageAt("wamid.1", time.Now().Add(-age), says("hi"))+`]`))
	}
	plain := schemas.Part{To: ada, Text: "hello"}
	writes(25 * time.Hour)
	want(t, "a text", outcome(adapter.Send(t.Context(), plain)), "rejected window_closed")
	want(t, "a template", outcome(adapter.Send(t.Context(), schemas.Part{To: ada, Template: &schemas.Template{Name: "hello", Language: "en"}})), "sent")
	writes(time.Hour)
	writes(30 * time.Hour) // a late webhook
	want(t, "a text after a new message", outcome(adapter.Send(t.Context(), plain)), "sent")
	want(t, "messages", len(g.shown(ada)), 2)
}

func TestLabelsThatShortenAlikeAreNumbered(t *testing.T) {
	g, adapter := start(t)
	const long = "Refund the whole order to "
	part := schemas.Part{To: ada, Text: "Where to?", Buttons: []schemas.PartButton{{Token: "a", Label: long + "my card"}, {Token: "b", Label: long + "my bank"}}}
	want(t, "outcome", outcome(adapter.Send(t.Context(), part)), "sent")
	want(t, "buttons", fmt.Sprint(g.shown(ada)[0].Buttons), "[{a 1. Refund the whole… } {b 2. Refund the whole… }]")
}

func TestMarkup(t *testing.T) {
	_, adapter := start(t)
	parts := markup.Parts(adapter.(channel.Profiler).Profile().Markup, "# Hi\n\n**a** *b* ~~c~~ `d` [e](https://e.example)", 0)
	want(t, "text", strings.Join(parts, "|"), "*Hi*\n\n*a* _b_ ~c~ `d` e (https://e.example)")
}

func TestEachFileGoesAsWhatWhatsAppCanShow(t *testing.T) {
	g := startGraph(t)
	adapter, files := open(t, whatsapp.Connector(), g.options())
	for i, tc := range []struct {
		contentType string
		size        int
		kind        string
	}{
		{"image/png", 10, "image"}, {"image/png", 5_000_001, "document"}, {"image/gif", 10, "document"},
		{"audio/ogg", 10, "audio"}, {"video/mp4", 10, "video"}, {"text/csv", 10, "document"},
	} {
		item, err := files.Put(t.Context(), schemas.Media{Name: "f", ContentType: tc.contentType}, strings.NewReader(strings.Repeat("x", tc.size)))
		want(t, "stored", err, nil)
		part := schemas.Part{To: ada, Media: []schemas.Media{item}}
		if adapter.(channel.Captioner).MaxCaption(item) > 0 {
			part.Text = "caption"
		}
		want(t, tc.contentType, outcome(adapter.Send(t.Context(), part)), "sent")
		want(t, tc.contentType, g.shown(ada)[i].kind, tc.kind)
	}
}

func TestFilesAreFetchedOnlyFromMeta(t *testing.T) {
	g, adapter := start(t)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was called") }))
	defer elsewhere.Close()
	var id string
	g.locked(func() { id, g.filesAt = g.keep(channeltest.File{}), elsewhere.URL })
	for handle, class := range map[string]string{id: "rejected refused", "404": "rejected gone", "../me": "rejected gone"} {
		_, err := adapter.(channel.Fetcher).Fetch(t.Context(), schemas.Media{Handle: handle})
		want(t, handle, outcome(channel.Result{}, err), class)
	}
}

// port keeps what an account accepts.
type port struct {
	channel.Port
	raws    []channel.Raw
	failure error
}

func (p *port) Accept(_ context.Context, raws ...channel.Raw) error {
	if p.failure == nil {
		p.raws = append(p.raws, raws...)
	}
	return p.failure
}

func mount(t *testing.T, adapter channel.Adapter) (*port, func(*http.Request) *httptest.ResponseRecorder) {
	p := new(port)
	handler := adapter.(channel.Mounter).Mount(t.Context(), p).Handler
	return p, func(r *http.Request) *httptest.ResponseRecorder {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, r)
		return recorder
	}
}

func TestVerification(t *testing.T) {
	_, adapter := start(t)
	_, serve := mount(t, adapter)
	get := func(query string) *httptest.ResponseRecorder {
		return serve(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?hub.challenge=<b>7&"+query, nil))
	}
	right := get("hub.mode=subscribe&hub.verify_token=word")
	want(t, "answer", right.Body.String()+" "+right.Header().Get("Content-Type"), "<b>7 text/plain; charset=utf-8")
	want(t, "a wrong token", get("hub.mode=subscribe&hub.verify_token=other").Code, http.StatusForbidden)
	want(t, "no token", get("hub.mode=subscribe").Code, http.StatusForbidden)
}

func TestAWebhookIsAnsweredOnlyOnceItIsSignedAndStored(t *testing.T) {
	_, adapter := start(t)
	p, serve := mount(t, adapter)
	body := fromAda("wamid.1", says("hi"))
	want(t, "another secret", serve(signedPost(t.Context(), "/", "other", body)).Code, http.StatusUnauthorized)
	unsigned := signedPost(t.Context(), "/", appSecret, body)
	unsigned.Header = nil
	want(t, "no signature", serve(unsigned).Code, http.StatusUnauthorized)
	p.failure = errors.New("the disk is full")
	want(t, "not stored", serve(signedPost(t.Context(), "/", appSecret, body)).Code, http.StatusServiceUnavailable)
	p.failure = nil
	want(t, "stored", serve(signedPost(t.Context(), "/", appSecret, body)).Code, http.StatusOK)
	want(t, "junk is kept for the quarantine", serve(signedPost(t.Context(), "/", appSecret, []byte("junk"))).Code, http.StatusOK)
	want(t, "events", len(p.raws), 2)
}

func TestABatchIsSplitAndEachNumberGetsItsOwn(t *testing.T) {
	g, connector := startGraph(t), whatsapp.Connector()
	adapter, _ := open(t, connector, g.options())
	sibling, _ := open(t, connector, strings.Replace(g.options(), numberID, "2066", 1))
	stranger, _ := open(t, connector, strings.NewReplacer(numberID, "3077", appSecret, "another-app").Replace(g.options()))
	own, serve := mount(t, adapter)
	siblings, _ := mount(t, sibling)
	strangers, _ := mount(t, stranger)

	var contacts, messages []string
	for i := range 1000 {
		contacts = append(contacts, fmt.Sprintf(`{"user_id":"US.%d","profile":{"name":"Person %d"}}`, i, i))
		messages = append(messages, fmt.Sprintf(`{"id":"wamid.%d","from_user_id":"US.%d",%s}`, i, i, says(strings.Repeat("x", 2500))))
	}
	batch := hook(numberID, `"contacts":[`+strings.Join(contacts, ",")+`],"messages":[`+strings.Join(messages, ",")+`,{"id":[]}]`)
	for _, body := range [][]byte{batch, hook("2066", `"messages":[`+messages[0]+`]`), hook("3077", `"messages":[`+messages[0]+`]`)} {
		want(t, "status", serve(signedPost(t.Context(), "/", appSecret, body)).Code, http.StatusOK)
	}
	want(t, "events", fmt.Sprint(len(own.raws), len(siblings.raws), len(strangers.raws)), "1002 1 0")
	want(t, "an event is small", len(own.raws[999].Data) < 3000, true)
	want(t, "its sender", ingest(t, adapter, own.raws[999].Data).Sender.Name, "Person 999")
	want(t, "a number that is not ours", describe(ingest(t, adapter, own.raws[1001].Data)), "lifecycle other_number")
}

func TestMissingOptionsAreNamed(t *testing.T) {
	const all = "phone_number_id: 1, token: t, app_secret: s, verify_token: v"
	for _, key := range []string{"phone_number_id", "token", "app_secret", "verify_token"} {
		_, err := whatsapp.Connector().Open(channeltest.Account(t, "{"+strings.Replace(all, key+": ", key+": ' ', media_dir: ", 1)+"}"))
		want(t, fmt.Sprint(err), err != nil && strings.HasPrefix(err.Error(), key+":"), true)
	}
}
