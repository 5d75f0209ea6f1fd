package openai

import (
	"bytes"
	"encoding/json"
)

// startsWith tells the kind of a JSON value by its first character.
func startsWith(value []byte, first byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(value), []byte{first})
}

// repeatsAName reads one valid JSON value, and reports whether any object in it has a name twice.
func repeatsAName(decoder *json.Decoder) bool {
	decoder.UseNumber() // A number that no float holds is still valid.
	opening, _ := decoder.Token()
	if _, isNested := opening.(json.Delim); !isNested {
		return false
	}
	seen := map[json.Token]bool{}
	for decoder.More() {
		if opening == json.Delim('{') {
			name, _ := decoder.Token()
			if seen[name] {
				return true
			}
			seen[name] = true
		}
		if repeatsAName(decoder) {
			return true
		}
	}
	_, _ = decoder.Token() // This is the closing bracket.
	return false
}
