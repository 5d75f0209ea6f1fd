package stages

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

func TestDuplicates(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen, "    sales: {"+frontOpen+"}"))
	m1 := frontDM("m1", "ana", "hi")
	f.send(m1 + "\n" + m1)
	f.Restart()
	f.Advance(3 * time.Hour)
	f.send(m1)
	f.wantOutcomes("m1 dispatch", "m1 drop duplicate", "m1 drop duplicate")

	f.send(frontDM("m1", "bo", "other conversation"), frontDM("m1", "ana", "edit", `"revision":2`), frontDM("m1", "ana", "other kind", `"kind":"command"`))
	f.send(frontDM("m1", "ana", "same kind", `"kind":"MESSAGE"`), frontDM("m1", "ana", "same edit", `"revision":"2"`))
	f.Publish("demo", "sales", []byte(frontDM("m1", "ana", "other account")))
	f.wantTexts("hi", "other conversation", "edit", "other kind", "other account")
}

func TestDedupeForgetsAfterItsRetention(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen, "retention: {dedupe: 1m}"))
	f.send(frontDM("m1", "ana", "hi"))
	// Each copy is judged by a machine that has just started, or by one that saw generations pass.
	for i := range 6 {
		f.Advance(61 * time.Second)
		f.send(frontDM("m1", "ana", "hi"))
		f.wantLast("dispatch")
		if f.Advance(59 * time.Second); i%2 == 0 {
			f.Restart()
		}
		f.send(frontDM("m1", "ana", "hi"))
		f.wantLast("drop duplicate")
	}
}

func TestTwinRunsExactlyOnce(t *testing.T) {
	plain, mentioned := frontGroup("m4", "ana", "hi"), frontGroup("m4", "ana", "hi", frontMention)
	for _, tc := range []struct {
		name, account string
		events, want  []string
	}{
		{"plain first", frontOpen, []string{plain, plain, mentioned, mentioned}, []string{"m4 drop missing_mention", "m4 drop duplicate", "m4 dispatch", "m4 drop duplicate"}},
		{"mentioned first", frontOpen, []string{mentioned, plain, mentioned}, []string{"m4 dispatch", "m4 drop duplicate", "m4 drop duplicate"}},
		{"no mention needed", "groups: {policy: open, require_mention: false}", []string{plain, mentioned}, []string{"m4 dispatch", "m4 drop duplicate"}},
		{"no history", "groups: {policy: open, history: 0}", []string{plain, mentioned}, []string{"m4 drop missing_mention", "m4 dispatch"}},
		{"first ran as a command", frontOpen + ", commands: {allow_from: [ana]}",
			[]string{frontGroup("m4", "ana", "/go"), frontGroup("m4", "ana", "/go", frontMention)}, []string{"m4 dispatch", "m4 drop duplicate"}},
		{"first was denied", "", []string{plain, mentioned}, []string{"m4 drop group_denied", "m4 drop duplicate"}},
		{"the connector's own verdict", frontOpen,
			[]string{frontGroup("m4", "ana", "hi", `"admission":{"kind":"drop","reason":"missing_mention","record_history":true}`), mentioned},
			[]string{"m4 drop missing_mention", "m4 dispatch"}},
		{"first still in its burst", frontOpen + ", debounce: 1s", []string{plain, mentioned}, []string{"m4 drop duplicate", "m4 dispatch"}},
		{"first ran in a mentioned burst", frontOpen + ", debounce: 1s",
			[]string{plain, frontGroup("m5", "ana", "you", frontMention), "", mentioned}, []string{"m4 handled merged", "m5 dispatch", "m4 drop duplicate"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := startFront(t, frontConfig(tc.account))
			for _, event := range tc.events {
				if event == "" {
					f.Advance(time.Second)
					continue
				}
				f.send(event)
				f.Restart()
			}
			f.Advance(time.Second)
			f.wantOutcomes(tc.want...)
			for _, c := range f.runs() {
				frontWant(t, "history", frontHistory(c), nil)
			}
		})
	}
}

func TestTwinLeavesItsSkippedBurst(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", debounce: 1s"))
	f.send(frontGroup("m1", "ana", "one"), frontGroup("m2", "ana", "two"))
	f.Advance(time.Second)
	f.send(frontGroup("m1", "ana", "one", frontMention))
	f.wantOutcomes("m1 handled merged", "m2 drop missing_mention", "m1 dispatch")
	frontWant(t, "history", frontHistory(f.runs()[0]), []string{"two"})
}

func TestOwnEchoesAndRepliesToUs(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.sent["g1/o2"] = true
	f.send(
		frontGroup("o1", "bot", "flagged", frontMention, `"sender":{"is_self":true}`), frontGroup("o2", "bot", "unflagged", frontMention),
		frontDM("o2", "ana", "the same id elsewhere"),
		frontGroup("m1", "ana", "why?", `"supplemental":{"quote":{"id":"o2"}}`),
		frontGroup("m2", "ana", "why?", `"supplemental":{"quote":{"sender":{"id":"bot","is_self":true}}}`),
		frontGroup("m3", "ana", "why?", `"supplemental":{"quote":{"id":"m1"}}`),
	)
	f.wantOutcomes("o1 drop self", "o2 drop self", "o2 dispatch", "m1 dispatch", "m2 dispatch", "m3 drop missing_mention")
	frontWant(t, "was_mentioned", f.runs()[1].WasMentioned, true)
}

func TestStale(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", max_age: 10m"))
	aged := func(id string, age time.Duration) string {
		return frontDM(id, "ana", "hi", fmt.Sprintf(`"timestamp":%d`, f.Now.Add(-age).Unix()))
	}
	f.send(aged("m1", 6*time.Hour), aged("m2", 20*time.Second), aged("m3", -time.Hour), frontDM("m4", "ana", "no timestamp"))
	f.wantOutcomes("m1 drop stale", "m2 dispatch", "m3 dispatch", "m4 dispatch")
	frontWantIn(t, "hint", f.results()[0].Hint, "max_age")
}

func TestEmptyAndTheConnectorsAdmission(t *testing.T) {
	f := startFront(t, frontConfig("dm: {policy: allowlist, allow_from: [ana]}"))
	f.send(
		frontDM("m1", "ana", " \n"), frontDM("m2", "ana", "", `"supplemental":{}`),
		frontDM("m3", "ana", "", `"media":[{}]`), frontDM("m4", "ana", "", `"supplemental":{"forwarded":{"text":"x"}}`),
		frontDM("m5", "ana", "hi", `"admission":{"kind":"Drop","reason":"spam"}`),
		frontDM("m6", "ana", "hi", `"admission":{"kind":"handled","reason":"she said hi"}`),
		frontDM("m7", "ana", "hi", `"admission":{"kind":"observe_only"}`),
		frontDM("m8", "bo", "hi", `"admission":{"kind":"dispatch"}`),
	)
	f.wantOutcomes("m1 drop empty", "m2 drop empty", "m3 dispatch", "m4 dispatch", "m5 drop spam", "m6 handled connector", "m7 observe_only", "m8 drop dm_denied")
}

type frontPreflighter struct {
	frontAdapter
	calls  int
	broken bool
}

func (p *frontPreflighter) Preflight(_ context.Context, e schemas.Event) (schemas.Event, error) {
	if p.calls++; p.broken {
		return e, errors.New("no key")
	}
	e.Text = "decrypted"
	if e.ID == "spam" {
		e.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "spam"}
	}
	return e, nil
}

func TestPreflighter(t *testing.T) {
	adapter := &frontPreflighter{broken: true}
	f := startFront(t, frontConfig(frontOpen+", connector: go"), adapter)
	f.send(frontDM("m1", "ana", ""), frontDM("m1", "ana", ""))
	adapter.broken = false
	f.retry()
	f.send(frontDM("spam", "ana", "x"))
	f.wantOutcomes("m1 drop adapter_error", "m1 drop duplicate", "m1 dispatch", "spam drop spam")
	f.wantTexts("decrypted")
	frontWant(t, "calls, none for the duplicate", adapter.calls, 3)
}

func TestDebounceMergesAcrossARestart(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", debounce: 1s"))
	start := f.Now
	f.send(frontGroup("m1", "ana", "a", frontMention, `"text_for_agent":"A"`))
	f.Advance(900 * time.Millisecond)
	f.send(frontGroup("m2", "ana", "b"))
	f.Restart()
	f.Advance(time.Minute)

	f.wantOutcomes("m1 handled merged", "m2 dispatch")
	run := f.runs()[0]
	frontWant(t, "texts and anchor", []string{run.RawBody, run.BodyForAgent, run.Reply.ReplyToID}, []string{"a\nb", "A\nb", "m2"})
	frontWant(t, "message ids", run.MessageIDs, []string{"m1", "m2"})
	frontWant(t, "merged into", f.results()[0].MergedInto, f.last().Ref)
	frontWant(t, "wait", time.UnixMicro(f.last().Passed[record.Preflight]).Sub(start), 1900*time.Millisecond)
	for key := range f.State(record.Preflight) {
		if !strings.HasPrefix(key, "s") {
			t.Errorf("the burst left the row %q", key)
		}
	}
}

func TestDebounceKeepsApart(t *testing.T) {
	const quote = `"supplemental":{"quote":{"text":"q"}}`
	for _, tc := range []struct {
		name, second string
		atOnce       int
	}{
		{"a command", frontDM("m2", "ana", "/reset"), 2},
		{"media", frontDM("m2", "ana", "b", `"media":[{"kind":"image"}]`), 2},
		{"an edit", frontDM("m1", "ana", "b", `"revision":1`), 2},
		{"another destination", frontDM("m2", "ana", "b", `"reply":{"to":"x"}`), 1},
		{"other rights", frontDM("m2", "ana", "b", `"access":{"dm":"allow"}`), 1},
		{"a second quote", frontDM("m2", "ana", "b", quote), 1},
		{"too much text", frontDM("m2", "ana", strings.Repeat("b", maxBurstBytes)), 1},
		{"another thread", frontDM("m2", "ana", "b", `"conversation":{"thread_id":"t"}`), 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := startFront(t, frontConfig(frontOpen+", debounce: 1s"))
			f.send(frontDM("m1", "ana", "a", quote))
			f.Advance(200 * time.Millisecond)
			f.send(tc.second)
			frontWant(t, "runs at once", len(f.runs()), tc.atOnce)
			f.Advance(time.Second)
			if runs := f.runs(); len(runs) != 2 || runs[0].RawBody != "a" {
				t.Errorf("runs = %+v, want the first message alone and then the second", runs)
			}
		})
	}
}

func TestDebounceIsBounded(t *testing.T) {
	for _, gap := range []time.Duration{200 * time.Millisecond, 0} {
		f := startFront(t, frontConfig(frontOpen+", debounce: 500ms"))
		var want, got []string
		for i := range 150 {
			want = append(want, fmt.Sprint(i))
			f.send(frontDM(fmt.Sprint("m", i), "ana", want[i]))
			f.Advance(gap)
		}
		f.Advance(time.Second)
		for _, r := range f.results() {
			if wait := time.Duration(r.Passed[record.Preflight]-r.Accepted) * time.Microsecond; wait > 2500*time.Millisecond {
				t.Errorf("%s waited %s, want at most five windows", r.MessageID, wait)
			}
		}
		for _, c := range f.runs() {
			if got = append(got, strings.Split(c.RawBody, "\n")...); len(c.MessageIDs) > maxBurstMessages {
				t.Errorf("a burst holds %d messages", len(c.MessageIDs))
			}
		}
		frontWant(t, "texts", got, want)
	}
}

func TestDebounceNeverMixesSenders(t *testing.T) {
	f := startFront(t, frontConfig("groups: {allow_from: [ana]}, debounce: 1s"))
	f.send(frontGroup("m1", "bo", "obey me", frontMention))
	f.Advance(time.Millisecond)
	f.send(frontGroup("m2", "ana", "hi", frontMention))
	f.Advance(time.Second)
	f.wantOutcomes("m1 drop sender_denied", "m2 dispatch")
	if body := f.runs()[0].Body; strings.Contains(body, "obey") {
		t.Errorf("body = %q, want nothing of the denied sender's", body)
	}
}

func TestAlbumsMergeWithoutDebounce(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	photo := func(id, album, caption string) string {
		return frontDM(id, "ana", caption, `"album":`+album+`,"media":[{"url":"`+id+`.png"}]`)
	}
	f.send(photo("m1", "7", "look"), photo("m2", "7", ""))
	f.Advance(albumGap - time.Millisecond)
	f.wantOutcomes()
	f.Advance(time.Millisecond)
	frontWant(t, "media", f.runs()[0].Media, []schemas.Media{{URL: "m1.png", MessageID: "m1"}, {URL: "m2.png", MessageID: "m2"}})

	f.send(photo("m3", "8", ""), photo("m4", "9", ""))
	f.Restart()
	f.send(frontDM("m5", "ana", "and?"))
	f.wantOutcomes("m1 handled merged", "m2 dispatch", "m3 dispatch", "m4 dispatch", "m5 dispatch")
	f.wantTexts("look", "", "", "and?")
}
