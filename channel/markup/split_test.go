package markup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

const family = "👩\u200d👩\u200d👧" // one cluster of 8 units

func TestSplit(t *testing.T) {
	for _, tc := range []struct {
		text  string
		limit int
		want  []string
	}{
		{"", 5, nil},
		{" a \n", 4, []string{" a \n"}},
		{"abc def", 0, []string{"abc def"}},
		{"abc def", -1, []string{"abc def"}},
		{"red\n\ngreen blue", 12, []string{"red", "green blue"}},
		{"red\r\n\r\ngreen blue", 14, []string{"red", "green blue"}},
		{"go (to the shop) now", 14, []string{"go", "(to the shop)", "now"}},
		{"a (b (c) d) e", 10, []string{"a", "(b (c) d)", "e"}},
		{"a) b cde", 6, []string{"a) b", "cde"}},
		{"abcdefg", 3, []string{"abc", "def", "g"}},
		{"\nabcd", 3, []string{"\nab", "cd"}},
		{"        a", 3, []string{"a"}},
		{"ab" + family + family, 9, []string{"ab", family, family}},
		{"🇫🇷🇩🇪", 6, []string{"🇫🇷", "🇩🇪"}},
		{"ab \u0301c", 3, []string{"ab", " \u0301c"}},
		{"e\u0301\u0301\u0301\u0301", 3, []string{"e\u0301\u0301", "\u0301\u0301"}},
		{"🚀🚀", 1, []string{"🚀", "🚀"}},
		{"~~~go\nx := 1\ny := 2\nz := 3\n~~~", 24, []string{"~~~go\nx := 1\ny := 2\n~~~", "~~~go\nz := 3\n~~~"}},
		{"see\n```\na b\nc d\n```\nend", 17, []string{"see", "```\na b\nc d\n```", "end"}},
		{"```\nabcdefgh\n```", 12, []string{"```\nabcd\n```", "```\nefgh\n```"}},
		{"  ```\n  aa\n    bb\n  ```", 19, []string{"  ```\n  aa\n  ```", "  ```\n    bb\n  ```"}},
		{"````\n```\naa\n```\n````", 16, []string{"````\n```\naa\n````", "````\n```\n````"}},
		{"```\naaaa\n\n\n\n```", 12, []string{"```\naaaa\n```"}},
		{"(so\n```\nabcd\n```", 12, []string{"(so", "```\nabcd\n```"}},
		{"```\nf(\n```\na b c", 14, []string{"```\nf(\n```", "a b c"}},
		{"```\naaaa\nbbbb\ncc", 12, []string{"```\naaaa\n```", "```\nbbbb\ncc"}},
		{"```go\nabc\n```", 6, []string{"```go", "abc", "```"}},
	} {
		if got := markup.Split(tc.text, tc.limit); !slices.Equal(got, tc.want) {
			t.Errorf("Split(%q, %d) = %q, want %q", tc.text, tc.limit, got, tc.want)
		}
	}
}

func TestSplitKeepsEveryCodeLine(t *testing.T) {
	var code strings.Builder
	for i := range 60 {
		fmt.Fprintf(&code, "\tfmt.Println(%d, \"line\")\n", i)
	}
	for _, d := range []markup.Dialect{markup.Raw, markup.Chat, markup.Discord} {
		got := ""
		for _, part := range markup.Parts(d, "```go\n"+code.String()+"```", 200) {
			body, opens := strings.CutPrefix(part, "```go\n")
			body, closes := strings.CutSuffix(body, "```")
			if !opens || !closes || markup.Length(part) > 200 {
				t.Errorf("%s: part %q", d, part)
			}
			got += body
		}
		if got != code.String() {
			t.Errorf("%s: code = %q", d, got)
		}
	}
}

func TestSplitCountsUTF16(t *testing.T) {
	text := "x" + strings.Repeat("🚀", 120)
	want := []string{"x" + strings.Repeat("🚀", 49), strings.Repeat("🚀", 50), strings.Repeat("🚀", 21)}
	if got := markup.Split(text, 100); !slices.Equal(got, want) {
		t.Errorf("Split() = %q, want %q", got, want)
	}
}

func TestShortRawTextAllocatesOnce(t *testing.T) {
	if n := testing.AllocsPerRun(100, func() { markup.Parts(markup.Raw, "héllo, world", 4000) }); n > 1 {
		t.Errorf("%v allocations, want at most 1", n)
	}
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), "") }

func clusters(s string) (all []string) {
	for g := uniseg.NewGraphemes(s); g.Next(); {
		if strings.TrimSpace(g.Str()) != "" {
			all = append(all, g.Str())
		}
	}
	return all
}

func TestSplitKeepsEveryCluster(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := textOf("a", "word", " ", "\n", "\r\n", "(", ")", family, "🇫🇷", "e\u0301", "한", "\u3000").Draw(t, "text")
		limit := rapid.IntRange(8, 40).Draw(t, "limit")
		var got []string
		for _, chunk := range markup.Split(text, limit) {
			if markup.Length(chunk) > limit {
				t.Fatalf("chunk %q is too long", chunk)
			}
			got = append(got, clusters(chunk)...)
		}
		if want := clusters(text); !slices.Equal(got, want) {
			t.Fatalf("clusters = %q, want %q", got, want)
		}
	})
}

func TestSplitBalancesFences(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		prose, code := textOf("a", "word", " ", "\n", "(", ")"), textOf("x", "f(y)", " ", "\n", "🚀")
		text := prose.Draw(t, "before") + "\n```go\n1" + code.Draw(t, "code") + "\n```\n" + prose.Draw(t, "after")
		limit := rapid.IntRange(14, 80).Draw(t, "limit")
		chunks := markup.Split(text, limit)
		for _, chunk := range chunks {
			if markup.Length(chunk) > limit || strings.Count(chunk, "```")%2 != 0 || strings.Contains(squeeze(chunk), "```go```") {
				t.Fatalf("chunk %q", chunk)
			}
		}
		unfence := strings.NewReplacer("```go", "", "```", "").Replace
		if got, want := squeeze(unfence(strings.Join(chunks, "\n"))), squeeze(unfence(text)); got != want {
			t.Fatalf("content = %q, want %q", got, want)
		}
	})
}

func isSubsequence(short, long string) bool {
	for _, r := range short {
		i := strings.IndexRune(long, r)
		if i < 0 {
			return false
		}
		_, n := utf8.DecodeRuneInString(long[i:])
		long = long[i+n:]
	}
	return true
}

func FuzzSplit(f *testing.F) {
	f.Add("go (to\n~~~go\nx := 1\ny := 2\n~~~\nthe shop) "+family, uint8(14))
	f.Fuzz(func(t *testing.T, text string, n uint8) {
		limit := int(n) + 2
		chunks := markup.Split(text, limit)
		for _, chunk := range chunks {
			if chunk == "" || markup.Length(chunk) > limit || utf8.ValidString(text) && !utf8.ValidString(chunk) {
				t.Fatalf("chunk %q", chunk)
			}
		}
		content := strings.NewReplacer("`", "", "~", "").Replace
		if utf8.ValidString(text) && !strings.ContainsAny(text, "`~") && squeeze(text) != squeeze(strings.Join(chunks, "")) {
			t.Fatalf("content changed: %q", chunks)
		}
		if utf8.ValidString(text) && !isSubsequence(squeeze(content(text)), strings.Join(chunks, "")) {
			t.Fatalf("content lost: %q", chunks)
		}
	})
}
