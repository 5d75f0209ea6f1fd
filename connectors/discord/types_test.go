package discord_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

// This file states a result for each type of message and for all that one can show.
// .ci/real checks that Discord's published types have no other type of message.

func ingestOne(t *testing.T, fields string) schemas.Event {
	t.Helper()
	events, err := ingest(t, message(fields))
	if err != nil || len(events) != 1 || events[0].ID != "1234567890123456789" {
		t.Fatalf("%s gave %+v, %v, want one event with the message's id", fields, events, err)
	}
	return events[0]
}

func TestEveryTypeOfMessageHasAResult(t *testing.T) {
	written := []int{0, 19, 20, 23}
	notices := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 18, 21, 22, 24, 25, 26, 27, 28, 29, 30, 31, 32, 36, 37, 38, 39, 44, 46, 999}
	for _, kind := range slices.Concat(written, notices) {
		e := ingestOne(t, fmt.Sprintf(`"type":%d,`, kind))
		if isNotice := slices.Contains(notices, kind); (e.Kind == schemas.KindLifecycle) != isNotice || (e.Text == "") != isNotice {
			t.Errorf("the type %d is a %q with the text %q", kind, e.Kind, e.Text)
		}
	}
	wirelog.Every("discord.MessageType", slices.Concat(written, notices))
	if e := ingestOne(t, `"author":{"system":true},`); e.Kind != schemas.KindLifecycle {
		t.Errorf("a notice from Discord itself is a %q", e.Kind)
	}
}

func TestAllThatAMessageShowsReachesTheAgent(t *testing.T) {
	for fields, want := range map[string]string{
		`"poll":{"question":{"text":"Tea?"},"answers":[{"poll_media":{"text":"yes"}}]}`:                     "[poll] Tea?\n- yes",
		`"embeds":[{"title":"Disk","fields":[{"name":"Free","value":"3%"}],"footer":{"text":"db1"}}]`:       "[embed] Disk\nFree: 3%\ndb1",
		`"content":"https://t.example","embeds":[{"url":"https://t.example/","title":"A preview"}]`:         "https://t.example",
		`"components":[{"type":17,"components":[{"type":10,"content":"Done"},{"type":14},{"type":12}]}]`:    "Done\n[gallery]",
		`"components":[{"type":9,"components":[{"type":10,"content":"Go"}],"accessory":{"type":11}}]`:       "Go\n[image]",
		`"components":[{"type":1,"components":[{"type":2,"label":"Yes"},{"type":3,"custom_id":"choice"}]}]`: "[button] Yes\n[menu]",
		`"activity":{"type":1}`:                                                                       "[invitation to an activity]",
		`"shared_client_theme":{"gradient_angle":0}`:                                                  "[theme]",
		`"sticker_items":[{"id":"5","name":"Wave","format_type":1}]`:                                  "<sticker Wave.png>",
		`"attachments":[{"url":"https://t.example/a","filename":"a.ogg","content_type":"audio/ogg"}]`: "<audio a.ogg>",
	} {
		wirelog.JSON("discord.APIMessage", []byte("{"+fields+"}"))
		check := func(how, text string, media []schemas.Media) {
			for _, m := range media {
				text += "<" + m.Kind + " " + m.Name + ">"
			}
			if text != want {
				t.Errorf("%s, %s shows %q, want %q", how, fields, text, want)
			}
		}
		e := ingestOne(t, `"content":"",`+fields+",")
		check("by itself", e.Text, e.Media)
		quote := ingestOne(t, `"referenced_message":{`+fields+"},").Supplemental.Quote
		check("quoted", quote.Text, quote.Media)
		e = ingestOne(t, `"message_snapshots":[{"message":{`+fields+"}}],")
		check("forwarded", e.Supplemental.Forwarded.Text, e.Media)
	}
}

func TestABulkDeletionNamesEachMessage(t *testing.T) {
	events, err := ingest(t, dispatch("MESSAGE_DELETE_BULK", `{"ids":["7","8"],"channel_id":"31","guild_id":"21"}`))
	if err != nil || len(events) != 2 || events[0].Deleted.MessageID != "7" || events[1].Deleted.MessageID != "8" {
		t.Errorf("got %+v, %v", events, err)
	}
}
