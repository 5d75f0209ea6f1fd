package web

import (
	"bytes"
	"encoding/json"
)

// Unmarshal is [json.Unmarshal] for a platform's JSON, which may begin with a byte order mark.
func Unmarshal(data []byte, v any) error {
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), v)
}

// Marshal is [json.Marshal], except that it leaves <, > and & as they are. Escaped, markup would take six times the room.
func Marshal(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}
