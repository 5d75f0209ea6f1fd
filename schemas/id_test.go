package schemas

import (
	"encoding/json"
	"errors"
	"testing"
)

func TestIDIsAStringOrANumber(t *testing.T) {
	for text, want := range map[string]ID{`"a\u0062"`: "ab", `-1001234567890123456789`: "-1001234567890123456789", `1.10`: "1.10", `null`: ""} {
		var got ID
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s reads as %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{`true`, `{}`, `[1]`} {
		if err := json.Unmarshal([]byte(text), new(ID)); !errors.Is(err, ErrNotAnID) {
			t.Errorf("%s gives %v, want ErrNotAnID", text, err)
		}
	}
}
