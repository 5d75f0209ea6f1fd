package matrix_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func testConformance(t *testing.T, s *scene) {
	channeltest.Run(t, channeltest.Config{
		Adapter: s.bot.Adapter, To: s.room, ThreadID: s.ada.say(s.room, "a thread"), RejectedTo: s.ada.createRoom(`{}`),
		Media:          schemas.Media{Path: servertest.WriteFile(t, s.mediaDir, "cat.png", "pixels")},
		LoseNextAnswer: func() { s.proxy.Drop("msgtype") },
		Typing: func(string) bool {
			_, sync := s.ada.fetch("GET", "/_matrix/client/v3/sync", "")
			return strings.Contains(string(sync), `"user_ids":["`+s.weir.ID)
		},
		Visible: func(context.Context, string) ([]channeltest.Message, error) {
			return show(s.ada.messages(s.room, s.weir)), nil
		},
	})
}

// show applies edits and redactions, as a client does.
func show(events []event) (shown []channeltest.Message) {
	for _, e := range events {
		m := channeltest.Message{ID: e.ID, Text: e.field("body"), ReplyToID: e.field("m.relates_to", "m.in_reply_to", "event_id"), Silent: e.field("msgtype") == "m.notice"}
		switch related := e.field("m.relates_to", "event_id"); e.field("m.relates_to", "rel_type") {
		case "m.replace":
			shown[slices.IndexFunc(shown, func(m channeltest.Message) bool { return m.ID == related })].Text = e.field("m.new_content", "body")
			continue
		case "m.thread":
			m.ThreadID = related
		}
		if e.field("url") != "" {
			m.Media = 1
		}
		shown = append(shown, m)
	}
	return shown
}

func (e event) field(path ...string) string {
	var value any = e.Content
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	text, _ := value.(string)
	return text
}
