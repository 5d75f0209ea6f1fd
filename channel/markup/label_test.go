package markup_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/markup"
)

func TestLabel(t *testing.T) {
	for text, want := range map[string]string{
		"": "…", " Yes\r\n": "Yes", "a\nb": "a b", "123456": "123456", "1234567": "12345…", "1234 567": "1234…", "12🇩🇪🇩🇪": "12…",
	} {
		if got := markup.Label(text, 6); got != want {
			t.Errorf("Label(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestMention(t *testing.T) {
	native := func(id string) string {
		if id == "everyone" {
			return ""
		}
		return "{" + id + "}"
	}
	for _, tc := range []struct {
		dialect    markup.Dialect
		part, want string
	}{
		{markup.Slack, "Hi @7, @7 and @everyone", "Hi {7}, @7 and @everyone"},
		{markup.Slack, "Hi @77 a@7 /@7", "{7} Hi @77 a@7 /@7"},
		{markup.Slack, "```\n@7\n```", "{7}\n```\n@7\n```"},
		{markup.Slack, "`@7` <https://t.example|@7> @7", "`@7` <https://t.example|@7> {7}"},
		{markup.Telegram, `<code>@7</code> <a href="x">@7</a> <b>@7</b>`, `<code>@7</code> <a href="x">@7</a> <b>{7}</b>`},
		{markup.Discord, "", "{7}"},
	} {
		if got := markup.Mention(tc.dialect, tc.part, []string{"7", "everyone", "7"}, native); got != tc.want {
			t.Errorf("Mention(%q) = %q, want %q", tc.part, got, tc.want)
		}
	}
}

var forum = markup.Define("forum", markup.Syntax{
	Bold: markup.Marks{Open: "[b]", Close: "[/b]"}, MaxLength: 40,
	Escape: func(char string, _ bool) string { return strings.Replace(char, "[", "[[", 1) },
})

func TestADefinedDialect(t *testing.T) {
	got := markup.Parts(forum, "# Title\n\n**a\\[b** _c_\n\n[the docs](https://t.example)", 0)
	want := []string{"[b]Title[/b]\n\n[b]a[[b[/b] c", "the docs (https://t.example)"}
	if !slices.Equal(got, want) || !slices.Contains(markup.Dialects(), forum) {
		t.Errorf("got %q, want %q", got, want)
	}
}
