package slack_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

// This file states a result for each subtype of message and each type of block.
// .ci/real checks that Slack's published types have no other.

func ingestOne(t *testing.T, fields string) schemas.Event {
	t.Helper()
	events, err := farside.Format(t, slack.Connector(), "").Ingest(t.Context(), channel.Raw{Data: []byte(callback(fields))})
	if err != nil || len(events) != 1 || events[0].ID != "1700000000.000200" {
		t.Fatalf("%s gave %+v, %v, want one event with the message's id", fields, events, err)
	}
	return events[0]
}

func TestEverySubtypeHasAResult(t *testing.T) {
	spoken := strings.Fields("bot_message file_share me_message thread_broadcast")
	notices := strings.Fields(`
		assistant_app_thread bot_add bot_remove channel_archive channel_convert_to_private channel_convert_to_public channel_join
		channel_leave channel_name channel_posting_permissions channel_purpose channel_topic channel_unarchive document_mention
		ekm_access_denied file_comment file_mention group_archive group_join group_leave group_name group_purpose group_topic
		group_unarchive huddle_thread message_replied pinned_item reminder_add unpinned_item a_later_invention`)
	for _, subtype := range slices.Concat(spoken, notices) {
		e := ingestOne(t, `"subtype":"`+subtype+`","text":"hi"`)
		if isSpoken := slices.Contains(spoken, subtype); (e.Kind == schemas.KindMessage) != isSpoken || (e.Text == "hi") != isSpoken {
			t.Errorf("%s is a %s with the text %q", subtype, e.Kind, e.Text)
		}
	}
	// TestIngest has these two.
	changes := []string{"message_changed", "message_deleted"}
	wirelog.Every(`slack.AllMessageEvents["subtype"]`, slices.Concat(spoken, notices, changes))
}

const (
	plain   = `{"type":"plain_text","text":"Hi"}`
	mrkdwn  = `{"type":"mrkdwn","text":"a &amp; b"}`
	section = `{"type":"section","text":` + mrkdwn + `}`
	rich    = `{"type":"rich_text","elements":[{"type":"rich_text_section","elements":[{"type":"text","text":"Tea"}]}]}`
)

var blocks = map[string]struct{ fields, want string }{
	"actions":            {`"elements":[{"type":"button","text":` + plain + `},{"type":"datepicker"}]`, "[button] Hi\n[datepicker]"},
	"alert":              {`"text":` + plain, "Hi"},
	"auth_provider":      {`"value":"x"`, "[auth provider]"},
	"card":               {`"title":` + mrkdwn + `,"body":` + mrkdwn, "a & b\na & b"},
	"carousel":           {`"elements":[{"type":"card","title":` + mrkdwn + `}]`, "a & b"},
	"container":          {`"title":` + plain + `,"child_blocks":[` + section + `]`, "Hi\na & b"},
	"context":            {`"elements":[` + plain + `]`, "Hi"},
	"context_actions":    {`"elements":[{"type":"feedback_buttons"}]`, "[feedback buttons]"},
	"data_table":         {`"caption":"Costs","rows":[[{"type":"raw_number","value":1200000}]]`, "[table] Costs\n1200000"},
	"data_visualization": {`"title":"Sales"`, "[data visualization] Sales"},
	"divider":            {`"block_id":"b"`, ""},
	"file":               {`"source":"remote"`, "[file]"},
	"header":             {`"text":` + plain, "Hi"},
	"image":              {`"alt_text":"A cat"`, "[image] A cat"},
	"input":              {`"label":` + plain, "Hi"},
	"layout":             {`"label":"Grid","rows":[{"items":[{"block":` + section + `}]}]`, "Grid\na & b"},
	"markdown":           {`"text":"**a** < b"`, "**a** < b"},
	"plan":               {`"title":"Trip","tasks":[{"type":"task_card","title":"Pack"}]`, "Trip\nPack"},
	"section":            {`"text":` + mrkdwn + `,"fields":[` + plain + `]`, "a & b\nHi"},
	"table":              {`"rows":[[` + rich + `,{"type":"raw_text","text":""},{"type":"raw_text","text":"2"}]]`, "[table]\nTea |  | 2"},
	"task_card":          {`"title":"Pack","output":` + rich, "Pack\nTea"},
	"video":              {`"title":` + plain, "[video] Hi"},
	"rich_text": {
		`"elements":[{"type":"rich_text_list","elements":[{"type":"rich_text_section","elements":[
			{"type":"user","user_id":"U1"},{"type":"text","text":" see "},{"type":"link","url":"https://t.example","text":"this"},
			{"type":"emoji","name":"wave"},{"type":"channel","channel_id":"C9"},{"type":"broadcast","range":"here"}]}]}]`,
		"- @U1 see this (https://t.example):wave:#C9@here",
	},
}

func TestEveryBlockHasAText(t *testing.T) {
	for kind, tc := range blocks {
		list := `[{"type":"` + kind + `",` + tc.fields + `}]`
		wirelog.JSON("slack.KnownBlock[]", []byte(list))
		if got := ingestOne(t, `"blocks":`+list).Text; got != tc.want {
			t.Errorf("%s shows %q, want %q", kind, got, tc.want)
		}
		if got := ingestOne(t, `"text":"Look","attachments":[{"blocks":`+list+`}]`).Text; tc.want != "" && got != "Look\n"+tc.want {
			t.Errorf("%s in an attachment shows %q, want %q after the text", kind, got, tc.want)
		}
		shared := ingestOne(t, `"attachments":[{"is_share":true,"message_blocks":[{"message":{"blocks":`+list+`}}]}]`)
		if got := shared.Supplemental.Forwarded.Text; got != tc.want {
			t.Errorf("a shared %s shows %q, want %q", kind, got, tc.want)
		}
	}
	wirelog.Every(`slack.KnownBlock["type"]`, slices.Collect(maps.Keys(blocks)))

	for fields, want := range map[string]string{
		`"text":"*Tea*","blocks":[` + rich + `]`:                                                                  "*Tea*",
		`"text":"a &amp; b","blocks":[` + section + `]`:                                                           "a & b",
		`"blocks":[{"type":"a_later_invention"}]`:                                                                 "[a later invention]",
		`"attachments":[{"color":"good"}]`:                                                                        "[attachment]",
		`"text":"<https://t.example>","attachments":[{"from_url":"https://t.example","title":"A preview"}]`:       "https://t.example",
		`"attachments":[{"title":"Disk","title_link":"https://t.example","fields":[{"title":"Free","value":3}]}]`: "Disk (https://t.example)\nFree: 3",
	} {
		if got := ingestOne(t, fields).Text; got != want {
			t.Errorf("%s shows %q, want %q", fields, got, want)
		}
	}
}
