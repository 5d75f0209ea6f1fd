package screen

import (
	"strings"

	"github.com/rivo/uniseg"
)

// Wrap makes text safe, and breaks it into lines of at most width cells: between words where it can, else between graphemes.
func Wrap(text string, width int) (lines []string) {
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(text, "\r\n", "\n"), "\n") {
		line, used := "", 0
		add := func(piece string, cells int) {
			if used > 0 && used+cells > width {
				lines = append(lines, strings.TrimRight(line, " "))
				line, used = "", 0
			}
			line, used = line+piece, used+uniseg.StringWidth(piece)
		}
		for word := range strings.SplitAfterSeq(Safe(paragraph), " ") {
			if cells := uniseg.StringWidth(strings.TrimRight(word, " ")); cells <= width {
				add(word, cells)
				continue
			}
			for graphemes := uniseg.NewGraphemes(word); graphemes.Next(); {
				add(graphemes.Str(), graphemes.Width())
			}
		}
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}
