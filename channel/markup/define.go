package markup

import (
	"fmt"
	"slices"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// Marks are what a platform wants before and after styled text. With none, the text is shown plain.
type Marks struct{ Open, Close string }

// Syntax describes a platform's markup. Marks are closed at the end of each line
// and each part. A heading becomes bold, and a link "label (address)".
type Syntax struct {
	Bold, Italic, Struck, Code, CodeBlock Marks
	// Quote goes in front of each quoted line.
	Quote string
	// Escape writes one character so that it stays text. Nil leaves every character as it is.
	Escape func(char string, inCode bool) string
	// MaxLength is the platform's limit on a part, marks included, in UTF-16 units.
	MaxLength int
}

var defined []Dialect

// Define adds a dialect, for a connector's Profile and the config's delivery.markup.
// Call it only to set a package's variable: it is not safe once other goroutines
// run. It panics if the name is taken or the syntax has no MaxLength.
// [Plain] returns a part in such a dialect unchanged.
func Define(name Dialect, syntax Syntax) Dialect {
	if slices.Contains(Dialects(), name) || syntax.MaxLength <= 0 {
		panic(fmt.Sprintf("markup.Define(%q): want a new name and a MaxLength", name))
	}
	marks := [styles]Marks{
		bold: syntax.Bold, italic: syntax.Italic, struck: syntax.Struck,
		code: syntax.Code, codeBlock: syntax.CodeBlock, quote: {Open: syntax.Quote},
	}
	defined = append(defined, name)
	platforms[name] = &platform{
		budget:  size{length: syntax.MaxLength},
		measure: func(written, _ string) size { return size{length: cut.Length(written)} },
		marker:  func(s *span) marker { return marker{marks[s.style].Open, marks[s.style].Close} },
		escape: func(p place) string {
			if syntax.Escape == nil {
				return p.char
			}
			return syntax.Escape(p.char, p.span.inCode())
		},
		plain:       func(part string) string { return part },
		lineMarkers: true,
	}
	return name
}
