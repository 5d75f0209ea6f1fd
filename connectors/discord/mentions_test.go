package discord

import (
	"slices"
	"testing"

	"github.com/chatweir/chatweir/schemas"
)

func TestAPersonWhoIsNamedTwiceIsAllowedOnce(t *testing.T) {
	body := newOutgoing(schemas.Part{Text: "Look", Mentions: []string{"7", "8", "7"}})
	if body.Content != "<@7> <@8> Look" || !slices.Equal(body.AllowedMentions.Users, []string{"7", "8"}) {
		t.Errorf("got %q, which may notify %q", body.Content, body.AllowedMentions.Users)
	}
}
