package step

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

var keyEscaper = strings.NewReplacer("\x00", "\x01\x01", "\x01", "\x01\x02")

// Key joins parts so that different parts give different keys, and the key of
// the first few parts is a prefix of the key of them all.
func Key(parts ...string) string {
	size := len(parts)
	for _, part := range parts {
		size += len(part)
	}
	var key strings.Builder
	key.Grow(size)
	for _, part := range parts {
		if strings.IndexByte(part, 0) >= 0 || strings.IndexByte(part, 1) >= 0 {
			part = keyEscaper.Replace(part)
		}
		key.WriteString(part)
		key.WriteByte(0)
	}
	return key.String()
}

// Number returns n as eight bytes that sort as the numbers do.
func Number(n uint64) string { return string(binary.BigEndian.AppendUint64(make([]byte, 0, 8), n)) }

// ParseNumber reads the [Number] at the start of s.
func ParseNumber(s string) uint64 { return binary.BigEndian.Uint64([]byte(s[:8])) }

// End returns the first key after all that start with prefix.
func End(prefix string) string {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return string(end)
}

// FirstID returns a string that sorts after the ids made before t, and before the others.
func FirstID(t time.Time) string {
	ms := max(0, t.UnixMilli())
	return fmt.Sprintf("%08x-%04x", ms>>16, ms&0xffff)
}
