package markup

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Label returns text as one line of at most limit UTF-16 units, for a button. A
// longer one is cut between characters as a reader sees them, and ends in "…".
// The result is never empty, since platforms refuse a button with no label.
func Label(text string, limit int) string {
	text = strings.Join(strings.Fields(text), " ")
	if Length(text) <= limit {
		return cmp.Or(text, "…")
	}
	end, room := 0, limit-1
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		room -= Length(characters.Str())
		if room < 0 {
			break
		}
		_, end = characters.Positions()
	}
	return strings.TrimSpace(text[:end]) + "…"
}

// Mention makes a part in the dialect notify people. native returns the
// platform's mention of an id, or "" if it is no id of a person there. That takes
// the place of the first "@id" which is outside code and links; an id that the
// part doesn't name so is mentioned in front of it.
func Mention(d Dialect, part string, ids []string, native func(id string) string) string {
	var inFront []string
	for i, id := range ids {
		mention := native(id)
		if mention == "" || slices.Contains(ids[:i], id) {
			continue
		}
		if at := findMention(d, part, "@"+id); at >= 0 {
			part = part[:at] + mention + part[at+len("@"+id):]
		} else {
			inFront = append(inFront, mention)
		}
	}
	if len(inFront) == 0 {
		return part
	}
	// Fences, quotes, headings and list items count only at the start of a line.
	gap := " "
	if first, _ := utf8.DecodeRuneInString(part); !unicode.IsLetter(first) {
		gap = "\n"
	}
	return strings.TrimSpace(strings.Join(inFront, " ") + gap + part)
}

// findMention returns where name first stands as a word of plain text, or -1.
func findMention(d Dialect, part, name string) int {
	// In these stretches a mention would not work, or would break the markup.
	stretches := []Marks{{"```", "```"}, {"`", "`"}, {"<", ">"}, {"[", ")"}}
	if d == Telegram || d == Matrix {
		stretches = []Marks{{"<code", "</code>"}, {"<pre", "</pre>"}, {"<a ", "</a>"}}
	}
	for at := 0; at < len(part); at++ {
		rest := part[at:]
		if i := slices.IndexFunc(stretches, func(s Marks) bool { return strings.HasPrefix(rest, s.Open) }); i >= 0 {
			open := len(stretches[i].Open)
			length := strings.Index(rest[open:], stretches[i].Close)
			if length < 0 {
				return -1
			}
			at += open + length + len(stretches[i].Close) - 1
		} else if strings.HasPrefix(rest, name) {
			before, _ := utf8.DecodeLastRuneInString(part[:at])
			after, _ := utf8.DecodeRuneInString(rest[len(name):])
			if !isWordRune(before) && before != '/' && !isWordRune(after) {
				return at
			}
		}
	}
	return -1
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
