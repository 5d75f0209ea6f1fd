package markup_test

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

var platforms = []markup.Dialect{markup.Telegram, markup.Slack, markup.Discord, markup.Matrix, markup.IRC}

func TestRender(t *testing.T) {
	for _, tc := range []struct {
		name, in string
		want     [5]string // in the order of platforms; parts joined by ¶
	}{
		{"styles", "**b** *i* ~~s~~ `c<`", [5]string{
			"<b>b</b> <i>i</i> <s>s</s> <code>c&lt;</code>", "*b* _i_ ~s~ `c&lt;`", "**b** *i* ~~s~~ `c<`",
			"<strong>b</strong> <em>i</em> <del>s</del> <code>c&lt;</code>", "b i ~s~ c<"}},
		{"style across lines", "\uFEFF**a\r\nb**", [5]string{
			"<b>a\nb</b>", "*a*\n*b*", "**a**\n**b**", "<strong>a<br>b</strong>", "a¶b"}},
		{"heading", "## T\nx", [5]string{"<b>T</b>\n\nx", "*T*\n\nx", "## T\n\nx", "<h2>T</h2>\n\nx", "T¶x"}},
		{"lists", "3. a\n   - b\n4. c", [5]string{
			"3. a\n   • b\n4. c", "3. a\n   • b\n4. c", "3. a\n   • b\n4. c", "3. a<br>&nbsp;&nbsp;&nbsp;• b<br>4. c", "3. a¶   • b¶4. c"}},
		{"nested quote", "> a\n> > b", [5]string{
			"<blockquote>a\n\nb</blockquote>", "&gt; a\n\n&gt; b", "> a\n\n> b", "<blockquote>a\n\nb</blockquote>", "> a¶> b"}},
		{"code block", "````go\na<b\n  ```\n````", [5]string{
			"<pre><code class=\"language-go\">a&lt;b\n  ```</code></pre>", "```\na&lt;b\n  `\u200b``\n```", "```go\na<b\n  `\u200b``\n```",
			"<pre><code class=\"language-go\">a&lt;b\n  ```</code></pre>", "a<b¶  ```"}},
		{"hostile language", "```\"><b>\nx\n```", [5]string{
			"<pre>\"&gt;&lt;b&gt;\nx</pre>", "```\n\"&gt;&lt;b&gt;\nx\n```", "```\n\"><b>\nx\n```", "<pre><code>\"&gt;&lt;b&gt;\nx</code></pre>", "\"><b>¶x"}},
		{"table", "| a | b |\n|--|:-:|\n| 1 | 2 | 3 |", [5]string{
			"<b>a | b</b>\n1 | 2 | 3", "*a | b*\n1 | 2 | 3", "**a \\| b**\n1 \\| 2 \\| 3", "<strong>a | b</strong><br>1 | 2 | 3", "a | b¶1 | 2 | 3"}},
		{"link", `[a](https://e.example/?q="|&r)`, [5]string{
			`<a href="https://e.example/?q=%22%7C&amp;r">a</a>`, "<https://e.example/?q=%22%7C&amp;r|a>", "[a](https://e.example/?q=%22%7C&r)",
			`<a href="https://e.example/?q=%22%7C&amp;r">a</a>`, `a (https://e.example/?q="|&r)`}},
		{"html", "<u>x</u> &amp;", [5]string{
			"&lt;u&gt;x&lt;/u&gt; &amp;", "&lt;u&gt;x&lt;/u&gt; &amp;", `\<u>x\</u> &`, "&lt;u&gt;x&lt;/u&gt; &amp;", "<u>x</u> &"}},
		{"mentions", "<!here> @every&#111;ne <@&1> @Room", [5]string{
			"&lt;!here&gt; @everyone &lt;@&amp;1&gt; @Room", "&lt;!here&gt; @everyone &lt;@&amp;1&gt; @Room",
			"\\<!here> @\u200beveryone \\<@\u200b&1> @Room", "&lt;!here&gt; @everyone &lt;@&amp;1&gt; @\u200bRoom", "<!here> @everyone <@&1> @Room"}},
		{"controls", "a\x00\x01\x02\x034,12b&#1;&#13;c\rQUIT", [5]string{"ab c\nQUIT", "ab c\nQUIT", "ab c\nQUIT", "ab c<br>QUIT", "ab c¶QUIT"}},
		{"markup alone", "#", [5]string{"#", "#", `\#`, "#", "#"}},
	} {
		for i, d := range platforms {
			if got := strings.Join(markup.Parts(d, tc.in, 0), "¶"); got != tc.want[i] {
				t.Errorf("%s on %s = %q, want %q", tc.name, d, got, tc.want[i])
			}
		}
	}
}

func TestPlain(t *testing.T) {
	for _, tc := range []struct{ in, want string }{
		{"[a](https://e.example/?b&c) &amp;lt; <i>", "a (https://e.example/?b&c) &lt; <i>"},
		{"[a](JavaScript:alert(1)) [b](tg://user?id=1)", "a (JavaScript:alert(1)) b (tg://user?id=1)"},
		{"![](https://e.example/a.png) [t](/p \"tip\")", "https://e.example/a.png t (/p) (tip)"},
		{"[1]: https://e.example/__init__.py", "[1]: https://e.example/__init__.py"},
		{"5~10 or 20~30, snake_case, 2 * 3, \\# <xs:element>", "5~10 or 20~30, snake_case, 2 * 3, # <xs:element>"},
		{"```sh\n*a* \\\n  b\n```", "*a* \\\n  b"},
		{"``a`b``", "a`b"},
	} {
		for _, d := range platforms {
			var got []string
			for _, part := range markup.Parts(d, tc.in, 0) {
				got = append(got, markup.Plain(d, part))
			}
			if strings.Join(got, "\n") != tc.want {
				t.Errorf("%q on %s reads %q, want %q", tc.in, d, got, tc.want)
			}
		}
	}
}

func TestBlankTextGivesNoParts(t *testing.T) {
	for _, d := range markup.Dialects() {
		if got := markup.Parts(d, " \r\n\t", 100); got != nil {
			t.Errorf("%s: %q", d, got)
		}
	}
	if got := markup.Parts(markup.Chat, "<p> </p>", 100); got != nil {
		t.Errorf("tags alone: %q", got)
	}
}

func TestPlatformLimitsAreUsedInFull(t *testing.T) {
	for d, tc := range map[markup.Dialect]struct {
		char string
		fit  int
	}{
		markup.Telegram: {"&", 4096}, markup.Slack: {"&", 780}, markup.Discord: {"🚀", 1000},
		markup.Matrix: {"é", 7250}, markup.IRC: {"é", 200},
	} {
		for extra := range 2 {
			if got := markup.Parts(d, strings.Repeat(tc.char, tc.fit+extra), 100_000); len(got) != 1+extra {
				t.Errorf("%s: %d × %q gives %d parts, want %d", d, tc.fit+extra, tc.char, len(got), 1+extra)
			}
		}
	}
}

func TestLongParagraphKeepsItsStyles(t *testing.T) {
	got := strings.Join(markup.Parts(markup.Telegram, strings.Repeat("**a b** [c d](https://e.example) `e f` ", 1000), 0), " ")
	if want := strings.Repeat(`<b>a b</b> <a href="https://e.example">c d</a> <code>e f</code> `, 1000); got+" " != want {
		t.Errorf("got %d bytes, want %d", len(got)+1, len(want))
	}
}

func TestOverlongLinkBecomesText(t *testing.T) {
	url := "https://e.example/" + strings.Repeat("a", 5000)
	for _, d := range platforms {
		if got := squeeze(strings.Join(markup.Parts(d, "[x]("+url+")", 4000), "")); got != "x("+url+")" {
			t.Errorf("%s: %.60q…", d, got)
		}
	}
}

var (
	slackLink   = regexp.MustCompile(`<(?i:https?://|mailto:)[^<>|\s]*\|[^<>\n]+>`)
	discordLive = regexp.MustCompile(`@everyone|@here|<@[&!0-9]`)
	safeHref    = regexp.MustCompile(`^(?i:https?://|mailto:)`)
)

// checkPart says why the platform would refuse or misread part.
func checkPart(d markup.Dialect, part string, limit int) error {
	plain := markup.Plain(d, part)
	length, most := markup.Length(plain), 4096
	var err error
	switch d {
	case markup.Telegram:
		err = checkHTML(part, "b", "i", "s", "a", "code", "pre", "blockquote")
	case markup.Matrix:
		most = 60_000
		err = checkHTML(strings.ReplaceAll(part, "<br>", "<br/>"), "strong", "em", "del", "a", "code", "pre", "blockquote", "br", "h1", "h2", "h3", "h4", "h5", "h6")
		if edit, _ := json.Marshal([]string{part, plain, part, plain}); len(edit) > 59_000 {
			err = fmt.Errorf("an edit takes %d bytes", len(edit))
		}
		if strings.Contains(strings.ToLower(plain), "@room") {
			err = errors.New("pings the room")
		}
	case markup.Slack:
		length, most = len(part), 3900
		if strings.ContainsAny(slackLink.ReplaceAllString(part, ""), "<>") || strings.Count(part, "```")%2 != 0 {
			err = errors.New("a bare bracket or an open fence")
		}
	case markup.Discord:
		length, most = markup.Length(part), 2000
		if discordLive.MatchString(part) || strings.Count(part, "```")%2 != 0 {
			err = errors.New("a mention or an open fence")
		}
	case markup.IRC:
		length, most = len(part), 400
		if strings.ContainsFunc(part, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			err = errors.New("a control character")
		}
	}
	switch {
	case length > min(limit, most):
		return fmt.Errorf("length %d", length)
	case strings.TrimSpace(plain) == "" || !utf8.ValidString(part):
		return errors.New("blank or invalid text")
	}
	return err
}

func checkHTML(part string, tags ...string) error {
	// XML bars two characters that HTML allows.
	dec := xml.NewDecoder(strings.NewReader(strings.NewReplacer("\uFFFE", "", "\uFFFF", "").Replace(part)))
	dec.Entity = xml.HTMLEntity
	for {
		token, err := dec.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if el, ok := token.(xml.StartElement); ok {
			if !slices.Contains(tags, el.Name.Local) || el.Name.Local == "a" && !safeHref.MatchString(el.Attr[0].Value) {
				return fmt.Errorf("element %v", el)
			}
		}
	}
}

func TestPartsAreValidAndComplete(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		// Ж stands for content: no markup holds it.
		text := textOf("Ж", "ЖЖ ", " ", "\n", "\n\n", "*", "**", "_", "~~", "`", "``", "\n```\n", "\n> ", "\n- ", "\n  1. ", "\n# ", "    ",
			"[", "]", "](https://e.example/a)", "](javascript:x)", "![", "<", ">", "&", "\\", "|", "\n|-|\n", "<b>", "@", "everyone", "room",
			"<!channel>", "&#1;", "\r", "\x01", "🚀").Draw(t, "text")
		limit := rapid.SampledFrom([]int{8, 20, 70, 4000}).Draw(t, "limit")
		for _, d := range platforms {
			content := 0
			for _, part := range markup.Parts(d, text, limit) {
				if err := checkPart(d, part, limit); err != nil {
					t.Fatalf("%s: %q: %v", d, part, err)
				}
				content += strings.Count(markup.Plain(d, part), "Ж")
			}
			if want := strings.Count(text, "Ж"); content != want {
				t.Fatalf("%s shows %d letters, want %d", d, content, want)
			}
		}
	})
}

func FuzzParts(f *testing.F) {
	f.Add("# T\n**a *b*** [c](https://e.example) `d`\n> - @everyone @room <!here>\n```go\nx\n```\n|a|\n|-|\n&#1;", uint8(30))
	f.Fuzz(func(t *testing.T, text string, n uint8) {
		limit := int(n) + 8
		for _, d := range platforms {
			for _, part := range markup.Parts(d, text, limit) {
				if err := checkPart(d, part, limit); err != nil {
					t.Fatalf("%s: %q: %v", d, part, err)
				}
			}
		}
	})
}
