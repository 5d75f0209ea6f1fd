package openai

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// reasoningMarks enclose a model's private reasoning, where its server has not taken that out of the content.
type reasoningMarks struct{ open, close string }

var knownMarks = []reasoningMarks{
	{"<think>", "</think>"}, {"<thinking>", "</thinking>"}, {"<thought>", "</thought>"}, {"<reasoning>", "</reasoning>"},
	{"<seed:think>", "</seed:think>"}, {"[THINK]", "[/THINK]"}, {"◁think▷", "◁/think▷"},
	{"<|channel|>analysis<|message|>", "<|channel|>final<|message|>"},
}

// reasoningFilter takes reasoning off the start of an answer, however the
// pieces of a stream cut it. Once the answer has begun it passes everything, so
// a tag that the answer talks about stays.
type reasoningFilter struct {
	// held is the text that is not yet known to be the answer.
	held strings.Builder
	// inside are the marks of the reasoning that held begins with, or nil.
	inside   *reasoningMarks
	inAnswer bool
}

// write takes the next piece, and returns what of the text so far is newly known to be the answer.
func (f *reasoningFilter) write(piece string) string {
	if f.inAnswer {
		return piece
	}
	searched := f.held.Len()
	f.held.WriteString(piece)
	text := f.held.String()
	for {
		if f.inside != nil {
			from := max(searched-len(f.inside.close), 0)
			_, rest, closed := strings.Cut(text[from:], f.inside.close)
			if !closed {
				return ""
			}
			text, f.inside = rest, nil
		}
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		f.held.Reset()
		f.held.WriteString(text)
		opened := slices.IndexFunc(knownMarks, func(m reasoningMarks) bool { return strings.HasPrefix(text, m.open) })
		switch {
		case opened >= 0:
			f.inside, searched = &knownMarks[opened], 0
		case slices.ContainsFunc(knownMarks, func(m reasoningMarks) bool { return strings.HasPrefix(m.open, text) }):
			return "" // The next piece may complete a mark.
		default:
			f.inAnswer = true
			f.held.Reset()
			return text
		}
	}
}

// end returns what was held back and is the answer after all. complete says that the model chose to stop.
func (f *reasoningFilter) end(complete bool) string {
	text := f.held.String()
	if f.inside == nil {
		return text
	}
	// Reasoning that never ends stays private. But "<think> is a tag that…" is an answer.
	rest, isWord := strings.CutPrefix(text, f.inside.open+" ")
	next, _ := utf8.DecodeRuneInString(rest)
	if complete && isWord && unicode.IsLower(next) {
		return text
	}
	return ""
}

// cutUnopenedReasoning is for a model whose chat template opens the reasoning
// itself, so that the content has only the closing mark. It returns what follows that.
// A mark that the answer talks about comes after its opening one, or after a space or a quote, or in code.
func cutUnopenedReasoning(text string) (answer string, found bool) {
	marks := knownMarks[0]
	before, after, closed := strings.Cut(text, marks.close)
	last, _ := utf8.DecodeLastRuneInString(before)
	endsReasoning := before == "" || strings.ContainsRune("\n.!?。", last) || unicode.IsLetter(last) || unicode.IsDigit(last)
	if !closed || !endsReasoning || strings.Contains(before, marks.open) || strings.Count(before, "`")%2 == 1 {
		return text, false
	}
	return strings.TrimLeftFunc(after, unicode.IsSpace), true
}
