package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/node/wiring"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

// eventsOf returns the events that ingest finds in a message.
func eventsOf(message []byte) (events []string) {
	for _, piece := range wiring.Units(new(roster.Live), nil)[record.Ingest].Split(message) {
		events = append(events, string(bytes.TrimSpace(piece)))
	}
	return events
}

func cut(input io.Reader, limit int) (events []string, _ error) {
	err := Cut(input, limit, func(m Message) error {
		if len(m.Data) > limit {
			return fmt.Errorf("a message has %d bytes", len(m.Data))
		} else if m.Clipped {
			events = append(events, "clipped")
		} else {
			events = append(events, eventsOf(m.Data)...)
		}
		return nil
	})
	return events, err
}

func TestCuttingChangesNoEvent(t *testing.T) {
	const event, pretty = `{"id":1,"text":"a}]\n\"{"}`, "{\n  \"id\": 2,\n  \"media\": [\n    {}\n  ]\n}"
	pieces := []string{
		event, pretty, event + event, event + " junk", "\uFEFF" + event, "", `{"id":3,"text":"cut`, `{"id":4,}`, "plain words", "[INFO] a log line", "[]", "12",
		"[" + event + "," + event + "]", "[\n" + strings.Repeat(pretty+",\n", 9) + `7, "x", [1], null` + "\n]", "{\n  \"id\": 5,,\n  \"media\": [1]\n}",
	}
	property.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, "lines")
		first := rapid.SampledFrom([]string{event, pretty, pieces[13]}).Draw(t, "first")
		// A broken pretty-printed object runs to the next object at the margin, and could outgrow these small messages.
		file := first + "\n" + strings.ReplaceAll(strings.Join(lines, "\n"), pieces[14], pieces[14]+"\n"+event)
		if rapid.Bool().Draw(t, "crlf") {
			file = strings.ReplaceAll(file, "\n", "\r\n")
		}
		got, err := cut(iotest.HalfReader(strings.NewReader(file)), rapid.IntRange(80, 600).Draw(t, "limit"))
		if diff := cmp.Diff(eventsOf([]byte(file)), got); err != nil || diff != "" {
			t.Fatalf("error %v; events (-whole +cut):\n%s", err, diff)
		}
	})
}

func TestWhatNoMessageCanHold(t *testing.T) {
	long := `{"text":"` + strings.Repeat("x", 100) + `"}`
	many := strings.Repeat(`{"id":1},`, 8)
	for _, tc := range []struct{ name, file, want, fault string }{
		{"a long event", "{}\n" + long + "\n{}", "[{} clipped {}]", ""},
		{"a long element", "[{}," + long + ",{}]", "[{} clipped {}]", ""},
		{"a short broken array", "[{},\n{]", "[[{},\n{]]", ""},
		{"a long array that breaks early", "[{},{]," + many + "{}]", "[]", "too large to quarantine"},
		{"a long array that is cut off", "[" + many + `{"id`, fmt.Sprint(strings.Fields(strings.ReplaceAll(many, ",", " "))), "broken in the element at byte 73"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := cut(strings.NewReader(tc.file), 60)
			if fmt.Sprint(got) != tc.want || (err == nil) != (tc.fault == "") || !strings.Contains(fmt.Sprint(err), tc.fault) {
				t.Errorf("got %v, %v; want %s, %q", got, err, tc.want, tc.fault)
			}
		})
	}
}

func TestAReadErrorPassesOnNoHalfEvent(t *testing.T) {
	fault := errors.New("the disk failed")
	got, err := cut(io.MultiReader(strings.NewReader("{}\n{\"id\":"), iotest.ErrReader(fault)), 60)
	if fmt.Sprint(got) != "[{}]" || !errors.Is(err, fault) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAPipeThatStallsIsPassedOn(t *testing.T) {
	reader, writer := io.Pipe()
	go fmt.Fprintln(writer, `{"id":1}`)
	// Only the message ends the input, so this hangs if the message waits for the end.
	if err := Cut(reader, 60, func(Message) error { return writer.Close() }); err != nil {
		t.Fatal(err)
	}
}
