package schemas

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time, written as in the config: "90s", "2h" or "7d".
type Duration time.Duration

// String writes the duration without the zero units at its end: "2h", not "2h0m0s".
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what [time.ParseDuration] does, in any letter case, and also a leading number of days.
func (d *Duration) UnmarshalText(text []byte) error {
	span := strings.ReplaceAll(strings.ToLower(string(text)), " ", "")
	var days uint64
	if count, rest, found := strings.Cut(span, "d"); found {
		if n, err := strconv.ParseUint(count, 10, 15); err == nil {
			days, span = n, "0s"+rest
		}
	}
	rest, err := time.ParseDuration(span)
	total := rest + time.Duration(days)*24*time.Hour
	if err != nil || total < 0 {
		return fmt.Errorf("%q is not a duration such as 90s, 2h or 7d", text)
	}
	*d = Duration(total)
	return nil
}
