package streams

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/schemas"
)

func TestPayloadsAreCutOnlyAtSizesThatAddUp(t *testing.T) {
	const whole = "[abcdef]"
	for sizes, want := range map[string]string{
		"1,2,3": "[a bc def]", "6": whole,
		"1,2": whole, "1,2,4": whole, "0,6": whole, "-1,7": whole, "3,,3": whole, "3,3,": whole, "three": whole, "99999999999999999999": whole,
	} {
		if got := fmt.Sprintf("%s", cutPayloads([]byte("abcdef"), sizes)); got != want {
			t.Errorf("the sizes %q give %s, want %s", sizes, got, want)
		}
	}
	tooMany := schemas.MaxPublishEvents + 1
	if got := cutPayloads(make([]byte, tooMany), strings.Repeat(",1", tooMany)[1:]); len(got) != 1 {
		t.Errorf("a message with more payloads than a publish may hold was cut into %d", len(got))
	}
}
