package slack_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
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
			w := newWorkspace(t)
			channeltest.Run(t, channeltest.Config{
				Adapter: w.open(""), To: to, RejectedTo: "CGONE", ThreadID: w.record(conversation, 0, entry{User: ada}).TS,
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

func TestAnswers(t *testing.T) {
	w := newWorkspace(t)
	adapter := w.open("")
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{429, ``, "not_dispatched rate_limited 7s"},
		{200, `{"ok":false,"error":"ratelimited"}`, "not_dispatched rate_limited 7s"},
		{200, `{"ok":false,"error":"token_revoked"}`, "not_dispatched token_revoked account"},
		{200, `{"ok":false,"error":"missing_scope","needed":"chat:write"}`, "rejected missing_scope"},
		{200, `{"ok":false,"error":"internal_error"}`, "unknown slack_error"},
		{200, `{"ok":false,"error":"bad ` + botToken + `"}`, "unknown slack_error"},
		{503, `{"ok":false,"error":"is_archived"}`, "unknown http_503"},
		{200, `<html>`, "unknown unreadable_answer"},
		{200, `{"ok":true}`, "unknown unreadable_answer"},
	} {
		w.Script(tc.status, tc.body)
		result, err := adapter.Send(t.Context(), schemas.Part{To: general, Text: "hi"})
		if got := farside.Outcome(result, err); got != tc.want || strings.Contains(fmt.Sprint(err), botToken) {
			t.Errorf("%d %s: got %s (%v), want %s with no secret", tc.status, tc.body, got, err, tc.want)
		}
	}
}

func TestMedia(t *testing.T) {
	w, dir := newWorkspace(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "c.pdf"), []byte("PDF"), 0o600); err != nil {
		t.Fatal(err)
	}
	adapter := w.open("media_dir: " + dir)
	part := schemas.Part{To: ada, ThreadID: "1.5", Text: "hi", Media: []schemas.Media{{Path: "c.pdf"}, {URL: "https://t.example/?a&b><!channel>"}}}

	w.Script(0, "")
	w.Script(0, "")
	w.Script(500, "")
	if got := farside.Outcome(adapter.Send(t.Context(), part)); got != "not_dispatched not_prepared" {
		t.Errorf("a failed upload shows nothing, but got %s", got)
	}
	result, err := adapter.Send(t.Context(), part)
	want := []channeltest.Message{{Text: "hi\n<https://t.example/?a&amp;b%3E%3C!channel%3E>", ThreadID: "1.5", Media: 1}}
	if err != nil || !slices.Equal(result.MessageIDs, []string{"F3"}) || !slices.Equal(w.Shown(dm), want) {
		t.Errorf("got %+v, %v; the chat shows %+v", result, err, w.Shown(dm))
	}
	w.until("the file is uploaded with no token", func() bool { return slices.Equal(w.uploads, []string{"c.pdf=PDF"}) })
	if got := farside.Outcome(w.open("").Send(t.Context(), part)); got != "rejected media_denied" {
		t.Errorf("with no media_dir: got %s", got)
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
