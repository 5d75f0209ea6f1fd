package cut

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Length counts the UTF-16 code units of text. An invalid byte counts as one.
func Length(text string) int {
	n := 0
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// Fit returns the byte length of the most whole runes at the start of text
// that hold at most limit units.
func Fit(text string, limit int) int {
	if len(text) <= limit {
		return len(text)
	}
	for i, r := range text {
		if limit -= utf16.RuneLen(r); limit < 0 {
			return i
		}
	}
	return len(text)
}

// Cluster returns the byte length of the grapheme cluster that starts text,
// or 0 if it is longer than most bytes. It reads one rune past most and no
// more, so that an endless cluster is not read again for every chunk.
func Cluster(text string, most int) int {
	if most <= 0 {
		return 0
	}
	if len(text) > 1 && text[0]|text[1] < utf8.RuneSelf && text[0] != '\r' {
		return 1
	}
	c, _, _, _ := uniseg.FirstGraphemeClusterInString(text[:min(len(text), most+utf8.UTFMax)], -1)
	if len(c) > most {
		return 0
	}
	return len(c)
}

// Force returns where to cut a text whose first cluster is longer than most
// bytes. A platform refuses an overlong message, so the cluster gives way; a
// rune never does.
func Force(text string, most int) int {
	_, n := utf8.DecodeRuneInString(text)
	return max(n, most)
}

// Blank reports whether text holds nothing but whitespace.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

// Space returns the byte length of the whitespace that starts text. A space
// that carries a combining mark is not whitespace.
func Space(text string) int {
	const longest = 3 // bytes in a whitespace cluster
	at := 0
	for at < len(text) {
		n := Cluster(text[at:], longest)
		if n == 0 || !Blank(text[at:at+n]) {
			break
		}
		at += n
	}
	return at
}
