package codec

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// ErrShort means that binary data ends before its contents do.
var ErrShort = errors.New("data is cut short")

// AppendBytes adds b to dst behind its length.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendUints adds each number to dst as a varint.
func AppendUints(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// Reader takes varints and length-prefixed bytes off the front of Rest. After
// the first fault it yields zeros, so that callers check Err once.
type Reader struct {
	Rest []byte
	Err  error
}

// Uint reads an unsigned varint.
func (r *Reader) Uint() (v uint64) {
	// With a call of binary.Uvarint it would not be inlined, and a record has some fifty numbers.
	for i, b := range r.Rest {
		v |= uint64(b&0x7f) << (7 * uint(i))
		if b < 0x80 && 7*i+bits.Len8(b) <= 64 {
			r.Rest = r.Rest[i+1:]
			return v
		}
	}
	r.Rest, r.Err = nil, ErrShort
	return 0
}

// Count reads a length, or a number of items that each take at least a byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Rest)) {
		r.Rest, r.Err = nil, ErrShort
		return 0
	}
	return int(n)
}

// Bytes reads what [AppendBytes] wrote, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}
