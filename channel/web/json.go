package web

import (
	"bytes"
	"encoding/json"

	goccy "github.com/goccy/go-json"
)

// Object is a JSON object that is only written. With it, a request reads as it does in its platform's reference.
type Object = map[string]any

// Unmarshal is [json.Unmarshal] for a platform's JSON, which may begin with a byte order mark.
func Unmarshal(data []byte, v any) error {
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), v)
}

// Lenient reads what it can of data, and leaves the rest zero.
func Lenient[T any](data []byte) (value T) {
	_ = Unmarshal(data, &value)
	return value
}

// Marshal is [json.Marshal], except that it leaves <, > and & as they are. Escaped, markup would take six times the room.
func Marshal(v any) ([]byte, error) { return goccy.MarshalWithOption(v, goccy.DisableHTMLEscape()) }

// JSON is [Marshal] for a value that always encodes: one made of strings, numbers and what was read as JSON.
func JSON(v any) json.RawMessage {
	data, _ := Marshal(v)
	return data
}
