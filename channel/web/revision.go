package web

import (
	"fmt"
	"hash/crc32"
)

// Revision names one edit of a message. Platforms date edits to the second, so
// the text tells apart two edits within one.
func Revision(editedAt, text string) string {
	return fmt.Sprintf("%s-%08x", editedAt, crc32.ChecksumIEEE([]byte(text)))
}
