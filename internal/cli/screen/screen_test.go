package screen

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for _, tc := range [][2]string{
		{Safe("a\x1b[2Jb\a\u009b\u202e\r\n\tc\rd\xff"), `a\x1b[2Jb\x07\u009b\u202e  c\x0dd` + "\uFFFD"},
		{Block("a\r\nb\x1b\n", "> "), "a\n> b\\x1b"},
		{Fit("exactly", 7), "exactly"},
		{Fit("one more", 7), "one mo…"},
		{Fit("日本語の文", 6), "日本…"},
		{Fit("👩‍👩‍👧👩‍👩‍👧👩‍👩‍👧", 5), "👩‍👩‍👧👩‍👩‍👧…"},
		{Fit("e"+strings.Repeat("\u0301", 9999), 2), "e" + strings.Repeat("\u0301", 31) + "…"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %q, want %q", tc[0], tc[1])
		}
	}
}

func TestObjectIsOneSafeLineWithTheSameValue(t *testing.T) {
	var out strings.Builder
	s := New(nil, &out, io.Discard)
	s.JSON = true
	s.Printf("for people")
	if err := s.Object(json.RawMessage("{\n\"text\": \"<\u009b\x7f\u202e\\u001b\"}")); err != nil || s.Flush() != nil {
		t.Fatal(err)
	}
	if want := `{"text":"<\u009b\u007f\u202e\u001b"}` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestTableFitsTheTerminalAndKeepsIDsWhole(t *testing.T) {
	var out strings.Builder
	s := New(nil, &out, io.Discard)
	s.Width = 36
	table := s.Table(Column{Title: "ID"}, Column{Title: "WHEN", Spare: true}, Column{Title: "TEXT", Max: 60}, Column{Title: "N"})
	table.Add("0123456789abcdef", "today", "a text that is too long for it", "")
	table.Add("x", "today", "日本", "2")
	table.Flush()
	want := `ID                TEXT             N
0123456789abcdef  a text that is…  -
x                 日本             2
`
	if s.Flush() != nil || out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestTableHoldsBackOnlyItsFirstRows(t *testing.T) {
	var out strings.Builder
	s := New(nil, &out, io.Discard)
	table := s.Table(Column{Title: "ID"})
	for range 2 * sampleRows {
		table.Add("x")
	}
	if s.Flush() != nil || strings.Count(out.String(), "\n") != 2*sampleRows+1 {
		t.Errorf("got %d lines before the table's end", strings.Count(out.String(), "\n"))
	}
}
