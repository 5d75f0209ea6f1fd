package fit

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/chatweir/chatweir/schemas"
)

const limit = 900 << 10

func want[T any](t *testing.T, what string, got, want T) {
	if t.Helper(); !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %.200v, want %.200v", what, got, want)
	}
}

func bodyOf(c *schemas.Context) func([]schemas.HistoryEntry) string {
	return func(history []schemas.HistoryEntry) (body string) {
		for _, entry := range history {
			body += "[demo] bo: " + entry.Text + "\n"
		}
		return body + "[demo] " + c.BodyForAgent
	}
}

func largeRequest(history, exchanges int, text string) *schemas.Context {
	c := &schemas.Context{RawBody: text, BodyForAgent: text, CommandBody: text, Body: "[demo] " + text}
	filler := strings.Repeat("x", 10<<10)
	for i := range history {
		c.History = append(c.History, schemas.HistoryEntry{Text: fmt.Sprint(i, filler)})
	}
	c.Body = bodyOf(c)(c.History)
	for range exchanges {
		c.Transcript = append(c.Transcript, schemas.TranscriptEntry{Role: schemas.RoleUser, Text: filler + filler}, schemas.TranscriptEntry{Role: schemas.RoleAssistant, Text: "ok"})
	}
	return c
}

func TestJSONBytesIsNeverTooFewAndExactForPlainText(t *testing.T) {
	for r := range rune(0x3000) {
		if text := "a" + string(r); JSONBytes(text) < jsonSize(&text) {
			t.Errorf("%q counts as %d bytes, and its JSON has %d", text, JSONBytes(text), jsonSize(&text))
		}
	}
	if damaged := "a\xffb"; JSONBytes(damaged) < jsonSize(&damaged) {
		t.Errorf("a damaged text counts as %d bytes, and its JSON has %d", JSONBytes(damaged), jsonSize(&damaged))
	}
	plain := "Zoë says \"hi\"\n<b>"
	want(t, "plain text", JSONBytes(plain), jsonSize(&plain))
}

func TestOnlyARequestThatFitsIsSparedItsEncoding(t *testing.T) {
	// Every field that is not a list or a pointer is set to its longest JSON, so that a new one can't be missed.
	var fill func(reflect.Value, string)
	fill = func(v reflect.Value, text string) {
		switch {
		case v.Type() == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(time.Unix(1e9, 1).In(time.FixedZone("", 3600))))
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i), text)
			}
		case v.Kind() == reflect.String:
			v.SetString(text)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.CanUint():
			v.SetUint(math.MaxUint64)
		}
	}
	for _, text := range []string{"\x01", strings.Repeat("\x01", 1000)} {
		var plain schemas.TranscriptEntry
		fill(reflect.ValueOf(&plain).Elem(), text)
		for _, entry := range []schemas.TranscriptEntry{plain, {Media: []schemas.Media{{Text: text}}}} {
			c := schemas.Context{Body: text, Transcript: []schemas.TranscriptEntry{entry}}
			want(t, "a byte too large", surelyFits(&c, jsonSize(&c)-1), false)
			want(t, "far below the limit", surelyFits(&c, limit), true)
		}
	}
}

func TestRequestIsCutToFit(t *testing.T) {
	fit := func(c *schemas.Context) *schemas.Context {
		t.Helper()
		if Request(c, limit, bodyOf(c)); jsonSize(c) > limit || jsonSize(c) < limit-(32<<10) {
			t.Fatalf("the request has %d bytes", jsonSize(c))
		}
		return c
	}
	c := largeRequest(3, 3, "hi")
	Request(c, limit, bodyOf(c))
	want(t, "a request that fits", c, largeRequest(3, 3, "hi"))

	c = fit(largeRequest(60, 10, "hi"))
	want(t, "transcript", len(c.Transcript), 20)
	want(t, "the newest history", c.History[len(c.History)-1].Text[:3], "59x")
	want(t, "lines in the body", strings.Count(c.Body, "[demo] bo: "), len(c.History))
	want(t, "the body's oldest line", strings.Split(c.Body, "\n")[0], "[demo] bo: "+c.History[0].Text)

	c = fit(largeRequest(5, 60, "hi"))
	want(t, "history, body and first role", fmt.Sprint(len(c.History), " ", c.Body, " ", c.Transcript[0].Role), "0 [demo] hi user")

	for _, text := range []string{strings.Repeat("🚀", 60<<10), strings.Repeat("\x01", 100<<10)} {
		c = largeRequest(1, 1, text)
		quote := &schemas.Excerpt{Text: text}
		c.Supplemental = &schemas.Supplemental{Quote: quote}
		fit(c)
		want(t, "the text and the caller's quote are whole", c.BodyForAgent == text && quote.Text == text, true)
		want(t, "valid text", utf8.ValidString(c.RawBody+" "+c.CommandBody+" "+c.Body), true)
	}
}
