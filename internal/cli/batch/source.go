package batch

import (
	"bytes"
	"errors"
	"io"
	"time"
)

// quiet is how long the input may stall before what has been read is passed on.
const quiet = 50 * time.Millisecond

// source is the input, with as much look-ahead as the value at its head needs.
type source struct {
	reader io.Reader
	// stalled is called when a read takes long, as in a pipe that someone types into.
	stalled func() error
	ahead   []byte
	offset  int64 // of ahead, in the input
	err     error
}

// more reads on, and reports whether it got anything.
func (s *source) more() bool {
	for s.err == nil {
		var (
			chunk [4096]byte
			n     int
			err   error
		)
		done := make(chan struct{})
		go func() { n, err = s.reader.Read(chunk[:]); close(done) }()
		select {
		case <-done:
		case <-time.After(quiet):
			s.err = s.stalled()
			if s.err != nil {
				return false // the read ends when the caller closes the input
			}
			<-done
		}
		s.ahead, s.err = append(s.ahead, chunk[:n]...), err
		if n > 0 {
			return true
		}
	}
	return false
}

// has reports whether the input reaches to index i of ahead.
func (s *source) has(i int) bool {
	for i >= len(s.ahead) && s.more() {
	}
	return i < len(s.ahead)
}

func (s *source) take(n int) []byte {
	taken := s.ahead[:n:n]
	s.ahead, s.offset = s.ahead[n:], s.offset+int64(n)
	return taken
}

// skipBlank passes white space, and the byte order marks of files that were joined.
func (s *source) skipBlank() {
	const bom = "\uFEFF"
	for s.has(0) {
		switch first := s.ahead[0]; {
		case first == ' ' || first == '\t' || first == '\r' || first == '\n':
			s.take(1)
		case first == bom[0] && s.has(len(bom)-1) && string(s.ahead[:len(bom)]) == bom:
			s.take(len(bom))
		default:
			return
		}
	}
}

var errTooLong = errors.New("too long")

// find returns the index of the next separator from index i on, or else of the input's end.
func (s *source) find(i int, separator string) (int, error) {
	for {
		if at := bytes.Index(s.ahead[i:], []byte(separator)); at >= 0 {
			return i + at, nil
		}
		i = max(i, len(s.ahead)-len(separator))
		if i > maxValue {
			return 0, errTooLong
		}
		if !s.more() {
			return len(s.ahead), nil
		}
	}
}

// peek reads the input without taking it, up to a limit.
type peek struct {
	*source
	at, limit int
}

func (p *peek) Read(buffer []byte) (int, error) {
	if p.at >= p.limit {
		return 0, errTooLong
	} else if !p.has(p.at) {
		return 0, p.err
	}
	n := copy(buffer, p.ahead[p.at:min(len(p.ahead), p.limit)])
	p.at += n
	return n, nil
}
