package markup

import (
	"math"
	"strings"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// platform is how one platform writes and measures text.
type platform struct {
	budget size
	// measure returns the cost of written, which reads as shown in plain text.
	measure func(written, shown string) size
	marker  func(*span) marker
	escape  func(place) string
	plain   func(part string) string

	headings    int  // the deepest heading level it has; the others are bold
	lineMarkers bool // a marker ends with its line
	oneLine     bool // a part is one line
}

// place is a character of a document and its surroundings.
type place struct {
	text      string
	at        int
	char      string
	span      *span
	lineStart bool // only spaces precede it in its line of the part
}

func (p place) before() byte {
	if p.at == 0 {
		return 0
	}
	return p.text[p.at-1]
}

func (p place) after() string { return p.text[p.at+len(p.char):] }

// zeroWidth keeps a platform from recognising what the reader still does.
const zeroWidth = "\u200B"

// disarm writes an "@" so that it starts none of the mentions. It goes by prefix
// alone, since a cut may fall right after the word.
func (p place) disarm(mentions ...string) string {
	for _, m := range mentions {
		if !hasPrefixFold(p.after(), m) {
			continue
		}
		if p.span.has(address) && p.before() == '/' {
			return "%40"
		}
		return "@" + zeroWidth
	}
	return "@"
}

// backtick writes a backtick so that it does not start the sequence closer.
func (p place) backtick(closer string) string {
	if strings.HasPrefix(p.text[p.at:], closer) {
		return "`" + zeroWidth
	}
	return "`"
}

var platforms = map[Dialect]*platform{
	Telegram: {
		// The Bot API also refuses more than 32 KiB before it parses.
		budget:  size{4096, 32000},
		measure: func(written, shown string) size { return size{cut.Length(shown), len(written)} },
		marker:  telegramMarker, escape: escapeHTML, plain: plainHTML,
	},
	Slack: {
		budget: size{length: 3900}, measure: measureBytes,
		marker: slackMarker, escape: escapeSlack, plain: plainSlack,
		lineMarkers: true,
	},
	Discord: {
		budget:  size{length: 2000},
		measure: func(written, _ string) size { return size{length: cut.Length(written)} },
		marker:  discordMarker, escape: escapeDiscord, plain: plainDiscord,
		headings: 3, lineMarkers: true,
	},
	Matrix: {
		// An edit holds both forms twice; 2,000 bytes are left for its other fields.
		budget: size{math.MaxInt, 58000},
		measure: func(written, shown string) size {
			return size{cut.Length(shown), 2 * (jsonLength(written) + jsonLength(shown))}
		},
		marker: matrixMarker, escape: escapeMatrix, plain: plainHTML,
		headings: 6,
	},
	IRC: {
		budget: size{length: 400}, measure: measureBytes,
		marker:      func(s *span) marker { return ircMarkers[s.style] },
		escape:      func(p place) string { return p.char },
		plain:       func(part string) string { return part },
		lineMarkers: true, oneLine: true,
	},
}

func measureBytes(written, _ string) size { return size{length: len(written)} }

// jsonLength is the length of s in a string written by encoding/json, for text
// with no control character but newline and tab.
func jsonLength(s string) int {
	n := len(s)
	for _, r := range s {
		switch r {
		case '"', '\\', '\n', '\t':
			n++
		case '<', '>', '&':
			n += len(`\u003c`) - 1
		case '\u2028', '\u2029':
			n += len(`\u2028`) - len("\u2028")
		}
	}
	return n
}

// ircMarkers keeps only the styles whose loss would change the meaning.
var ircMarkers = [styles]marker{struck: {"~", "~"}, quote: {open: "> "}}
