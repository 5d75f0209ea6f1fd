// Package replytext decides which of an agent's text is shown, and when: it
// removes the NO_REPLY token and cuts a stream into blocks.
package replytext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// token is what an agent answers to stay silent. Alone it counts in any case;
// beside other text only in upper case, since no_reply may be a word of the reply.
const token = "NO_REPLY"

// jsonForm is the silent answer as JSON. Whitespace may precede each piece.
var jsonForm = [...]string{"{", `"action"`, ":", `"` + token + `"`, "}"}

// Strip returns what remains to send of a finished reply: "" when it is silent.
func Strip(text string) string {
	starsAlone := strings.Contains(text, "*") && strings.TrimFunc(text, isLeadIn) == ""
	if _, whole := matchJSON(text); whole || afterTokens(text) == "" && !starsAlone {
		return ""
	}
	text = trimGlued(text)
	if before := beforeTokens(text); len(before) < len(text) {
		return trimOpening(before)
	}
	return text
}

// MaybeSilent reports whether a reply that starts with soFar could still turn
// out to be wholly silent.
func MaybeSilent(soFar string) bool {
	if start, _ := matchJSON(soFar); start {
		return true
	}
	rest := afterTokens(soFar)
	// "No" starts too many real answers to hold back; "no_" starts none.
	return strings.HasPrefix(token, rest) ||
		len(rest) > len("NO") && len(rest) < len(token) && strings.EqualFold(rest, token[:len(rest)])
}

// Safe returns the longest start of a growing reply that can be shown now. It
// leaves out a leading glued token, and an ending that is or may become the token.
//
// As the reply grows, so does the result, with one exception: "no" and "No" are
// shown, and withdrawn if "_" follows. [Strip] may end up shorter than the last
// result by the whitespace and stars that led up to a token.
func Safe(soFar string) string {
	if MaybeSilent(soFar) {
		return ""
	}
	text := trimGlued(soFar)
	for n := len(token) - 1; n > 0; n-- {
		if before, ok := strings.CutSuffix(text, token[:n]); ok && endsApart(before) {
			text = before
			break
		}
	}
	return beforeTokens(text)
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

// isLeadIn reports whether r may stand between a token and the rest of a reply.
func isLeadIn(r rune) bool { return r == '*' || isPadding(r) }

// afterTokens skips the padding, stars and tokens, in any case, that start text.
func afterTokens(text string) string {
	for {
		text = strings.TrimLeftFunc(text, isLeadIn)
		if len(text) < len(token) || !strings.EqualFold(text[:len(token)], token) {
			return text
		}
		text = text[len(token):]
	}
}

// matchJSON reports whether text is a start of the JSON form, and all of it.
func matchJSON(text string) (start, whole bool) {
	for _, piece := range jsonForm {
		text = strings.TrimLeftFunc(text, isPadding)
		rest, ok := strings.CutPrefix(text, piece)
		if !ok {
			return strings.HasPrefix(piece, text), false
		}
		text = rest
	}
	whole = strings.TrimLeftFunc(text, isPadding) == ""
	return whole, whole
}

// trimGlued removes leading tokens when the last is glued to a letter or digit.
func trimGlued(text string) string {
	rest := text
	for {
		after, ok := strings.CutPrefix(strings.TrimLeftFunc(rest, isPadding), token)
		if !ok {
			break
		}
		rest = after
	}
	if r, _ := utf8.DecodeRuneInString(rest); unicode.IsLetter(r) || unicode.IsDigit(r) {
		return rest
	}
	return text
}

// beforeTokens returns text up to the tokens that end it, each of which follows
// whitespace or a star.
func beforeTokens(text string) string {
	for {
		bare := strings.TrimRightFunc(text, isLeadIn)
		before, ok := strings.CutSuffix(bare, token)
		if !ok || !endsApart(before) {
			return text
		}
		text = before
	}
}

func endsApart(text string) bool {
	r, _ := utf8.DecodeLastRuneInString(text)
	return text == "" || isLeadIn(r)
}

// trimOpening removes what leads up to a token: whitespace, and stars that
// stand apart from the text. Stars that touch the text close its emphasis.
func trimOpening(text string) string {
	if bare := strings.TrimRight(text, "*"); endsApart(bare) || !strings.Contains(bare, "*") {
		text = bare
	}
	return strings.TrimRightFunc(text, isPadding)
}
