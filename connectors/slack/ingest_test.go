package slack_test

import (
	"testing"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/internal/testkit/farside"
)

// callback is an Events API body with a message of Ada's, and event what it maps to.
func callback(fields string) string {
	return `{"type":"event_callback","team_id":"T1","authorizations":[{"user_id":"UBOT","is_bot":true}],
		"event":{"type":"message","channel":"C1","user":"UADA","ts":"1700000000.000200",` + fields + `}}`
}

func event(fields string) string {
	return `{"id":"1700000000.000200","kind":"message","timestamp":"2023-11-14T22:13:20.0002Z","sender":{"id":"UADA"},
		"conversation":{"kind":"channel","id":"C1","space_id":"T1"},` + fields + `}`
}

const (
	mentioned = `"mentions":{"mentioned":true,"any":true}`
	edited    = `"user":"UADA","ts":"1700000000.000200","text":"new","edited":{"ts":"1700000060.000000"}`
)

var editEvent = event(`"text":"new","timestamp":"2023-11-14T22:14:20Z","revision":"` + web.Revision("1700000060.000000", "new") + `"`)

var mappings = []farside.Mapping{
	{Name: "direct", Payload: "\uFEFF" + callback(`"channel_type":"im","text":"hi"`), Event: event(`"text":"hi","conversation":{"kind":"direct"}`)},
	{Name: "group DM", Payload: callback(`"channel_type":"mpim","text":"hi"`), Event: event(`"text":"hi","conversation":{"kind":"group"}`)},
	{Name: "in an envelope", Payload: `{"type":"events_api","payload":` + callback(`"text":"hi"`) + `}`, Event: event(`"text":"hi"`)},
	{Name: "mention as message", Payload: callback(`"channel_type":"group","text":"<@UBOT> hi"`), Event: event(`"text":"@UBOT hi",` + mentioned)},
	{Name: "mention as app_mention", Payload: callback(`"type":"app_mention","text":"<@UBOT> hi"`), Event: event(`"text":"@UBOT hi",` + mentioned)},
	{Name: "someone else", Payload: callback(`"text":"<@UBOT2> <!here> &lt;@UBOT&gt;"`), Event: event(`"text":"@UBOT2 @here <@UBOT>","mentions":{"any":true}`)},
	{
		Name:    "links",
		Payload: callback(`"text":"<https://t.example?a&amp;b|this> <http://t.example|t.example> <mailto:a@t.example|a@t.example> <#C2|ops> &amp;lt;"`),
		Event:   event(`"text":"this (https://t.example?a&b) t.example a@t.example #ops &lt;"`),
	},
	{Name: "command after a mention", Payload: callback(`"text":"<@UBOT|weir> /reset"`), Event: event(`"text":"@UBOT /reset","text_for_commands":"/reset",` + mentioned)},
	{Name: "the bot's thread", Payload: callback(`"text":"hi","thread_ts":"1.5","parent_user_id":"UBOT"`), Event: event(`"text":"hi","conversation":{"thread_id":"1.5"},"mentions":{"implicit":true}`)},
	{Name: "a thread's first message", Payload: callback(`"text":"hi","thread_ts":"1700000000.000200"`), Event: event(`"text":"hi"`)},
	{Name: "our own", Payload: callback(`"text":"hi","user":"UBOT","bot_id":"B1"`), Event: event(`"text":"hi","sender":{"id":"UBOT","is_bot":true,"is_self":true}`)},
	{Name: "another bot", Payload: callback(`"text":"hi","subtype":"bot_message","user":"","bot_id":"B2"`), Event: event(`"text":"hi","sender":{"id":"B2","is_bot":true}`)},
	{
		Name:    "file",
		Payload: callback(`"subtype":"file_share","files":[{"mimetype":"image/png","url_private":"https://t.example/a.png?t=xoxe-1"}]`),
		Event:   event(`"media":[{"kind":"image","content_type":"image/png","url":"https://t.example/a.png","message_id":"1700000000.000200"}]`),
	},
	{Name: "shared message", Payload: callback(`"attachments":[{"is_share":true,"author_id":"UBO","text":"a &amp; b"}]`), Event: event(`"supplemental":{"forwarded":{"text":"a & b","sender":{"id":"UBO"}}}`)},
	{Name: "edit", Payload: callback(`"subtype":"message_changed","ts":"1700000060.1","message":{` + edited + `},"previous_message":{"text":"old"}`), Event: editEvent},
	{Name: "edit as history shows it", Payload: callback(edited), Event: editEvent},
	{Name: "a link preview on an edited message", Payload: callback(`"subtype":"message_changed","message":{` + edited + `},"previous_message":{"text":"new"}`)},
	{Name: "a link preview", Payload: callback(`"subtype":"message_changed","message":{"text":"hi"}`)},
	{Name: "a join", Payload: callback(`"subtype":"channel_join","text":"<@UADA> has joined"`)},
	{Name: "another event", Payload: `{"type":"event_callback","event":{"type":"channel_created","channel":{"id":"C2"}}}`},
	{
		Name:    "slash command",
		Payload: `{"command":"/ask","text":"why","trigger_id":"1.2.x","team_id":"T1","channel_id":"D1","user_id":"UADA","user_name":"ada"}`,
		Event:   `{"id":"1.2.x","kind":"command","text":"/ask why","sender":{"id":"UADA","username":"ada"},"conversation":{"kind":"direct","id":"D1","space_id":"T1"},"mentions":{"mentioned":true}}`,
	},
	{Name: "no payload of Slack", Payload: `{"id":"m1","text":"hi"}`, Error: "type is missing"},
	{Name: "ts as a number", Payload: callback(`"ts":1700000000.0002`), Error: ".ts"},
}

func TestIngest(t *testing.T) { farside.Map(t, farside.Format(t, slack.Connector(), ""), mappings) }

func TestIngestOptions(t *testing.T) {
	farside.Map(t, farside.Format(t, slack.Connector(), "{reply_in_thread: true, bot_user_id: UWEIR}"), []farside.Mapping{
		{Name: "channel", Payload: callback(`"text":"<@UWEIR>"`), Event: event(`"text":"@UWEIR","conversation":{"thread_id":"1700000000.000200"},` + mentioned)},
		{Name: "direct", Payload: callback(`"channel_type":"im","text":"hi"`), Event: event(`"text":"hi","conversation":{"kind":"direct"}`)},
	})
}

func FuzzIngest(f *testing.F) { farside.Fuzz(f, farside.Format(f, slack.Connector(), ""), mappings) }
