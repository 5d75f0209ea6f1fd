package parse

import (
	"bytes"
	"slices"

	"github.com/chatweir/chatweir/internal/text/loose"
)

// authorKeys are the keys under which chatweir's format and the platforms' own name who wrote a message.
var authorKeys = []string{"sender", "sender_id", "from", "from_user_id", "author", "user", "user_id"}

// Authors returns who wrote the messages in bytes that were not read as events:
// broken JSON, or a platform's payload. It takes the ids under the outermost keys
// that name an author, since those further in belong to quoted messages and mentions.
func Authors(data []byte) (ids []string) {
	outermost := maxDepth
	found := func(depth int, id []byte) {
		if depth < outermost {
			outermost, ids = depth, nil
		}
		if depth == outermost && !slices.Contains(ids, string(id)) {
			ids = append(ids, string(id))
		}
	}
	var path []string // the key that each open object or array stands under
	key := ""
	for i := 0; i < len(data) && len(path) <= maxDepth; i++ {
		switch data[i] {
		case '{', '[':
			path, key = append(path, key), ""
		case '}', ']':
			path, key = path[:max(0, len(path)-1)], ""
		case ',', ':', ' ', '\t', '\r', '\n':
		default:
			word, size := nextWord(data[i:])
			i += size - 1
			switch {
			case bytes.HasPrefix(bytes.TrimLeft(data[i+1:], " \t"), []byte(":")):
				key = string(word)
				continue
			case slices.Contains(authorKeys, key):
				found(len(path), word)
			case key == "id" && len(path) > 0 && slices.Contains(authorKeys, path[len(path)-1]):
				found(len(path)-1, word)
			}
			key = ""
		}
	}
	return ids
}

// nextWord returns the string or the bare word that data starts with, and how many bytes it takes.
func nextWord(data []byte) (word []byte, size int) {
	if data[0] == '"' {
		if end := stringEnd(data, 0); end > 0 {
			return loose.Unquote(data[:end+1]), end + 1
		}
	}
	size = 1 + bytes.IndexAny(data[1:], "{}[],: \t\r\n")
	if size == 0 {
		size = len(data)
	}
	return bytes.Trim(data[:size], `"'`), size
}
