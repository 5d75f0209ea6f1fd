package markup

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/testkit/property"
)

func TestTheParserFindsNothingInAPlainText(t *testing.T) {
	pieces := strings.Fields(`a B 1 é 🙂 ! " # $ % ' ( ) + , - . / : ; = > ? @ ] ^ { | } www. http: a@b.co * _ ~~ [ < &amp; \ //`)
	piece := rapid.SampledFrom(append(pieces, " ", "    ", "\t", "\u00A0", "\u2003", "`", "\n"))
	property.Check(t, func(t *rapid.T) {
		for range 50 {
			text := strings.Trim(strings.Join(rapid.SliceOfN(piece, 1, 8).Draw(t, "pieces"), ""), " \t\n")
			if text == "" || !isPlain(text) {
				continue
			}
			b := &builder{platform: platforms[Telegram]}
			b.parseInlines([]byte(text), nil)
			if b.text.String() != text || len(b.runs) != 1 || b.runs[0].span != nil {
				t.Fatalf("%q is read as %q, in %d runs", text, b.text.String(), len(b.runs))
			}
		}
	})
}
