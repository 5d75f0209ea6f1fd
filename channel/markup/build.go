package markup

import (
	"bufio"
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// builder lays Markdown out as a document for one platform.
type builder struct {
	document
	platform *platform
	budget   size

	indent string // of the lines in the current list item

	// Newlines wait for the text that follows them, so none leads or trails.
	newlines  int
	newlineIn *span

	decoded strings.Builder
	decoder *bufio.Writer
}

func build(p *platform, markdown string, budget size) *document {
	markdown = printable(strings.TrimPrefix(markdown, "\uFEFF"))
	b := &builder{platform: p, budget: budget}
	b.decoder = bufio.NewWriterSize(&b.decoded, 256)
	src := []byte(markdown)
	b.blocks(blockParser.Parse(text.NewReader(src)), src, nil, 2)
	if cut.Blank(b.text.String()) {
		// A reply such as "#" is all markup, and still a reply.
		b.add(strings.TrimSpace(markdown), nil)
	}
	return &b.document
}

// enter returns the span for text in the style st inside parent.
func (b *builder) enter(parent *span, st style, arg string) *span {
	if parent.has(st) {
		return parent
	}
	s := &span{parent: parent, style: st, all: 1 << st, arg: arg}
	if parent != nil {
		s.all |= parent.all
	}
	s.marker = b.platform.marker(s)
	shown := ""
	if st == link {
		shown = " (" + arg + ")"
	}
	s.cost = b.platform.measure(s.marker.open+s.marker.close, shown)
	return s
}

// newline asks for n newlines before the next text.
func (b *builder) newline(n int, in *span) {
	if b.platform.lineMarkers {
		in = nil
	}
	if b.newlines == 0 || !in.within(b.newlineIn) {
		b.newlineIn = in
	}
	b.newlines = max(b.newlines, n)
}

func (b *builder) write(s string, in *span) {
	if s == "" {
		return
	}
	if b.newlines > 0 && b.text.Len() > 0 {
		b.add("\n\n"[:b.newlines], b.newlineIn)
		if !in.has(codeBlock) {
			// The indent goes inside a quote's marker and outside the others.
			outer := in
			for outer != nil && outer.style != quote {
				outer = outer.parent
			}
			if !b.platform.lineMarkers && b.newlineIn != nil && b.newlineIn.style != margin {
				outer = b.newlineIn
			}
			b.add(b.indent, outer)
		}
	}
	b.newlines = 0
	if b.joinsBackticks(s, in) {
		b.add(zeroWidth, nil)
	}
	b.add(s, in)
}

// joinsBackticks reports whether writing s would put a code marker next to
// another backtick, which could form a fence.
func (b *builder) joinsBackticks(s string, in *span) bool {
	if len(b.runs) == 0 {
		return false
	}
	ticked := func(s *span) bool { return s.has(code) && strings.HasPrefix(s.marker.open, "`") }
	last := b.runs[len(b.runs)-1].span
	return ticked(in) && (ticked(last) || strings.HasSuffix(b.text.String(), "`")) || ticked(last) && s[0] == '`'
}

// blocks lays out the children of parent with gap newlines between them.
func (b *builder) blocks(parent ast.Node, src []byte, in *span, gap int) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		if prev := n.PreviousSibling(); prev != nil {
			if standsApart(prev) || standsApart(n) {
				b.newline(gap, b.enter(in, margin, ""))
			} else {
				b.newline(gap, in)
			}
		}
		switch n := n.(type) {
		case *ast.Heading:
			b.inlines(strings.Join(lines(n, src), "\n"), b.heading(n, in))
		case *ast.Blockquote:
			b.blocks(n, src, b.enter(in, quote, ""), 2)
		case *ast.List:
			b.list(n, src, in)
		case *ast.FencedCodeBlock:
			info := ""
			if n.Info != nil {
				info = string(n.Info.Segment.Value(src))
			}
			b.codeBlock(info, string(n.Lines().Value(src)), in)
		case *ast.CodeBlock:
			b.codeBlock("", string(n.Lines().Value(src)), in)
		case *ast.ThematicBreak:
			b.write("———", in)
		default:
			b.paragraph(lines(n, src), in)
		}
	}
}

func standsApart(n ast.Node) bool {
	k := n.Kind()
	return k == ast.KindBlockquote || k == ast.KindFencedCodeBlock || k == ast.KindCodeBlock ||
		k == ast.KindHeading && n.Parent().Kind() == ast.KindDocument
}

func lines(n ast.Node, src []byte) []string {
	all := make([]string, n.Lines().Len())
	for i := range all {
		line := n.Lines().At(i)
		all[i] = strings.Trim(string(line.Value(src)), " \t\n")
	}
	return all
}

func (b *builder) heading(n *ast.Heading, in *span) *span {
	if n.Level <= b.platform.headings && n.Parent().Kind() == ast.KindDocument {
		return b.enter(in, heading, strconv.Itoa(n.Level))
	}
	return b.enter(in, bold, "")
}

func (b *builder) list(list *ast.List, src []byte, in *span) {
	gap := 2
	if list.IsTight {
		gap = 1
	}
	outer, number := b.indent, list.Start
	for n := list.FirstChild(); n != nil; n = n.NextSibling() {
		if n.PreviousSibling() != nil {
			b.newline(gap, in)
		}
		bullet := "•"
		if list.IsOrdered() {
			bullet = strconv.Itoa(number) + string(list.Marker)
			number++
		}
		b.write(bullet, in)
		if first := n.FirstChild(); first != nil && standsApart(first) {
			b.newline(1, b.enter(in, margin, ""))
		} else if first != nil {
			b.write(" ", in)
		}
		b.indent = outer + "   "
		b.blocks(n, src, in, gap)
		b.indent = outer
	}
}

var language = regexp.MustCompile(`^[A-Za-z0-9_+#.-]{0,32}$`)

func (b *builder) codeBlock(info, body string, in *span) {
	if !language.MatchString(info) || cut.Blank(body) {
		// More than a language follows the fence: it may be the content.
		info, body = "", info+"\n"+body
	}
	if cut.Blank(body) {
		return
	}
	if b.platform.lineMarkers {
		in = nil // a quote's marker would show inside the code
	}
	b.write(strings.Trim(body, "\n"), b.enter(in, codeBlock, info))
}

var tableRule = regexp.MustCompile(`^\|? *:?-+:? *(\| *:?-+:? *)*\|?$`)

// paragraph lays out lines of text. No platform here has tables everywhere, so
// a table becomes a bold header line and a line for each row.
func (b *builder) paragraph(lines []string, in *span) {
	header := len(lines)
	for i := 1; i < len(lines); i++ {
		if strings.Contains(lines[i-1], "|") && tableRule.MatchString(lines[i]) {
			header = i - 1
			break
		}
	}
	b.inlines(strings.Join(lines[:header], "\n"), in)
	for i, row := range lines[header:] {
		if i == 1 {
			continue
		}
		if header+i > 0 {
			b.newline(1, in)
		}
		if row = strings.TrimPrefix(row, "|"); !strings.HasSuffix(row, `\|`) {
			row = strings.TrimSuffix(row, "|")
		}
		rowIn := in
		if i == 0 {
			rowIn = b.enter(in, bold, "")
		}
		b.inlines(strings.TrimSpace(row), rowIn)
	}
}

func (b *builder) inlines(s string, in *span) {
	for s != "" {
		end := sliceEnd(s)
		slice := strings.TrimRight(s[:end], " \t")
		if isPlain(slice) {
			b.write(slice, in)
		} else {
			b.parseInlines([]byte(slice), in)
		}
		// The parser drops whitespace at the ends of a slice.
		rest := strings.TrimLeft(s[end:], " \t\n")
		if between := s[len(slice) : len(s)-len(rest)]; strings.Contains(between, "\n") || strings.HasSuffix(slice, "\n") {
			b.lineBreak(in)
		} else {
			b.write(between, in)
		}
		s = rest
	}
}

func (b *builder) parseInlines(src []byte, in *span) {
	for p := inlineParser.Parse(text.NewReader(src)).FirstChild(); p != nil; p = p.NextSibling() {
		b.children(p, src, in)
	}
}

func (b *builder) lineBreak(in *span) {
	if in.has(link) {
		b.write(" ", in)
	} else {
		b.newline(1, in)
	}
}

func (b *builder) children(parent ast.Node, src []byte, in *span) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			b.write(b.decode(n.Segment.Value(src)), in)
			if n.SoftLineBreak() || n.HardLineBreak() {
				b.lineBreak(in)
			}
		case *ast.CodeSpan:
			var body strings.Builder
			for c := n.FirstChild(); c != nil; c = c.NextSibling() {
				body.Write(c.(*ast.Text).Segment.Value(src))
			}
			s := strings.ReplaceAll(body.String(), "\n", " ")
			b.write(s, b.enter(in, code, s))
		case *ast.Emphasis:
			st := italic
			if n.Level == 2 {
				st = bold
			}
			b.children(n, src, b.enter(in, st, ""))
		case *extast.Strikethrough:
			b.children(n, src, b.enter(in, struck, ""))
		case *ast.AutoLink:
			if url := string(n.Label(src)); isLink(url) || n.AutoLinkType == ast.AutoLinkEmail {
				b.write(url, b.enter(in, address, ""))
			} else {
				b.write("<"+url+">", in) // such as <xs:element>
			}
		case *ast.Link:
			b.link(n, n.Destination, n.Title, src, in)
		case *ast.Image:
			b.link(n, n.Destination, n.Title, src, in)
		}
	}
}

// unsafeInURL matches what would end a link or ping a room in some dialect.
var unsafeInURL = regexp.MustCompile("[()|<>\"\\\\`]|@(?i:everyone|here|room)")

func encodeURL(url string) string {
	return unsafeInURL.ReplaceAllStringFunc(string(util.URLEscape([]byte(url), false)), func(m string) string {
		return fmt.Sprintf("%%%02X%s", m[0], m[1:])
	})
}

// link writes a link, or "label (address)" where a link is unsafe, impossible,
// or would take more than half of every part that holds some of its label.
func (b *builder) link(n ast.Node, destination, title, src []byte, in *span) {
	shown := b.decode(destination)
	unlabelled := !n.HasChildren()
	if t, ok := n.FirstChild().(*ast.Text); ok && n.ChildCount() == 1 {
		label := b.decode(t.Segment.Value(src))
		unlabelled = cut.Blank(label) || label == shown
	}
	linked := b.enter(in, link, encodeURL(shown))
	switch {
	case unlabelled:
		b.write(shown, b.enter(in, address, ""))
	case isLink(shown) && linked != in && linked.marker.open != "" && linked.cost.plus(linked.cost).fits(b.budget):
		b.children(n, src, linked)
	default:
		b.children(n, src, in)
		if shown != "" {
			b.write(" (", in)
			b.write(shown, b.enter(in, address, ""))
			b.write(")", in)
		}
	}
	if len(title) > 0 {
		b.write(" ("+b.decode(title)+")", in)
	}
}

// decode resolves backslash escapes and entities, which can spell any control
// character. Only goldmark's HTML writer does both in one pass.
func (b *builder) decode(raw []byte) string {
	s := string(raw)
	if strings.ContainsAny(s, `\&`) {
		b.decoded.Reset()
		goldhtml.DefaultWriter.Write(b.decoder, raw)
		_ = b.decoder.Flush() // a strings.Builder cannot fail
		s = printable(html.UnescapeString(b.decoded.String()))
	}
	return strings.ReplaceAll(s, "\n", " ")
}
