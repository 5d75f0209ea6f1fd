// Package screen is the command line's input and output. Results go to stdout,
// remarks and questions to stderr, and other people's text is made safe first.
package screen

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Screen is the three standard streams. It is for one goroutine at a time.
type Screen struct {
	// JSON is true when stdout is for JSON objects alone, one a line.
	JSON bool
	// Interactive is true when a person can be asked, and Watched when one sees stderr.
	Interactive, Watched bool
	// Width is that of stdout in cells, or 0 if it is no terminal.
	Width int
	// Colour is whether stdout takes colours.
	Colour bool

	In  io.Reader
	Err io.Writer
	out *bufio.Writer
}

// New returns a screen on streams that are no terminals.
func New(in io.Reader, out, err io.Writer) *Screen {
	return &Screen{In: in, Err: err, out: bufio.NewWriterSize(out, 64<<10)}
}

// Standard returns the process's own screen.
func Standard() *Screen {
	s := New(os.Stdin, os.Stdout, os.Stderr)
	s.Watched = term.IsTerminal(int(os.Stderr.Fd()))
	s.Interactive = s.Watched && term.IsTerminal(int(os.Stdin.Fd()))
	s.Width, _, _ = term.GetSize(int(os.Stdout.Fd())) // it is 0 without a terminal
	s.Colour = s.Width > 0 && WantsColour()
	return s
}

// WantsColour reports whether the user allows colours on a terminal.
func WantsColour() bool { return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" }

// Flush writes out what is buffered, and returns the first error that stdout gave.
func (s *Screen) Flush() error {
	if err := s.out.Flush(); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

// Printf writes for people, and nothing when stdout is for JSON. Its arguments must be safe already.
func (s *Screen) Printf(format string, args ...any) {
	if !s.JSON {
		fmt.Fprintf(s.out, format, args...)
	}
}

// Object writes a line of JSON, if stdout is for JSON.
func (s *Screen) Object(value any) error {
	if !s.JSON {
		return nil
	}
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if _, err := s.out.WriteString(safeJSON(strings.TrimSuffix(line.String(), "\n")) + "\n"); err != nil {
		return s.Flush()
	}
	return nil
}

// Notef writes a line to stderr, after what stdout has so far. It makes the line safe.
func (s *Screen) Notef(format string, args ...any) {
	_ = s.Flush() // the error stays, for the last flush to report
	fmt.Fprintln(s.Err, Block(fmt.Sprintf(format, args...), "  "))
}

// Confirm asks a question whose default answer is no.
func (s *Screen) Confirm(ctx context.Context, question string) bool {
	_ = s.Flush() // as in Notef
	fmt.Fprintf(s.Err, "%s [y/N] ", Safe(question))
	answers := make(chan string, 1)
	go func() { // a read of stdin can't be interrupted; it ends with the process
		line, _ := bufio.NewReader(s.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		fmt.Fprintln(s.Err)
		return false
	}
}

// Progress returns a bar on stderr, which shows only if that is watched. total is -1 if unknown.
func (s *Screen) Progress(total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	_ = s.Flush() // as in Notef
	return progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(s.Err), progressbar.OptionSetVisibility(s.Watched), progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100 * time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionUseANSICodes(true),
	}, options...)...)
}

// Style is a terminal's code for a colour or a weight.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Paint gives safe text a style, if stdout takes colours.
func (s *Screen) Paint(style Style, text string) string {
	if !s.Colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// StyleOf returns the colour of a status, an outcome or a level.
func StyleOf(word string) Style {
	switch word {
	case "ok", "done", "sent", "dispatch", "approved", "active":
		return Green
	case "error", "failed", "partial_failed", "unknown", "rejected", "partial", "failing":
		return Red
	case "drop", "warning", "unverified", "held", "retrying", "not_dispatched", "skip", "paused", "pending", "away", "waiting", "needs_human":
		return Yellow
	}
	return Plain
}

// Word returns a status, an outcome or a level, safe and in its colour.
func (s *Screen) Word(word string) string { return s.Paint(StyleOf(word), Safe(word)) }
