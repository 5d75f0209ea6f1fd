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
