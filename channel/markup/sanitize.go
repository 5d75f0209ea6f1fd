package markup

import (
	"strings"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// Sanitize rewrites the HTML in text for a channel that shows none. The style
// is [Markdown] or [Chat]; any other is taken as Chat.
//
// Bold, italic, struck and code tags and headings become the style's markers,
// list items get a bullet, and br, p and div become newlines. Other tags go and
// their content stays. <URL> gives the URL and <URL|label> the label. Three or
// more newlines become two. Markdown code, entities and brackets that form no
// tag are untouched, and the result is not trimmed.
func Sanitize(text string, style Dialect) string {
	if !strings.Contains(text, "<") && !strings.Contains(text, "\n\n\n") && !strings.Contains(text, "\n\r\n") {
		return text
	}
	s := sanitizer{markers: &chatMarkers}
	if style == Markdown {
		s.markers = &markdownMarkers
	}
	at := 0
	for _, r := range codeRegions(text) {
		s.prose(text[at:r.from])
		s.add(piece{text: text[r.from:r.to], kept: true})
		at = r.to
	}
	s.prose(text[at:])
	return join(s.pieces, len(text))
}

var (
	chatMarkers = [styles]marker{
		bold: {"*", "*"}, italic: {"_", "_"}, struck: {"~", "~"}, code: {"`", "`"},
		heading: {"\n*", "*\n"}, item: {"• ", "\n"},
	}
	markdownMarkers = [styles]marker{
		bold: {"**", "**"}, italic: {"_", "_"}, struck: {"~~", "~~"}, code: {"`", "`"},
		heading: {"\n**", "**\n"}, item: {"• ", "\n"},
	}
	tagStyles = map[string]style{
		"b": bold, "strong": bold, "i": italic, "em": italic, "s": struck, "strike": struck, "del": struck,
		"code": code, "li": item,
		"h1": heading, "h2": heading, "h3": heading, "h4": heading, "h5": heading, "h6": heading,
	}
)

// piece is a stretch of the result. A kept piece is copied as it is.
type piece struct {
	text string
	kept bool
}

// sanitizer turns text into pieces. An opening tag leaves an empty piece, which
// its closing tag fills in once it is known what the pair holds.
type sanitizer struct {
	markers *[styles]marker
	pieces  []piece
	open    [styles][]int // the pieces of tags not yet closed

	// How many pieces there were after the last one with something to see, and
	// after the last with a newline.
	visible, broken int
}

func (s *sanitizer) add(p piece) {
	if p.text == "" {
		return
	}
	s.pieces = append(s.pieces, p)
	if !cut.Blank(p.text) {
		s.visible = len(s.pieces)
	}
	if strings.Contains(p.text, "\n") {
		s.broken = len(s.pieces)
	}
}

// prose reads text that holds no Markdown code.
func (s *sanitizer) prose(text string) {
	taken := 0
	last := strings.LastIndexByte(text, '>')
	// After one search past quotes has run to the end, none is tried again.
	quotes := true
	for at := 0; at < last; at++ {
		if text[at] != '<' {
			continue
		}
		rest := text[at : last+1]
		if shown, n := angleLink(rest); n > 0 {
			s.add(piece{text: text[taken:at]})
			s.add(piece{text: shown})
			taken = at + n
			at = taken - 1
			continue
		}
		from, to := tagName(rest)
		if to == 0 {
			continue
		}
		end := -1
		if quotes {
			end = quotedTagEnd(rest)
		}
		if end < 0 {
			end, quotes = strings.IndexByte(rest, '>'), false
		}
		tag, name := rest[:end+1], strings.ToLower(rest[from:to])
		s.add(piece{text: text[taken:at]})
		taken = at + len(tag)
		if isComparison(text[:at], tag, name, text[taken:]) {
			s.add(piece{text: tag, kept: true})
		} else {
			s.tag(name, tag)
		}
		at = taken - 1
	}
	s.add(piece{text: text[taken:]})
}

func (s *sanitizer) tag(name, tag string) {
	st, styled := tagStyles[name]
	switch {
	case name == "br" || name == "p" || name == "div":
		s.add(piece{text: "\n"})
	case !styled:
	case tag[1] == '/':
		s.close(st)
	case !strings.HasSuffix(tag, "/>"):
		s.open[st] = append(s.open[st], len(s.pieces))
		s.pieces = append(s.pieces, piece{})
	}
}

func (s *sanitizer) close(st style) {
	n := len(s.open[st])
	if n == 0 {
		return
	}
	at := s.open[st][n-1]
	s.open[st] = s.open[st][:n-1]
	m := s.markers[st]
	switch {
	case s.visible <= at:
		s.vanish(at)
		return
	case s.broken > at:
		// Markers do not work across lines, but a heading or item still ends its line.
		m = marker{strings.Trim(m.open, "*_~`• "), strings.Trim(m.close, "*_~`")}
	}
	s.pieces[at].text = m.open
	s.add(piece{text: m.close})
}

// vanish drops the blank pieces from at on, all but their newlines.
func (s *sanitizer) vanish(at int) {
	newlines := 0
	for _, p := range s.pieces[at:] {
		newlines += strings.Count(p.text, "\n")
	}
	s.pieces = s.pieces[:at]
	for st, open := range s.open {
		for len(open) > 0 && open[len(open)-1] >= at {
			open = open[:len(open)-1]
		}
		s.open[st] = open
	}
	s.add(piece{text: "\n\n"[:min(newlines, 2)]})
}

// join puts the pieces together. Removing a tag can join the halves of another,
// as in "<<b>i>"; those are removed here as they form, which has the effect of
// repeating the removal until nothing changes, in one pass.
func join(pieces []piece, size int) string {
	out := make([]byte, 0, size)
	var brackets []int // each "<" in out that a ">" could still close
	floor := 0         // out[:floor] is final
	for _, p := range pieces {
		if p.kept {
			out = append(out, p.text...)
			brackets, floor = brackets[:0], len(out)
			continue
		}
		for i := range len(p.text) {
			c := p.text[i]
			out = append(out, c)
			switch c {
			case '<':
				brackets = append(brackets, len(out)-1)
			case '>':
				for len(brackets) > 0 {
					at := brackets[len(brackets)-1]
					brackets = brackets[:len(brackets)-1]
					if _, to := tagName(out[at:]); to > 0 {
						out = out[:at]
						break
					}
				}
			case '\n':
				if two, ok := cutNewline(out[floor:]); ok {
					one, _ := cutNewline(two)
					if _, ok := cutNewline(one); ok {
						out = out[:floor+len(two)]
					}
				}
			}
		}
	}
	return string(out)
}

// cutNewline removes the LF or CRLF that ends b.
func cutNewline(b []byte) ([]byte, bool) {
	n := len(b)
	switch {
	case n == 0 || b[n-1] != '\n':
		return b, false
	case n > 1 && b[n-2] == '\r':
		return b[:n-2], true
	}
	return b[:n-1], true
}
