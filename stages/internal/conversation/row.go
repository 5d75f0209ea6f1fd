package conversation

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
)

// A row starts with the time that it was written, and its format.
const (
	// plainFormat is that of a head, and of an entry that is all JSON.
	plainFormat = 1
	// packedFormat is that of an entry whose usual fields are binary, since each run reads dozens. Any others follow as JSON.
	packedFormat = 2
)

var errUnreadableEntry = errors.New("a conversation's entry is unreadable")

func newRow(written time.Time, format byte, size int) []byte {
	return append(binary.AppendUvarint(make([]byte, 0, size), uint64(written.UnixMilli())), format)
}

// openRow returns when a row was written, its format, and a reader of its content.
func openRow(data []byte) (written time.Time, format uint64, in codec.Reader, err error) {
	in = codec.Reader{Rest: data}
	written, format = time.UnixMilli(int64(in.Uint())), in.Uint()
	if format > packedFormat {
		err = fmt.Errorf("a conversation's row has the format %d: %w", format, step.ErrLaterFormat)
	}
	return written, format, in, err
}

const (
	packedTextCount = 13
	// packedFrameBytes is more than the JSON of the packed fields takes beside their texts.
	packedFrameBytes = 352
)

// packedTexts and packedFlags are the fields of [packedFormat], in their stored order.
func (e *Entry) packedTexts() [packedTextCount]*string {
	return [...]*string{
		(*string)(&e.Role), &e.Text, &e.MessageID, (*string)(&e.Author.Kind), &e.Author.ID, &e.Author.Name, &e.DeliveryID, (*string)(&e.Status),
		&e.Channel, &e.Account, &e.ConversationID, &e.Person, &e.Ref,
	}
}

func (e *Entry) packedFlags() [6]*bool {
	return [...]*bool{&e.InGroup, &e.Opens, &e.Notice, &e.Unshown, &e.Edited, &e.Overheard}
}

func encodeEntry(written time.Time, e *Entry) []byte {
	rest := *e
	var flags, millis uint64
	for i, flag := range rest.packedFlags() {
		if *flag {
			flags, *flag = flags|1<<i, false
		}
	}
	if at := e.Time.UnixMilli(); at > 0 && e.Time.Equal(time.UnixMilli(at)) {
		millis, rest.Time = uint64(at), time.Time{}
	}
	rest.Seq, rest.Turn = 0, 0
	textBytes := 0
	for _, text := range rest.packedTexts() {
		textBytes, *text = textBytes+fit.JSONBytes(*text), ""
	}
	var others []byte
	if !reflect.ValueOf(&rest).Elem().IsZero() {
		others = codec.Marshal(&rest)
	}

	row := newRow(written, packedFormat, 48+textBytes+len(others))
	row = codec.AppendUints(row, uint64(packedFrameBytes+textBytes+len(others)), flags, millis, e.Seq, e.Turn)
	for _, text := range e.packedTexts() {
		row = codec.AppendBytes(row, *text)
	}
	return append(row, others...)
}

// stored is an entry with what it takes to write it again.
type stored struct {
	*Entry
	key     string
	written time.Time
	// size is at least that of its JSON, in which it reaches agents and operators.
	size int
}

func parseEntry(key string, data []byte) (stored, error) {
	written, format, in, err := openRow(data)
	if err != nil {
		return stored{}, err
	}
	s := stored{key: key, written: written, size: len(data)}
	if format == packedFormat {
		s.size = int(in.Uint())
		s.Entry, err = unpackEntry(in)
	} else {
		s.Entry, err = step.Parse[Entry](in.Rest)
	}
	return s, err
}

func unpackEntry(in codec.Reader) (*Entry, error) {
	flags, millis, seq, turn := in.Uint(), in.Uint(), in.Uint(), in.Uint()
	e := new(Entry)
	all := string(in.Rest) // the texts share this one copy
	var texts [packedTextCount]string
	for i := range texts {
		size := len(in.Bytes())
		end := len(all) - len(in.Rest)
		texts[i] = all[end-size : end]
	}
	if in.Err != nil || (len(in.Rest) > 0 && codec.Unmarshal(in.Rest, e) != nil) {
		return nil, errUnreadableEntry
	}
	for i, text := range e.packedTexts() {
		*text = texts[i]
	}
	for i, flag := range e.packedFlags() {
		*flag = flags&(1<<i) != 0
	}
	if e.Seq, e.Turn = seq, turn; millis > 0 {
		e.Time = time.UnixMilli(int64(millis)).UTC()
	}
	return e, nil
}

func (s stored) save(tx step.Tx) { tx.Set(s.key, encodeEntry(s.written, s.Entry)) }
