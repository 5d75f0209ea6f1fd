package markup

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isSpace(c byte) bool  { return c == ' ' || '\t' <= c && c <= '\r' }
func isWord(r rune) bool   { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// isLink reports whether url has a scheme that is safe to make clickable.
func isLink(url string) bool {
	return hasPrefixFold(url, "https://") || hasPrefixFold(url, "http://") || hasPrefixFold(url, "mailto:")
}

// tagName returns where the name lies in s, which starts with "<". It returns
// 0, 0 if s starts no tag.
func tagName[T string | []byte](s T) (from, to int) {
	from = 1
	if len(s) > 1 && s[1] == '/' {
		from++
	}
	if from >= len(s) || !isLetter(s[from]) {
		return 0, 0
	}
	for to = from; to < len(s); to++ {
		switch c := s[to]; {
		case isSpace(c) || c == '/' || c == '>':
			return from, to
		case !isLetter(c) && !isDigit(c) && strings.IndexByte("_.:-", c) < 0:
			return 0, 0
		}
	}
	return 0, 0
}

// quotedTagEnd returns the index of the first ">" outside a quoted attribute
// value, or -1.
func quotedTagEnd(s string) int {
	afterEquals := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '>':
			return i
		case afterEquals && (c == '"' || c == '\''):
			n := strings.IndexByte(s[i+1:], c)
			if n < 0 {
				return -1
			}
			i, afterEquals = i+n+1, false
		case !isSpace(c):
			afterEquals = c == '='
		}
	}
	return -1
}

// angleLink reads <URL> or <URL|label> at the start of s. It returns what to
// show and the bytes read, 0 if there is no link.
func angleLink(s string) (shown string, n int) {
	if !isLink(s[1:]) {
		return "", 0
	}
	end := 1 + strings.IndexAny(s[1:], "<>\n")
	if s[end] != '>' {
		return "", 0
	}
	url, label, _ := strings.Cut(s[1:end], "|")
	switch {
	case strings.ContainsFunc(url, unicode.IsSpace):
		return "", 0
	case strings.TrimSpace(label) != "":
		return label, end + 1
	}
	return url, end + 1
}

// isComparison reports whether what looks like a tag is the middle of
// something like "n<cap or t>9".
func isComparison(before, tag, name, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	after = strings.TrimLeft(after, " ")
	if !isWord(last) || after == "" || !isDigit(after[0]) || strings.ContainsAny(tag, `=/"'`) || slices.Contains(htmlElements, name) {
		return false
	}
	for word := range strings.FieldsSeq(tag[1 : len(tag)-1]) {
		if strings.EqualFold(word, "and") || strings.EqualFold(word, "or") {
			return true
		}
	}
	return false
}

var htmlElements = strings.Fields(`
	a abbr acronym address area article aside audio b base bdi bdo big blockquote body br button canvas
	caption center cite code col colgroup data datalist dd del details dfn dialog div dl dt em embed
	fieldset figcaption figure font footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr
	html i iframe img input ins kbd label legend li link main map mark marquee math menu meta meter nav
	noscript object ol optgroup option output p param picture pre progress q rp rt ruby s samp script
	search section select slot small source span strike strong style sub summary sup svg table tbody td
	template textarea tfoot th thead time title tr track tt u ul var video wbr`)
