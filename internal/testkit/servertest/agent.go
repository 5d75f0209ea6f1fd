package servertest

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// ServeRefundAgent serves the agent helper over NATS. It knows no platform, so that each connector can be tried with the same one:
//
//	a text that ends in "refund"    asks "Approve refund?", with the buttons Yes and No
//	the answer to that              "You chose yes." or "You chose no."
//	a text that ends in "receipt"   "Here is the receipt.", with receipt.txt, which holds "paid"
//	a file                          "NAME holds BYTES", and a thumbs-up on the message
//	any other text                  the texts of the transcript, and then this one, with " | " between them
func ServeRefundAgent(t testing.TB, node *rig.Node) {
	t.Helper()
	_, err := node.Conn.Subscribe("chatweir.agent.helper", func(message *nats.Msg) {
		var request schemas.Context
		_ = web.Unmarshal(message.Data, &request) // A request that can't be read gets an answer that fails the test.
		data, _ := web.Marshal(schemas.AgentAnswer{Payloads: []schemas.Payload{refundAnswer(&request)}})
		_ = message.Respond(data) // It is lost if the service is down, as in life.
	})
	rig.Must(t, err)
	rig.Must(t, node.Conn.Flush())
}

func refundAnswer(request *schemas.Context) schemas.Payload {
	switch {
	case request.Interaction != nil:
		return schemas.Payload{Text: "You chose " + request.Interaction.ID + "."}
	case len(request.Media) > 0:
		return schemas.Payload{Text: request.Media[0].Name + " holds " + download(request.Media[0]), React: "👍"}
	case strings.HasSuffix(request.BodyForAgent, "refund"):
		return schemas.Payload{Text: "Approve refund?", Buttons: []schemas.Button{{ID: "yes", Label: "Yes"}, {ID: "no", Label: "No"}}}
	case strings.HasSuffix(request.BodyForAgent, "receipt"):
		file := schemas.Media{Name: "receipt.txt", Data: base64.StdEncoding.EncodeToString([]byte("paid"))}
		return schemas.Payload{Text: "Here is the receipt.", Media: []schemas.Media{file}}
	}
	var texts []string
	for _, entry := range request.Transcript {
		texts = append(texts, entry.Text)
	}
	return schemas.Payload{Text: strings.Join(append(texts, request.BodyForAgent), " | ")}
}

// download returns a file's bytes, or why it has none.
func download(file schemas.Media) string {
	answer, err := http.Get(file.DownloadURL)
	if err != nil {
		return fmt.Sprintf("nothing: %s, %v", file.Error, err)
	}
	defer answer.Body.Close()
	data, _ := io.ReadAll(answer.Body)
	return string(data)
}

// AwaitDelivery returns once the node's outbox has a delivery that matches.
func AwaitDelivery(t testing.TB, node *rig.Node, what string, matches func(schemas.Delivery) bool) {
	t.Helper()
	wait.Until(t, what, func() bool { return slices.ContainsFunc(rig.Rows[schemas.Delivery](node, "outbox", "list"), matches) })
}

// AwaitQuestion returns once the node has sent a question that is in that state.
func AwaitQuestion(t testing.TB, node *rig.Node, state schemas.QuestionState) {
	t.Helper()
	AwaitDelivery(t, node, "a question that is "+string(state), func(d schemas.Delivery) bool {
		return d.Status == schemas.Sent && d.Question != nil && d.Question.State == state
	})
}
