package record

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/chatweir/chatweir/internal/engine/codec"
)

// ErrLaterFormat means that a record, op or row was written by a later release. Wrap it with what was met.
var ErrLaterFormat = errors.New("a later release of chatweir wrote it: run that release, or a later one")

// A record is stored as: kind, ended-by, the times, then the strings and the
// sections. Each of those two lists starts with its count and grows only at
// its end, so that any release reads what an earlier one wrote.

func (r *Record) strings() [18]*string {
	return [...]*string{
		&r.Ref, &r.Channel, &r.Account, &r.ConversationID, &r.MessageID, &r.SenderID, &r.Agent, &r.SessionKey,
		(*string)(&r.Admission), &r.Reason, &r.Outcome, &r.Error, &r.Hint, &r.Preview, &r.MergedInto, &r.Traceparent, &r.Code,
		&r.SenderName,
	}
}

// Append adds the record's stored form to dst.
func (r *Record) Append(dst []byte) []byte {
	dst = append(dst, byte(r.Kind), byte(r.EndedBy))
	dst = binary.AppendUvarint(dst, uint64(r.Accepted))
	for _, at := range r.Passed {
		dst = binary.AppendUvarint(dst, packTime(at, r.Accepted))
	}

	// The lengths come first, so that reading takes one allocation for all the strings.
	fields, total := r.strings(), 0
	dst = append(dst, byte(len(fields)))
	for _, field := range fields {
		dst = binary.AppendUvarint(dst, uint64(len(*field)))
		total += len(*field)
	}
	dst = binary.AppendUvarint(dst, uint64(total))
	for _, field := range fields {
		dst = append(dst, *field...)
	}

	dst = binary.AppendUvarint(dst, uint64(len(r.Deliveries)))
	for _, id := range r.Deliveries {
		dst = codec.AppendBytes(dst, id)
	}
	sections := [...][]byte{r.Body, r.Meta.bytes(), r.Event.bytes(), r.Facts.bytes(), r.Context.bytes(), r.Replies.bytes(), r.Update.bytes(), r.Run.bytes()}
	dst = append(dst, byte(len(sections)))
	for _, section := range sections {
		dst = codec.AppendBytes(dst, section)
	}
	return dst
}

// Decode reads a stored record. Its sections keep pointing into data.
func Decode(data []byte) (*Record, error) {
	r := new(Record)
	if err := r.Load(data); err != nil {
		return nil, err
	}
	return r, nil
}

// Load is [Decode] into a record that is used again and again, which spares a hot loop its largest allocation.
func (r *Record) Load(data []byte) error {
	in := codec.Reader{Rest: data}
	*r = Record{}
	kind, endedBy := in.Uint(), in.Uint()
	if kind >= uint64(kinds) || endedBy >= uint64(Stages) {
		return fmt.Errorf("a record of kind %d, ended by stage %d: %w", kind, endedBy, ErrLaterFormat)
	}
	r.Kind, r.EndedBy, r.Accepted = Kind(kind), Stage(endedBy), int64(in.Uint())
	for i := range r.Passed {
		r.Passed[i] = unpackTime(in.Uint(), r.Accepted)
	}

	fields := r.strings()
	var lengths [len(fields)]uint64
	for i := range in.Count() {
		if n := in.Uint(); i < len(lengths) {
			lengths[i] = n
		} else if n > 0 {
			return fmt.Errorf("a record with an unknown field: %w", ErrLaterFormat)
		}
	}
	text := string(in.Bytes())
	for i, n := range lengths {
		if n > uint64(len(text)) {
			return fmt.Errorf("decode record: %w", codec.ErrShort)
		}
		*fields[i], text = text[:n], text[n:]
	}

	for range in.Count() {
		r.Deliveries = append(r.Deliveries, string(in.Bytes()))
	}
	sections := [...]*[]byte{&r.Body, &r.Meta.data, &r.Event.data, &r.Facts.data, &r.Context.data, &r.Replies.data, &r.Update.data, &r.Run.data}
	for i := range in.Count() {
		switch section := in.Bytes(); {
		case len(section) == 0:
		case i >= len(sections):
			return fmt.Errorf("a record with an unknown section: %w", ErrLaterFormat)
		default:
			*sections[i] = section
		}
	}
	if in.Err != nil {
		return fmt.Errorf("decode record: %w", in.Err)
	}
	return nil
}

// packTime stores a time as its zigzag distance from base, plus one: 0 means unset.
func packTime(at, base int64) uint64 {
	if at == 0 {
		return 0
	}
	delta := at - base
	return uint64(delta<<1^delta>>63) + 1
}

func unpackTime(packed uint64, base int64) int64 {
	if packed == 0 {
		return 0
	}
	packed--
	return base + (int64(packed>>1) ^ -int64(packed&1))
}
