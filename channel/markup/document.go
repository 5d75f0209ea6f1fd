package markup

import "strings"

// style is a way to set text apart.
type style uint8

const (
	bold style = iota
	italic
	struck
	code
	heading
	item
	quote
	codeBlock
	link
	address // a URL shown as itself
	margin  // the newlines beside a heading, quote or code block
	styles  // how many there are
)

// marker is what goes around styled text.
type marker struct{ open, close string }

// span is one use of a style, inside the spans from parent up. A style occurs
// once in that chain, so it is short however deep the Markdown nests. The nil
// span is unstyled text.
type span struct {
	parent *span
	style  style
	all    uint16 // a bit for each style in the chain
	arg    string // a link's URL, a code block's language, a heading's level, or code's text
	marker marker
	cost   size // of the marker
}

func (s *span) has(st style) bool { return s != nil && s.all&(1<<st) != 0 }

func (s *span) inCode() bool { return s.has(code) || s.has(codeBlock) }

// within reports whether s is outer or lies inside it.
func (s *span) within(outer *span) bool {
	for s != outer && s != nil {
		s = s.parent
	}
	return s == outer
}

// run is a stretch of a document's text that lies in one span.
type run struct {
	end  int
	span *span
}

// document is a reply as the reader will see it: flat text, and the span of
// each stretch. It can be cut anywhere, since markup is only added to a part
// once its bounds are known.
type document struct {
	text strings.Builder
	runs []run
}

func (d *document) add(text string, in *span) {
	if text == "" {
		return
	}
	d.text.WriteString(text)
	if n := len(d.runs); n > 0 && d.runs[n-1].span == in {
		d.runs[n-1].end = d.text.Len()
		return
	}
	d.runs = append(d.runs, run{d.text.Len(), in})
}
