// Package parse turns the bytes that a connector publishes into checked events.
// Its errors name the field and never quote a value, which may be message text.
package parse

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/chatweir/chatweir/schemas"
)

// The limits of one event.
const (
	MaxBytes = schemas.MaxEventBytes
	maxDepth = schemas.MaxEventDepth
)

var bom = []byte("\uFEFF")

// Split cuts a message into the bytes of its events: the elements of an array,
// or objects that follow each other, on one line each or pretty-printed. What is
// broken becomes a piece too, for [Event] to refuse: a line alone, an array whole.
// A message with too many events stays whole as well, so that it costs one row.
func Split(message []byte) [][]byte {
	pieces := cutMessage(message)
	if len(pieces) > schemas.MaxPublishEvents {
		return [][]byte{message}
	}
	return pieces
}

// CheckCount refuses a message that [Split] left whole because it has too many events.
func CheckCount(message []byte) error {
	if len(message) > 2*schemas.MaxPublishEvents && len(cutMessage(message)) > schemas.MaxPublishEvents {
		return fmt.Errorf("the message holds more than %d events: publish them in several messages", schemas.MaxPublishEvents)
	}
	return nil
}

// cutMessage stops soon after it has more pieces than a message may hold.
func cutMessage(message []byte) (pieces [][]byte) {
	rest := skipBlank(message)
	if len(rest) == 0 {
		return [][]byte{message}
	}
	if rest[0] == '[' {
		end, _ := extent(rest, len(rest))
		if end == 0 {
			return [][]byte{rest}
		}
		items, ok := elements(rest[:end])
		after := skipBlank(rest[end:])
		if multiline := bytes.IndexByte(rest[:end], '\n') >= 0; !ok && (multiline || len(after) == 0) {
			return [][]byte{rest}
		}
		if ok && endsValue(rest[end:]) {
			pieces, rest = items, after
		}
	}
	for len(rest) > 0 && len(pieces) <= schemas.MaxPublishEvents {
		end := valueEnd(rest)
		if end == 0 {
			end = brokenEnd(rest)
		}
		piece := bytes.TrimRight(rest[:end], " \t\r\n")
		if items, ok := elements(piece); ok {
			pieces = append(pieces, items...)
		} else {
			pieces = append(pieces, piece)
		}
		rest = skipBlank(rest[end:])
	}
	return pieces
}

func skipBlank(data []byte) []byte {
	for {
		var more bool
		if data, more = bytes.CutPrefix(bytes.TrimLeft(data, " \t\r\n"), bom); !more {
			return data
		}
	}
}

// valueEnd returns the end of the object or array that data starts with, or 0 if it is broken.
func valueEnd(data []byte) int {
	if data[0] != '{' && data[0] != '[' {
		return 0
	}
	// The depth limit also keeps a message of unclosed lines from being read once per line.
	end, _ := extent(data, maxDepth+1)
	if end == 0 || !endsValue(data[end:]) {
		return 0
	}
	// Only valid JSON may span lines, or one broken line could swallow the next.
	if bytes.IndexByte(data[:end], '\n') >= 0 && !json.Valid(data[:end]) {
		return 0
	}
	return end
}

// endsValue reports whether after, which follows a value, ends the line or starts another value.
func endsValue(after []byte) bool {
	after = bytes.TrimLeft(after, " \t\r")
	return len(after) == 0 || after[0] == '\n' || after[0] == '{' || after[0] == '['
}

// brokenEnd returns the end of data's first line or, if that opens a
// pretty-printed object, the start of the next object at the margin.
func brokenEnd(data []byte) int {
	line, _, _ := bytes.Cut(data, []byte("\n"))
	if string(bytes.TrimSpace(line)) != "{" {
		return len(line)
	}
	object, _, _ := bytes.Cut(data, []byte("\n{"))
	return len(object)
}

// extent follows the brackets of the value that data starts with. It returns
// where they close and how deep they go; end is 0 if they never do, or go deeper than limit.
func extent(data []byte, limit int) (end, deepest int) {
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			if i = stringEnd(data, i); i == 0 {
				return 0, deepest
			}
		case '{', '[':
			depth++
			if deepest = max(deepest, depth); depth > limit {
				return 0, deepest
			}
		case '}', ']':
			if depth--; depth <= 0 {
				return i + 1, deepest
			}
		}
	}
	return 0, deepest
}

// stringEnd returns the index of the quote that closes the one at start, or 0 if its line has none.
func stringEnd(data []byte, start int) int {
	for i := start + 1; i < len(data) && data[i] != '\n'; i++ {
		if data[i] == '"' {
			return i
		}
		if data[i] == '\\' && i+1 < len(data) && data[i+1] != '\n' {
			i++
		}
	}
	return 0
}

// elements cuts an array into its elements. One that is too deep to check counts as readable.
func elements(array []byte) (items [][]byte, ok bool) {
	if len(array) < 2 || array[0] != '[' || array[len(array)-1] != ']' {
		return nil, false
	}
	rest := bytes.TrimSpace(array[1 : len(array)-1])
	for more := len(rest) > 0; more && len(items) <= schemas.MaxPublishEvents; {
		if rest = bytes.TrimLeft(rest, " \t\r\n"); len(rest) == 0 {
			return nil, false
		}
		var end, depth int
		switch rest[0] {
		case '{', '[':
			end, depth = extent(rest, len(rest))
		case '"':
			end = stringEnd(rest, 0) + 1
		default:
			scalar, _, _ := bytes.Cut(rest, []byte(","))
			end = len(scalar)
		}
		if depth <= maxDepth && !json.Valid(rest[:end]) || end == 0 {
			return nil, false
		}
		items = append(items, rest[:end])
		if rest, more = bytes.CutPrefix(bytes.TrimLeft(rest[end:], " \t\r\n"), []byte(",")); !more && len(rest) > 0 {
			return nil, false
		}
	}
	return items, true
}
