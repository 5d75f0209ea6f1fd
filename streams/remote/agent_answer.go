package remote

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// maxMilliseconds keeps a pause that an agent names from overflowing a duration.
const maxMilliseconds = int64(24 * time.Hour / time.Millisecond)

// agentAnswer reads a [schemas.AgentAnswer] as other languages write it.
type agentAnswer struct {
	answerPayload
	Text     *string         `json:"text"`
	Payloads []answerPayload `json:"payloads"`

	CutOff  bool              `json:"cut_off"`
	Handoff answerHandoff     `json:"handoff"`
	Usage   schemas.Usage     `json:"usage"`
	Steps   []schemas.RunStep `json:"steps"`

	Error        remark `json:"error"`
	Retry        bool   `json:"retry"`
	RetryAfterMS int64  `json:"retry_after_ms"`

	Delta       *string `json:"delta"`
	HeartbeatMS int64   `json:"heartbeat_ms"`
	Seq         *int    `json:"seq"`
	Deltas      *int    `json:"deltas"`
}

// answerPayload is a whole payload, in whose media a message id may be a number.
type answerPayload struct {
	schemas.Payload
	Media []struct {
		schemas.Media
		MessageID schemas.ID `json:"message_id"`
	} `json:"media"`
}

func (p *answerPayload) payload() *schemas.Payload {
	payload := p.Payload
	for _, file := range p.Media {
		file.Media.MessageID = string(file.MessageID)
		payload.Media = append(payload.Media, file.Media)
	}
	return &payload
}

// answerHandoff also takes true, or the reason alone, for the object.
type answerHandoff struct{ asked *schemas.Handoff }

func (h *answerHandoff) UnmarshalJSON(data []byte) error {
	var handoff schemas.Handoff
	var err error
	switch text := string(data); {
	case text == "null" || text == "false" || text == `""`:
		return nil
	case text[0] == '"':
		err = codec.Unmarshal(data, &handoff.Reason)
	case text != "true":
		err = codec.Unmarshal(data, &handoff)
	}
	h.asked = &handoff
	return err
}

// closes reports whether the message ends the answer, whatever delta it may also have.
func (a *agentAnswer) closes() bool {
	hasText := a.Text != nil && (*a.Text != "" || a.Delta == nil)
	return hasText || a.Deltas != nil || len(a.Payloads) > 0 || !a.payload().Empty()
}

// report passes on what a message says beside its text.
func (a *agentAnswer) report(attempt *agents.Attempt) {
	if a.Usage != (schemas.Usage{}) {
		attempt.AddUsage(a.Usage)
	}
	for _, step := range a.Steps {
		attempt.AddStep(step)
	}
	if a.CutOff {
		attempt.MarkCutOff()
	}
	if handoff := a.Handoff.asked; handoff != nil {
		attempt.HandOff(handoff.Reason)
	}
	if a.HeartbeatMS > 0 {
		attempt.ExpectHeartbeats(time.Duration(min(a.HeartbeatMS, maxMilliseconds)) * time.Millisecond)
	}
}

func (a *agentAnswer) payloads() (payloads []schemas.Payload, err error) {
	first := a.payload()
	if a.Text != nil {
		first.Text = *a.Text
	}
	if !first.Empty() || (len(a.Payloads) == 0 && (a.Text != nil || len(first.Mentions) > 0 || first.Silent)) {
		payloads = append(payloads, *first)
	}
	for i := range a.Payloads {
		payloads = append(payloads, *a.Payloads[i].payload())
	}
	size := 0
	for _, payload := range payloads {
		size += len(payload.Text)
	}
	if size > schemas.MaxReplyBytes {
		return nil, errTooLarge
	}
	return payloads, nil
}

var (
	answerFields  = fieldNames(reflect.TypeFor[schemas.AgentAnswer]())
	payloadFields = fieldNames(reflect.TypeFor[schemas.Payload]())
	mediaFields   = fieldNames(reflect.TypeFor[schemas.Media]())
)

func fieldNames(of reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(of) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// remarkOnUnknownFields names the fields of an answer that chatweir ignores, since they may hold what the
// agent meant to send. It reports whether the answer is empty or has a field that is known.
func remarkOnUnknownFields(attempt *agents.Attempt, data []byte, answer *agentAnswer) (known bool) {
	// The usual answer is a text alone, and then its JSON has no room for a second field.
	if answer.Text != nil && len(data) < len(`{"text":"","a":0}`)+len(*answer.Text) {
		return true
	}
	unknown := map[string]bool{}
	known = findUnknown(data, "", answerFields, unknown)
	if len(unknown) > 0 {
		const mostNamed = 8
		names := slices.Sorted(maps.Keys(unknown))
		attempt.Remark(fmt.Sprintf("The answer has fields that chatweir does not know, and ignores: %s.", strings.Join(names[:min(len(names), mostNamed)], ", ")))
	}
	return known
}

// findUnknown adds to unknown the fields of a JSON object, and of the payloads and media in it, that are not among the known.
func findUnknown(object []byte, path string, known []string, unknown map[string]bool) (emptyOrKnown bool) {
	var fields map[string]json.RawMessage
	if codec.Unmarshal(object, &fields) != nil {
		return false
	}
	emptyOrKnown = len(fields) == 0
	for name, value := range fields {
		lower := strings.ToLower(name)
		if !slices.Contains(known, lower) {
			const longestName = 40
			unknown[fmt.Sprintf("%q", path+fit.Text(name, longestName))] = true
			continue
		}
		emptyOrKnown = true
		inner := map[string][]string{"payloads": payloadFields, "media": mediaFields}[lower]
		var items []json.RawMessage
		if inner != nil && codec.Unmarshal(value, &items) == nil {
			for _, item := range items {
				findUnknown(item, path+lower+"[].", inner, unknown)
			}
		}
	}
	return emptyOrKnown
}
