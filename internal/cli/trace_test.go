package cli

import (
	"encoding/json"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

// awaitTrace returns the trace of a message as text, once it matches a pattern.
func (s shell) awaitTrace(messageID, pattern string) result {
	s.T.Helper()
	s.Outcome(messageID)
	return s.awaitOutput("trace "+messageID, pattern)
}

func TestTraceShowsAQuestionItsChoiceAndItsReach(t *testing.T) {
	s, platform := online(t, "agents: {asker: {}}\nchannels: {demo: {main: {dm: {policy: open}, delivery: {capabilities: [buttons]}}}}")
	_, err := s.Conn.Subscribe("chatweir.agent.asker", func(message *nats.Msg) {
		var request schemas.Context
		answer := `{"payloads":[{"text":"Tea?","buttons":[{"id":"y","label":"Yes"},{"label":"No"}]}]}`
		if json.Unmarshal(message.Data, &request) != nil || request.Interaction != nil {
			answer = `{"text":"Here you are."}`
		}
		_ = message.Respond([]byte(answer)) // if it is lost, the trace never comes
	})
	rig.Must(t, err)
	rig.Must(t, s.Conn.Flush())
	s.Publish("demo.main", rig.DM("m1", "ada", "hi"))
	s.awaitTrace("m1", `receipt p0\n +question +\[Yes\] \[No\]  open$`)

	click := func(id string) schemas.Event {
		e := rig.DM(id, "ada", "")
		e.Kind, e.Interaction = schemas.KindInteraction, &schemas.Interaction{Token: platform.Posts()[0].Buttons[0].Token}
		return e
	}
	s.Publish("demo.main", click("c1"), click("c2"))
	s.awaitTrace("c1", "receipt p1").says(`^ +text +Yes$`)
	s.awaitTrace("c2", "^c2  drop: question_closed$").says("No open question has this choice")

	for id, state := range map[string]schemas.ReachState{"p0": schemas.ReachRead, "p1": schemas.ReachFailed} {
		report := rig.DM("report-"+id, "ada", "")
		report.Kind, report.Status = schemas.KindLifecycle, &schemas.ReachReport{MessageID: id, State: state}
		s.Publish("demo.main", report)
	}
	s.awaitTrace("m1", `^ +reach +read at `).says(`^ +question +\[Yes\] \[No\]  answered: ada chose Yes$`)
	s.awaitTrace("c1", `^ +reach +failed at `).says("later could not deliver it. To try again: chatweir outbox replay")
}
