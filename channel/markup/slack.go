package markup

import "strings"

var slackMarkers = [styles]marker{
	bold: {"*", "*"}, italic: {"_", "_"}, struck: {"~", "~"}, code: {"`", "`"},
	quote: {open: "&gt; "}, codeBlock: {"```\n", "\n```"},
}

func slackMarker(s *span) marker {
	switch {
	case s.style == link:
		return marker{"<" + escapeURL(s.arg) + "|", ">"}
	case s.has(link), s.style == code && strings.Contains(s.arg, "`"):
		return marker{} // mrkdwn cannot write these
	}
	return slackMarkers[s.style]
}

// escapeSlack disarms mentions too: each needs a "<".
func escapeSlack(p place) string {
	if p.char == "`" {
		return p.backtick("```")
	}
	return escapeHTML(p)
}

func plainSlack(part string) string {
	var out strings.Builder
	for {
		text, rest, _ := strings.Cut(part, "<")
		inner, rest, ok := strings.Cut(rest, ">")
		if !ok {
			out.WriteString(part)
			return unescaper.Replace(dropFences(out.String()))
		}
		out.WriteString(text)
		if url, label, ok := strings.Cut(inner, "|"); ok {
			inner = label + " (" + url + ")"
		}
		out.WriteString(inner)
		part = rest
	}
}

// dropFences removes the lines that open and close code blocks. Escaping leaves
// no other line that starts with three backticks.
func dropFences(part string) string {
	var out strings.Builder
	for line := range strings.Lines(part) {
		if !strings.HasPrefix(line, "```") {
			out.WriteString(line)
		}
	}
	return strings.TrimSuffix(out.String(), "\n")
}
