package slack_test

import (
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/schemas"
)

func TestAMassMentionInItalicsIsDisarmedInAFilesComment(t *testing.T) {
	w := newWorkspace(t)
	account := channeltest.Account(t, w.options())
	item, _ := account.Files.Put(t.Context(), schemas.Media{Name: "c.pdf"}, strings.NewReader("PDF"))
	part := schemas.Part{To: dm, Text: "_@channel_ ADA@here.example", Media: []schemas.Media{item}}
	_, err := farside.OpenAccount(t, slack.Connector(), account).Send(t.Context(), part)
	if err != nil || w.Shown(dm)[0].Text != "_@\u200Bchannel_ ADA@here.example" {
		t.Errorf("got %v; the chat shows %+v", err, w.Shown(dm))
	}
}
