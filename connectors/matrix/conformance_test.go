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
		Media: schemas.Media{Path: servertest.WriteFile(t, s.mediaDir, "cat.png", "pixels")},
		Files: s.bot.Files, Person: s.ada.ID,
		PostFile: func(_ context.Context, file channeltest.File) (schemas.Event, error) {
			defer s.start()()
			s.ada.postFile(s.room, file.Name, string(file.Data))
			return s.bot.Next(), nil
		},
		LoseNextAnswer: func() { s.proxy.Drop("msgtype") },
		Typing: func(string) bool {
			_, sync := s.ada.fetch("GET", "/_matrix/client/v3/sync", "")
			return strings.Contains(string(sync), `"user_ids":["`+s.weir.ID)
		},
		Visible: func(context.Context, string) ([]channeltest.Message, error) {
			return s.ada.show(s.ada.messages(s.room, s.weir)), nil
		},
	})
}

// show applies edits, reactions and redactions, as a client does.
func (p *person) show(events []event) (shown []channeltest.Message) {
	for _, e := range events {
		m := channeltest.Message{ID: e.ID, Text: e.field("body"), ReplyToID: e.field("m.relates_to", "m.in_reply_to", "event_id"), Silent: e.field("msgtype") == "m.notice"}
		switch related := e.field("m.relates_to", "event_id"); e.field("m.relates_to", "rel_type") {
		case "m.replace":
			shown[slices.IndexFunc(shown, func(m channeltest.Message) bool { return m.ID == related })].Text = e.field("m.new_content", "body")
			continue
		case "m.annotation":
			target := &shown[slices.IndexFunc(shown, func(m channeltest.Message) bool { return m.ID == related })]
			target.Reactions = append(target.Reactions, e.field("m.relates_to", "key"))
			continue
		case "m.thread":
			m.ThreadID = related
		}
		if e.field("url") != "" {
			m.Media, m.Files = 1, []channeltest.File{{Name: e.field("filename"), Data: p.download(e.field("url"))}}
		}
		mentions, _ := e.Content["m.mentions"].(map[string]any)
		ids, _ := mentions["user_ids"].([]any)
		for _, id := range ids {
			m.Mentions = append(m.Mentions, id.(string))
		}
		if mentions["room"] != nil || strings.Contains(m.Text, "@room") {
			m.Mentions = append(m.Mentions, "@room")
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
