package parse

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"
)

const (
	// maxID bounds an id, in bytes: ids become keys in the state and fields of stage events.
	maxID    = 1024
	maxItems = 1000
)

// fault is what is wrong with a field. Its path grows as it is handed up.
type fault struct{ path, problem string }

func (f *fault) Error() string { return strings.TrimPrefix(f.path, ".") + ": " + f.problem }

func (f *fault) under(step string) *fault {
	f.path = step + f.path
	return f
}

// tokens walks JSON that is known to be valid.
type tokens struct {
	json.Tokenizer
	data []byte
}

// next moves to the next key, value or bracket.
func (t *tokens) next() bool {
	for t.Next() {
		if t.Delim != ':' && t.Delim != ',' {
			return true
		}
	}
	return false
}

// skip moves to the last token of the present value.
func (t *tokens) skip() {
	for depth := 0; ; {
		switch t.Delim {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth <= 0 || !t.next() {
			return
		}
	}
}

// refuse skips the present value, so that the fields after it are still read.
func (t *tokens) refuse(problem string) *fault {
	t.skip()
	return &fault{problem: problem}
}

// reader reads the value at the present token, which is not null, into v.
type reader func(t *tokens, v reflect.Value) *fault

// readerFor derives a reader from a wire type, so that a new field needs no
// code here. id is true for a field whose schema allows a number.
func readerFor(typ reflect.Type, id bool) reader {
	switch {
	case typ == reflect.TypeFor[time.Time]():
		return readTime
	case typ == reflect.TypeFor[json.RawMessage]():
		return readRawObject
	case typ.Kind() == reflect.String && id:
		return readID
	case typ.Kind() == reflect.String:
		return readString
	case typ.Kind() == reflect.Bool:
		return readBool
	case typ.Kind() == reflect.Int:
		return func(t *tokens, v reflect.Value) *fault {
			n, err := strconv.ParseInt(string(t.Value), 10, 64)
			if err != nil {
				return t.refuse("want a whole number")
			}
			v.SetInt(n)
			return nil
		}
	case typ.Kind() == reflect.Slice:
		return listReader(readerFor(typ.Elem(), true)) // the only strings in lists are ids
	case typ.Kind() == reflect.Pointer:
		read := readerFor(typ.Elem(), id)
		return func(t *tokens, v reflect.Value) *fault {
			v.Set(reflect.New(typ.Elem()))
			return read(t, v.Elem())
		}
	}
	return objectReader(typ)
}

func objectReader(typ reflect.Type) reader {
	type field struct {
		name  string
		index int
		read  reader
	}
	fields := map[string]field{}
	for f := range typ.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		fields[name] = field{name, f.Index[0], readerFor(f.Type, strings.Contains(f.Tag.Get("jsonschema"), "number"))}
	}
	return func(t *tokens, v reflect.Value) (first *fault) {
		if t.Delim != '{' {
			return t.refuse("want an object")
		}
		for t.next() && t.Delim != '}' {
			f, known := fields[string(t.String())]
			if t.next(); !known || t.Value.Null() {
				t.skip()
			} else if bad := f.read(t, v.Field(f.index)); bad != nil && first == nil {
				first = bad.under("." + f.name)
			}
		}
		return first
	}
}

func listReader(read reader) reader {
	return func(t *tokens, v reflect.Value) (first *fault) {
		if t.Delim != '[' {
			return t.refuse("want an array")
		}
		v.SetZero()
		for i := 0; t.next() && t.Delim != ']'; i++ {
			if i >= maxItems {
				first = t.refuse("want at most " + strconv.Itoa(maxItems) + " items")
				continue
			}
			v.Grow(1)
			if v.SetLen(i + 1); t.Value.Null() {
				continue
			}
			if bad := read(t, v.Index(i)); bad != nil && first == nil {
				first = bad.under("[" + strconv.Itoa(i) + "]")
			}
		}
		return first
	}
}

func readString(t *tokens, v reflect.Value) *fault {
	if !t.Value.String() {
		return t.refuse("want a string")
	}
	v.SetString(strings.ToValidUTF8(string(t.String()), "\uFFFD"))
	return nil
}

func readID(t *tokens, v reflect.Value) *fault {
	id := []byte(t.Value)
	switch {
	case t.Value.Number():
	case !t.Value.String():
		return t.refuse("want a string or a number")
	case !utf8.Valid(id): // mending it could make two ids one
		return t.refuse("want valid UTF-8")
	default:
		id = t.String()
	}
	if len(id) > maxID {
		return t.refuse("want at most " + strconv.Itoa(maxID) + " bytes")
	}
	v.SetString(string(id))
	return nil
}

func readBool(t *tokens, v reflect.Value) *fault {
	if !t.Value.True() && !t.Value.False() {
		return t.refuse("want true or false")
	}
	v.SetBool(t.Value.True())
	return nil
}

func readRawObject(t *tokens, v reflect.Value) *fault {
	if t.Delim != '{' {
		return t.refuse("want an object")
	}
	start := len(t.data) - t.Remaining() - 1
	t.skip()
	v.SetBytes(bytes.ToValidUTF8(t.data[start:len(t.data)-t.Remaining()], []byte("\uFFFD")))
	return nil
}

func readTime(t *tokens, v reflect.Value) *fault {
	text := string(t.Value)
	if t.Value.String() {
		text = strings.TrimSpace(string(t.String()))
	}
	at, err := parseTime(text)
	if err != nil {
		return t.refuse("want epoch milliseconds, epoch seconds or an RFC 3339 time")
	}
	*v.Addr().Interface().(*time.Time) = at
	return nil
}

var errTimeRange = errors.New("out of range")

// parseTime reads "" and 0 as no time: they are what a program writes when it has none.
func parseTime(text string) (at time.Time, err error) {
	const lastMilli = 253402300799999 // of the year 9999, the last that RFC 3339 can write
	if strings.Contains(text, ":") {
		at, err = time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
		if at = at.UTC(); err == nil && (at.Year() < 0 || at.Year() > 9999) {
			err = errTimeRange
		}
		return at, err
	}
	if text == "" {
		return at, nil
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n == 0 {
		return at, err
	}
	if n < 1e11 {
		n *= 1000
	}
	if math.IsNaN(n) || n < 0 || n > lastMilli {
		return at, errTimeRange
	}
	return time.UnixMilli(int64(math.Round(n))).UTC(), nil
}
