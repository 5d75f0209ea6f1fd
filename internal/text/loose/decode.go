// Package loose reads JSON as other programs really write it: ids that are numbers, times in
// several forms, repeated keys and bad UTF-8. Its errors name the field and never quote a value.
package loose

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/chatweir/chatweir/schemas"
)

const (
	// MaxID bounds an id, in bytes: ids become keys in the state and fields of stage events.
	MaxID = 1024
	// MaxItems bounds a list or a map.
	MaxItems = 1000
)

// Fault is what is wrong with a field. Its path grows as it is handed up.
type Fault struct{ Path, Problem string }

func (f *Fault) Error() string { return strings.TrimPrefix(f.Path, ".") + ": " + f.Problem }

func (f *Fault) under(step string) *Fault {
	f.Path = step + f.Path
	return f
}

// Decoder returns a function that reads one JSON value into a T. Of two equal keys the last counts.
// Its error is a [*Fault] for the first field that was refused, in which case the others
// are still read, or a [*json.SyntaxError], whose own message may quote a character of data.
func Decoder[T any]() func(data []byte, v *T) error {
	read := readerFor(reflect.TypeFor[T](), false)
	return func(data []byte, v *T) error {
		if !json.Valid(data) {
			return json.Unmarshal(data, new(json.RawMessage))
		}
		if bad := read(&input{data}, reflect.ValueOf(v).Elem()); bad != nil {
			return bad
		}
		return nil
	}
}

// reader reads the next value, which is not null, into v.
type reader func(in *input, v reflect.Value) *Fault

// readerFor derives a reader from a wire type, so that a new field needs no
// code here. id is true for a field whose schema allows a number.
func readerFor(typ reflect.Type, id bool) reader {
	switch kind := typ.Kind(); {
	case typ == reflect.TypeFor[time.Time]():
		return readTime
	case typ == reflect.TypeFor[json.RawMessage]():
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
		for !in.accept('}') {
			f, known := fields[string(Unquote(in.value()))]
			if !known || in.peek() == 'n' {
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
		for !in.accept('}') {
			key, item := reflect.New(typ.Key()).Elem(), reflect.New(typ.Elem()).Elem()
			_ = readString(in, key) // the text is valid JSON, so a key is a string
			if v.Len() >= MaxItems {
				first = in.refuse(tooManyItems)
			} else if !in.skipNull() {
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
		for i := 0; !in.accept(']'); i++ {
			if i >= MaxItems {
				first = in.refuse(tooManyItems)
				continue
			}
			v.Grow(1)
			v.SetLen(i + 1)
			if in.skipNull() {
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
	if value[0] != '"' {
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
	kind := in.value()[0]
	if kind != 't' && kind != 'f' {
		return &Fault{Problem: "want true or false"}
	}
	v.SetBool(kind == 't')
	return nil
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
	if value[0] != '{' {
		return &Fault{Problem: "want an object"}
	}
	v.SetBytes(bytes.ToValidUTF8(value, []byte("\uFFFD")))
	return nil
}

func readAnything(in *input, v reflect.Value) *Fault {
	if json.Unmarshal(in.value(), v.Addr().Interface()) != nil {
		return &Fault{Problem: "has the wrong type"}
	}
	return nil
}
