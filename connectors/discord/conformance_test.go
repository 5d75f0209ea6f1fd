package discord_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	f, dir := newFake(t), t.TempDir()
	proxy := servertest.NewProxy(t, f.Listener.Addr().String())
	bot := servertest.NewBot(t, discord.Connector(), botOptions("http://"+proxy.Address)+"media_dir: "+dir)
	bot.Start()
	bot.AwaitCheckpoint()
	f.with(func() { f.fileHost = "http://" + proxy.Address })
	channeltest.Run(t, channeltest.Config{
		Adapter: bot.Adapter, To: general, ThreadID: thread, RejectedTo: "99",
		Media: schemas.Media{Path: servertest.WriteFile(t, dir, "cat.png", "pixels")},
		Files: bot.Files, Person: adaID,
		Click: func(_ context.Context, _ string, button schemas.PartButton) (schemas.Event, error) {
			f.click(general, button.Token)
			return bot.Next(), nil
		},
		PostFile: func(_ context.Context, file channeltest.File) (schemas.Event, error) {
			f.postFile(general, file)
			return bot.Next(), nil
		},
		LoseNextAnswer: func() { proxy.Drop("enforce_nonce") },
		Typing: func(to string) (typing bool) {
			f.with(func() { typing = slices.Contains(f.calls, "POST /channels/"+to+"/typing") })
			return typing
		},
		Visible: func(context.Context, string) (shown []channeltest.Message, _ error) {
			f.with(func() {
				for _, m := range f.messages {
					s := channeltest.Message{ID: fmt.Sprint(m.id), Text: m.content, Media: len(m.files), Silent: m.request["flags"] == 4096.0}
					s.Files, s.Buttons, s.Reactions, s.Mentions = m.files, slices.Concat(m.buttonRows()...), m.reactions, m.notified()
					if reference, ok := m.request["message_reference"].(object); ok {
						s.ReplyToID = fmt.Sprint(reference["message_id"])
					}
					if m.channel == thread {
						s.ThreadID = thread
					}
					shown = append(shown, s)
				}
			})
			return shown, nil
		},
	})
}
