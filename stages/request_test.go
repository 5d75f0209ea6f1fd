package stages

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/chatweir/chatweir/schemas"
)

func backLargeRequest(history, exchanges int, text string) *schemas.Context {
	c := &schemas.Context{RawBody: text, BodyForAgent: text, CommandBody: text, Body: "[demo] " + text}
	filler, lines := strings.Repeat("x", 10<<10), []string{"[Chat messages since your last reply - for context]"}
	for i := range history {
		entry := schemas.HistoryEntry{Text: fmt.Sprint(i, filler)}
		c.History, lines = append(c.History, entry), append(lines, "[demo] bo: "+entry.Text)
	}
	if history > 0 {
		c.Body = strings.Join(lines, "\n") + bodyAfterHistory + c.Body
	}
	for range exchanges {
		c.Transcript = append(c.Transcript, schemas.TranscriptEntry{Role: schemas.RoleUser, Text: filler + filler}, schemas.TranscriptEntry{Role: schemas.RoleAssistant, Text: "ok"})
	}
	return c
}

func TestRequestIsCutToFit(t *testing.T) {
	fit := func(c *schemas.Context) *schemas.Context {
		t.Helper()
		if fitRequest(c); jsonSize(c) > maxRequestBytes || jsonSize(c) < maxRequestBytes-(32<<10) {
			t.Fatalf("the request has %d bytes", jsonSize(c))
		}
		return c
	}
	c := backLargeRequest(3, 3, "hi")
	fitRequest(c)
	backWant(t, "a request that fits", c, backLargeRequest(3, 3, "hi"))

	c = fit(backLargeRequest(60, 10, "hi"))
	backWant(t, "transcript", len(c.Transcript), 20)
	backWant(t, "the newest history", c.History[len(c.History)-1].Text[:3], "59x")
	backWant(t, "lines in the body", strings.Count(c.Body, "[demo] bo: "), len(c.History))
	backWant(t, "the body's oldest line", strings.Split(c.Body, "\n")[1], "[demo] bo: "+c.History[0].Text)

	c = fit(backLargeRequest(5, 60, "hi"))
	backWant(t, "history, body and first role", fmt.Sprint(len(c.History), " ", c.Body, " ", c.Transcript[0].Role), "0 [demo] hi user")

	for _, text := range []string{strings.Repeat("🚀", 60<<10), strings.Repeat("\x01", 100<<10)} {
		c = backLargeRequest(1, 1, text)
		quote := &schemas.Excerpt{Text: text}
		c.Supplemental = &schemas.Supplemental{Quote: quote}
		fit(c)
		backWant(t, "the text and the caller's quote are whole", c.BodyForAgent == text && quote.Text == text, true)
		backWant(t, "valid text", utf8.ValidString(c.RawBody+" "+c.CommandBody+" "+c.Body), true)
	}
}
