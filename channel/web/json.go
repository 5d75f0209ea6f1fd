package web

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// tolerant keeps a message whose text was cut in the middle of a character, or
// that repeats a field, from being refused.
var tolerant = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Unmarshal reads a platform's JSON into what v points to. It accepts a byte
// order mark, broken characters and repeated fields. Names match in exact case.
func Unmarshal(data []byte, v any) error {
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), v, tolerant)
}

// Marshal writes v as JSON. A broken character becomes U+FFFD.
func Marshal(v any) ([]byte, error) {
	return json.Marshal(v, tolerant, json.Deterministic(true))
}
