package webhook_test

import (
	"testing"

	"github.com/chatweir/chatweir/connectors/webhook"
	"github.com/chatweir/chatweir/internal/testkit/farside"
)

const (
	plain = `"id":"m1","text":"hi","sender":{"id":"u1"},"conversation":{"kind":"direct","id":"c1"}`
	when  = `"timestamp":"2023-11-14T22:13:20Z"`
)

var mappings = []farside.Mapping{
	{Name: "bare", Payload: "\uFEFF{" + plain + "}\r\n", Event: "{" + plain + "}"},
	{Name: "in an envelope", Payload: `{"type":"message.received",` + when + `,"data":{` + plain + `}}`, Event: "{" + plain + "," + when + "}"},
	{Name: "another type", Payload: `{"type":"message.send","data":{"to":"c1"}}`},
	{
		Name:    "numbers and nulls",
		Payload: `{"id":9007199254740993,"kind":"command","text":null,"sender":{"id":7},"conversation":{"kind":"group","id":-1},"media":[{"message_id":3}]}`,
		Event:   `{"id":"9007199254740993","kind":"command","sender":{"id":"7"},"conversation":{"kind":"group","id":"-1"},"media":[{"message_id":"3"}]}`,
	},
	{Name: "epoch seconds", Payload: "{" + plain + `,"timestamp":1700000000}`, Event: "{" + plain + "," + when + "}"},
	{Name: "epoch milliseconds", Payload: "{" + plain + `,"timestamp":1700000000000}`, Event: "{" + plain + "," + when + "}"},
	{Name: "context is unchanged", Payload: "{" + plain + `,"channel_context":{"timestamp":"x","kind":"A","n":1.0}}`, Event: "{" + plain + `,"channel_context":{"timestamp":"x","kind":"A","n":1.0}}`},
	{Name: "bad time", Payload: "{" + plain + `,"timestamp":1e300}`, Error: "timestamp"},
	{Name: "bad field", Payload: "{" + plain + `,"mentions":{"any":[]}}`, Error: "mentions.any"},
	{Name: "a zone with no colon", Payload: "{" + plain + `,"timestamp":"2023-11-14T23:13:20+0100"}`, Event: "{" + plain + "," + when + "}"},
	{Name: "that zone on the envelope", Payload: `{"type":"message.received","timestamp":"2023-11-14T22:13:20+0000","data":{` + plain + `}}`, Event: "{" + plain + "," + when + "}"},
	{Name: "another type with an id", Payload: `{"type":"order.paid","data":{"id":7,"text":[]}}`, Event: `{"id":"7","kind":"unknown","conversation":{"kind":"channel","id":"-"}}`},
	{Name: "a file, and a handle that is not the sender's to give", Payload: "{" + plain + `,"media":[{"data":"aGk=","size":2,"handle":"x"}]}`, Event: "{" + plain + `,"media":[{"data":"aGk=","size":2}]}`},
	{Name: "a click", Payload: "{" + plain + `,"kind":"interaction","interaction":{"token":"t"}}`, Event: "{" + plain + `,"kind":"interaction","interaction":{"token":"t"}}`},
	{Name: "a report", Payload: "{" + plain + `,"kind":"lifecycle","status":{"message_id":5,"state":"read"}}`, Event: "{" + plain + `,"kind":"lifecycle","status":{"message_id":"5","state":"read"}}`},
	{Name: "many events", Payload: "[{" + plain + "}]", Error: "format: chatweir"},
}

func TestIngest(t *testing.T) { farside.Map(t, farside.Format(t, webhook.Connector(), ""), mappings) }

func FuzzIngest(f *testing.F) { farside.Fuzz(f, farside.Format(f, webhook.Connector(), ""), mappings) }
