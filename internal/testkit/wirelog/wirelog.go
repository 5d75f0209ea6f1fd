// Package wirelog records what the fake platforms send and take, so that
// .ci/real can check it against each platform's published types.
package wirelog

import (
	"bytes"
	"encoding/json"
	"net/url"
	"os"
	"sync"

	"github.com/chatweir/chatweir/channel/web"
)

// path is the file that gets a line of JSON for each value. Nothing is recorded without it.
var path = os.Getenv("CHATWEIR_WIRE_LOG")

var writing sync.Mutex

type entry struct {
	// Type is a TypeScript type, in the terms of .ci/real.d/wire-types.mjs.
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
	// Form says that each of the value's fields is a string, which may hold JSON.
	Form bool `json:"form,omitzero"`
	// Every says that the value is a list which should hold each member of the type.
	Every bool `json:"every,omitzero"`
}

// JSON records that data should be a value of the type.
func JSON(typeName string, data []byte) {
	write(entry{Type: typeName, Value: bytes.TrimPrefix(data, []byte("\uFEFF"))})
}

// Value is [JSON] for a Go value.
func Value(typeName string, v any) {
	if path != "" {
		write(entry{Type: typeName, Value: mustMarshal(v)})
	}
}

// Form records that the fields should be those of the type.
func Form(typeName string, fields url.Values) {
	if path == "" {
		return
	}
	flat := map[string]string{}
	for name := range fields {
		flat[name] = fields.Get(name)
	}
	write(entry{Type: typeName, Value: mustMarshal(flat), Form: true})
}

// Every records that a test has a row for each member of the type, which is a union or an enum.
func Every[T string | int](typeName string, members []T) {
	write(entry{Type: typeName, Value: mustMarshal(members), Every: true})
}

func write(e entry) {
	if path == "" {
		return
	}
	writing.Lock()
	defer writing.Unlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	if _, err := file.Write(append(mustMarshal(e), '\n')); err != nil {
		panic(err)
	}
}

func mustMarshal(v any) []byte {
	data, err := web.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
