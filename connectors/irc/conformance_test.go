package irc_test

import (
	"context"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func testConformance(t *testing.T, address string, hasIRCv3 bool) {
	ada, proxy := connectPerson(t, address, "ada"), servertest.NewProxy(t, address)
	bot, _ := startBot(t, proxy.Address)
	var shown []channeltest.Message
	typing := false
	look := func() {
		ada.write("PING now")
		for m := ada.read(); m.Command != "PONG"; m = ada.read() {
			tags := m.AllTags()
			typing = typing || tags["+typing"] == "active"
			if m.Command == "PRIVMSG" {
				text := m.Params[1]
				shown = append(shown, channeltest.Message{ID: tags["msgid"], ReplyToID: tags["+draft/reply"], Text: text, Media: strings.Count(text, "https://")})
			}
		}
	}
	config := channeltest.Config{
		Adapter: bot.Adapter, To: "#ops", RejectedTo: "nobody", Media: schemas.Media{URL: "https://t.example/cat.png"},
		LoseNextAnswer: func() { proxy.Drop("PRIVMSG") },
		Visible: func(context.Context, string) ([]channeltest.Message, error) {
			look()
			return shown, nil
		},
	}
	if hasIRCv3 {
		config.Typing = func(string) bool {
			look()
			return typing
		}
	}
	channeltest.Run(t, config)
}
