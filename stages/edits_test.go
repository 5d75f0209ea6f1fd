package stages

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

func revision(n int) string { return fmt.Sprintf(`"revision":%d`, n) }

func TestAnEditThatChangesNothingIsADuplicate(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	photo := func(signature string) string {
		return `"media":[{"kind":"image","url":"https://cdn.example/a?sig=` + signature + `"}]`
	}
	f.send(frontDM("m1", "ana", "one", photo("a")), frontDM("m1", "ana", "one", revision(1), photo("b")))
	f.Restart()
	f.send(frontDM("m1", "ana", "two", revision(2)), frontDM("m1", "ana", "two", revision(3)), frontDM("m1", "ana", "one", `"edited":true`))
	f.send(frontDM("m1", "ana", "two", revision(2)))
	f.wantOutcomes("m1 dispatch", "m1 drop duplicate", "m1 dispatch", "m1 drop duplicate", "m1 dispatch", "m1 drop duplicate")
	frontWant(t, "edited", []bool{f.facts(f.results()[0]).Edited, f.facts(f.results()[2]).Edited}, []bool{false, true})
}

func TestNoEditCarriesOutACommand(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontDM("m1", "ana", "hi"), frontDM("m1", "ana", "/reset", revision(1)), frontDM("unseen", "ana", "/reset", `"edited":true`))
	// A connector may number every version, the first too.
	f.send(frontDM("m2", "ana", "/reset", revision(1)))
	f.wantOutcomes("m1 dispatch", "m1 drop edit_ignored", "unseen drop edit_ignored", "m2 dispatch")
}

func TestWhatAnEditDoes(t *testing.T) {
	longAgo := `"edited":true,"original_timestamp":"2020-01-01T00:00:00Z"`
	for name, tc := range map[string]struct{ account, edit, outcome, noRun string }{
		"rerun":              {"", frontGroup("m1", "ana", "two", revision(1), frontMention), "m1 dispatch", ""},
		"update":             {", edits: update", frontGroup("m1", "ana", "two", revision(1), frontMention), "m1 dispatch", "edited"},
		"ignore":             {", edits: ignore", frontGroup("m1", "ana", "two", revision(1), frontMention), "m1 drop edit_ignored", ""},
		"by someone else":    {"", frontGroup("m1", "eve", "two", revision(1), frontMention), "m1 drop edit_ignored", ""},
		"too old to compare": {"", frontGroup("m0", "ana", "two", longAgo, frontMention), "m0 dispatch", "edited"},
	} {
		t.Run(name, func(t *testing.T) {
			f := startFront(t, frontConfig(frontOpen+tc.account))
			f.send(frontGroup("m1", "ana", "one", frontMention), tc.edit)
			f.wantOutcomes("m1 dispatch", tc.outcome)
			frontWant(t, "the reason for no run", f.facts(f.last()).NoRun, tc.noRun)
		})
	}
}

func TestPiecesOfALongTextAreOneRun(t *testing.T) {
	const limit = `"text_limit":100`
	full, paragraph := strings.Repeat("😀", 50), strings.Repeat("p", 70)
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontGroup("m1", "ana", full, limit, frontMention, `"supplemental":{"quote":{"text":"q"}}`))
	f.Advance(60 * time.Millisecond)
	f.Restart()
	f.send(frontGroup("m2", "ana", "/"+paragraph, limit, `"supplemental":{"quote":{"text":"q"}}`), frontGroup("m3", "ana", "end", limit))
	f.wantOutcomes("m1 handled merged", "m2 handled merged", "m3 dispatch")

	f.send(frontDM("short", "bo", "hi", limit), frontDM("alone", "bo", paragraph, limit))
	f.Advance(time.Second)
	f.send(frontDM("long", "bo", paragraph, limit), frontDM("command", "bo", "/stop", limit))
	f.wantTexts(full+"/"+paragraph+"\nend", "hi", paragraph, paragraph, "/stop")
}

func TestAConversationWithANewIDKeepsAllThatItHad(t *testing.T) {
	f := startFront(t, frontConfig("groups: {allow: [g1], overrides: {g1: {allow_from: [ana]}}}", "bindings: [{agent: desk, match: {peer: {kind: group, id: g1}}}]"))
	inNew := func(id, sender string, more ...string) string {
		return frontEvent(id, sender, "group", "g2", "hi", more)
	}
	f.send(frontGroup("m1", "ana", "hi", frontMention), frontGroup("h1", "ana", "before the move"))
	f.send(`{"id":"n1","kind":"lifecycle","conversation":{"kind":"group","id":"g2","former_id":"g1"}}`)
	f.Now = f.Now.Add(200 * time.Hour)
	f.Advance(5 * time.Minute) // in which all that is due expires
	f.Restart()
	f.send(inNew("m2", "ana", frontMention), inNew("m3", "bo", frontMention))
	f.wantOutcomes("m1 dispatch", "h1 drop missing_mention", "n1 handled not_a_message", "m2 dispatch", "m3 drop sender_denied")
	before, after := f.runs()[0], f.runs()[1]
	frontWant(t, "agent, session and destination", []string{after.Agent, after.SessionKey, after.Reply.To}, []string{"desk", before.SessionKey, "g2"})
	frontWant(t, "history", frontHistory(after), []string{"before the move"})
}

func TestADeletedMessageLeavesTheHistoryAndItsBurst(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", debounce: 1s"))
	const thread = `"conversation":{"thread_id":"t1"}`
	deletion := func(id string) string {
		return `{"id":"` + id + `","kind":"lifecycle","conversation":{"kind":"group","id":"g1"},"deleted":{"message_id":"` + id + `"}}`
	}
	f.send(frontGroup("h1", "bo", "regretted", thread), frontGroup("h2", "cy", "stays", thread))
	f.Advance(time.Second)
	f.send(deletion("h1"))
	frontWant(t, "refs", f.facts(f.last()).Deleted.Refs, []string{f.results()[0].Ref})
	f.send(frontGroup("m1", "ana", "regretted too", thread), frontGroup("m2", "ana", "hi", thread, frontMention), deletion("m1"))
	if f.holds("regretted") {
		t.Error("the state still holds a deleted text")
	}
	var run *schemas.Context
	for _, r := range f.results() {
		if r.MessageID == "m2" {
			run, _ = r.FullContext()
		}
	}
	frontWant(t, "text and history", append(frontHistory(run), run.RawBody), []string{"stays", "hi"})
}
