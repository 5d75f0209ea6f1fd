package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/text/fit"
)

// body returns an answer's JSON without a byte order mark or outer space. A
// NATS service framework reports a handler's failure in a header, with no body.
func body(msg *nats.Msg) ([]byte, error) {
	data := bytes.TrimSpace(bytes.TrimPrefix(msg.Data, []byte("\ufeff")))
	if failure := msg.Header.Get("Nats-Service-Error"); failure != "" && len(data) == 0 {
		return nil, errors.New(clip(failure))
	}
	return data, nil
}

// read decodes an answer. Its error quotes none of it, since that may be message text.
func read[T any](data []byte, v *T) error {
	if len(data) == 0 || data[0] != '{' {
		return errors.New("the answer is not a JSON object")
	}
	if codec.Unmarshal(data, v) == nil {
		return nil
	}
	// The slower decoder names the field.
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, new(T))); ok {
		return fmt.Errorf("the answer's field %q has the wrong type", wrong.Field)
	}
	if json.Valid(data) {
		return errors.New("an id in the answer is neither a string nor a number")
	}
	return errors.New("the answer is not valid JSON")
}

// remark is a field for people, which is worth having whatever its JSON type.
type remark string

func (r *remark) UnmarshalJSON(data []byte) error {
	switch {
	case data[0] == '"':
		return codec.Unmarshal(data, (*string)(r))
	case string(data) != "null" && string(data) != "false":
		*r = remark(data)
	}
	return nil
}

// maxRemark bounds what a peer's error adds to a stored row.
const maxRemark = 2048

func clip(text string) string {
	if len(text) <= maxRemark {
		return text
	}
	return fit.Text(text, maxRemark) + "…"
}

// word reads a choice in any letter case.
func word[T ~string](text T) T { return T(strings.ToLower(strings.TrimSpace(string(text)))) }
