package screen

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// unsafe reports whether a terminal would act on r, or reorder the line for it.
func unsafe(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Safe makes text one harmless line. Line ends and tabs become spaces, and
// other control characters are spelled out, so that two ids never look alike for it.
func Safe(text string) string {
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		switch {
		case r == '\n' || r == '\t':
			safe.WriteByte(' ')
		case unsafe(r) && r < utf8.RuneSelf:
			fmt.Fprintf(&safe, `\x%02x`, r)
		case unsafe(r):
			fmt.Fprintf(&safe, `\u%04x`, r)
		default:
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Block is [Safe] for text that keeps its lines. Each after the first is
// indented, so that none can pass for the program's own.
func Block(text, indent string) string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n"+indent)
}

// Fit makes text safe and cuts it, between graphemes, to at most width cells.
func Fit(text string, width int) string {
	// A grapheme can be any number of bytes, so the bytes are bounded too.
	if limit := 32 * width; len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	text = Safe(text)
	if uniseg.StringWidth(text) <= width {
		return text
	}
	end, used := 0, 0
	for graphemes := uniseg.NewGraphemes(text); graphemes.Next() && used+graphemes.Width() < width; used += graphemes.Width() {
		_, end = graphemes.Positions()
	}
	return text[:end] + "…"
}

// Pad fills text, which has no colour, with spaces up to width cells.
func Pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-uniseg.StringWidth(text)))
}

// safeJSON escapes the characters that JSON allows in a string and a terminal would act on.
func safeJSON(compact string) string {
	if !strings.ContainsFunc(compact, unsafe) && utf8.ValidString(compact) {
		return compact
	}
	var safe strings.Builder
	for _, r := range compact {
		if unsafe(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
