package stages

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

func TestPendingHistoryGoesToTheNextRunOnce(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontGroup("m1", "u1", "one", `"sender":{"name":"Bo"}`))
	f.Advance(5 * time.Minute)
	f.send(frontGroup("m2", "u2", "", `"media":[{"content_type":"image/png"}]`), frontGroup("t1", "u2", "in a thread", `"conversation":{"thread_id":"t"}`))
	f.Restart()
	f.Advance(10 * time.Second)
	f.send(frontGroup("m3", "u1", "three", frontMention), frontGroup("m4", "u1", "four", frontMention))

	runs := f.runs()
	frontWant(t, "bodies", []string{runs[0].Body, runs[1].Body}, []string{`[Chat messages since your last reply - for context]
[demo Group id:g1 Mon 2026-03-09T08:10:00Z] Bo (u1): one
[demo Group id:g1 +5m Mon 2026-03-09T08:15:00Z] u2: <media:image>

[Current message - respond to this]
[demo Group id:g1 +10s Mon 2026-03-09T08:15:10Z] u1: three`,
		"[demo Group id:g1 +0s Mon 2026-03-09T08:15:10Z] u1: four"})
	frontWant(t, "command body", runs[0].CommandBody, "three")
	frontWant(t, "message id", runs[0].History[0].MessageID, "m1")
}

func TestPendingHistoryBounds(t *testing.T) {
	for _, tc := range []struct {
		name, groups string
		size, want   int
	}{
		{"default", "", 1, 50},
		{"set", "history: 2", 1, 2},
		{"off", "history: 0", 1, 0},
		{"long texts", "", 20_000, 15},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := startFront(t, frontConfig("groups: {policy: open, "+tc.groups+"}"))
			for i := range 60 {
				f.send(frontGroup(fmt.Sprint("m", i), "bo", strings.Repeat("x", tc.size)))
			}
			if rows := len(f.State(record.Assemble)); rows > 51 {
				t.Errorf("assemble holds %d rows for one conversation", rows)
			}
			f.send(frontGroup("run", "ana", "hi", frontMention))
			history := f.runs()[0].History
			if frontWant(t, "entries", len(history), tc.want); tc.want > 0 {
				frontWant(t, "newest", history[len(history)-1].MessageID, "m59")
			}
			frontWant(t, "rows left", len(f.State(record.Assemble)), 1)
		})
	}
}

func TestPendingHistoryExpires(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen, "retention: {sessions: 10m}"))
	f.send(frontGroup("m1", "bo", "old"), frontDM("m2", "ana", "hi"))
	f.Advance(9 * time.Minute)
	frontWant(t, "rows", len(f.State(record.Assemble)), 3)
	f.Advance(3 * time.Minute)
	frontWant(t, "state", f.State(record.Assemble), map[string]string{})
}

func TestPendingHistoryKeepsTheLastEdit(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontGroup("m1", "bo", "tpyo"), frontGroup("m1", "bo", "typo", `"revision":1`), frontGroup("m2", "ana", "hi", frontMention))
	frontWant(t, "history", frontHistory(f.runs()[0]), []string{"typo"})
}

func TestConnectorHistory(t *testing.T) {
	const record = `"admission":{"kind":"drop","reason":"quiet","record_history":true}`
	for visibility, want := range map[string][]string{"all": {"of ana", "of bo"}, "allowlist": {"of ana"}, "allowlist_quote": {"of ana"}} {
		f := startFront(t, frontConfig("groups: {allow: [g1], allow_from: [ana]}, context_visibility: "+visibility))
		f.send(frontGroup("m1", "ana", "of ana", record), frontGroup("m2", "bo", "of bo", record),
			frontGroup("m3", "ana", "not asked for", `"admission":{"kind":"drop"}`), frontGroup("m4", "ana", "of a denied group", record, `"conversation":{"id":"g2"}`),
			frontGroup("m5", "ana", "hi", frontMention))
		f.wantOutcomes("m1 drop quiet", "m2 drop quiet", "m3 drop connector", "m4 drop quiet", "m5 dispatch")
		frontWant(t, "history under "+visibility, frontHistory(f.runs()[0]), want)
		if f.holds("denied group") {
			t.Error("a denied group's text was kept")
		}
	}

	f := startFront(t, frontConfig(frontOpen))
	f.send(frontGroup("m1", "bo", "ours"), frontGroup("m2", "ana", "hi", frontMention, `"history":[{"text":"theirs"}]`), frontGroup("m3", "ana", "hi", frontMention))
	frontWant(t, "histories", [][]string{frontHistory(f.runs()[0]), frontHistory(f.runs()[1])}, [][]string{{"theirs"}, nil})
}

func TestMediaOnlyKeepsItsTextsEmpty(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontDM("m1", "ana", "", `"media":[{"content_type":"image/png","path":" a.png "},null,{"kind":"Audio","transcribed":true}]`))
	run := f.runs()[0]
	frontWant(t, "texts", []string{run.RawBody, run.BodyForAgent, run.CommandBody, run.Body}, []string{"", "", "", "[demo ana Mon 2026-03-09T08:10:00Z] ana:"})
	frontWant(t, "media", run.Media, []schemas.Media{
		{Kind: "image", ContentType: "image/png", Path: "a.png", MessageID: "m1"}, {MessageID: "m1"}, {Kind: "audio", Transcribed: true, MessageID: "m1"},
	})
}
