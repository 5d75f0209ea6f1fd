package fit

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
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
