package markup

import "strings"

// This file writes Telegram's and Matrix's HTML, and reads it back.

var (
	telegramMarkers = [styles]marker{
		bold: {"<b>", "</b>"}, italic: {"<i>", "</i>"}, struck: {"<s>", "</s>"},
		code: {"<code>", "</code>"}, quote: {"<blockquote>", "</blockquote>"},
		codeBlock: {"<pre>", "</pre>"},
	}
	matrixMarkers = [styles]marker{
		bold: {"<strong>", "</strong>"}, italic: {"<em>", "</em>"}, struck: {"<del>", "</del>"},
		code: {"<code>", "</code>"}, quote: {"<blockquote>", "</blockquote>"},
		codeBlock: {"<pre><code>", "</code></pre>"},
	}
	unescaper = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">", "&quot;", `"`, "&nbsp;", " ")
)

// escapeURL finishes a URL that encodeURL has left no quote or bracket in.
func escapeURL(url string) string { return strings.ReplaceAll(url, "&", "&amp;") }

func htmlMarker(s *span, markers *[styles]marker) marker {
	switch {
	case s.style == link:
		return marker{`<a href="` + escapeURL(s.arg) + `">`, "</a>"}
	case s.style == heading:
		return marker{"<h" + s.arg + ">", "</h" + s.arg + ">"}
	case s.style == codeBlock && s.arg != "":
		return marker{`<pre><code class="language-` + s.arg + `">`, "</code></pre>"}
	}
	return markers[s.style]
}

func telegramMarker(s *span) marker {
	if s.style == code && s.has(link) {
		return marker{} // Telegram would keep the code and drop the link
	}
	return htmlMarker(s, &telegramMarkers)
}

func matrixMarker(s *span) marker { return htmlMarker(s, &matrixMarkers) }

func escapeHTML(p place) string {
	switch p.char {
	case "&":
		return "&amp;"
	case "<":
		return "&lt;"
	case ">":
		return "&gt;"
	}
	return p.char
}

func escapeMatrix(p place) string {
	switch {
	case p.char == "@":
		return p.disarm("room")
	case p.span.has(codeBlock) || p.span.has(margin):
	case p.char == "\n":
		return "<br>"
	case p.char == " " && p.lineStart:
		return "&nbsp;"
	}
	return escapeHTML(p)
}

func plainHTML(part string) string {
	var out strings.Builder
	url := ""
	for {
		text, rest, _ := strings.Cut(part, "<")
		tag, rest, ok := strings.Cut(rest, ">")
		if !ok {
			out.WriteString(part)
			return unescaper.Replace(out.String())
		}
		out.WriteString(text)
		if href, ok := strings.CutPrefix(tag, `a href="`); ok {
			url = " (" + strings.TrimSuffix(href, `"`) + ")"
		} else if tag == "/a" {
			out.WriteString(url)
			url = ""
		} else if tag == "br" {
			out.WriteByte('\n')
		}
		part = rest
	}
}
