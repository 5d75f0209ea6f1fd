package markup_test

import (
	"fmt"

	"github.com/chatweir/chatweir/channel/markup"
)

func ExampleSanitize() {
	fmt.Println(markup.Sanitize("<b>Ready</b><br>Next", markup.Chat))
	// Output:
	// *Ready*
	// Next
}

func ExampleSplit() {
	fmt.Printf("%q\n", markup.Split("go (to the shop) now", 14))
	fmt.Printf("%q\n", markup.Split("~~~go\nx := 1\ny := 2\nz := 3\n~~~", 24))
	// Output:
	// ["go" "(to the shop)" "now"]
	// ["~~~go\nx := 1\ny := 2\n~~~" "~~~go\nz := 3\n~~~"]
}

func ExampleLength() {
	fmt.Println(markup.Length("go 🚀"))
	// Output: 5
}

func ExampleParts() {
	reply := "**Done**: see [the log](https://example.com/log) if a < b"
	for _, d := range []markup.Dialect{markup.Telegram, markup.Slack, markup.Discord, markup.IRC} {
		fmt.Println(markup.Parts(d, reply, 4000)[0])
	}
	// Output:
	// <b>Done</b>: see <a href="https://example.com/log">the log</a> if a &lt; b
	// *Done*: see <https://example.com/log|the log> if a &lt; b
	// **Done**: see [the log](https://example.com/log) if a \< b
	// Done: see the log (https://example.com/log) if a < b
}

func ExampleParts_long() {
	fmt.Printf("%q\n", markup.Parts(markup.Telegram, "**one two three**", 8))
	// Output: ["<b>one two</b>" "<b>three</b>"]
}

func ExamplePlain() {
	part := markup.Parts(markup.Matrix, "_Tea_ & [cake](https://example.com)", 0)[0]
	fmt.Println(part)
	fmt.Println(markup.Plain(markup.Matrix, part))
	// Output:
	// <em>Tea</em> &amp; <a href="https://example.com">cake</a>
	// Tea & cake (https://example.com)
}
