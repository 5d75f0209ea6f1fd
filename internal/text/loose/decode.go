// Package loose reads JSON as other programs really write it: ids that are numbers, times in
// several forms, repeated keys and bad UTF-8. Its errors name the field and never quote a value.
package loose

import (
	"bytes"
	stdjson "encoding/json"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/chatweir/chatweir/schemas"
)

const (
	// MaxID bounds an id, in bytes: ids become keys in the state and fields of stage events.
	MaxID = 1024
	// MaxItems bounds a list or a map.
	MaxItems = 1000
)

// Options take what other programs write: of two equal keys the last counts, and bad UTF-8 is replaced.
var Options = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Fault is what is wrong with a field. Its path grows as it is handed up.
type Fault struct{ Path, Problem string }

func (f *Fault) Error() string { return strings.TrimPrefix(f.Path, ".") + ": " + f.Problem }

func (f *Fault) under(step string) *Fault {
	f.Path = step + f.Path
	return f
}

// input is JSON that is being read. After the first error of syntax it yields nothing more.
type input struct {
	decoder jsontext.Decoder
	buffer  bytes.Buffer
	broken  error
}

var inputs = sync.Pool{New: func() any { return new(input) }}

// Decoder returns a function that reads one JSON value, with no white space after it, into a T.
// Its error is a [*Fault] for the first field that was refused, in which case the others
// are still read. Any other error means that data is not JSON.
func Decoder[T any]() func(data []byte, v *T) error {
	read := readerFor(reflect.TypeFor[T](), false)
	return func(data []byte, v *T) error {
		in := inputs.Get().(*input)
		defer inputs.Put(in)
		in.buffer, in.broken = *bytes.NewBuffer(data), nil
		in.decoder.Reset(&in.buffer, Options)
		bad := read(in, reflect.ValueOf(v).Elem())
		switch end := in.decoder.InputOffset(); {
		case in.broken != nil:
			return in.broken
		case end < int64(len(data)):
			return &jsontext.SyntacticError{ByteOffset: end}
		case bad != nil:
			return bad
		}
		return nil
	}
}

// value takes the next value whole. It is valid until the next call.
func (in *input) value() jsontext.Value {
	if in.broken != nil {
		return nil
	}
	var value jsontext.Value
	value, in.broken = in.decoder.ReadValue()
	return value
}

// accept takes the next token if it is of the kind, and reports whether it was.
func (in *input) accept(kind jsontext.Kind) bool {
	if in.broken != nil || in.decoder.PeekKind() != kind {
		return false
	}
	_, in.broken = in.decoder.ReadToken()
	return in.broken == nil
}

// more reports whether an object or array goes on. If not, it takes its closing bracket.
func (in *input) more(closing jsontext.Kind) bool { return !in.accept(closing) && in.broken == nil }

// refuse skips the next value, so that the fields after it are still read.
func (in *input) refuse(problem string) *Fault {
	in.value()
	return &Fault{Problem: problem}
}

// Unquote returns the text of a JSON string, with any bad UTF-8 replaced.
func Unquote(quoted []byte) []byte {
	if text := quoted[1 : len(quoted)-1]; bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // its one complaint is of what it has replaced
	return text
}

// reader reads the next value, which is not null, into v.
type reader func(in *input, v reflect.Value) *Fault

// readerFor derives a reader from a wire type, so that a new field needs no
// code here. id is true for a field whose schema allows a number.
func readerFor(typ reflect.Type, id bool) reader {
	switch kind := typ.Kind(); {
	case typ == reflect.TypeFor[time.Time]():
		return readTime
	case typ == reflect.TypeFor[stdjson.RawMessage]():
		return readRawObject
	case kind == reflect.String && id:
		return readID
	case kind == reflect.String:
		return readString
	case kind == reflect.Bool:
		return readBool
	case reflect.Int <= kind && kind <= reflect.Float64:
		return readNumber
	case kind == reflect.Slice:
		return listReader(readerFor(typ.Elem(), true)) // the only strings in lists are ids
	case kind == reflect.Map && typ.Key().Kind() == reflect.String:
		return mapReader(typ)
	case kind == reflect.Struct:
		return objectReader(typ)
	case kind == reflect.Pointer:
		read := readerFor(typ.Elem(), id)
		return func(in *input, v reflect.Value) *Fault {
			v.Set(reflect.New(typ.Elem()))
			return read(in, v.Elem())
		}
	}
	return readAnything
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
	return func(in *input, v reflect.Value) (first *Fault) {
		if !in.accept('{') {
			return in.refuse("want an object")
		}
		for in.more('}') {
			name := in.value()
			if in.broken != nil {
				break
			}
			f, known := fields[string(Unquote(name))]
			if !known || in.decoder.PeekKind() == 'n' {
				in.value()
			} else if bad := f.read(in, v.Field(f.index)); bad != nil && first == nil {
				first = bad.under("." + f.name)
			}
		}
		return first
	}
}

var tooManyItems = "want at most " + strconv.Itoa(MaxItems) + " items"

// mapReader names no key in a fault, since a key may be a person's text.
func mapReader(typ reflect.Type) reader {
	read := readerFor(typ.Elem(), false)
	return func(in *input, v reflect.Value) (first *Fault) {
		if !in.accept('{') {
			return in.refuse("want an object")
		}
		v.Set(reflect.MakeMap(typ))
		for in.more('}') {
			key, item := reflect.New(typ.Key()).Elem(), reflect.New(typ.Elem()).Elem()
			readString(in, key)
			if v.Len() >= MaxItems {
				first = in.refuse(tooManyItems)
			} else if !in.accept('n') {
				if bad := read(in, item); first == nil {
					first = bad
				}
				v.SetMapIndex(key, item)
			}
		}
		return first
	}
}

func listReader(read reader) reader {
	return func(in *input, v reflect.Value) (first *Fault) {
		if !in.accept('[') {
			return in.refuse("want an array")
		}
		v.SetZero()
		for i := 0; in.more(']'); i++ {
			if i >= MaxItems {
				first = in.refuse(tooManyItems)
				continue
			}
			v.Grow(1)
			v.SetLen(i + 1)
			if in.accept('n') {
				continue
			}
			if bad := read(in, v.Index(i)); bad != nil && first == nil {
				first = bad.under("[" + strconv.Itoa(i) + "]")
			}
		}
		return first
	}
}

func readString(in *input, v reflect.Value) *Fault {
	value := in.value()
	if value.Kind() != '"' {
		return &Fault{Problem: "want a string"}
	}
	v.SetString(string(Unquote(value)))
	return nil
}

func readID(in *input, v reflect.Value) *Fault {
	value := in.value()
	var id schemas.ID
	switch {
	case !utf8.Valid(value): // replacing the bad bytes could make two ids one
		return &Fault{Problem: "want valid UTF-8"}
	case id.UnmarshalJSON(value) != nil:
		return &Fault{Problem: "want a string or a number"}
	case len(id) > MaxID:
		return &Fault{Problem: "want at most " + strconv.Itoa(MaxID) + " bytes"}
	}
	v.SetString(string(id))
	return nil
}

func readBool(in *input, v reflect.Value) *Fault {
	kind := in.value().Kind()
	if kind != 't' && kind != 'f' {
		return &Fault{Problem: "want true or false"}
	}
	v.SetBool(kind == 't')
	return nil
}

// scalar takes the next value as a person would read it: a string without its quotes and outer space.
func (in *input) scalar() string {
	value := in.value()
	if value.Kind() == '"' {
		value = bytes.TrimSpace(Unquote(value))
	}
	return string(value)
}

// readNumber also takes a number in quotes, and a whole number that is written as 2.0 or 1e3.
func readNumber(in *input, v reflect.Value) *Fault {
	text := in.scalar()
	if text != "null" && json.Unmarshal([]byte(text), v.Addr().Interface()) == nil {
		return nil
	}
	if v.CanFloat() {
		return &Fault{Problem: "want a number"}
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || json.Unmarshal(strconv.AppendFloat(nil, n, 'f', -1, 64), v.Addr().Interface()) != nil {
		return &Fault{Problem: "want a whole number"}
	}
	return nil
}

func readRawObject(in *input, v reflect.Value) *Fault {
	value := in.value()
	if value.Kind() != '{' {
		return &Fault{Problem: "want an object"}
	}
	v.SetBytes(bytes.ToValidUTF8(value, []byte("\uFFFD")))
	return nil
}

func readAnything(in *input, v reflect.Value) *Fault {
	if json.Unmarshal(in.value(), v.Addr().Interface(), Options) != nil {
		return &Fault{Problem: "has the wrong type"}
	}
	return nil
}
