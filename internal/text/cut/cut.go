// Package cut takes chunks of a bounded size off the front of a Markdown text.
// Splitting a finished reply and cutting blocks from a growing one share it.
package cut

import (
	"slices"
	"strings"
	"unicode"
)

// Cutter walks through a text once, a chunk at a time.
type Cutter struct {
	text   string
	limit  int
	at     int     // the first byte that no chunk has taken
	fences []Fence // those not closed before at
	code   int     // the end of the blank code last found at at, so that it is read once
}

// New returns a Cutter for chunks of at most limit UTF-16 units; limit is positive.
func New(text string, limit int) *Cutter {
	fences := slices.DeleteFunc(Fences(text), func(f Fence) bool { return !f.repeatable(limit) })
	return &Cutter{text: text, limit: limit, fences: fences}
}

// Done reports whether the whole text has been taken.
func (c *Cutter) Done() bool { return c.at == len(c.text) }

// Rest returns the text not yet taken, with its fence reopened if it starts in one.
func (c *Cutter) Rest() string { return c.reopen() + c.text[c.at:] }

// Undecided reports whether the last cut fell in an unclosed fence with nothing
// after it but what may be the closing line. If the text is still growing, it is
// too early to tell whether the fence must be reopened.
func (c *Cutter) Undecided() bool {
	return c.reopen() != "" && !c.fences[0].Closed() && strings.Trim(c.text[c.at:], "`~ \t\r\n") == ""
}

func (c *Cutter) reopen() string {
	if len(c.fences) > 0 && c.fences[0].Start < c.at && c.at >= c.fences[0].Body {
		return c.fences[0].Opener + "\n"
	}
	return ""
}

// Next takes the next chunk. It returns "" for a stretch with nothing to show.
func (c *Cutter) Next() string {
	head := c.reopen()
	room := c.limit - Length(head)
	end := c.at + Fit(c.text[c.at:], room)
	if end == len(c.text) {
		chunk := head + c.text[c.at:]
		c.at, c.fences = end, nil
		return chunk
	}
	at, in := c.breakBefore(end)
	if in != nil {
		return c.takeCode(head, room, *in)
	}
	return c.takeProse(head, at)
}

// breakBefore picks the best cut up to end, and the fence it lies in, if any.
//
// It takes the last break of the best class, so the same stretch is read by
// three calls at most: the whole walk is linear.
func (c *Cutter) breakBefore(end int) (int, *Fence) {
	var newline, space, depth int
	at, fences := c.at, c.fences
	var in *Fence
	for at < end {
		if len(fences) > 0 && at >= fences[0].Start {
			if fences[0].End > end {
				in = &fences[0]
				break
			}
			at, fences = max(at, fences[0].End), fences[1:]
			continue
		}
		n := Cluster(c.text[at:], end-at)
		if n == 0 {
			break
		}
		switch g := c.text[at : at+n]; {
		case g[0] == '(':
			depth++
		case g[0] == ')':
			depth = max(depth-1, 0)
		case depth > 0 || at == c.at:
		case g[n-1] == '\n':
			newline = at
		case Blank(g):
			space = at
		}
		at += n
	}
	switch {
	case newline > 0:
		return newline, nil
	case space > 0:
		return space, nil
	case in == nil && at == c.at:
		return at + Force(c.text[at:], end-at), nil
	}
	return at, in
}

func (c *Cutter) takeProse(head string, to int) string {
	chunk := head + strings.TrimRightFunc(c.text[c.at:to], unicode.IsSpace)
	c.skipTo(to)
	return chunk
}

// takeCode cuts inside f and closes it.
func (c *Cutter) takeCode(head string, room int, f Fence) string {
	from := max(c.at, f.Body)
	room -= len(f.Closer) + 1
	end := min(c.at+Fit(c.text[c.at:], room), f.BodyEnd)
	to := from
	if end > from {
		to = c.codeBreak(from, end, f)
	}
	if Blank(c.text[from:to]) && c.at < f.Start {
		return c.takeProse(head, f.Start)
	}
	if to == from && from < f.BodyEnd {
		to += Force(c.text[from:], end-from)
	}
	chunk := ""
	if !Blank(c.text[from:to]) {
		chunk = head + strings.TrimSuffix(c.text[c.at:to], "\n") + "\n" + f.Closer
	}
	c.advance(to)
	// What is left of the code may be blank, and no chunk is an empty fence.
	if c.code <= to {
		c.code = to + Space(c.text[to:f.BodyEnd])
	}
	if c.code == f.BodyEnd {
		c.skipTo(f.End)
	}
	return chunk
}

// codeBreak returns the end of the last whole line in [from, end], else of the
// last whole cluster. A line's own newline is paid for by the closing line.
func (c *Cutter) codeBreak(from, end int, f Fence) int {
	if i := strings.LastIndexByte(c.text[from:min(end+1, f.BodyEnd)], '\n'); i >= 0 {
		return from + i + 1
	}
	// The tail of a line must not be a bare marker, which would close the fence.
	marker := f.Closer[len(f.Closer)-1]
	at, safe := from, from
	for at < end {
		n := Cluster(c.text[at:], end-at)
		if n == 0 {
			break
		}
		if at += n; at == len(c.text) || c.text[at] != marker && c.text[at] != ' ' {
			safe = at
		}
	}
	if at-safe <= 2*len(f.Closer) && safe > from && strings.IndexByte(c.text[at:min(at+4, len(c.text))], marker) >= 0 {
		return safe
	}
	return at
}

func (c *Cutter) skipTo(at int) { c.advance(at + Space(c.text[at:])) }

func (c *Cutter) advance(to int) {
	c.at = to
	for len(c.fences) > 0 && c.fences[0].End <= to && c.fences[0].Closed() {
		c.fences = c.fences[1:]
	}
}
