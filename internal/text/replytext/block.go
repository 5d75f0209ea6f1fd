package replytext

import (
	"strings"
	"unicode"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// Block takes the next block off the text that a streaming agent has produced
// and that is not yet sent. Sizes are UTF-16 units; maxChars ≤ 0 is no maximum.
//
// A block ends at the first paragraph break outside fenced code that gives it
// minChars. When pending outgrows maxChars without one, it is cut the way a
// long reply is split, and a fence is closed in block and reopened in rest.
// That cut waits a little if the fence may be about to close, so as to leave no
// empty one. Until then block is "". Call again with rest: it may hold another block.
func Block(pending string, minChars, maxChars int) (block, rest string) {
	if maxChars <= 0 {
		if block, rest, ok := paragraph(pending, len(pending), minChars); ok {
			return block, rest
		}
		return "", pending
	}
	for {
		end := cut.Fit(pending, maxChars)
		if block, rest, ok := paragraph(pending, end, min(minChars, maxChars)); ok {
			return block, rest
		}
		if end == len(pending) {
			return "", pending
		}
		// Reading a bounded window keeps a loop over a large backlog linear.
		window := pending[:cut.Fit(pending, 2*maxChars+lookahead)]
		c := cut.New(window, maxChars)
		block = c.Next()
		if len(window) == len(pending) && c.Undecided() {
			return "", pending
		}
		if rest := c.Rest(); strings.HasSuffix(window, rest) {
			pending = pending[len(window)-len(rest):]
		} else {
			pending = rest + pending[len(window):]
		}
		if block != "" {
			return block, pending
		}
	}
}

// lookahead is how far past a cut a closing fence line is still recognised.
const lookahead = 256

// paragraph cuts text at the first blank line that starts by byte end, lies
// outside fences and has at least minChars before it.
func paragraph(text string, end, minChars int) (block, rest string, ok bool) {
	window := text[:min(len(text), end+lookahead)]
	fences := cut.Fences(window)
	at, units, shown := 0, 0, 0 // shown: where the last line with text ends
	enough := false
	for line := range strings.Lines(window) {
		for len(fences) > 0 && fences[0].Closed() && fences[0].End <= at {
			fences = fences[1:]
		}
		inCode := len(fences) > 0 && fences[0].Start <= at
		if body := strings.TrimRightFunc(line, unicode.IsSpace); body != "" {
			if shown = at + len(body); shown > end {
				break
			}
			enough = units+cut.Length(body) >= minChars
		} else if enough && !inCode && strings.HasSuffix(line, "\n") {
			return text[:shown], strings.TrimLeft(text[at+len(line):], "\r\n"), true
		}
		at += len(line)
		units += cut.Length(line)
	}
	return "", "", false
}
