// Package batch cuts a file of events, of any size, into raw messages. It cuts
// only between events, so the service makes of them what it would make of the
// file as one message: what is broken is passed on too, to be quarantined.
package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Message is one message for the raw stream.
type Message struct {
	Data []byte
	// Clipped means that Data is the start of one event that no message can hold. It must not be split further.
	Clipped bool
}

// maxValue bounds the memory for one value or line, which is far past the limit of an event.
const maxValue = 64 << 20

// Cut passes the input to emit in messages of at most limit bytes. Data is valid only during the call.
func Cut(input io.Reader, limit int, emit func(Message) error) error {
	c := &cutter{limit: limit, emit: emit}
	c.source = &source{reader: input, stalled: c.flush}
	for first := true; ; first = false {
		c.skipBlank()
		if !c.has(0) {
			break
		}
		start := c.offset
		if err := c.next(first); errors.Is(err, errTooLong) {
			c.err = fmt.Errorf("what starts at byte %d is over 64 MiB, and an event may be 256 KiB", start)
			break
		} else if err != nil {
			c.err = err
			break
		}
	}
	if err := c.flush(); errors.Is(c.err, io.EOF) {
		return err
	}
	return c.err
}

type cutter struct {
	*source
	limit int
	emit  func(Message) error
	// pending is the message so far: values a line, or with inArray an array that lacks its end.
	pending []byte
	inArray bool
}

func (c *cutter) flush() error {
	data := c.pending
	c.pending = c.pending[:0]
	if len(data) == 0 {
		return nil
	} else if c.inArray {
		data = append(data, ']')
	}
	return c.emit(Message{Data: data})
}

// add appends a value, a broken line or an array's element to the message.
func (c *cutter) add(value []byte) error {
	if c.err != nil && !errors.Is(c.err, io.EOF) { // the value may be cut short
		return c.err
	}
	const framing = 2
	if len(c.pending)+len(value)+framing > c.limit {
		if err := c.flush(); err != nil {
			return err
		}
	}
	switch {
	case len(value)+framing > c.limit:
		return c.emit(Message{Data: value[:min(len(value), c.limit)], Clipped: true})
	case c.inArray && len(c.pending) == 0:
		c.pending = append(c.pending, '[')
	case c.inArray:
		c.pending = append(c.pending, ',')
	case len(c.pending) > 0:
		c.pending = append(c.pending, '\n')
	}
	c.pending = append(c.pending, value...)
	return nil
}

// alone makes a message of one value, which would take its neighbours into quarantine with it.
func (c *cutter) alone(value []byte) error {
	if err := c.flush(); err != nil {
		return err
	}
	if err := c.add(value); err != nil {
		return err
	}
	return c.flush()
}

// valueEnd returns the end of the JSON value at the head of the input.
func (c *cutter) valueEnd(limit int) (int, error) {
	decoder := json.NewDecoder(&peek{source: c.source, limit: limit})
	err := decoder.Decode(new(json.RawMessage))
	return int(decoder.InputOffset()), err
}

// next passes on the value, or the broken line, at the head of the input.
func (c *cutter) next(first bool) error {
	opener := c.ahead[0]
	if opener != '{' && opener != '[' {
		return c.broken()
	}
	limit := maxValue
	if opener == '[' {
		limit = c.limit - 2
	}
	end, err := c.valueEnd(limit)
	switch tooLong := errors.Is(err, errTooLong); {
	case tooLong && opener == '[':
		return c.longArray()
	case tooLong:
		return err
	case err != nil && opener == '[' && first: // the service quarantines such a file whole
		if c.has(limit) {
			return fmt.Errorf("it starts an array that is broken (%w), and too large to quarantine", err)
		}
		return c.alone(c.take(len(c.ahead)))
	case err != nil:
		return c.broken()
	}
	for c.has(end) && bytes.IndexByte([]byte(" \t\r"), c.ahead[end]) >= 0 {
		end++
	}
	if c.has(end) && bytes.IndexByte([]byte("\n{["), c.ahead[end]) < 0 {
		return c.broken()
	}
	return c.add(c.take(end))
}

// broken passes on a line or, if that opens a pretty-printed object, all up to the next object at the margin.
func (c *cutter) broken() error {
	end, err := c.find(0, "\n")
	if err == nil && string(bytes.TrimSpace(c.ahead[:end])) == "{" {
		end, err = c.find(end, "\n{")
	}
	if err != nil {
		return err
	}
	piece := c.take(end)
	if piece[0] == '[' || piece[0] == '{' { // unclosed, it could take in what follows it in a message
		return c.alone(piece)
	}
	return c.add(piece)
}

// longArray passes on an array that no message can hold, as several shorter ones.
func (c *cutter) longArray() error {
	if err := c.flush(); err != nil {
		return err
	}
	c.inArray = true
	for c.take(1); ; {
		c.skipBlank()
		end, err := c.valueEnd(maxValue)
		if errors.Is(err, errTooLong) {
			return err
		} else if err != nil {
			return fmt.Errorf("the array is broken in the element at byte %d: %w", c.offset, err)
		}
		if err := c.add(c.take(end)); err != nil {
			return err
		}
		c.skipBlank()
		if !c.has(0) || (c.ahead[0] != ',' && c.ahead[0] != ']') {
			return fmt.Errorf("the array is broken at byte %d: want a comma or its end", c.offset)
		}
		if c.take(1)[0] == ']' {
			err := c.flush()
			c.inArray = false
			return err
		}
	}
}
