package streams

import (
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

// cutPayloads cuts a raw message at the lengths in its [names.SizesHeader]. Any publisher can set
// that header, so a message that it does not describe stays whole, for ingest to judge.
func cutPayloads(message []byte, sizes string) (payloads [][]byte) {
	rest := message
	for field := range strings.SplitSeq(sizes, ",") {
		size, err := strconv.Atoi(field)
		if err != nil || size < 1 || size > len(rest) || len(payloads) == schemas.MaxPublishEvents {
			return [][]byte{message}
		}
		payloads, rest = append(payloads, rest[:size:size]), rest[size:]
	}
	if len(rest) > 0 {
		return [][]byte{message}
	}
	return payloads
}
