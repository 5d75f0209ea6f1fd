package markup_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

func TestSanitize(t *testing.T) {
	for _, tc := range []struct{ in, chat, markdown string }{ // markdown "" means as chat
		{`<B id="k">Go</B><br/><del>no</del>`, "*Go*\n~no~", "**Go**\n~~no~~"},
		{"<b>Ready</b><br>Next", "*Ready*\nNext", "**Ready**\nNext"},
		{"<strong>a <EM>b</em></strong> <s>c</s> <strike>d</strike>", "*a _b_* ~c~ ~d~", "**a _b_** ~~c~~ ~~d~~"},
		{"a<h3>T</h3>b", "a\n*T*\nb", "a\n**T**\nb"},
		{"<b>use `<i>`</b>", "*use `<i>`*", "**use `<i>`**"},
		{"<i>a</i> <code>b</code>", "_a_ `b`", ""},
		{"<ul><li>tea</li></ul><em> </em>", "• tea\n", ""},
		{"<p>a</p><div>b</div>", "\na\n\nb\n", ""},
		{`<a href="/m">menu</a> <https://t.example>`, "menu https://t.example", ""},
		{"<https://t.example/a?b|the page> <mailto:jo@t.example>", "the page mailto:jo@t.example", ""},
		{`<a title="1 > 0" x='>'>k</a>`, "k", ""},
		{`<a title="open>k`, "k", ""},
		{"<x:y-z.w_1 a>k</x:y-z.w_1>", "k", ""},
		{"<<b>script>x<</i>/script>", "x", ""},
		{"<<<u>u>u>x", "x", ""},
		{"<b>a\nb</b> <i>c<br>d</i>", "a\nb c\nd", ""},
		{"<li>a\nb</li><h1>c\nd</h1>", "a\nb\n\nc\nd\n", ""},
		{"a<b> <i></i><span> </span></b>b<i><br></i>c", "ab\nc", ""},
		{"<b>open </i>stray", "open stray", ""},
		{" a\n\n\n\nb<br><br><br>c ", " a\n\nb\n\nc ", ""},
		{"a\r\n\r\n\r\nb", "a\r\n\r\nb", ""},
		{"x<b and c>9", "x9", ""},
		{"x<cap t>9", "x9", ""},
		{"x<cap or t=1>9", "x9", ""},
		{"- a\n\n    <i>b</i>", "- a\n\n    _b_", ""},
		{"a\n    <i>b</i>", "a\n    _b_", ""},
		{"`open <i>a</i>", "`open _a_", ""},
		{"`a\n\n<i>b</i>`", "`a\n\n_b_`", ""},
	} {
		if tc.markdown == "" {
			tc.markdown = tc.chat
		}
		if got := markup.Sanitize(tc.in, markup.Chat); got != tc.chat {
			t.Errorf("Sanitize(%q, Chat) = %q, want %q", tc.in, got, tc.chat)
		}
		if got := markup.Sanitize(tc.in, markup.Markdown); got != tc.markdown {
			t.Errorf("Sanitize(%q, Markdown) = %q, want %q", tc.in, got, tc.markdown)
		}
	}
}

func TestSanitizeLeavesAlone(t *testing.T) {
	for _, text := range []string{
		"",
		"1 < 2, <jo@t.example>, n<cap or t>9",
		"&lt;b&gt; &amp; <3 <> </> a<b",
		"```html\n<b>x</b>\n\n\n\n<br>\n```",
		"~~~\r\n<b>x</b>\r\n~~~\r\n",
		"```\n<b>never closed</b>",
		"text\n\n    <b>x</b>\n\n\n\n\t<br>",
		"`<b>` and `` a`<i> ``",
	} {
		if got := markup.Sanitize(text, markup.Chat); got != text {
			t.Errorf("Sanitize(%q) = %q, want it unchanged", text, got)
		}
	}
}

func TestSanitizeLeavesNoTag(t *testing.T) {
	tag := regexp.MustCompile(`</?[A-Za-z][A-Za-z0-9_.:-]*([\s/][^>]*)?>`)
	property.Check(t, func(t *rapid.T) {
		text := textOf("<", ">", "/", "b", "i", "<b>", "</b>", "<u>", "<li>", "</li>", "<br>", " x", "\n", `="`, `"`, "é").Draw(t, "text")
		got := markup.Sanitize(text, markup.Chat)
		if tag.MatchString(got) || strings.Contains(got, "\n\n\n") {
			t.Fatalf("Sanitize(%q) = %q", text, got)
		}
	})
}

// textOf makes texts out of the given pieces.
func textOf(pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 8, 120), func(s []string) string { return strings.Join(s, "") })
}

func FuzzSanitize(f *testing.F) {
	f.Add("<B id=\"k>\">Go</B><br/>`<i>`\n\n\n    x\n<<b>i><https://a|b>")
	f.Fuzz(func(t *testing.T, text string) {
		const block = "```\n<b>x</b>\n\n\n\n```\n"
		got := markup.Sanitize(block+text, markup.Markdown)
		if !strings.HasPrefix(got, block) {
			t.Fatalf("code changed: %q", got)
		}
		if !strings.Contains(text, "<") && squeeze(got) != squeeze(block+text) {
			t.Fatalf("text without tags changed: %q", got)
		}
	})
}
