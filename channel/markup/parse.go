package markup

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// goldmark takes quadratic time on deep nesting and on paragraphs full of
// unmatched markers. So blocks and their content are parsed apart: blocks to a
// bounded depth, content in slices with a bounded number of markers.
//
// There is no parser for HTML, which therefore stays text, and none for link
// reference definitions: an unused one would vanish, and a long one used
// thousands of times would multiply the reply.
var (
	blockParser = parser.NewParser(parser.WithBlockParsers(
		util.Prioritized(parser.NewSetextHeadingParser(), 100),
		util.Prioritized(parser.NewThematicBreakParser(), 200),
		util.Prioritized(shallow{parser.NewListParser()}, 300),
		util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500),
		util.Prioritized(parser.NewATXHeadingParser(), 600),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
		util.Prioritized(shallow{parser.NewBlockquoteParser()}, 800),
		util.Prioritized(parser.NewParagraphParser(), 1000),
	))
	inlineParser = parser.NewParser(
		parser.WithBlockParsers(util.Prioritized(parser.NewParagraphParser(), 1000)),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100),
			util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300),
			util.Prioritized(parser.NewEmphasisParser(), 500),
			util.Prioritized(doubleTilde{extension.NewStrikethroughParser()}, 500),
			util.Prioritized(webOnly{extension.NewLinkifyParser()}, 999),
		),
	)
)

// maxDepth bounds the nesting of blocks. A list and its item count one each.
const maxDepth = 16

// shallow opens no block past maxDepth; deeper markers stay text.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, r text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	// Under a list the list parser opens nothing, but it must see the line.
	if depth > maxDepth && parent.Kind() != ast.KindList {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, r, pc)
}

// doubleTilde leaves single tildes alone, as in "5~10 or 20~30".
type doubleTilde struct{ parser.InlineParser }

func (d doubleTilde) Parse(parent ast.Node, r text.Reader, pc parser.Context) ast.Node {
	if line, _ := r.PeekLine(); !bytes.HasPrefix(line, []byte("~~")) {
		return nil
	}
	return d.InlineParser.Parse(parent, r, pc)
}

// webOnly finds bare http and https URLs, so that markers in them stay text. It
// skips the search for e-mail addresses, which reads ahead at every word.
type webOnly struct{ parser.InlineParser }

func (w webOnly) Parse(parent ast.Node, r text.Reader, pc parser.Context) ast.Node {
	line, _ := r.PeekLine()
	start := line[:min(len(line), len(" https://"))]
	if !bytes.Contains(start, []byte("http://")) && !bytes.Contains(start, []byte("https://")) {
		return nil
	}
	return w.InlineParser.Parse(parent, r, pc)
}

// isPlain reports whether inlineParser would find nothing in a trimmed text, as in most sentences.
func isPlain(s string) bool {
	return !strings.ContainsAny(s, "*_~`[<&\\\n") && !strings.Contains(s, "://")
}

// sliceEnd returns how much of a paragraph to parse at once. Past a few hundred
// markers it looks for a space where none seems open, and failing that cuts
// anyway: at worst a pair of markers then shows as text.
func sliceEnd(s string) int {
	const enough, tooMany, most = 128, 384, 512
	markers, brackets := 0, 0
	var open [256]bool
	for i := range len(s) {
		switch c := s[i]; c {
		case ' ', '\n':
			if markers >= tooMany || markers >= enough && brackets == 0 && !open['*'] && !open['_'] && !open['~'] && !open['`'] {
				return i
			}
			continue
		case '*', '_', '~', '`':
			inWord := c == '_' && i > 0 && i+1 < len(s) && isLetter(s[i-1]) && isLetter(s[i+1])
			if !inWord && (i == 0 || s[i-1] != c) {
				open[c] = !open[c]
			}
		case '[':
			brackets++
		case ']':
			brackets = max(brackets-1, 0)
		case '<':
		default:
			continue
		}
		if markers++; markers > most && s[i-1] != '\\' || markers > most+1 {
			return i
		}
	}
	return len(s)
}

var (
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	ircColour = regexp.MustCompile("\x03[0-9]{1,2}(,[0-9]{1,2})?")
)

// printable returns valid UTF-8 with LF line ends and no other control
// character but tab. An IRC colour code goes with its digits.
func printable(s string) string {
	if strings.Contains(s, "\r") {
		s = lineEnds.Replace(s)
	}
	if strings.Contains(s, "\x03") {
		s = ircColour.ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || !unicode.IsControl(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return -1
	}, s)
}
