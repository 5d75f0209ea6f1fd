package markup_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/markup"
)

// hostile lists texts that make a naive parser or splitter slow: a head, then a
// unit repeated through the first half and a tail repeated through the second.
var hostile = []struct{ name, head, unit, tail string }{
	{"prose", "", "Some **bold** words and a [link](https://e.example).\n\n", "- an item with `code`\n"},
	{"quotes", "", ">", "> "},
	{"lists", "", "+ ", "\n"},
	{"empty-items", "", "-\n", "1.\n\n"},
	{"long-destination", strings.Repeat("[a](", 250), "b", "c"},
	{"setext", "", "a\n=\n", "a\n"},
	{"items", "", "- a\n", "1. a\n\n"},
	{"lazy-lines", "> - > - > - > - ", "a\n", "a\n"},
	{"brackets", "", "[", "]"},
	{"open-links", "", "[a](", "[a](<b"},
	{"link-lines", "", "[*a*](b)\n", "![["},
	{"definitions", "", "[a]: b\n", "[a] "},
	{"emphasis", "", "*a_ ", "a**b"},
	{"stars", "", "*", "a*"},
	{"backticks", "", "`a``b```c", "\\`"},
	{"urls", "", "(http://a", " http://a.bc/)"},
	{"entities", "", "&", "&#1"},
	{"table", "", "|a", "\n|-"},
	{"open-tags", "", "<b>", "<a "},
	{"nested-tags", "", "<", "b>"},
	{"blank-pairs", "", "<b> \n", "</b>"},
	{"attributes", "", `<a x=">" `, "<http://"},
	{"parentheses", "", "a (", "( "},
	{"cluster", "e", "\u0301", "\u0301"},
	{"flags", "", "🇫", "🇫"},
	{"spaces", "```\na", " ", "\n"},
	{"long-opener", "```" + strings.Repeat("a", 3980) + "\n", "x", "y\n"},
	{"fences", "", "```\n", "~~~a\n"},
}

func hostileText(i, size int) string {
	h := hostile[i]
	return h.head + strings.Repeat(h.unit, size/2/len(h.unit)) + strings.Repeat(h.tail, size/2/len(h.tail)) + "z>"
}

func TestHostileTextGivesValidParts(t *testing.T) {
	const size, limit = 6 << 10, 4000
	for i, h := range hostile {
		text := hostileText(i, size)
		for _, d := range platforms {
			parts := markup.Parts(d, text, limit)
			for _, part := range parts {
				if err := checkPart(d, part, limit); err != nil {
					t.Errorf("%s on %s: %.40q: %v", h.name, d, part, err)
				}
			}
			if !strings.Contains(strings.Join(parts, ""), "z") {
				t.Errorf("%s on %s: the end is lost", h.name, d)
			}
		}
		if n := len(markup.Split(text, limit)); n > 6 {
			t.Errorf("%s splits into %d chunks", h.name, n)
		}
	}
}

// BenchmarkHostile shows linear time: MB/s is about the same at both sizes.
func BenchmarkHostile(b *testing.B) {
	for i, h := range hostile {
		for _, d := range []markup.Dialect{markup.Chat, markup.Telegram, markup.Discord} {
			for _, kib := range []int{64, 512} {
				b.Run(fmt.Sprintf("%s/%s/%dKiB", h.name, d, kib), func(b *testing.B) {
					text := hostileText(i, kib<<10)
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						markup.Parts(d, text, 4000)
					}
				})
			}
		}
	}
}

func BenchmarkShortReply(b *testing.B) {
	for _, d := range markup.Dialects() {
		b.Run(string(d), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				markup.Parts(d, "Your order has **shipped** and arrives on Monday.", 4000)
			}
		})
	}
}
