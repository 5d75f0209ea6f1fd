package conversation

import (
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

var written = time.UnixMilli(1_800_000_000_000).UTC()

// eachField calls visit with a copy of the empty entry for each field, in which that field alone is set.
func eachField(visit func(name string, e *Entry)) {
	var e Entry
	var walk func(name string, v reflect.Value)
	walk = func(name string, v reflect.Value) {
		switch {
		case v.Type() == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(written))
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				walk(name+"."+v.Type().Field(i).Name, v.Field(i))
			}
			return
		case v.Kind() == reflect.String:
			v.SetString("Zoë\x00" + name)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
		default:
			v.SetUint(1 << 40)
		}
		visit(name, new(e))
		v.SetZero()
	}
	walk("Entry", reflect.ValueOf(&e).Elem())
}

func TestEveryFieldOfAnEntryIsReadBackInBothFormats(t *testing.T) {
	check := func(name string, e *Entry) {
		for format, row := range map[int][]byte{plainFormat: codec.Append(newRow(written, plainFormat, 0), e), packedFormat: encodeEntry(written, e)} {
			got, err := parseEntry("key", row)
			if diff := cmp.Diff(e, got.Entry); err != nil || diff != "" || !got.written.Equal(written) {
				t.Errorf("%s in the format %d: %v, written at %v (-want +got):\n%s", name, format, err, got.written, diff)
			}
			if size := len(codec.Marshal(e)); got.size < size {
				t.Errorf("%s in the format %d counts as %d bytes, and its JSON has %d", name, format, got.size, size)
			}
		}
	}
	eachField(check)
	// Every packed field at once, with the longest numbers, has the most JSON beside its texts.
	full := &Entry{TranscriptEntry: schemas.TranscriptEntry{Seq: math.MaxUint64, Time: written.Add(time.Millisecond)}, Turn: math.MaxUint64}
	for _, text := range full.packedTexts() {
		*text = "x"
	}
	for _, flag := range full.packedFlags() {
		*flag = true
	}
	check("all packed fields", full)
	for _, at := range []time.Time{written.Add(time.Nanosecond), time.Unix(-1, 0).UTC(), time.Unix(0, 0).UTC()} {
		check("the time "+at.String(), &Entry{TranscriptEntry: schemas.TranscriptEntry{Time: at}})
	}
}

func TestThePackedFormatStaysAsItIsStored(t *testing.T) {
	const row = "\x80\xa0\xf1\xc2\xb1\x34\x02\x63\x12\x80\xa0\xf1\xc2\xb1\x34\x07\x09" +
		"\x04user\x02hi\x01m\x04user\x01u\x03Ada\x01d\x06failed\x04demo\x04main\x01c\x01p\x01r" + `{"ids":["m"]}`
	want := &Entry{
		TranscriptEntry: schemas.TranscriptEntry{
			Role: schemas.RoleUser, Text: "hi", Seq: 7, Time: written, MessageID: "m", Edited: true, DeliveryID: "d", Status: "failed",
			Author: schemas.Author{Kind: schemas.AuthorUser, ID: "u", Name: "Ada"},
		},
		Channel: "demo", Account: "main", ConversationID: "c", Person: "p", Ref: "r", MessageIDs: []string{"m"}, Opens: true, Turn: 9,
	}
	got, err := parseEntry("key", []byte(row))
	if diff := cmp.Diff(want, got.Entry); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestARowThatIsCutShortOrOfALaterFormatIsRefused(t *testing.T) {
	row := encodeEntry(written, &Entry{TranscriptEntry: schemas.TranscriptEntry{Role: schemas.RoleUser, Text: "hello"}, Ref: "ref"})
	for size := range len(row) {
		if got, err := parseEntry("key", row[:size]); err == nil || got.Entry != nil {
			t.Errorf("the first %d bytes are read as %+v", size, got.Entry)
		}
	}
	if _, err := parseEntry("key", newRow(written, packedFormat+1, 0)); !errors.Is(err, step.ErrLaterFormat) {
		t.Errorf("a later format: got %v", err)
	}
}
