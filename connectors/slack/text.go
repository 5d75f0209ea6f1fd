package slack

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

var unescaper = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")

// readText turns Slack's <…> forms into what a reader sees, and notes who they address.
func (in ingester) readText(text string) (string, schemas.Mentions) {
	var (
		out      strings.Builder
		mentions schemas.Mentions
	)
	for {
		before, rest, _ := strings.Cut(text, "<")
		inner, rest, ok := strings.Cut(rest, ">")
		if !ok {
			return unescaper.Replace(out.String() + text), mentions
		}
		target, label, _ := strings.Cut(inner, "|")
		shown := target
		switch {
		case in.userID != "" && target == "@"+in.userID:
			mentions.Mentioned, mentions.Any = true, true
			shown = "@" + cmp.Or(in.name, in.userID)
		case strings.HasPrefix(target, "@"), strings.HasPrefix(target, "!") && !strings.HasPrefix(target, "!date"):
			mentions.Any = true
			shown = "@" + strings.TrimPrefix(cmp.Or(label, target[1:]), "@")
		case label == "":
		case strings.HasPrefix(target, "#"):
			shown = "#" + label
		case strings.HasPrefix(target, "!"), strings.HasSuffix(target, "://"+label), strings.HasSuffix(target, ":"+label), target == label:
			shown = label
		default:
			shown = label + " (" + target + ")"
		}
		out.WriteString(before + shown)
		text = rest
	}
}

// parseTS returns the time in a ts, such as 1700000000.000200, or the zero time.
func parseTS(ts string) time.Time {
	whole, fraction, _ := strings.Cut(ts, ".")
	seconds, err := strconv.ParseUint(whole, 10, 33)
	if err != nil {
		return time.Time{}
	}
	micros, _ := strconv.ParseUint((fraction + "000000")[:6], 10, 32)
	return time.Unix(int64(seconds), int64(micros)*1000).UTC()
}

func formatTS(t time.Time) string { return fmt.Sprintf("%d.%06d", t.Unix(), t.Nanosecond()/1000) }
