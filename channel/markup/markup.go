// Package markup turns an agent's text into the messages a platform accepts.
//
// [Parts] is the whole job: it renders the text in a [Dialect] and cuts it to
// size. [Sanitize] and [Split] are its steps for plain-text channels. A
// connector whose platform has a markup of its own brings it with [Define].
//
// Every other function is pure, safe for concurrent use, and takes time linear in
// its input, whatever that holds.
package markup

import "github.com/chatweir/chatweir/internal/text/cut"

// Dialect names the way a channel wants its text written.
type Dialect string

// The dialects. The first three keep the agent's Markdown as it is; the others
// render it for a platform.
const (
	Raw      Dialect = "raw"      // unchanged
	Chat     Dialect = "chat"     // HTML tags become *bold*, _italic_, ~struck~
	Markdown Dialect = "markdown" // HTML tags become **bold**, _italic_, ~~struck~~
	Telegram Dialect = "telegram" // HTML, for parse_mode=HTML
	Slack    Dialect = "slack"    // mrkdwn
	Discord  Dialect = "discord"  // Discord's Markdown
	Matrix   Dialect = "matrix"   // HTML, for formatted_body
	IRC      Dialect = "irc"      // single lines of plain text
)

// Dialects lists every dialect, those of [Define] last.
func Dialects() []Dialect {
	return append([]Dialect{Raw, Chat, Markdown, Telegram, Slack, Discord, Matrix, IRC}, defined...)
}

// Length counts the UTF-16 code units of text, as most platforms do.
func Length(text string) int { return cut.Length(text) }

// Split cuts text into chunks of at most limit UTF-16 units. Empty text gives
// none; text that fits, or a limit ≤ 0, gives one unchanged chunk.
//
// A chunk ends at its last newline, else at its last whitespace, else at the
// limit; newlines and whitespace inside parentheses or fenced code do not
// count. Whitespace at a cut is dropped, and nothing else. A fence that must be
// cut is closed and reopened, unless its own lines leave the code no room. A
// grapheme cluster is cut only if it is too long for any chunk; a rune never is.
func Split(text string, limit int) []string {
	if text == "" {
		return nil
	}
	if limit <= 0 || cut.Fit(text, limit) == len(text) {
		return []string{text}
	}
	var chunks []string
	for c := cut.New(text, limit); !c.Done(); {
		if chunk := c.Next(); chunk != "" {
			chunks = append(chunks, chunk)
		}
	}
	return chunks
}

// Parts returns the messages that carry text on a channel. Blank text gives
// none. An unknown dialect is taken as Raw.
//
// Raw text is only split; Chat and Markdown text is sanitised first. For a
// platform, text is read as Markdown and rendered so that each part is valid
// alone and fits both limit (if positive) and the platform's own:
//
//	Telegram  4096 UTF-16 units of its [Plain] text
//	Slack     3900 bytes
//	Discord   2000 UTF-16 units
//	Matrix    an edit event under 60,000 bytes; limit counts units of its [Plain] text
//	IRC       400 bytes, and one line
//
// There, HTML and link reference definitions show as text, only http, https and
// mailto addresses become links, control characters are dropped, and a
// zero-width space disarms a mass mention. A limit too small for one character
// and its markup gets the character alone.
func Parts(d Dialect, text string, limit int) []string {
	if d == Chat || d == Markdown {
		text = Sanitize(text, d)
	}
	if cut.Blank(text) {
		return nil
	}
	if p, ok := platforms[d]; ok {
		return p.parts(text, limit)
	}
	return Split(text, limit)
}

// Plain returns a part that [Parts] made as plain text, with each link as
// "label (address)": what to send when Telegram refuses the HTML, and the body
// of a Matrix event. Slack's emphasis markers stay, as mrkdwn cannot tell them
// from text.
func Plain(d Dialect, part string) string {
	if p, ok := platforms[d]; ok {
		return p.plain(part)
	}
	return part
}
