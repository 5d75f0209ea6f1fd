package cli

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestConnectorCheckProvesButtonsAndReactions(t *testing.T) {
	s := offline(t, openToAll)
	s.Start()
	var broken atomic.Bool
	var buttons, reactions atomic.Int32
	_, err := s.Conn.Subscribe("chatweir.out.demo.main.*", func(message *nats.Msg) {
		var part schemas.Part
		_ = json.Unmarshal(message.Data, &part) // a ping has no body
		answer := schemas.ConnectorAnswer{Status: schemas.AttemptSent, MessageID: part.Key}
		reacts := strings.HasSuffix(message.Subject, ".react") && part.Emoji != "" && part.MessageID != ""
		switch {
		case broken.Load() && (reacts || len(part.Buttons) > 0):
			answer = schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "not_here"}
		case reacts:
			reactions.Add(1)
		default:
			buttons.Add(int32(len(part.Buttons)))
		}
		data, _ := json.Marshal(answer) // it holds only strings and numbers
		_ = message.Respond(data)       // the check reports a missing answer
	})
	rig.Must(t, err)
	rig.Must(t, s.Conn.Flush())

	const check = "connector check --to lab --capabilities buttons,react,edit"
	s.ok(check, onMain...).says(`^unverified +buttons +the answers are right`, `^unverified +react +the answers are right`)
	want(t, "buttons and reactions", []int32{buttons.Load(), reactions.Load()}, "[10 2]")
	broken.Store(true)
	s.exits(1, check, onMain...).says(`^error +buttons .*not_here`, "or don't declare buttons", `^error +react .*not_here`, "or don't declare react")
}
