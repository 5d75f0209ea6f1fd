package schemas

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// ID is an id as other programs write it: a JSON string, or a number, whose
// digits are kept exactly. Use it for the fields of a struct that reads their JSON.
type ID string

// ErrNotAnID is the error of a JSON value that is neither a string nor a number.
var ErrNotAnID = errors.New("an id must be a string or a number")

// UnmarshalJSON takes a string or a number. Null leaves the id as it is.
func (id *ID) UnmarshalJSON(data []byte) error {
	switch {
	case len(data) == 0:
		return ErrNotAnID
	case len(data) > 1 && data[0] == '"' && bytes.IndexByte(data, '\\') < 0 && utf8.Valid(data):
		*id = ID(data[1 : len(data)-1])
	case data[0] == '"':
		return json.Unmarshal(data, (*string)(id))
	case data[0] == '-' || ('0' <= data[0] && data[0] <= '9'):
		*id = ID(data)
	case string(data) != "null":
		return ErrNotAnID
	}
	return nil
}
