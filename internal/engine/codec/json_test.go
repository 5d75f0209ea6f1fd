package codec_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

var awkward = []string{"", "a", "<b>&", "\"\\\n\t\x00\x1f\x7f", "é😀\u2028", "caf\xe9", "plain text that is longer than any word of a processor"}

// fill gives v a random value, in which about half of the fields are left out.
func fill(random *rand.Rand, v reflect.Value) {
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		*target = time.UnixMicro(random.Int64N(1 << 52)).UTC()
		return
	case *json.RawMessage:
		*target = json.RawMessage(`{"n":[1,null,"<"]}`)
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(awkward[random.IntN(len(awkward))])
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Int, reflect.Int64:
		v.SetInt(random.Int64() >> random.IntN(64))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1+random.IntN(3), 3))
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() && random.IntN(2) == 0 {
				fill(random, v.Field(i))
			}
		}
	}
}

// agrees holds the quick library to what encoding/json does, since stored rows must outlive either.
func agrees[T any](t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var value, got, want T
		fill(random, reflect.ValueOf(&value).Elem())
		var standard bytes.Buffer
		encoder := json.NewEncoder(&standard)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(&value); err != nil {
			t.Fatal(err)
		}
		data := codec.Marshal(&value)
		if string(data)+"\n" != standard.String() {
			t.Fatalf("a %T is written as\n%s, want\n%s", value, data, &standard)
		}
		err := codec.Unmarshal(data, &got)
		clear(data) // the value must not point into it
		if err != nil || json.Unmarshal(standard.Bytes(), &want) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s is read as %+v, %v", &standard, got, err)
		}
	}
}

func TestJSONIsThatOfTheStandardLibrary(t *testing.T) {
	agrees[schemas.Event](t)
	agrees[schemas.Context](t)
	agrees[schemas.Part](t)
	agrees[schemas.Delivery](t)
	agrees[schemas.MessageSent](t)
	agrees[record.Facts](t)
	agrees[[]record.Reply](t)
}

// Peers' answers and operators' requests are read with it, so it must refuse what is not JSON, and never panic.
func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{`{"id":"m1","media":[{"url":"\ud83d\ude00"}],"channel_context":{"a":[1e9]}}`, `{"id":"\`, `{"x":[}`, `{"id":"a"} x`, "{\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var event schemas.Event
		if err := codec.Unmarshal(data, &event); err == nil && !json.Valid(data) {
			t.Fatalf("%q is taken for JSON", data)
		} else if err == nil && !json.Valid(codec.Marshal(&event)) {
			t.Fatalf("%q is written back as %q", data, codec.Marshal(&event))
		}
	})
}
