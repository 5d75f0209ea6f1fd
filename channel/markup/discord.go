package markup

import "strings"

var discordMarkers = [styles]marker{
	bold: {"**", "**"}, italic: {"*", "*"}, struck: {"~~", "~~"}, code: {"`", "`"}, quote: {open: "> "},
}

func discordMarker(s *span) marker {
	switch {
	case s.style == link:
		return marker{"[", "](" + s.arg + ")"}
	case s.style == heading:
		return marker{open: "###"[:s.arg[0]-'0'] + " "}
	case s.style == codeBlock:
		return marker{"```" + s.arg + "\n", "\n```"}
	case s.style == code && strings.Contains(s.arg, "`"):
		return marker{"`` ", " ``"}
	}
	return discordMarkers[s.style]
}

func escapeDiscord(p place) string {
	c, after := p.char[0], p.after()
	switch {
	case c == '@' && p.before() == '<' && after != "" && (isDigit(after[0]) || after[0] == '&' || after[0] == '!'):
		return "@" + zeroWidth
	case c == '@':
		return p.disarm("everyone", "here")
	case c == '`' && p.span.has(codeBlock):
		return p.backtick("```")
	case c == '`' && p.span.has(code):
		return p.backtick("``")
	case p.span.inCode():
	// Discord takes a backslash in a URL as part of it.
	case c == '_' && (p.span.has(address) || !p.lineStart && isAlnum(p.before()) && after != "" && isAlnum(after[0])):
	case c == '~' && p.span.has(address) && p.before() == '/' && after != "" && isAlnum(after[0]):
	case strings.IndexByte("\\*_~|`[]<", c) >= 0, p.lineStart && strings.IndexByte("#>-", c) >= 0:
		return `\` + p.char
	}
	return p.char
}

func isAlnum(c byte) bool { return isLetter(c) || isDigit(c) }

// plainDiscord relies on escapeDiscord: outside code, a marker without a
// backslash is markup.
func plainDiscord(part string) string {
	var out strings.Builder
	fenced := false
	for line := range strings.Lines(part) {
		switch {
		case strings.HasPrefix(line, "```"):
			fenced = !fenced
		case fenced:
			out.WriteString(line)
		case strings.HasPrefix(line, "#"):
			plainDiscordLine(&out, strings.TrimPrefix(strings.TrimLeft(line, "#"), " "))
		default:
			plainDiscordLine(&out, line)
		}
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func plainDiscordLine(out *strings.Builder, s string) {
	// upTo copies s[skip:] as far as closer, and leaves s after that.
	upTo := func(skip int, closer string) {
		var literal string
		literal, s, _ = strings.Cut(s[skip:], closer)
		out.WriteString(literal)
	}
	for s != "" {
		switch {
		case s[0] == '\\' && len(s) > 1:
			out.WriteByte(s[1])
			s = s[2:]
		case strings.HasPrefix(s, "`` "):
			upTo(3, " ``")
		case s[0] == '`':
			upTo(1, "`")
		case strings.HasPrefix(s, "]("):
			out.WriteString(" (")
			upTo(2, ")")
			out.WriteByte(')')
		case strings.HasPrefix(s, "~~"):
			s = s[2:]
		case s[0] == '*' || s[0] == '[':
			s = s[1:]
		default:
			out.WriteByte(s[0])
			s = s[1:]
		}
	}
}
