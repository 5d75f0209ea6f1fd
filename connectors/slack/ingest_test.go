package slack_test

import (
	"strings"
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
	return `{"id":"1700000000.000200","kind":"message","text_limit":4000,"timestamp":"2023-11-14T22:13:20.0002Z","sender":{"id":"UADA"},
		"conversation":{"kind":"channel","id":"C1","space_id":"T1"},` + fields + `}`
}

const (
	mentioned = `"mentions":{"mentioned":true,"any":true}`
	deleted   = `{"id":"1.5","kind":"lifecycle","conversation":{"kind":"channel","id":"C1","space_id":"T1"},"deleted":{"message_id":"1.5"}}`
	edited    = `"user":"UADA","ts":"1700000000.000200","text":"new","edited":{"ts":"1700000060.000000"}`
)

var editEvent = event(`"text":"new","edited":true,"original_timestamp":"2023-11-14T22:13:20.0002Z","timestamp":"2023-11-14T22:14:20Z","revision":"` + web.Revision("1700000060.000000", "new") + `"`)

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
		Event:   event(`"media":[{"kind":"image","content_type":"image/png","url":"https://t.example/a.png","handle":"https://t.example/a.png","message_id":"1700000000.000200"}]`),
	},
	{Name: "shared message", Payload: callback(`"attachments":[{"is_share":true,"author_id":"UBO","text":"a &amp; b"}]`), Event: event(`"text":"[forwarded message]","supplemental":{"forwarded":{"text":"a & b","sender":{"id":"UBO"}}}`)},
	{Name: "edit", Payload: callback(`"subtype":"message_changed","ts":"1700000060.1","message":{` + edited + `},"previous_message":{"text":"old"}`), Event: editEvent},
	{Name: "an edit that adds a mention", Payload: callback(edited), Event: editEvent},
	{
		Name:    "an edit as history shows it",
		Payload: `{"type":"message","channel":"C1","team_id":"T1",` + edited + `}`, Event: strings.Replace(editEvent, `"edited":true,`, "", 1),
	},
	{Name: "a link preview on an edited message", Payload: callback(`"subtype":"message_changed","message":{` + edited + `},"previous_message":{"text":"new"}`)},
	{Name: "a link preview", Payload: callback(`"subtype":"message_changed","message":{"text":"hi"}`)},
	{Name: "a notice from Slack itself", Payload: callback(`"user":"USLACK","text":"hi"`), Event: event(`"kind":"lifecycle","text_limit":0,"sender":{"id":"USLACK"}`)},
	{Name: "a deletion", Payload: callback(`"subtype":"message_deleted","deleted_ts":"1.5"`), Event: deleted},
	{Name: "the deletion of a thread's first message", Payload: callback(`"subtype":"message_changed","message":{"subtype":"tombstone","ts":"1.5"}`), Event: deleted},
	{
		Name:    "a file that is gone",
		Payload: callback(`"files":[{"id":"F1","mode":"tombstone"}]`),
		Event:   event(`"media":[{"kind":"document","error":"gone","message_id":"1700000000.000200"}]`),
	},
	{
		Name:    "a reaction to the bot",
		Payload: callback(`"type":"reaction_removed","reaction":"+1::skin-tone-3","item_user":"UBOT","item":{"channel":"C1","ts":"1.5"},"event_ts":"2.5"`),
		Event: `{"id":"2.5","kind":"reaction","timestamp":"1970-01-01T00:00:02.5Z","sender":{"id":"UADA"},"conversation":{"kind":"channel","id":"C1","space_id":"T1"},
			"reaction":{"emoji":"👍","message_id":"1.5","removed":true,"to_self":true}}`,
	},
	{
		Name: "a click in a thread of a group DM",
		Payload: `{"type":"interactive","payload":{"type":"block_actions","team":{"id":"T1"},"user":{"id":"UADA"},"channel":{"id":"C2","name":"mpdm-a--b-1"},
			"message":{"ts":"2.0","thread_ts":"1.5"},"response_url":"https://t.example/r","actions":[{"value":"T1","action_ts":"2.5"}]}}`,
		Event: `{"id":"2.5","kind":"interaction","timestamp":"1970-01-01T00:00:02.5Z","sender":{"id":"UADA"},
			"conversation":{"kind":"group","id":"C2","space_id":"T1","thread_id":"1.5"},"interaction":{"token":"T1","handle":"https://t.example/r"}}`,
	},
	{
		Name:    "a slash command in a group DM",
		Payload: `{"command":"/reset","trigger_id":"1.2.x","channel_id":"C2","channel_name":"mpdm-a--b-1","user_id":"UADA","response_url":"https://t.example/r"}`,
		Event: `{"id":"1.2.x","kind":"command","text":"/reset","sender":{"id":"UADA"},"conversation":{"kind":"group","id":"C2"},
			"mentions":{"mentioned":true},"reply":{"handle":"https://t.example/r"}}`,
	},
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
