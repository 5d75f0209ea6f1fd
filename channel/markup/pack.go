package markup

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/chatweir/chatweir/internal/text/cut"
)

// size is what text costs on a platform, in the two measures that it may limit.
// The caller's limit applies to length.
type size struct{ length, bytes int }

func (s size) plus(o size) size      { return size{s.length + o.length, s.bytes + o.bytes} }
func (s size) fits(budget size) bool { return s.length <= budget.length && s.bytes <= budget.bytes }

// packer cuts a document into parts and writes their markup.
type packer struct {
	platform *platform
	budget   size
	text     string
	runs     []run // from the one that holds the start of the next part
	out      []byte
	written  int // where the text that out holds ends
}

func (p *platform) parts(markdown string, limit int) []string {
	budget := p.budget
	if limit > 0 {
		budget.length = min(budget.length, limit)
	}
	doc := build(p, markdown, budget)
	k := packer{platform: p, budget: budget, text: doc.text.String(), runs: doc.runs}
	var parts []string
	for from := k.start(0); from < len(k.text); {
		to, styled := k.end(from)
		shown := k.text[from:to]
		if cut.Blank(shown) {
			from = k.start(to + cut.Space(k.text[to:]))
			continue
		}
		// If the part ends where its room does, or with the text, it has just been written.
		if end := from + len(strings.TrimRightFunc(shown, unicode.IsSpace)); end != k.written {
			k.write(from, end, styled)
		}
		if len(k.out) == 0 {
			// The limit is too small for this one character's escape.
			k.out = append(k.out, p.escape(place{text: k.text, at: from, char: shown, lineStart: true})...)
		}
		parts = append(parts, string(k.out))
		from = k.start(to)
	}
	return parts
}

// start skips the whitespace at a cut, but not the indent of a line nor the
// spaces inside a line of code.
func (k *packer) start(at int) int {
	space := k.text[at : at+cut.Space(k.text[at:])]
	if i := strings.LastIndexByte(space, '\n'); i >= 0 {
		at += i + 1
	} else if k.seek(at); at > 0 && len(k.runs) > 0 && !k.runs[0].span.has(codeBlock) {
		at += len(space)
	}
	k.seek(at)
	return at
}

func (k *packer) seek(at int) {
	for len(k.runs) > 0 && k.runs[0].end <= at {
		k.runs = k.runs[1:]
	}
}

// end returns where the part that starts at from ends, and whether it has room
// for its markers.
func (k *packer) end(from int) (to int, styled bool) {
	reach := from
	for _, styled = range [...]bool{true, false} {
		reach = k.write(from, len(k.text), styled)
		if reach == len(k.text) || k.platform.oneLine && k.text[reach] == '\n' {
			return reach, styled
		}
		if to = k.breakBefore(from, reach); to > from {
			return to, styled
		}
	}
	return from + cut.Force(k.text[from:], reach-from), false
}

// breakBefore picks the last break of the best class up to reach.
func (k *packer) breakBefore(from, reach int) int {
	var newline, space, codeLine, innerSpace int
	at, runs := from, k.runs
	for {
		for runs[0].end <= at {
			runs = runs[1:]
		}
		n := cut.Cluster(k.text[at:], max(reach-at, 1))
		switch in := runs[0].span; {
		case at == from || n == 0 || !cut.Blank(k.text[at:at+n]):
		case in.has(codeBlock):
			if k.text[at] == '\n' {
				codeLine = at
			}
		case k.text[at] == '\n':
			newline = at
		case in.has(link) || in.has(code):
			innerSpace = at
		default:
			space = at
		}
		if n == 0 || at == reach {
			break
		}
		at += n
	}
	for _, best := range [...]int{newline, space, codeLine, innerSpace} {
		if best > 0 {
			return best
		}
	}
	return at
}

// write renders text[from:to] into out, stops where the budget is spent, and
// returns how far it came. A span's closing marker is paid for when it opens.
func (k *packer) write(from, to int, styled bool) int {
	k.out = k.out[:0]
	var spent size
	var open *span
	pl := place{text: k.text, at: from, lineStart: true}
	for runs := k.runs; pl.at < to; pl.at += len(pl.char) {
		if runs[0].end <= pl.at {
			runs = runs[1:]
		}
		if styled {
			pl.span = runs[0].span
		}
		_, n := utf8.DecodeRuneInString(k.text[pl.at:])
		pl.char = k.text[pl.at : pl.at+n]
		if pl.char == "\n" && k.platform.oneLine {
			break
		}
		written := k.platform.escape(pl)
		shown := pl.char
		if pl.char == "@" {
			shown = written // disarming shows in the plain text too
		}
		spent = spent.plus(k.platform.measure(written, shown))
		shared := pl.span
		for ; !open.within(shared); shared = shared.parent {
			spent = spent.plus(shared.cost)
		}
		if !spent.fits(k.budget) {
			break
		}
		k.closeTo(open, shared)
		k.openFrom(shared, pl.span)
		open = pl.span
		k.out = append(k.out, written...)
		pl.lineStart = pl.char == "\n" || pl.lineStart && (pl.char == " " || pl.char == "\t")
	}
	k.closeTo(open, nil)
	k.written = pl.at
	return pl.at
}

func (k *packer) closeTo(inner, outer *span) {
	for ; inner != outer; inner = inner.parent {
		k.out = append(k.out, inner.marker.close...)
	}
}

func (k *packer) openFrom(outer, inner *span) {
	if inner != outer {
		k.openFrom(outer, inner.parent)
		k.out = append(k.out, inner.marker.open...)
	}
}
