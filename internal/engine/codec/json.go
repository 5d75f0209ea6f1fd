// Package codec turns values into bytes for the logs, the state and the wire.
package codec

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/goccy/go-json"
)

type encoder struct {
	buffer bytes.Buffer
	json   *json.Encoder
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.json = json.NewEncoder(&e.buffer)
	e.json.SetEscapeHTML(false) // escaping would let a text grow sixfold
	return e
}}

// Append adds the JSON of v to dst. It panics if v has no JSON form, which for
// chatweir's own types is a bug that the runner turns into a failed step.
func Append[T any](dst []byte, v *T) []byte {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.buffer.Reset()
	if err := e.json.Encode(v); err != nil {
		panic(fmt.Errorf("encode %T: %w", v, err))
	}
	return append(dst, e.buffer.Bytes()[:e.buffer.Len()-1]...)
}

// Marshal returns the JSON of v, as [Append] does.
func Marshal[T any](v *T) []byte { return Append(nil, v) }

// Unmarshal reads JSON into v, which keeps no reference to data. Its errors may quote data.
func Unmarshal[T any](data []byte, v *T) error { return json.Unmarshal(data, v) }
