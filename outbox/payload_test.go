package outbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

const everyCapability = "capabilities: [reply_to, thread, media, silent, edit, delete, buttons, react, mention, template]"

// deliver hands the outbox an agent's payload, and returns its id.
func (w *world) deliver(to string, payload schemas.Payload) string {
	w.T.Helper()
	reply := w.reply(to, "")
	reply.Payload = payload
	w.write(reply)
	return reply.DeliveryID
}

// fill sets every field under v. Each string is a mark that holds its path.
func fill(v reflect.Value, path string) {
	switch {
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte(`"mark` + path + `"`))
	case v.Kind() == reflect.String:
		v.SetString("mark" + strings.ToLower(path))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(7)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), path+v.Type().Field(i).Name)
		}
	default:
		panic("fill can't set " + path + "; teach it the kind " + v.Kind().String())
	}
}

// fullPayload has every field set, so that a new field is tested without a change here.
func fullPayload() (p schemas.Payload) {
	fill(reflect.ValueOf(&p).Elem(), "")
	p.Ask.ExpiresIn = "1h"
	p.Media[0].Error, p.Media[0].DownloadURL, p.Media[0].Handle = "", "", ""
	return p
}

func asJSON[T any](t testing.TB, v T) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestNoFieldOfAPayloadIsLost(t *testing.T) {
	want := fullPayload()
	ways := map[string]func(*world) string{
		"reply": func(w *world) string { return w.deliver("c1", want) },
		"request": func(w *world) string {
			return idsOf(w.send(asJSON(t, schemas.SendRequest{To: "c1", ReplyToID: "m1", Payloads: []schemas.Payload{want}})))[0]
		},
		"short request": func(w *world) string {
			return idsOf(w.send(asJSON(t, schemas.SendRequest{To: "c1", ReplyToID: "m1", Text: want.Text, Payload: want})))[0]
		},
	}
	for name, hand := range ways {
		w := startWith(t, account(everyCapability, "message_sending"))
		var hooked schemas.Payload
		w.hook = func(_ context.Context, _ schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error) {
			hooked = r.Payload
			hooked.Media[0].DownloadURL = ""
			return schemas.HookAnswer{Action: schemas.HookAllow}, nil
		}
		w.do(ops.OutboxPause, request{})
		id := hand(w)
		w.Restart()
		w.do(ops.OutboxResume, request{})
		row := w.is(id, "sent")
		row.Payload.Text = row.Text
		w.want(name+" in its row", asJSON(t, row.Payload), asJSON(t, want))
		w.want(name+" at the hook", asJSON(t, hooked), asJSON(t, want))
	}
}

func TestEachFieldOfAPayloadReachesTheConnector(t *testing.T) {
	sendWith := func(p schemas.Payload) string {
		w := start(t, everyCapability)
		w.is(w.deliver("c1", p), "sent")
		parts := column(w.calls, func(c call) schemas.Part {
			return schemas.Part{
				Text: c.Text, Media: c.Media, Silent: c.Silent, Buttons: c.Buttons, Mentions: c.Mentions, Emoji: c.Emoji, Template: c.Template,
			}
		})
		return asJSON(t, parts) + asJSON(t, w.fed())
	}
	base := schemas.Payload{Text: "plain", Buttons: []schemas.Button{{Label: "plain"}}}
	for field := range reflect.TypeFor[schemas.Payload]().Fields() {
		with := base
		reflect.ValueOf(&with).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(fullPayload()).FieldByIndex(field.Index))
		if sendWith(with) == sendWith(base) {
			t.Errorf("Payload.%s changes nothing that the connector is given: pass it on in partMessage", field.Name)
		}
	}
}

func TestEraseMissesNoFieldOfAPayload(t *testing.T) {
	for name, before := range map[string]func(*world){
		"sent":    func(*world) {},
		"waiting": func(w *world) { w.do(ops.OutboxPause, request{}) },
		"refused": func(w *world) { w.script = fail(errGone) },
		"unknown": func(w *world) { w.when(op("send"), always, fail(errLost)) },
	} {
		w := start(t, everyCapability+", markup: slack")
		before(w)
		linked := fullPayload()
		linked.Template, linked.Media[0].URL = nil, "https://files.example/mark"
		w.deliver("c1", fullPayload())
		id := w.deliver("c1", linked)
		w.update("c1", record.SessionUpdate{Ending: &record.QuestionEnding{DeliveryID: id, ChoiceID: "mark", Label: "mark"}})
		w.fed()
		w.do(ops.Erase, request{Filter: filter{Channel: "demo", Account: "main", Sender: "user-c1"}})
		for key, value := range w.State(record.Outbox) {
			if strings.Contains(value, "mark") {
				t.Errorf("%s: %q still holds %s", name, key, value)
			}
		}
	}
}

func TestARowOfTheFirstFormatIsSent(t *testing.T) {
	w := start(t, "capabilities: [media, silent]")
	w.do(ops.OutboxPause, request{})
	id := w.say("c1", "placeholder")
	w.plant(map[string]string{"d" + id: `{"c":"demo","a":"main","p":{"to":"c1"},"n":1,"t":"hi","md":[{"url":"u1"}],"si":true,"g":true}`})
	w.do(ops.OutboxResume, request{})
	w.shows("c1", "<u1>", "hi")
	w.want("silent", w.calls[1].Silent, true)
}

func (w *world) store(account, name string, size int) schemas.Media {
	w.T.Helper()
	file, err := w.files.For("demo", account).Put(w.T.Context(), schemas.Media{Name: name}, strings.NewReader(strings.Repeat("x", size)))
	w.want("storing "+name, err, nil)
	return file
}

func leftOut(d schemas.Delivery) []string {
	return column(d.LeftOut, func(o schemas.Omission) string { return words(string(o.What), o.Name, o.Code) })
}

func carriesFile(c call) bool { return len(c.Media) > 0 }

func TestAFileThatCannotBeSentDoesNotCostTheText(t *testing.T) {
	link, local := schemas.Media{Name: "a.csv", URL: "https://files.example/a_b_c.csv"}, schemas.Media{Name: "b.pdf", ID: "f1"}
	for name, tc := range map[string]struct {
		delivery string
		caption  int
		failure  error
		media    []schemas.Media
		shows    []string
		left     string
	}{
		"no capability": {"markup: irc", 0, nil, []schemas.Media{local, link}, []string{link.URL, "text"}, "[media b.pdf unsupported media a.csv unsupported]"},
		"refused link":  {"capabilities: [media]", 0, errGone, []schemas.Media{link}, []string{link.URL, "text"}, "[media a.csv gone]"},
		"with caption":  {"capabilities: [media]", 100, errGone, []schemas.Media{local, link}, []string{link.URL + "\ntext"}, "[media b.pdf gone media a.csv gone]"},
		"expired file":  {"capabilities: [media]", 100, channel.ErrNoFile, []schemas.Media{local}, []string{"text"}, "[media b.pdf gone]"},
		"never stored":  {"capabilities: [media]", 100, nil, []schemas.Media{{Name: "c.zip", Error: "too_large"}}, []string{"text"}, "[media c.zip too_large]"},
	} {
		w := start(t, tc.delivery)
		w.caption = tc.caption
		w.when(carriesFile, always, fail(tc.failure))
		row := w.is(w.deliver("c1", schemas.Payload{Text: "text", Media: tc.media}), "sent")
		w.shows("c1", tc.shows...)
		w.want(name, leftOut(row), tc.left)
		w.want("seen", row.Seen, schemas.SeenPart)
	}
}

func TestAFailedDeliveryKeepsItsFileForAReplay(t *testing.T) {
	w := start(t, "capabilities: [media]")
	w.caption = 100
	file := w.store("main", "a.pdf", 10)
	w.script = fail(errGone)
	alone := w.deliver("c1", schemas.Payload{Media: []schemas.Media{file}})
	w.is(alone, "failed rejected gone")
	w.is(w.deliver("c2", schemas.Payload{Text: "text", Media: []schemas.Media{file}}), "failed rejected gone")
	w.skip(72 * time.Hour)
	w.want("needed", len(w.NeededFiles()) > 0 && w.NeededFiles()[0] == file.ID, true)

	w.script, w.calls = nil, nil
	w.do(ops.OutboxReplay, request{})
	w.want("left out", leftOut(w.is(alone, "sent")), "[]")
	w.want("captions", column(w.calls, func(c call) string { return c.Text + "|" + c.Media[0].DownloadURL }), []string{"|http://files.invalid/" + file.ID, "text|http://files.invalid/" + file.ID})
	w.want("needed", w.NeededFiles(), "[]")
}

func TestAnUploadIsRepeatedAndIsNoAttempt(t *testing.T) {
	w := startWith(t, strings.Replace(account("capabilities: [media, reconcile]", ""), "fake", "uploading", 1))
	uploads := 0
	w.when(op("upload"), always, func(context.Context, call) (channel.Result, error) {
		uploads++
		return channel.Result{Code: fmt.Sprint("handle", uploads)}, nil
	})
	w.when(op("upload"), 1, fail(errLost))
	w.when(op("upload"), 1, hang)
	w.when(op("send"), 1, w.obeyAndHang)
	id := w.deliver("c1", schemas.Payload{Text: "text", Media: []schemas.Media{w.store("main", "a.pdf", 10)}})
	w.Restart()
	w.want("attempts", len(w.is(id, "retrying unclassified").Attempts), 0)
	w.Advance(2 * time.Second)
	w.Restart()
	w.Advance(time.Minute)
	w.is(id, "sent")
	w.want("calls", column(w.calls, func(c call) string { return c.op + ":" + c.Upload }), "[upload: upload: upload: send:handle1 reconcile:handle1 send:]")
}

func TestALargeFileGetsTimeToTravel(t *testing.T) {
	w := start(t, "capabilities: [media]")
	w.script = w.slowly(2 * time.Minute)
	id := w.deliver("c1", schemas.Payload{Media: []schemas.Media{{ID: "f1", Size: 50 << 20}}})
	w.Advance(3 * time.Minute)
	w.is(id, "sent")
}

func TestAFileFollowsItsReplyToAnotherAccount(t *testing.T) {
	w := startWith(t, "channels: {demo: {main: {connector: fake}, other: {connector: fake, delivery: {capabilities: [media]}}}}")
	reply := w.reply("c1", "")
	reply.Account, reply.Payload.Media = "other", []schemas.Media{w.store("main", "a.pdf", 10)}
	w.write(reply)
	copied, err := w.files.For("demo", "other").Stat(t.Context(), w.calls[0].Media[0].ID)
	w.want("copy", fmt.Sprint(copied.Name, " ", err), "a.pdf <nil>")
}

func TestReactions(t *testing.T) {
	w := start(t, "capabilities: [react, reply_to]")
	w.when(op("react"), 1, fail(errLost))
	reply := w.reply("c1", "done")
	reply.Payload.React, reply.Plan.ReplyToID = "👍", "in-c1"
	w.write(reply)
	w.Advance(2 * time.Second)
	w.is(reply.DeliveryID, "sent")
	w.want("calls", column(w.calls, func(c call) string { return c.op + c.Emoji + c.MessageID + ">" + c.ReplyToID }), "[react👍in-c1> react👍in-c1> send>in-c1]")

	w.when(op("react"), always, fail(errGone))
	w.want("refused", leftOut(w.is(w.deliver("c2", schemas.Payload{Text: "done", React: "👍"}), "sent")), "[react gone]")
	w.is(w.deliver("c2", schemas.Payload{React: "👍"}), "failed rejected gone")
	w.reload(account("", ""))
	w.want("unsupported", leftOut(w.is(w.deliver("c3", schemas.Payload{Text: "done", React: "👍"}), "sent")), "[react unsupported]")
	w.want("no message", w.send(`{"to":"c1","react":"👍"}`).Reason, schemas.ReasonInvalid)
}

func TestEachMentionNotifiesOnce(t *testing.T) {
	w := start(t, "capabilities: [mention], max_length: 20")
	w.send(`{"to":"c1","text":"first one\nthen @42","mentions":[42,"u7"]}`)
	w.want("mentions", column(w.calls, func(c call) []string { return c.Mentions }), "[[u7] [42]]")
}

func TestATemplateTakesThePlaceOfTheText(t *testing.T) {
	const body = `{"to":"c1","text":"Your order has shipped","template":{"name":"shipped","language":"en"}}`
	w := start(t, "capabilities: [template]")
	w.send(body)
	w.reload(account("", ""))
	w.want("left out", w.send(body).PayloadOutcomes[0].LeftOut, "[{template  unsupported}]")
	w.want("parts", column(w.calls, func(c call) string { return fmt.Sprint(c.Template != nil, c.Text) }), "[true falseYour order has shipped]")
}

func TestAMalformedPayloadNamesItsFault(t *testing.T) {
	w := start(t, "")
	row := w.is(w.deliver("c1", schemas.Payload{Text: "a", Buttons: make([]schemas.Button, 11)}), "failed invalid")
	w.want("error", row.Error, "buttons has more than 10 entries")
	w.want("request", w.send(`{"to":"c1","text":"a","buttons":["Yes"],"ask":{"expires_in":"soon"}}`).Error, "ask.expires_in must be a duration such as 90m or 24h")
	w.want("causes", len(steptest.Rows[schemas.Cause](w.Rig, ops.OutboxCauses, request{})), 1)
}
