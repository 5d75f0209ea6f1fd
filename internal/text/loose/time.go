package loose

import (
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

func readTime(in *input, v reflect.Value) *Fault {
	at, err := Time(in.scalar())
	if err != nil {
		return &Fault{Problem: "want epoch milliseconds, epoch seconds or an RFC 3339 time with its zone"}
	}
	*v.Addr().Interface().(*time.Time) = at
	return nil
}

var errTimeRange = errors.New("out of range")

// timeLayouts are RFC 3339, and the other ways in which ISO 8601 and common libraries write a time with its zone.
var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00", "2006-01-02T15:04Z0700",
	"2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05 UTC", "2006-01-02T15:04:05 Z0700 MST",
}

// Time reads epoch seconds, epoch milliseconds, or a date and time with its zone.
// "" and 0 are no time: they are what a program writes when it has none.
func Time(text string) (time.Time, error) {
	if strings.Contains(text, ":") {
		return parseDate(strings.ToUpper(text))
	}
	if text == "" {
		return time.Time{}, nil
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n == 0 {
		return time.Time{}, err
	}
	if n < 1e11 {
		n *= 1000
	}
	const lastMilli = 253402300799999 // of the year 9999, the last that RFC 3339 can write
	if math.IsNaN(n) || n < 0 || n > lastMilli {
		return time.Time{}, errTimeRange
	}
	return time.UnixMilli(int64(math.Round(n))).UTC(), nil
}

func parseDate(text string) (at time.Time, err error) {
	if date := len(time.DateOnly); len(text) > date && text[date] == ' ' {
		text = text[:date] + "T" + text[date+1:]
	}
	for _, layout := range timeLayouts {
		if at, err = time.Parse(layout, text); err == nil {
			break
		}
	}
	at = at.UTC()
	if err == nil && (at.Year() < 0 || at.Year() > 9999) {
		err = errTimeRange
	}
	return at, err
}
