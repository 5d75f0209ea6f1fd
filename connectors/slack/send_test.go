package slack_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/schemas"
)

func TestConformance(t *testing.T) {
	for to, conversation := range map[string]string{general: general, ada: dm} {
		t.Run(to, func(t *testing.T) {
			w, inbox := newWorkspace(t), channeltest.NewInbox()
			account := channeltest.Account(t, w.options())
			adapter := farside.OpenAccount(t, slack.Connector(), account)
			farside.Receive(t, adapter, inbox)
			channeltest.Run(t, channeltest.Config{
				Adapter: adapter, To: to, RejectedTo: "CGONE", ThreadID: w.record(conversation, time.Hour, entry{User: ada}).TS,
				Files: account.Files, Person: ada,
				Click: func(_ context.Context, messageID string, button schemas.PartButton) (schemas.Event, error) {
					w.click(conversation, messageID, button.Token)
					return farside.Next(t, adapter, inbox), nil
				},
				PostFile: func(_ context.Context, file channeltest.File) (schemas.Event, error) {
					w.postFile(conversation, file)
					return farside.Next(t, adapter, inbox), nil
				},
				Media: schemas.Media{URL: "https://t.example/a.png"}, LoseNextAnswer: w.LoseNextAnswer,
				Visible: func(ctx context.Context, _ string) ([]channeltest.Message, error) {
					return w.Visible(ctx, conversation)
				},
			})
		})
	}
}

func TestOptionsAndCheck(t *testing.T) {
	w := newWorkspace(t)
	for options, want := range map[string]string{
		"token: " + botToken + "\napp_token: " + appToken: "<nil>",
		"token: " + botToken + "\nreceive: false":         "<nil>",
		"token: " + botToken:                              "app_token: want",
		"token: " + appToken + "\napp_token: " + botToken: "token: want",
		"token: xoxb-old\napp_token: " + appToken:         "token: auth.test",
		"token: " + botToken + "\napp_token: xapp-old":    "app_token: apps.connections.open",
	} {
		adapter, err := slack.Connector().Open(channeltest.Account(t, "base_url: "+w.url+"/api\n"+options))
		if err == nil {
			err = adapter.(channel.Checker).Check(t.Context())
		}
		if got := fmt.Sprint(err); !strings.HasPrefix(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%q: got %s, want %s", options, got, want)
		}
	}
}

func TestEveryErrorHasAnOutcome(t *testing.T) {
	w := newWorkspace(t)
	adapter := w.open("")
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{429, ``, "not_dispatched rate_limited 7s"},
		{200, `{"ok":false,"error":"ratelimited"}`, "not_dispatched rate_limited 7s"},
		{401, ``, "not_dispatched unauthorized account"},
		{403, `<html>`, "not_dispatched http_403"},
		{503, ``, "not_dispatched unavailable 7s account"},
		{200, `{"ok":false,"error":"request_timeout"}`, "not_dispatched request_timeout"},
		{200, `{"ok":false,"error":"missing_scope","needed":"chat:write"}`, "rejected missing_scope"},
		{200, `{"ok":false,"error":"bad ` + botToken + `"}`, "unknown slack_error"},
		{500, `{"ok":false,"error":"is_archived"}`, "unknown http_500"},
		{200, `<html>`, "unknown unreadable_answer"},
		{200, `{"ok":true}`, "unknown unreadable_answer"},
	} {
		w.Script(tc.status, tc.body)
		result, err := adapter.Send(t.Context(), schemas.Part{To: general, Text: "hi"})
		if got := farside.Outcome(result, err); got != tc.want || strings.Contains(fmt.Sprint(err), botToken) {
			t.Errorf("%d %s: got %s (%v), want %s with no secret", tc.status, tc.body, got, err, tc.want)
		}
	}
	for want, codes := range map[string]string{
		"not_dispatched CODE account": `
			invalid_auth not_authed token_revoked token_expired account_inactive not_allowed_token_type accesslimited
			org_login_required team_added_to_org two_factor_setup_required message_limit_exceeded`,
		"rejected CODE": `
			channel_not_found not_in_channel is_archived messages_tab_disabled team_not_found team_access_not_granted
			access_denied ekm_access_denied no_permission enterprise_is_restricted restricted_action restricted_action_read_only_channel
			restricted_action_thread_only_channel restricted_action_thread_locked slack_connect_file_link_sharing_blocked
			msg_too_long msg_blocks_too_long no_text invalid_blocks invalid_blocks_format too_many_attachments metadata_too_large
			invalid_metadata_format invalid_metadata_schema invalid_arguments invalid_charset invalid_form_data method_deprecated`,
		"unknown slack_error": "internal_error fatal_error service_unavailable a_later_invention",
	} {
		for code := range strings.FieldsSeq(codes) {
			w.Script(200, `{"ok":false,"error":"`+code+`"}`)
			if got := farside.Outcome(adapter.Send(t.Context(), schemas.Part{To: general, Text: "hi"})); got != strings.Replace(want, "CODE", code, 1) {
				t.Errorf("%s: got %s, want %s", code, got, want)
			}
		}
	}
}

func TestALinkStaysALink(t *testing.T) {
	w := newWorkspace(t)
	_, err := w.open("").Send(t.Context(), schemas.Part{To: dm, Text: "hi", Media: []schemas.Media{{URL: "https://t.example/?a&b><!channel>"}}})
	if want := "hi\n<https://t.example/?a&amp;b%3E%3C!channel%3E>"; err != nil || w.Shown(dm)[0].Text != want {
		t.Errorf("got %v; the chat shows %+v", err, w.Shown(dm))
	}
}

func TestALongTextKeepsItsButtons(t *testing.T) {
	w := newWorkspace(t)
	part := schemas.Part{To: dm, Text: strings.Repeat("@channel ", 430), Buttons: []schemas.PartButton{{Token: "T1", Label: "Yes"}}}
	if _, err := w.open("").Send(t.Context(), part); err != nil || len(w.Shown(dm)[0].Buttons) != 1 {
		t.Errorf("got %v; the chat shows %+v", err, w.Shown(dm))
	}
}

func TestReactFindsSlacksNameForAnEmoji(t *testing.T) {
	w := newWorkspace(t)
	adapter := w.open("")
	sent, _ := adapter.Send(t.Context(), schemas.Part{To: dm, Text: "hi"})
	for _, emoji := range []string{"❤️", "👍🏽", "🤔", ":shipit:", "no emoji"} {
		err := adapter.(channel.Reactor).React(t.Context(), schemas.Part{To: dm, MessageID: sent.MessageIDs[0], Emoji: emoji})
		if (err == nil) == (emoji == "no emoji") {
			t.Errorf("React(%s) = %v", emoji, err)
		}
	}
	if got, want := w.Shown(dm)[0].Reactions, []string{"❤️", "👍🏽", "🤔", ":shipit:"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReconcileSaysNotSentOnlyAfterAWholeRead(t *testing.T) {
	const unsure, absent = "unknown not_reconciled", "not_dispatched not_in_history"
	for _, tc := range []struct {
		name, want string
		before     func(w *workspace, part *schemas.Part, send func())
	}{
		{"never sent", absent, func(*workspace, *schemas.Part, func()) {}},
		{"pages back", "sent", func(_ *workspace, _ *schemas.Part, send func()) { send() }},
		{"in a thread", "sent", func(w *workspace, part *schemas.Part, send func()) {
			part.ThreadID = w.record(general, 0, entry{User: ada}).TS
			send()
		}},
		{"in the channel, since the thread was refused", "sent", func(_ *workspace, part *schemas.Part, send func()) {
			part.ThreadID = noReplies
			send()
		}},
		{"someone else's message with our key", absent, func(w *workspace, _ *schemas.Part, _ func()) {
			w.record(general, 0, entry{User: ada, Metadata: []byte(`{"event_type":"chatweir_part","event_payload":{"key":"k1"}}`)})
		}},
		{"metadata dropped", unsure, func(w *workspace, _ *schemas.Part, send func()) { w.noMarks = true; send() }},
		{"with a file", unsure, func(_ *workspace, part *schemas.Part, _ func()) { part.Media = []schemas.Media{{Path: "c.pdf"}} }},
		{"token revoked", unsure, func(w *workspace, _ *schemas.Part, _ func()) { w.refuse["conversations.history"] = "token_revoked" }},
		{"rate limited", unsure, func(w *workspace, _ *schemas.Part, _ func()) { w.refuse["conversations.history"] = "ratelimited" }},
		{"pages missing", unsure, func(w *workspace, _ *schemas.Part, _ func()) {
			w.Script(0, "")
			w.Script(200, `{"ok":true,"messages":[],"has_more":true}`)
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorkspace(t)
			adapter, part := w.open(""), schemas.Part{To: general, Key: "k1", Text: "hi", FirstAttemptAt: time.Now()}
			tc.before(w, &part, func() {
				if _, err := adapter.Send(t.Context(), part); err != nil {
					t.Fatal(err)
				}
			})
			for range 3 * perPage {
				w.record(general, 0, entry{User: ada})
			}
			if got := farside.Outcome(adapter.(channel.Reconciler).Reconcile(t.Context(), part)); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}
