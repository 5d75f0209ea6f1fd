package markup

import (
	"strings"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// region is a stretch of a text, in bytes.
type region struct{ from, to int }

// codeRegions lists the Markdown code of text in order: fences, indented
// blocks and closed backtick spans.
func codeRegions(text string) []region {
	var code []region
	at := 0
	for _, f := range cut.Fences(text) {
		code = append(unfencedCode(code, text, at, f.Start), region{f.Start, f.End})
		at = f.End
	}
	return unfencedCode(code, text, at, len(text))
}

// unfencedCode appends the indented blocks and backtick spans of text[from:to].
func unfencedCode(code []region, text string, from, to int) []region {
	paragraph := -1 // where the open paragraph starts
	inBlock, inList := false, false
	at := from
	for line := range strings.Lines(text[from:to]) {
		switch {
		case cut.Blank(line):
			if paragraph >= 0 {
				code, paragraph = backtickSpans(code, text, paragraph, at), -1
			}
		case paragraph < 0 && !inList && (line[0] == '\t' || strings.HasPrefix(line, "    ")):
			if !inBlock {
				code, inBlock = append(code, region{from: at}), true
			}
			code[len(code)-1].to = at + len(strings.TrimRight(line, "\r\n"))
		default:
			// Under a list item, an indent continues the item.
			inList = startsItem(line) || inList && (paragraph >= 0 || line[0] == ' ' || line[0] == '\t')
			inBlock = false
			if paragraph < 0 {
				paragraph = at
			}
		}
		at += len(line)
	}
	if paragraph >= 0 {
		code = backtickSpans(code, text, paragraph, to)
	}
	return code
}

func startsItem(line string) bool {
	line = strings.TrimLeft(line, " \t")
	markers := "-*+"
	if rest := strings.TrimLeft(line, "0123456789"); rest != line {
		line, markers = rest, ".)"
	}
	return len(line) > 1 && strings.Contains(markers, line[:1]) && line[1] == ' '
}

// backtickSpans appends the code spans of the paragraph text[from:to].
func backtickSpans(code []region, text string, from, to int) []region {
	var runs []region
	for at := from; ; {
		i := strings.IndexByte(text[at:to], '`')
		if i < 0 {
			break
		}
		start := at + i
		at = to - len(strings.TrimLeft(text[start:to], "`"))
		runs = append(runs, region{start, at})
	}
	if len(runs) < 2 {
		return code
	}
	// closers[i] is the next run as long as run i, found in one backward pass
	// so that unclosed runs cost no search.
	closers, next := make([]int, len(runs)), map[int]int{}
	for i := len(runs) - 1; i >= 0; i-- {
		n := runs[i].to - runs[i].from
		closers[i], next[n] = next[n], i
	}
	for i := 0; i < len(runs); i++ {
		before := text[from:runs[i].from]
		escaped := (len(before)-len(strings.TrimRight(before, `\`)))%2 == 1
		if j := closers[i]; j > 0 && !escaped {
			code = append(code, region{runs[i].from, runs[j].to})
			i = j
		}
	}
	return code
}
