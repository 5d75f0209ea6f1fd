package loose

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestNumbersAndMapsAreRead(t *testing.T) {
	type fields struct {
		Small  uint8             `json:"small"`
		Share  *float64          `json:"share"`
		Labels map[string]string `json:"labels"`
		Counts map[string][]int  `json:"counts"`
		Other  any               `json:"other"`
	}
	decode := Decoder[fields]()
	var got fields
	err := decode([]byte(`{"small":"7","share":0.5,"labels":{"a":"b","c":null},"counts":{"n":[1,2.0]},"other":[true]}`), &got)
	want := fields{7, new(0.5), map[string]string{"a": "b"}, map[string][]int{"n": {1, 2}}, []any{true}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	for data, want := range map[string]string{
		`{"small":300}`:           "small: want a whole number",
		`{"share":"half"}`:        "share: want a number",
		`{"labels":{"secret":1}}`: "labels: want a string",
		`{"labels":[]}`:           "labels: want an object",
	} {
		if err := decode([]byte(data), new(fields)); err == nil || err.Error() != want {
			t.Errorf("%s: error %v, want %q", data, err, want)
		}
	}
}
