package streams

import (
	"strconv"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/chatweir/chatweir/schemas"
)

// appendEvent writes what encoding/json would, without reflection: each inbound event makes eleven of these.
func appendEvent(dst []byte, e *schemas.StageEvent) []byte {
	always := func(name, value string) { dst = json.AppendEscape(append(dst, name...), value, 0) }
	field := func(name, value string) {
		if value != "" {
			always(name, value)
		}
	}
	always(`{"id":`, e.ID)
	dst = append(e.Time.AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	always(`,"stage":`, e.Stage)
	always(`,"event":`, e.Event)
	field(`,"ref":`, e.Ref)
	always(`,"channel":`, e.Channel)
	always(`,"account":`, e.Account)
	field(`,"conversation_id":`, e.ConversationID)
	field(`,"message_id":`, e.MessageID)
	field(`,"agent":`, e.Agent)
	field(`,"session_key":`, e.SessionKey)
	field(`,"admission":`, string(e.Admission))
	field(`,"reason":`, e.Reason)
	if len(e.Deliveries) > 0 {
		always(`,"deliveries":[`, e.Deliveries[0])
		for _, id := range e.Deliveries[1:] {
			always(",", id)
		}
		dst = append(dst, ']')
	}
	if e.DurationMS != nil {
		dst = strconv.AppendInt(append(dst, `,"duration_ms":`...), *e.DurationMS, 10)
	}
	field(`,"delivery_id":`, e.DeliveryID)
	field(`,"code":`, e.Code)
	return append(dst, '}')
}
