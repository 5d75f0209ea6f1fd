package telegram_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

// This file states a result for each field of a Message and each kind of Update.
// .ci/real checks that the Bot API's published types have no other.

const aFile = `{"file_id":"F"}`

// contents are the fields that show something. A file is written as its kind in angle brackets.
var contents = map[string]struct{ value, want string }{
	"text":             {`"hi"`, "hi"},
	"caption":          {`"hi"`, "hi"},
	"photo":            {`[` + aFile + `]`, "<image>"},
	"live_photo":       {`{"file_id":"V","photo":[` + aFile + `]}`, "<image>"},
	"animation":        {aFile + `,"document":` + aFile, "<video>"},
	"video":            {aFile, "<video>"},
	"video_note":       {aFile, "<video>"},
	"audio":            {aFile, "<audio>"},
	"voice":            {aFile, "<audio>"},
	"sticker":          {aFile, "<sticker>"},
	"document":         {aFile, "<document>"},
	"paid_media":       {`{"star_count":5},"caption":"new"`, "new\n[paid media]"},
	"story":            {`{"id":1}`, "[story]"},
	"contact":          {`{"first_name":"Bo","phone_number":"+1"}`, "[contact] Bo +1"},
	"dice":             {`{"emoji":"🎲","value":4}`, "[dice] 🎲 4"},
	"game":             {`{"title":"Go","description":"Stones"}`, "[game] Go\nStones"},
	"invoice":          {`{"title":"Tea","description":"A box"}`, "[invoice] Tea\nA box"},
	"giveaway":         {`{"prize_description":"Tea"}`, "[giveaway] Tea"},
	"giveaway_winners": {`{"winner_count":1}`, "[giveaway winners]"},
	"poll":             {`{"question":"Tea?","options":[{"text":"yes"}]}`, "[poll] Tea?\n- yes"},
	"checklist":        {`{"title":"Trip","tasks":[{"text":"pack","completion_date":1},{"text":"go"}]}`, "[checklist] Trip\n- pack (done)\n- go"},
	"location":         {`{"latitude":1.5,"longitude":-2}`, "[location 1.5, -2]"},
	"venue":            {`{"location":{"latitude":1,"longitude":2},"title":"Inn","address":"High St"}`, "[location 1, 2] Inn\nHigh St"},
	"web_app_data":     {`{"button_text":"Order","data":"tea"}`, "[web app] Order\ntea"},
	"rich_message": {
		`{"blocks":[
			{"type":"heading","text":"Plan"},
			{"type":"divider"},
			{"type":"paragraph","text":["See ",{"type":"bold","text":{"type":"url","text":"this","url":"https://t.example"}},{"type":"custom_emoji","alternative_text":"🙂"}]},
			{"type":"list","items":[{"label":"1.","is_checked":true,"blocks":[{"type":"paragraph","text":"pack"}]}]},
			{"type":"table","cells":[[{"text":"a"},{},{"text":"c"}],[{"text":"1"}]],"caption":"Costs"},
			{"type":"details","summary":"More","blocks":[{"type":"pre","language":"go","text":"x"},{"type":"mathematical_expression","expression":"e^x"}]},
			{"type":"map","location":{"latitude":1,"longitude":2}},
			{"type":"photo","photo":[` + aFile + `],"caption":{"text":"A cat","credit":"Bo"}}]}`,
		"Plan\nSee this (https://t.example)🙂\n1. pack (done)\na |  | c\n1\nCosts\nMore\n```go\nx\n```\ne^x\n[location 1, 2]\n[photo] A cat\nBo<image>",
	},
}

// notices are the fields of messages that nobody wrote.
var notices = strings.Fields(`
	boost_added channel_chat_created chat_background_set chat_owner_changed chat_owner_left chat_shared checklist_tasks_added
	checklist_tasks_done community_chat_added community_chat_joined community_chat_removed connected_website delete_chat_photo
	direct_message_price_changed forum_topic_closed forum_topic_created forum_topic_edited forum_topic_reopened general_forum_topic_hidden
	general_forum_topic_unhidden gift gift_upgrade_sent giveaway_completed giveaway_created group_chat_created left_chat_member
	managed_bot_created message_auto_delete_timer_changed new_chat_members new_chat_photo new_chat_title paid_message_price_changed
	passport_data pinned_message poll_option_added poll_option_deleted proximity_alert_triggered refunded_payment successful_payment
	suggested_post_approval_failed suggested_post_approved suggested_post_declined suggested_post_paid suggested_post_refunded
	supergroup_chat_created unique_gift users_shared video_chat_ended video_chat_participants_invited video_chat_scheduled
	video_chat_started write_access_allowed`)

// readInMappings are the fields that say where a message is and how it relates to others. TestIngest has them.
var readInMappings = strings.Fields(`
	caption_entities chat date direct_messages_topic edit_date entities external_reply forward_origin from is_automatic_forward
	is_topic_message media_group_id message_id message_thread_id migrate_from_chat_id migrate_to_chat_id quote reply_to_message
	reply_to_story sender_chat`)

// details are the fields that leave a message as it is.
var details = strings.Fields(`
	author_signature business_connection_id effect_id ephemeral_message_id guest_bot_caller_chat guest_bot_caller_user guest_query_id
	has_media_spoiler has_protected_content is_from_offline is_paid_post link_preview_options paid_star_count receiver_user reply_markup
	reply_to_checklist_task_id reply_to_poll_option_id sender_boost_count sender_business_bot sender_tag show_caption_above_media
	suggested_post_info via_bot`)

func ingestOne(t *testing.T, payload string) schemas.Event {
	t.Helper()
	events, err := farside.Format(t, telegram.Connector(), identity).Ingest(t.Context(), channel.Raw{Data: []byte(payload)})
	if err != nil || len(events) != 1 || events[0].ID != "5" {
		t.Fatalf("%s gave %+v, %v, want one event with the message's id", payload, events, err)
	}
	return events[0]
}

func shows(text string, media []schemas.Media) string {
	for _, m := range media {
		text += "<" + m.Kind + ">"
	}
	return text
}

func TestEveryTypeOfMessageHasAResult(t *testing.T) {
	for name, tc := range contents {
		field := fmt.Sprintf("%q:%s", name, tc.value)
		wirelog.JSON("tg.Update", []byte(inGroup(field)))
		if e := ingestOne(t, inGroup(field)); e.Kind != schemas.KindMessage || shows(e.Text, e.Media) != tc.want {
			t.Errorf("%s is a %s that shows %q, want %q", name, e.Kind, shows(e.Text, e.Media), tc.want)
		}
		if quote := ingestOne(t, inGroup(`"text":"why","reply_to_message":{"message_id":4,`+field+`}`)).Supplemental.Quote; shows(quote.Text, quote.Media) != tc.want {
			t.Errorf("a quoted %s shows %q, want %q", name, shows(quote.Text, quote.Media), tc.want)
		}
		if e := ingestOne(t, inGroup(`"forward_origin":{},`+field)); shows(e.Supplemental.Forwarded.Text, e.Media) != tc.want {
			t.Errorf("a forwarded %s is %+v", name, e)
		}
	}
	for _, name := range append(notices, "a_later_invention") {
		if e := ingestOne(t, inGroup(`"`+name+`":{}`)); e.Kind != schemas.KindLifecycle {
			t.Errorf("%s is a %s, want a lifecycle event", name, e.Kind)
		}
	}
	for _, name := range details {
		if e := ingestOne(t, inGroup(`"text":"hi","`+name+`":{}`)); e.Kind != schemas.KindMessage || e.Text != "hi" {
			t.Errorf("with %s, a text is %+v", name, e)
		}
	}
	wirelog.Every("keyof tg.Message", slices.Concat(slices.Collect(maps.Keys(contents)), notices, readInMappings, details))
}

func TestEveryKindOfUpdateHasAResult(t *testing.T) {
	withMessageID := map[string]schemas.EventKind{
		"message": schemas.KindMessage, "edited_message": schemas.KindMessage, "channel_post": schemas.KindMessage, "edited_channel_post": schemas.KindMessage,
		"business_message": schemas.KindUnknown, "edited_business_message": schemas.KindUnknown, "guest_message": schemas.KindUnknown,
	}
	for name, want := range withMessageID {
		if e := ingestOne(t, `{"update_id":1,"`+name+`":{"message_id":5,"chat":{"id":7,"type":"private"},"text":"hi"}}`); e.Kind != want {
			t.Errorf("%s is a %s, want a %s", name, e.Kind, want)
		}
	}
	// These hold no message, and end as not_a_message.
	others := strings.Fields(`
		business_connection chat_boost chat_join_request chat_member chosen_inline_result deleted_business_messages inline_query managed_bot
		message_reaction_count my_chat_member poll poll_answer pre_checkout_query purchased_paid_media removed_chat_boost shipping_query
		stopped_message_generation subscription`)
	var mappings []farside.Mapping
	for _, name := range others {
		mappings = append(mappings, farside.Mapping{Name: name, Payload: `{"update_id":1,"` + name + `":{}}`})
	}
	farside.Map(t, farside.Format(t, telegram.Connector(), identity), mappings)
	wirelog.Every("keyof tg.Update", slices.Concat(slices.Collect(maps.Keys(withMessageID)), others, []string{"update_id", "callback_query", "message_reaction"}))
}
