package record

import (
	"fmt"

	"github.com/chatweir/chatweir/internal/engine/codec"
)

// Section is a part of a record that is decoded only where it is read, and
// encoded again only where it is changed.
type Section[T any] struct {
	data  []byte // nil when value is newer
	value *T
}

// IsZero reports whether the section is absent.
func (s Section[T]) IsZero() bool { return len(s.data) == 0 && s.value == nil }

// Get returns the value, zero if the section is absent. Changes to it count only after Set.
func (s *Section[T]) Get() (*T, error) {
	if s.value != nil {
		return s.value, nil
	}
	value := new(T)
	if len(s.data) > 0 {
		if codec.Unmarshal(s.data, value) != nil { // the cause would quote message text
			return nil, fmt.Errorf("a record's %T is unreadable", value)
		}
		s.value = value
	}
	return value, nil
}

// Set replaces the value. It is encoded when the record is.
func (s *Section[T]) Set(value *T) { s.data, s.value = nil, value }

// Seal encodes the value now, for a record that is stored more than once and not changed in between.
func (s *Section[T]) Seal() { s.data = s.bytes() }

// Clear makes the section absent.
func (s *Section[T]) Clear() { s.Set(nil) }

// MarshalJSON returns the section's stored form.
func (s Section[T]) MarshalJSON() ([]byte, error) { return s.bytes(), nil }

func (s *Section[T]) bytes() []byte {
	if s.data == nil && s.value != nil {
		return codec.Marshal(s.value)
	}
	return s.data
}
