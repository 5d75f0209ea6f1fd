package loose

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// input is the rest of some JSON that is known to be valid.
type input struct{ rest []byte }

// peek moves to the next key, value or bracket, and returns its first byte.
func (in *input) peek() byte {
	for i, c := range in.rest {
		if c > ' ' && c != ',' && c != ':' {
			in.rest = in.rest[i:]
			return c
		}
	}
	return 0
}

// accept takes the next bracket if it is this one, and reports whether it was.
func (in *input) accept(bracket byte) bool {
	found := in.peek() == bracket
	if found {
		in.rest = in.rest[1:]
	}
	return found
}

// skipNull takes the next value if it is null, and reports whether it was.
func (in *input) skipNull() bool {
	found := in.peek() == 'n'
	if found {
		in.value()
	}
	return found
}

// value takes the next key or value whole.
func (in *input) value() []byte {
	first := in.peek()
	start := in.rest
	switch first {
	case '"':
		end := 1
		for ; start[end] != '"'; end++ {
			if start[end] == '\\' {
				end++
			}
		}
		in.rest = start[end+1:]
	case '{', '[':
		in.rest = start[1:]
		for !in.accept('}') && !in.accept(']') {
			in.value()
		}
	default:
		in.rest = nil
		if end := bytes.IndexAny(start, ",]} \t\r\n"); end >= 0 {
			in.rest = start[end:]
		}
	}
	return start[:len(start)-len(in.rest)]
}

// scalar takes the next value as a person would read it: a string without its quotes and outer space.
func (in *input) scalar() string {
	value := in.value()
	if value[0] == '"' {
		value = bytes.TrimSpace(Unquote(value))
	}
	return string(value)
}

// refuse skips the next value, so that the fields after it are still read.
func (in *input) refuse(problem string) *Fault {
	in.value()
	return &Fault{Problem: problem}
}

// Unquote returns the text of a JSON string, with any bad UTF-8 replaced, or nothing if it is broken.
func Unquote(quoted []byte) []byte {
	if text := quoted[1 : len(quoted)-1]; bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text
	}
	var text string
	_ = json.Unmarshal(quoted, &text)
	return []byte(text)
}
