package replytext_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/testkit/property"
	"github.com/chatweir/chatweir/internal/text/cut"
	"github.com/chatweir/chatweir/internal/text/replytext"
)

func TestStrip(t *testing.T) {
	for in, want := range map[string]string{
		"":                                 "",
		"NO_REPLY":                         "",
		"\uFEFF no_reply\r\n":              "",
		"NO_REPLY No_Reply\nNO_REPLY":      "",
		"NO_REPLYNO_REPLY":                 "",
		"**NO_REPLY**":                     "",
		`{"action":"NO_REPLY"}`:            "",
		"{\n \"action\": \"NO_REPLY\"\n} ": "",
		"Done. NO_REPLY":                   "Done.",
		"Done.\n\nNO_REPLY NO_REPLY\n":     "Done.",
		"Done.*NO_REPLY":                   "Done.",
		"Done. **NO_REPLY":                 "Done.",
		"**Done.**NO_REPLY":                "**Done.**",
		"NO_REPLYHi":                       "Hi",
		"NO_REPLY42 NO_REPLY":              "42",
		"NO_REPLYЖ":                        "Ж",
	} {
		if got := replytext.Strip(in); got != want {
			t.Errorf("Strip(%q) = %q, want %q", in, got, want)
		}
	}
	for _, text := range []string{
		"Use NO_REPLY here", "***", "NO", " Hi \n", "Done.NO_REPLY", "NO_REPLY: why", "NO_REPLY is a token", "write to no_reply",
		`{"action":"NO_REPLY","why":"x"}`, `{"action":"NO_REPLY"} x`, `{"action":`,
	} {
		if got := replytext.Strip(text); got != text {
			t.Errorf("Strip(%q) = %q, want it unchanged", text, got)
		}
	}
}

func TestWhileStreaming(t *testing.T) {
	for _, tc := range []struct {
		soFar, safe string
		silent      bool
	}{
		{"", "", true}, {" \n", "", true}, {"N", "", true}, {"NO", "", true}, {"NO_RE", "", true},
		{"NO_REPLY", "", true}, {"no_reply ", "", true}, {"NO_REPLY NO_", "", true}, {"no_r", "", true},
		{"{", "", true}, {`{ "action": "NO_`, "", true}, {`{"action":"NO_REPLY"}`, "", true},
		{"**NO_RE", "", true}, {"**NO_REPLY*", "", true},
		{"No", "No", false}, {"NO, not yet", "NO, not yet", false}, {"NO ", "NO ", false}, {`{"b`, `{"b`, false},
		{"Done. N", "Done. ", false}, {"Done. NO_REPLY", "Done. ", false}, {"Done. NO_REPLY NO", "Done. ", false},
		{"Done. NOW", "Done. NOW", false}, {"CASINO", "CASINO", false}, {"NO_REPLYHi", "Hi", false},
		{"Use NO_REPLY here", "Use NO_REPLY here", false},
	} {
		if got := replytext.MaybeSilent(tc.soFar); got != tc.silent {
			t.Errorf("MaybeSilent(%q) = %v", tc.soFar, got)
		}
		if got := replytext.Safe(tc.soFar); got != tc.safe {
			t.Errorf("Safe(%q) = %q, want %q", tc.soFar, got, tc.safe)
		}
	}
}

func textOf(most int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), most/8, most), func(s []string) string { return strings.Join(s, "") })
}

func TestSafeTextIsNeverWithdrawn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := textOf(8, "NO_REPLY", "NO", "N", " ", "\n", "*", "Hi", ".", `{"action":"NO_REPLY"}`).Draw(t, "text")
		shown := ""
		for i := range len(text) + 1 {
			safe := replytext.Safe(text[:i])
			if !strings.HasPrefix(safe, shown) {
				t.Fatalf("Safe(%q) = %q after %q", text[:i], safe, shown)
			}
			shown = safe
		}
		if final := replytext.Strip(text); !strings.HasPrefix(final, strings.TrimRight(shown, " \n*")) || final == "" && shown != "" {
			t.Fatalf("showed %q of %q", shown, final)
		}
	})
}

func TestBlock(t *testing.T) {
	for _, tc := range []struct {
		pending     string
		least, most int
		block, rest string
	}{
		{"", 5, 20, "", ""},
		{"one\n\ntwo", 5, 20, "", "one\n\ntwo"},
		{"one two\n", 5, 20, "", "one two\n"},
		{"one two\n\n", 5, 20, "one two", ""},
		{"a\n\nb c\n\nd\n\ne", 5, 20, "a\n\nb c", "d\n\ne"},
		{"one two\r\n \r\n  x", 5, 20, "one two", "  x"},
		{"one two\n\nx", 5, 0, "one two", "x"},
		{"one two\n\nx", 50, 7, "one two", "x"},
		{"🚀🚀🚀\n\nx", 6, 20, "🚀🚀🚀", "x"},
		{"one two three ", 5, 10, "one two", "three "},
		{"```\na\n\nb\n\n", 2, 40, "", "```\na\n\nb\n\n"},
		{"```\na\n\nb\n```\n\nc", 2, 40, "```\na\n\nb\n```", "c"},
		{"```\nabcd\n\n\n``", 2, 12, "", "```\nabcd\n\n\n``"},
		{"```\nabcd\n\n\n```\nx", 2, 12, "```\nabcd\n```", "x"},
		{"~~~go\nx := 1\ny := 2\nz := 3", 5, 24, "~~~go\nx := 1\ny := 2\n~~~", "~~~go\nz := 3"},
	} {
		block, rest := replytext.Block(tc.pending, tc.least, tc.most)
		if block != tc.block || rest != tc.rest {
			t.Errorf("Block(%q, %d, %d) = %q, %q, want %q, %q", tc.pending, tc.least, tc.most, block, rest, tc.block, tc.rest)
		}
	}
}

// stream feeds text to Block in steps, and returns the blocks and what is left.
func stream(text string, step, least, most int) (blocks []string, pending string) {
	for text != "" {
		n := cut.Force(text, cut.Fit(text, step))
		pending, text = pending+text[:n], text[n:]
		for {
			var block string
			if block, pending = replytext.Block(pending, least, most); block == "" {
				break
			}
			blocks = append(blocks, block)
		}
	}
	return blocks, pending
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), "") }

func TestBlocksFitAndLoseNothing(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		prose, code := textOf(60, "a", "word", " ", "\n", "\n\n", "🚀"), textOf(60, "x", "f(y)", " ", "\n", "\n\n")
		text := prose.Draw(t, "before") + "\n```go\n1" + code.Draw(t, "code") + "\n```\n" + prose.Draw(t, "after")
		most := rapid.IntRange(16, 60).Draw(t, "most")
		blocks, rest := stream(text, rapid.IntRange(1, 30).Draw(t, "step"), rapid.IntRange(0, most).Draw(t, "least"), most)
		all := append(blocks, rest)
		for i, block := range all {
			if i < len(blocks) && cut.Length(block) > most || strings.Count(block, "```")%2 != 0 || strings.Contains(squeeze(block), "```go```") {
				t.Fatalf("block %q in %q", block, all)
			}
		}
		unfence := strings.NewReplacer("```go", "", "```", "").Replace
		if got, want := squeeze(unfence(strings.Join(all, "\n"))), squeeze(unfence(text)); got != want {
			t.Fatalf("content = %q, want %q", got, want)
		}
	})
}

func FuzzBlock(f *testing.F) {
	f.Add("one\n\n```go\nx := 1\ny := 2\n```\ntwo 🚀", uint8(3), uint8(14))
	f.Fuzz(func(t *testing.T, text string, step, n uint8) {
		most := int(n) + 2
		blocks, rest := stream(text, int(step)+1, most/2, most)
		for _, block := range blocks {
			if cut.Length(block) > most {
				t.Fatalf("block %q", block)
			}
		}
		if got := strings.Count(strings.Join(blocks, "")+rest, "x"); got < strings.Count(text, "x") {
			t.Fatalf("content lost: %q, %q", blocks, rest)
		}
	})
}

// BenchmarkBacklog shows linear time: MB/s is about the same at both sizes.
func BenchmarkBacklog(b *testing.B) {
	for _, tc := range []struct{ name, head, unit string }{
		{"words", "", "word "}, {"code", "```go\n", "x := 1\n"}, {"blank", "", " \n"}, {"tokens", "a", " *NO_REPLY"},
	} {
		for _, kib := range []int{64, 512} {
			b.Run(fmt.Sprintf("%s/%dKiB", tc.name, kib), func(b *testing.B) {
				text := tc.head + strings.Repeat(tc.unit, kib<<10/len(tc.unit))
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					stream(replytext.Safe(text), len(text), 800, 1200)
				}
			})
		}
	}
}

func ExampleBlock() {
	block, rest := replytext.Block("First paragraph.\n\nSecond, still gro", 10, 100)
	fmt.Printf("%q %q\n", block, rest)
	// Output: "First paragraph." "Second, still gro"
}
