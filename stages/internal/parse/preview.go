package parse

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	previewRunes = 80
	// previewWindow is how much of a text is looked at. It reaches well past
	// what is shown, so that a secret on the edge is still seen for what it is.
	previewWindow = 1024
	longNumber    = 7
	tokenLength   = 16
)

// Preview returns the start of a text on one line, for a trace. Whatever looks
// like a token, an e-mail address or a long number is masked.
func Preview(text string) string {
	text = strings.TrimSpace(text)
	more := len(text) > previewWindow
	text = text[:min(len(text), previewWindow)]

	out, runes := make([]byte, 0, 128), 0
	for text != "" && runes < previewRunes {
		piece, size := nextPiece(text)
		text = text[size:]
		if piece == " " && (len(out) == 0 || out[len(out)-1] == ' ') {
			continue
		}
		out = append(out, piece...)
		runes += utf8.RuneCountInString(piece)
	}
	if out = bytes.TrimRight(out, " "); more || text != "" {
		out = append(out, "…"...)
	}
	return string(out)
}

// Name returns a person's or a group's name on one line, cut to the length of a preview.
func Name(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, name[:min(len(name), previewWindow)])
	runes := 0
	for at := range name {
		if runes++; runes > previewRunes {
			return name[:at] + "…"
		}
	}
	return strings.TrimSpace(name)
}

// nextPiece returns what to show for the word or the character that text starts with, and its size in text.
func nextPiece(text string) (shown string, size int) {
	if size = numberSize(text); size > 0 {
		return "[number]", size
	}
	digits, upper := 0, 0
	for ; size < len(text) && inWord(text[size]); size++ {
		if c := text[size]; isDigit(c) {
			digits++
		} else if c >= 'A' && c <= 'Z' {
			upper++
		}
	}
	word := text[:size]
	_, domain, _ := strings.Cut(word[min(1, size):], "@")
	switch {
	case strings.Contains(strings.TrimRight(domain, "."), "."):
		return "[email]", size
	case size >= 2*tokenLength, size >= tokenLength && (digits > 0 || upper > 3):
		return "[token]", size
	case digits >= longNumber:
		return "[number]", size
	case size > 0:
		return word, size
	}
	r, size := utf8.DecodeRuneInString(text)
	if r == utf8.RuneError || unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
		return " ", size
	}
	return text[:size], size
}

// numberSize returns the size of the long number that text starts with, such as "+1 (555) 010-2030", or 0.
func numberSize(text string) (size int) {
	if !isDigit(text[0]) && text[0] != '+' && text[0] != '(' {
		return 0
	}
	digits := 0
	for i := 0; i < len(text) && i-size <= 2; i++ {
		if isDigit(text[i]) {
			digits, size = digits+1, i+1
		} else if strings.IndexByte(" +-.()", text[i]) < 0 {
			break
		}
	}
	// A word that goes on, as in "12345678@mail.example", is judged whole.
	glued := size < len(text) && inWord(text[size]) && text[size] != '.' && !strings.ContainsAny(text[:size], " (")
	if digits < longNumber || glued {
		return 0
	}
	return size
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func inWord(c byte) bool {
	return (c|0x20 >= 'a' && c|0x20 <= 'z') || isDigit(c) || strings.IndexByte("_-+.@%/", c) >= 0
}
