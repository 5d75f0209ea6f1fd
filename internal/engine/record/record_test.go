package record

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/chatweir/chatweir/schemas"
)

func sample() *Record {
	r := &Record{Kind: Note, EndedBy: Dispatch, Deliveries: []string{"d1", "d2"}, Accepted: 1_700_000_000_000_000, Body: []byte("raw")}
	r.Passed[Ingest], r.Passed[Classify], r.Passed[Outbox] = r.Accepted, r.Accepted-5, r.Accepted+7
	// Every string of the header gets its own value, so that one left out of the codec shows.
	for field, value := range reflect.ValueOf(r).Elem().Fields() {
		if value.Kind() == reflect.String {
			value.SetString(field.Name + "\x00é")
		}
	}
	return r
}

func TestHeaderSurvivesStoring(t *testing.T) {
	got, err := Decode(sample().Append(nil))
	if err != nil || !reflect.DeepEqual(got, sample()) {
		t.Fatalf("Decode() = %+v, %v, want %+v", got, err, sample())
	}
}

func TestSectionPassesOnUnread(t *testing.T) {
	r := new(Record)
	r.Event.data = []byte(`{"id":"m1","from_a_later_release":1}`)
	passed, err := Decode(r.Append(nil))
	if err != nil {
		t.Fatal(err)
	}
	if event, err := passed.Event.Get(); err != nil || event.ID != "m1" {
		t.Fatalf("Get() = %+v, %v", event, err)
	}
	if !bytes.Equal(passed.Append(nil), r.Append(nil)) {
		t.Error("reading a section changed what is passed on")
	}
	passed.Event.Set(&schemas.Event{ID: "m2"})
	if !bytes.Contains(passed.Append(nil), []byte(`"m2"`)) {
		t.Error("a section that was set is not stored")
	}
}

func TestStageEvents(t *testing.T) {
	dropped := &Record{}
	dropped.End(Authorize, schemas.EventDrop, schemas.Drop, schemas.ReasonDMDenied)
	for _, tc := range []struct {
		name   string
		record *Record
		stage  Stage
		want   string
	}{
		{"open", &Record{}, Resolve, "done"},
		{"where it ended", dropped, Authorize, "drop"},
		{"passing through", dropped, Dispatch, ""},
		{"finalize repeats the end", dropped, Finalize, "drop"},
		{"a streamed block", &Record{Kind: Interim}, Dispatch, ""},
		{"a note", &Record{Kind: Note, Outcome: "sent"}, Outbox, "sent"},
	} {
		if got, ok := tc.record.StageEvent(tc.stage); got.Event != tc.want || ok != (tc.want != "") {
			t.Errorf("%s: event = %q, %v, want %q", tc.name, got.Event, ok, tc.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample().Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(r.Append(nil))
		if err != nil || again.Ref != r.Ref || again.Code != r.Code || !bytes.Equal(again.Body, r.Body) {
			t.Fatalf("a decoded record doesn't survive storing: %v", err)
		}
	})
}

// BenchmarkPassOn is what a stage pays for a record whose sections it doesn't read.
func BenchmarkPassOn(b *testing.B) {
	stored := sample()
	stored.Event.Set(&schemas.Event{ID: "m1", Text: string(bytes.Repeat([]byte("word "), 40))})
	data, r := stored.Append(nil), new(Record)
	var out []byte
	b.ReportAllocs()
	for b.Loop() {
		if err := r.Load(data); err != nil {
			b.Fatal(err)
		}
		out = r.Append(out[:0])
	}
}
