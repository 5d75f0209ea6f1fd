package cut

import "strings"

// Fence is a fenced code block, as byte offsets into its text.
type Fence struct {
	Start   int // of the opening line
	Body    int // of the first code line
	BodyEnd int // of the closing line, or the end of the text
	End     int // after the closing marker, or the end of the text

	Opener string // the opening line without its line end
	Closer string // the opening line's indent and marker
}

// Closed reports whether the fence has a closing line.
func (f Fence) Closed() bool { return f.BodyEnd < f.End }

// Fences lists the fenced code blocks of text in order. A fence may have any
// indent, since agents nest them in lists.
func Fences(text string) []Fence {
	var (
		all            []Fence
		open           bool
		indent, marker string
		next           int
	)
	for raw := range strings.Lines(text) {
		at := next
		next += len(raw)
		line := strings.TrimRight(raw, "\r\n")
		in, run, info := fenceLine(line)
		switch {
		case run == "":
		case open:
			if strings.HasPrefix(run, marker) && len(in) <= len(indent)+3 && strings.Trim(info, " \t") == "" {
				f := &all[len(all)-1]
				f.BodyEnd, f.End, open = at, at+len(in)+len(run), false
			}
		case run[0] == '~' || !strings.Contains(info, "`"):
			open, indent, marker = true, in, run
			all = append(all, Fence{
				Start: at, Body: next, BodyEnd: len(text), End: len(text),
				Opener: line, Closer: line[:len(in)+len(run)],
			})
		}
	}
	return all
}

// fenceLine takes a line apart; marker is empty when the line has none.
func fenceLine(line string) (indent, marker, info string) {
	rest := strings.TrimLeft(line, " \t")
	if !strings.HasPrefix(rest, "```") && !strings.HasPrefix(rest, "~~~") {
		return "", "", ""
	}
	info = strings.TrimLeft(rest, rest[:1])
	return line[:len(line)-len(rest)], rest[:len(rest)-len(info)], info
}

// repeatable reports whether chunks of limit units can afford to repeat the
// fence's lines. Repeating a huge opening line around a few characters at a
// time would multiply the text by thousands.
func (f Fence) repeatable(limit int) bool {
	const alwaysCheap = 64
	added := Length(f.Opener) + len(f.Closer) + 2
	return added+2 <= limit && (added <= alwaysCheap || added <= limit/2)
}
