package channel

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mentions reports whether text holds @name as a word of its own, in any letter
// case. A longer name, an e-mail address or a URL that contains it is no
// mention. name may be given with or without its @.
func Mentions(text, name string) bool {
	if name = strings.TrimPrefix(name, "@"); name == "" {
		return false
	}
	for at := range len(text) {
		if text[at] != '@' {
			continue
		}
		before, _ := utf8.DecodeLastRuneInString(text[:at])
		if rest, ok := cutFold(text[at+1:], name); ok && !inName(before) && before != '/' && before != '@' && !nameGoesOn(rest) {
			return true
		}
	}
	return false
}

// CommandFor reads a command that may name its bot, as in "/status@weir now".
// If it names botName, in any letter case, the name is taken out. forUs is false
// only when it names another bot. Any other text is returned as it is.
func CommandFor(text, botName string) (normalised string, forUs bool) {
	command := strings.TrimLeftFunc(text, unicode.IsSpace)
	if !IsCommand(command) {
		return text, true
	}
	end := strings.IndexFunc(command, unicode.IsSpace)
	if end < 0 {
		end = len(command)
	}
	verb, target, _ := strings.Cut(command[:end], "@")
	switch {
	case target == "" || strings.Contains(verb[1:], "/"): // the second is a path
		return text, true
	case strings.EqualFold(target, strings.TrimPrefix(botName, "@")):
		return verb + command[end:], true
	}
	return text, false
}

// IsCommand reports whether text starts, after any white space, with a slash and a letter.
func IsCommand(text string) bool {
	rest, ok := strings.CutPrefix(strings.TrimLeftFunc(text, unicode.IsSpace), "/")
	first, _ := utf8.DecodeRuneInString(rest)
	return ok && unicode.IsLetter(first)
}

// cutFold is [strings.CutPrefix] in any letter case.
func cutFold(s, prefix string) (rest string, ok bool) {
	rest = s
	for range prefix {
		_, size := utf8.DecodeRuneInString(rest)
		rest = rest[size:]
	}
	return rest, strings.EqualFold(s[:len(s)-len(rest)], prefix)
}

// inName reports whether r could be part of a name. The scripts that are
// written without spaces can't be, or no mention in them would count.
func inName(r rune) bool {
	return r == '_' || unicode.IsDigit(r) || unicode.IsMark(r) ||
		(unicode.IsLetter(r) && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

// nameGoesOn reports whether rest continues a name: "_test", "-bot" or ".example", but not ". Hi".
func nameGoesOn(rest string) bool {
	if rest != "" && strings.IndexByte(".-@", rest[0]) >= 0 {
		rest = rest[1:]
	}
	next, _ := utf8.DecodeRuneInString(rest)
	return inName(next)
}
