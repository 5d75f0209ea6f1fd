package screen

import (
	"strings"
	"testing"
)

func TestWrap(t *testing.T) {
	for text, want := range map[string]string{
		"one two three":    "one two|three",
		"a\r\n\nb":         "a||b",
		"abcdefghijk l":    "abcdefgh|ijk l",
		"日本語のテキスト":         "日本語の|テキスト",
		"exactly8 follows": "exactly8|follows",
	} {
		if got := strings.Join(Wrap(text, 8), "|"); got != want {
			t.Errorf("Wrap(%q) = %q, want %q", text, got, want)
		}
	}
	if got := strings.Join(Wrap("\x1b[2J", 80), ""); strings.Contains(got, "\x1b") {
		t.Errorf("an escape sequence came through: %q", got)
	}
}
