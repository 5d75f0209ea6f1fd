package telegram_test

import (
	"testing"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
)

const identity = `{bot_id: "99", bot_username: "@weir_bot"}`

// inGroup is an update with a message of Ada's, and fromGroup its event.
func inGroup(fields string) string {
	return `{"update_id":1,"message":{"message_id":5,"from":{"id":7,"first_name":"Ada"},"chat":{"id":-100,"type":"supergroup","title":"Ops"},` + fields + `}}`
}

func fromGroup(fields string) string {
	return shownInGroup(`"text_limit":4096,` + fields)
}

// shownInGroup is fromGroup for a message that has no text of its own.
func shownInGroup(fields string) string {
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
		Event:   `{"id":"5","kind":"message","timestamp":"2023-11-14T22:13:20Z","sender":{"id":"9007199254740993","name":"Ada L","username":"ada"},"conversation":{"kind":"direct","id":"7"},"text":"hi","text_limit":4096}`,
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
		Event:   shownInGroup(`"album":"g1","text":"@weir_bot","media":[{"kind":"image","content_type":"image/jpeg","handle":"L","url":"telegram-file:L","message_id":"5"}],` + mentioned),
	},
	{
		Name:    "a forwarded command is no command",
		Payload: inGroup(`"text":"/reset","forward_origin":{"type":"hidden_user","sender_user_name":"Bo"}`),
		Event:   fromGroup(`"text":"[forwarded] /reset","supplemental":{"forwarded":{"text":"/reset","inline":true,"sender":{"name":"Bo"}}}`),
	},
	{Name: "anonymous admin", Payload: inGroup(`"text":"hi","from":{"id":1087968824,"is_bot":true},"sender_chat":{"id":-100,"title":"Ops"}`), Event: fromGroup(`"text":"hi","sender":{"id":"-100","name":"Ops"}`)},
	{
		Name:    "edited channel post",
		Payload: `{"update_id":2,"edited_channel_post":{"message_id":5,"date":1,"edit_date":1700000000,"media_group_id":"g1","chat":{"id":-9,"type":"channel"},"text":"new"}}`,
		Event:   `{"id":"5","revision":"` + web.Revision("1700000000", "new") + `","kind":"message","edited":true,"original_timestamp":"1970-01-01T00:00:01Z","text_limit":4096,"timestamp":"2023-11-14T22:13:20Z","sender":{"id":"-9"},"conversation":{"kind":"channel","id":"-9"},"text":"new"}`,
	},
	{Name: "a live location moves", Payload: `{"update_id":2,"edited_message":{"message_id":5,"chat":{"id":7,"type":"private"},"location":{}}}`},
	{
		Name:    "a reply to a photo",
		Payload: inGroup(`"text":"what is this?","reply_to_message":{"message_id":4,"from":{"id":8},"photo":[{"file_id":"P","file_size":9}]}`),
		Event: fromGroup(`"text":"what is this?","supplemental":{"quote":{"id":"4","sender":{"id":"8"},
			"media":[{"kind":"image","content_type":"image/jpeg","size":9,"handle":"P","url":"telegram-file:P","message_id":"4"}]}}`),
	},
	{
		Name:    "a reply to a file in another chat",
		Payload: inGroup(`"text":"hi","external_reply":{"origin":{"type":"channel","chat":{"id":-9,"title":"News"}},"document":{"file_id":"D","file_name":"a.pdf"}}`),
		Event:   fromGroup(`"text":"hi","supplemental":{"quote":{"sender":{"id":"-9","name":"News"},"media":[{"kind":"document","name":"a.pdf","handle":"D","url":"telegram-file:D"}]}}`),
	},
	{
		Name:    "a reply to a forward",
		Payload: inGroup(`"text":"hi","reply_to_message":{"message_id":4,"from":{"id":8},"text":"news","forward_origin":{"type":"user","sender_user":{"id":9}}}`),
		Event:   fromGroup(`"text":"hi","supplemental":{"quote":{"id":"4","text":"news","sender":{"id":"9"}}}`),
	},
	{Name: "a reply to a story", Payload: inGroup(`"text":"hi","reply_to_story":{"id":1}`), Event: fromGroup(`"text":"hi","supplemental":{"quote":{"text":"[story]"}}`)},
	{
		Name:    "a mention in a rich message",
		Payload: inGroup(`"rich_message":{"blocks":[{"type":"paragraph","text":{"type":"mention","text":"@weir_bot","username":"weir_bot"}}]}`),
		Event:   shownInGroup(`"text":"@weir_bot",` + mentioned),
	},
	{
		Name:    "a channel's direct messages",
		Payload: inGroup(`"text":"hi","chat":{"is_direct_messages":true},"direct_messages_topic":{"topic_id":41,"user":{"id":7}}`),
		Event:   fromGroup(`"text":"hi","conversation":{"thread_id":"direct-41"},"mentions":{"implicit":true}`),
	},
	{
		Name:    "a group becomes a supergroup",
		Payload: inGroup(`"migrate_to_chat_id":-1005`),
		Event:   shownInGroup(`"kind":"lifecycle"`) + "," + shownInGroup(`"id":"migrated-from--100","kind":"lifecycle","conversation":{"id":"-1005","former_id":"-100"}`),
	},
	{Name: "a supergroup was a group", Payload: inGroup(`"migrate_from_chat_id":-5`), Event: shownInGroup(`"kind":"lifecycle","conversation":{"former_id":"-5"}`)},
	{Name: "a notice from Telegram itself", Payload: inGroup(`"text":"Login code","from":{"id":777000}`), Event: shownInGroup(`"kind":"lifecycle","sender":{"id":"777000"}`)},
	{
		Name:    "a click in a topic",
		Payload: `{"update_id":3,"callback_query":{"id":"q","from":{"id":7},"data":"T1","message":{"message_id":5,"is_topic_message":true,"message_thread_id":4,"chat":{"id":-100,"type":"supergroup"}}}}`,
		Event:   `{"id":"q","kind":"interaction","sender":{"id":"7"},"conversation":{"kind":"group","id":"-100","thread_id":"4"},"interaction":{"token":"T1","handle":"q"}}`,
	},
	{
		Name: "a changed reaction",
		Payload: `{"update_id":3,"message_reaction":{"message_id":5,"user":{"id":7},"chat":{"id":7,"type":"private"},
			"old_reaction":[{"type":"emoji","emoji":"👍"},{"type":"paid"}],"new_reaction":[{"type":"paid"},{"type":"custom_emoji","custom_emoji_id":"1"}]}}`,
		Event: `{"id":"reaction-3-0","kind":"reaction","sender":{"id":"7"},"conversation":{"kind":"direct","id":"7"},"reaction":{"emoji":"👍","message_id":"5","removed":true}},
			{"id":"reaction-3-1","kind":"reaction","sender":{"id":"7"},"conversation":{"kind":"direct","id":"7"},"reaction":{"emoji":":custom_emoji:","message_id":"5"}}`,
	},
	{Name: "no update", Payload: `{"id":"m1","text":"hi"}`, Error: "update_id"},
	{Name: "no chat", Payload: `{"update_id":1,"message":{"message_id":5,"text":"hi"}}`, Error: "chat.id"},
	{Name: "wrong type", Payload: inGroup(`"text":5`), Error: "text"},
}

func TestIngest(t *testing.T) {
	farside.Map(t, farside.Format(t, telegram.Connector(), identity), mappings)
	for _, m := range mappings {
		if m.Error == "" {
			wirelog.JSON("tg.Update", []byte(m.Payload))
		}
	}
}

func FuzzIngest(f *testing.F) {
	farside.Fuzz(f, farside.Format(f, telegram.Connector(), identity), mappings)
}
