package telegram_test

import (
	"testing"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
)

const identity = `{bot_id: "99", bot_username: "@weir_bot"}`

// inGroup is an update with a message of Ada's, and fromGroup its event.
func inGroup(fields string) string {
	return `{"update_id":1,"message":{"message_id":5,"from":{"id":7,"first_name":"Ada"},"chat":{"id":-100,"type":"supergroup","title":"Ops"},` + fields + `}}`
}

func fromGroup(fields string) string {
	return `{"id":"5","kind":"message","sender":{"id":"7","name":"Ada"},"conversation":{"kind":"group","id":"-100","label":"Ops"},` + fields + `}`
}

const (
	mentioned = `"mentions":{"mentioned":true,"any":true}`
	botPost   = `"message_id":4,"from":{"id":99,"is_bot":true}`
)

var mappings = []farside.Mapping{
	{
		Name:    "direct, with a BOM",
		Payload: "\uFEFF" + `{"update_id":1,"message":{"message_id":5,"date":1700000000,"from":{"id":9007199254740993,"first_name":"Ada","last_name":"L","username":"ada"},"chat":{"id":7,"type":"private"},"text":"hi"}}` + "\r\n",
		Event:   `{"id":"5","kind":"message","timestamp":"2023-11-14T22:13:20Z","sender":{"id":"9007199254740993","name":"Ada L","username":"ada"},"conversation":{"kind":"direct","id":"7"},"text":"hi"}`,
	},
	{Name: "mention after an emoji", Payload: inGroup(`"text":"🚀 @Weir_Bot hi","entities":[{"type":"mention","offset":3,"length":9}]`), Event: fromGroup(`"text":"🚀 @Weir_Bot hi",` + mentioned)},
	{Name: "a longer name", Payload: inGroup(`"text":"@weir_bot2","entities":[{"type":"mention","offset":0,"length":10}]`), Event: fromGroup(`"text":"@weir_bot2","mentions":{"any":true}`)},
	{Name: "an e-mail address", Payload: inGroup(`"text":"a@weir_bot.example","entities":[{"type":"email","offset":0,"length":18}]`), Event: fromGroup(`"text":"a@weir_bot.example"`)},
	{Name: "mention by id", Payload: inGroup(`"text":"Weir","entities":[{"type":"text_mention","offset":0,"length":4,"user":{"id":99}}]`), Event: fromGroup(`"text":"Weir",` + mentioned)},
	{Name: "entity out of range", Payload: inGroup(`"text":"hi","entities":[{"type":"mention","offset":1,"length":9223372036854775807}]`), Event: fromGroup(`"text":"hi"`)},
	{Name: "hidden link", Payload: inGroup(`"text":"see this!","entities":[{"type":"text_link","offset":4,"length":4,"url":"https://t.example"}]`), Event: fromGroup(`"text":"see this!","text_for_agent":"see this (https://t.example)!"`)},
	{Name: "our command", Payload: inGroup(`"text":"/status@weir_bot x","entities":[{"type":"bot_command","offset":0,"length":16}]`), Event: fromGroup(`"text":"/status@weir_bot x","text_for_commands":"/status x",` + mentioned)},
	{Name: "another bot's command", Payload: inGroup(`"text":"/status@otherbot"`), Event: fromGroup(`"text":"/status@otherbot","admission":{"kind":"drop","reason":"other_bot"}`)},
	{
		Name:    "a reply to the bot is no topic",
		Payload: inGroup(`"text":"why","message_thread_id":4,"reply_to_message":{` + botPost + `,"text":"no"}`),
		Event:   fromGroup(`"text":"why","mentions":{"implicit":true},"supplemental":{"quote":{"id":"4","text":"no","sender":{"id":"99","is_bot":true,"is_self":true}}}`),
	},
	{
		Name:    "a topic that the bot made is no reply",
		Payload: inGroup(`"text":"hi","message_thread_id":4,"is_topic_message":true,"reply_to_message":{` + botPost + `,"forum_topic_created":{"name":"t"}}`),
		Event:   fromGroup(`"text":"hi","conversation":{"thread_id":"4"}`),
	},
	{
		Name:    "album with a mention in its caption",
		Payload: inGroup(`"media_group_id":"g1","photo":[{"file_id":"S"},{"file_id":"L"}],"caption":"@weir_bot","caption_entities":[{"type":"mention","offset":0,"length":9}]`),
		Event:   fromGroup(`"album":"g1","text":"@weir_bot","media":[{"kind":"image","content_type":"image/jpeg","url":"telegram-file:L","message_id":"5"}],` + mentioned),
	},
	{Name: "animation", Payload: inGroup(`"animation":{"file_id":"A"},"document":{"file_id":"A"}`), Event: fromGroup(`"media":[{"kind":"video","url":"telegram-file:A","message_id":"5"}]`)},
	{
		Name:    "a forwarded command is no command",
		Payload: inGroup(`"text":"/reset","forward_origin":{"type":"hidden_user","sender_user_name":"Bo"}`),
		Event:   fromGroup(`"text":"[forwarded] /reset","supplemental":{"forwarded":{"text":"/reset","sender":{"name":"Bo"}}}`),
	},
	{Name: "location", Payload: inGroup(`"location":{"latitude":1.5,"longitude":-2}`), Event: fromGroup(`"text":"[location 1.5, -2]"`)},
	{Name: "poll", Payload: inGroup(`"poll":{"question":"Tea?","options":[{"text":"yes"}]}`), Event: fromGroup(`"text":"[poll] Tea?\n- yes"`)},
	{Name: "anonymous admin", Payload: inGroup(`"text":"hi","from":{"id":1087968824,"is_bot":true},"sender_chat":{"id":-100,"title":"Ops"}`), Event: fromGroup(`"text":"hi","sender":{"id":"-100","name":"Ops"}`)},
	{
		Name:    "edited channel post",
		Payload: `{"update_id":2,"edited_channel_post":{"message_id":5,"date":1,"edit_date":1700000000,"media_group_id":"g1","chat":{"id":-9,"type":"channel"},"text":"new"}}`,
		Event:   `{"id":"5","revision":"` + web.Revision("1700000000", "new") + `","kind":"message","timestamp":"2023-11-14T22:13:20Z","sender":{"id":"-9"},"conversation":{"kind":"channel","id":"-9"},"text":"new"}`,
	},
	{Name: "a live location moves", Payload: `{"update_id":2,"edited_message":{"message_id":5,"chat":{"id":7,"type":"private"},"location":{}}}`},
	{Name: "a join", Payload: inGroup(`"new_chat_members":[{"id":8}]`)},
	{Name: "a button", Payload: `{"update_id":3,"callback_query":{"id":"q"}}`},
	{Name: "no update", Payload: `{"id":"m1","text":"hi"}`, Error: "update_id"},
	{Name: "no chat", Payload: `{"update_id":1,"message":{"message_id":5,"text":"hi"}}`, Error: "chat.id"},
	{Name: "wrong type", Payload: inGroup(`"text":5`), Error: "message.text"},
}

func TestIngest(t *testing.T) {
	farside.Map(t, farside.Format(t, telegram.Connector(), identity), mappings)
}

func FuzzIngest(f *testing.F) {
	farside.Fuzz(f, farside.Format(f, telegram.Connector(), identity), mappings)
}
