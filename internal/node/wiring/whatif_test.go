package wiring

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/operator/whatif"
	"github.com/chatweir/chatweir/schemas"
)

var whatIfSeeds = flag.Uint64("whatif.seeds", 3, "how many random recordings to play")

const recorded = "retention: {raw: 48h}"

func (w *world) Partitions(context.Context) (int, error) { return 1, nil }

func (w *world) Ask(_ context.Context, _ int, stage record.Stage, call step.Call) (step.Page, error) {
	return commit.Query(w.Store, w.units[stage], w.Now, call)
}

// whatIf plays the recording, and returns each row as "message-id before -> after".
func (w *world) whatIf(cfg *config.Config, options whatif.Options) (rows []string, _ *schemas.WhatIfSummary) {
	w.T.Helper()
	options.Source, options.Config, options.Dir = w, cfg, w.T.TempDir()
	options.Row = func(row *schemas.WhatIfRow) error {
		side := func(o schemas.WhatIfOutcome) string { return strings.TrimSpace(string(o.Admission) + " " + o.Reason) }
		rows = append(rows, row.MessageID+" "+side(row.Before)+" -> "+side(row.After))
		return nil
	}
	summary, err := whatif.Run(w.T.Context(), options)
	if err != nil {
		w.T.Fatal(err)
	}
	return rows, summary
}

func (w *world) parse(yaml string) *config.Config {
	w.T.Helper()
	cfg, err := config.Parse("new.yaml", []byte(yaml))
	if err != nil {
		w.T.Fatalf("%v in:\n%s", err, yaml)
	}
	return cfg
}

func (w *world) whatIfAccount(account string) ([]string, *schemas.WhatIfSummary) {
	w.T.Helper()
	return w.whatIf(w.parse(configOf(account)), whatif.Options{})
}

// randomAccount returns keys of an account that make each gate, rate and window matter.
func randomAccount(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	return strings.Join([]string{
		pick("dm: {policy: pairing, allow_from: [u0]}", "dm: {policy: open}"),
		pick("groups: {policy: open}", "groups: {allow: [g1], allow_from: [u0, u1, u2], overrides: {g1: {require_mention: false}}}"),
		pick("debounce: 0s", "debounce: 1s"), pick("sender_rate: 0", "sender_rate: 2"), pick("max_age: 0s", "max_age: 1m"),
		pick("edits: rerun", "edits: update"), pick("run_on: []", "run_on: [reaction]"),
		pick("delivery: {capabilities: [buttons, edit]}", "delivery: {capabilities: []}"),
	}, ", ")
}

// actAtRandom does one thing that a person, a platform, an operator or the machine might.
func (w *world) actAtRandom(random *rand.Rand, past *[]schemas.Event) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	sender := fmt.Sprint("u", random.IntN(4))
	text := pick("hi", "hello", "ask", "1", "yes", "help", "/reset", "/stop", "slow", "fail", "NO_REPLY")
	event := dm(sender, text)
	if random.IntN(2) == 0 {
		event = inGroup(sender, text, random.IntN(2) == 0)
		event.Conversation.ID = pick("g1", "g1", "g2")
	}
	session := pick(keyOf(sender), groupKey)
	ours := fmt.Sprint("p", 1+random.IntN(len(w.platform.posts)+1))
	earlier := event
	if len(*past) > 0 {
		earlier = (*past)[random.IntN(len(*past))]
	}
	switch random.IntN(24) {
	case 0:
		w.change(pick(ops.PairingApprove, ops.PairingApprove, ops.PairingRevoke), schemas.OpRequest{Filter: schemas.Filter{Sender: sender}})
	case 1:
		w.change(ops.SessionsPause, schemas.OpRequest{For: schemas.Duration(random.IntN(2) * int(time.Minute))}, session)
	case 2, 3:
		w.change(pick(ops.SessionsResume, ops.SessionsResume, ops.SessionsReset), plainly, session)
	case 4:
		w.Restart()
	case 5:
		w.held = !w.held
		w.Rig.Run()
	case 6:
		w.send(`{"to":"` + event.Conversation.ID + `","text":"Well?","buttons":[{"label":"Yes"},{"label":"No"}],"ask":{"expires_in":"5m"}}`)
	case 7:
		earlier.Mentions.Mentioned = true
		w.publish(earlier)
	case 8:
		earlier.Revision, earlier.Text = fmt.Sprint(random.IntN(3)), pick(earlier.Text, text)
		w.publish(earlier)
	case 9:
		w.publish(schemas.Event{Kind: schemas.KindLifecycle, Conversation: earlier.Conversation, Deleted: &schemas.Deletion{MessageID: cmp.Or(earlier.ID, "none")}})
	case 10, 11:
		w.publish(w.click(event, random.IntN(2)))
	case 12:
		event.Kind, event.Reaction = schemas.KindReaction, &schemas.Reaction{Emoji: "👍", MessageID: ours}
		w.publish(event)
	case 13:
		event.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{ID: ours}}
		event.ID = pick("", ours)
		w.publish(event)
	case 14:
		event.Timestamp = w.Now.Add(-time.Duration(random.IntN(120)) * time.Second)
		w.publish(event)
	case 15:
		if event.Conversation.ID == "g2" {
			event.Conversation.FormerID = "g1"
		}
		w.publish(event)
	default:
		event.ID = w.publish(event)
		*past = append(*past, event)
	}
	pauses := []time.Duration{time.Millisecond, time.Millisecond, 300 * time.Millisecond, time.Second, 5 * time.Second, 70 * time.Second}
	// On a real clock, no two steps of a stage fall on one instant. The microsecond keeps the next step off any alarm.
	w.Advance(pauses[random.IntN(len(pauses))] + time.Microsecond)
}

func TestWhatIfFindsNoDifferenceUnderTheSameConfig(t *testing.T) {
	for seed := range *whatIfSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := start(t, randomAccount(random), recorded)
			began := w.Now
			var past []schemas.Event
			for range 250 {
				w.actAtRandom(random, &past)
			}
			cfg, middle := w.live.Load().Config, began.Add(w.Now.Sub(began)*2/3)

			rows, summary := w.whatIf(cfg, whatif.Options{})
			want(t, "rows of the whole recording", rows, nil)
			if summary.Compared < 120 {
				t.Errorf("only %d events were compared: %q", summary.Compared, summary.Caveats)
			}
			rows, _ = w.whatIf(w.parse(string(whatif.Policy(cfg))), whatif.Options{Filter: schemas.Filter{Since: middle, Until: w.Now.Add(-time.Minute)}})
			want(t, "rows of a span, under the policy as the console shows it", rows, nil)
		})
	}
}

func TestWhatIfShowsWhoGainsAndLosesAnAnswer(t *testing.T) {
	w := start(t, "dm: {policy: allowlist, allow_from: [ana]}, groups: {policy: open}", recorded)
	for _, event := range []schemas.Event{dm("ana", "hi"), dm("bo", "hi"), dm("cy", "hi"), dm("bo", "hello?"), inGroup("di", "chatter", false)} {
		w.publish(event)
		w.Advance(time.Second)
	}
	state, posts := w.State(record.Recording), len(w.platform.posts)
	rows, summary := w.whatIfAccount("dm: {policy: allowlist, allow_from: [bo, cy]}, groups: {policy: open}")
	want(t, "rows", rows, []string{"m1 dispatch -> drop dm_denied", "m2 drop dm_denied -> dispatch", "m3 drop dm_denied -> dispatch", "m4 drop dm_denied -> dispatch"})
	want(t, "totals", []int{summary.Compared, summary.Changed, summary.RunsBefore, summary.RunsAfter}, []int{5, 4, 1, 3})
	denied, answered := schemas.WhatIfOutcome{Admission: schemas.Drop, Reason: "dm_denied"}, schemas.WhatIfOutcome{Admission: schemas.Dispatch, Agent: "helper"}
	want(t, "changes", summary.Changes, []schemas.WhatIfChange{
		{Effect: "gains", Channel: "demo", Account: "main", Before: denied, After: answered, Events: 3, Senders: 2},
		{Effect: "loses", Channel: "demo", Account: "main", Before: answered, After: denied, Events: 1, Senders: 1},
	})
	want(t, "the live service", []any{w.State(record.Recording), len(w.platform.posts), len(w.requests)}, []any{state, posts, 1})

	rows, _ = w.whatIf(w.parse(configOf(open)), whatif.Options{Filter: schemas.Filter{Account: "Demo.Main", Sender: "cy"}})
	want(t, "one sender's rows", rows, []string{"m3 drop dm_denied -> dispatch"})
}

func TestWhatIfGoesByRecordedTime(t *testing.T) {
	w := start(t, open, recorded)
	for _, pause := range []time.Duration{500 * time.Millisecond, 10 * time.Second, 2 * time.Minute, 24 * time.Hour} {
		event := dm("ana", "hi")
		event.Timestamp = w.Now
		w.publish(event)
		w.Now = w.Now.Add(pause)
	}
	for keys, expected := range map[string][]string{
		"debounce: 1s":   {"m1 dispatch -> handled merged"},
		"sender_rate: 2": {"m3 dispatch -> drop rate_limited"},
		"max_age: 1m":    nil,
	} {
		rows, _ := w.whatIfAccount(open + ", " + keys)
		want(t, keys, rows, expected)
	}
}

func TestWhatIfAppliesApprovalsAndPausesWhereTheyFell(t *testing.T) {
	w := start(t, "dm: {policy: pairing}, max_age: 1s", recorded)
	ana := schemas.OpRequest{Filter: schemas.Filter{Sender: "ana"}}
	w.publish(dm("ana", "hi"))
	for i, act := range []func(){
		func() {}, func() { w.change(ops.PairingApprove, ana); w.Advance(time.Millisecond); w.publish(dm("ana", "hi")) }, func() { w.change(ops.SessionsPause, plainly, keyOf("ana")) },
		func() { w.change(ops.SessionsResume, plainly, keyOf("ana")) }, func() { w.change(ops.PairingRevoke, ana) },
	} {
		w.Advance(time.Millisecond)
		act()
		w.Advance(time.Millisecond)
		late := dm("ana", "late")
		late.ID, late.Timestamp = fmt.Sprint("late", i), w.Now.Add(-time.Hour)
		w.publish(late)
	}
	rows, _ := w.whatIfAccount("dm: {policy: pairing}")
	want(t, "rows", rows, []string{
		"late0 drop stale -> drop pairing_required", "late1 drop stale -> dispatch", "late2 drop stale -> drop paused",
		"late3 drop stale -> dispatch", "late4 drop stale -> drop pairing_required",
	})
}

func TestWhatIfSaysWhatItCannotPlay(t *testing.T) {
	w := start(t, open)
	w.publish(dm("ana", "before the recording"))
	if _, err := whatif.Run(t.Context(), whatif.Options{Source: w, Config: w.live.Load().Config}); !errors.Is(err, whatif.ErrNoRecording) {
		t.Fatalf("error = %v, want ErrNoRecording", err)
	}
	w.Advance(time.Second)
	w.load(open, recorded)
	w.publish(dm("ana", "early"))
	w.Advance(2 * time.Minute)
	w.publish(dm("bo", "slow"))

	rows, summary := w.whatIfAccount(open + ", sender_rate: 1, sender_budget: {tokens: 5}")
	want(t, "rows", rows, nil)
	want(t, "caveats", len(summary.Caveats), 4)
	for i, part := range []string{"demo.main.sender_budget is not played", "earlier events are left out", "The first 1m", "Left out, 1 of the events: the outcome is not known"} {
		if !strings.Contains(summary.Caveats[i], part) {
			t.Errorf("caveat %d = %q, want %q in it", i, summary.Caveats[i], part)
		}
	}
}

func TestWhatIfNamesTheChangedKeysThatItDoesNotPlay(t *testing.T) {
	const live = open + ", token: secret, hooks: [message_sent], delivery: {rate: 5}"
	w := start(t, live, recorded)
	w.publish(dm("ana", "hi"))
	policy := string(whatif.Policy(w.live.Load().Config))
	newPrompt := strings.Replace(configOf(live), "type: fake", "type: fake, system_prompt: Be brief., busy: merge", 1)
	for name, tc := range map[string]struct {
		config  string
		options whatif.Options
		want    []string
	}{
		"the same, written otherwise": {config: configOf("delivery: {rate: '5'}, hooks: message_sent, token: secret, sender_rate: 9, " + open)},
		"changed, removed and added": {
			config: configOf(open + ", token: other, delivery: {rate: 5, max_length: 9}"),
			want:   []string{"channels.demo.main.delivery.max_length, channels.demo.main.hooks and channels.demo.main.token"},
		},
		"an unset variable":        {config: strings.Replace(configOf(live), "secret", "unset", 1), options: whatif.Options{StandIns: []string{"unset"}}},
		"another account's events": {config: configOf(open), options: whatif.Options{Filter: schemas.Filter{Account: "demo.sales"}}},
		"a prompt":                 {config: newPrompt, want: []string{"agents.helper.system_prompt", "agents.helper.busy"}},
		"a prompt, with agents":    {config: newPrompt, options: whatif.Options{Sampler: &whatif.Sampler{Size: 1}}, want: []string{"agents.helper.busy"}},
		"the policy":               {config: policy, options: whatif.Options{OnlyPolicy: true}},
		"an edited policy": {
			config: configOf(open + ", delivery: {rate: 1}"), options: whatif.Options{OnlyPolicy: true}, want: []string{"channels.demo.main.delivery.rate"},
		},
	} {
		_, summary := w.whatIf(w.parse(tc.config), tc.options)
		var named []string
		for _, caveat := range summary.Caveats {
			keys, _, _ := strings.Cut(strings.TrimPrefix(caveat, "The change to "), " is not played: ")
			named = append(named, keys)
		}
		want(t, name, named, tc.want)
	}
}

func TestWhatIfNamesTheChangedGlobalKeysThatItDoesNotPlay(t *testing.T) {
	const limits, token = "limits: {file: 1MiB}", "http: {tokens: {operator: a-token-that-is-long}}"
	w := start(t, open, recorded, limits, token)
	w.publish(dm("ana", "hi"))
	for name, tc := range map[string]struct {
		config  string
		options whatif.Options
		want    string
	}{
		"only keys that are played": {config: configOf(open, limits, token, "session: {scope: main, identity_links: {ana: [ana]}}", "retention: {dedupe: 1h}")},
		"changed, removed and added": {
			config: configOf(open, "limits: {file: 2MiB}", "session: {keep: 4}"), want: "http.tokens.operator, limits.file and session.keep",
		},
		"an unset variable": {config: configOf(open, limits, strings.Replace(token, "a-token", "a-stand-in", 1)), options: whatif.Options{StandIns: []string{"a-stand-in"}}},
		"an edited policy":  {config: configOf(open, "session: {keep: 4}"), options: whatif.Options{OnlyPolicy: true}, want: "session.keep"},
	} {
		_, summary := w.whatIf(w.parse(tc.config), tc.options)
		named, _, _ := strings.Cut(strings.TrimPrefix(strings.Join(summary.Caveats, "\n"), "The change to "), " is not played: ")
		want(t, name, named, tc.want)
	}
}

func TestWhatIfPlaysEventsThatTheOldConfigRefused(t *testing.T) {
	w := start(t, open, recorded)
	w.Publish("demo", "sales", []byte(`{"id":"s1","text":"hi","sender":{"id":"ana"},"conversation":{"kind":"direct","id":"c"}}`))
	routed := dm("ana", "hi")
	routed.Route = &schemas.Route{SessionKey: "own"}
	w.publish(routed)
	rows, _ := w.whatIf(w.parse(`{agents: {helper: {}}, channels: {demo: {"*": {dm: {policy: open}, trust_routes: true}}}}`), whatif.Options{})
	want(t, "rows", rows, []string{"s1 drop unknown_account -> dispatch", "m1 drop invalid -> dispatch"})
}

func TestTheRecordingExpiresGivesWayAndYieldsToErase(t *testing.T) {
	w := start(t, open, recorded)
	holds := func(text string) bool {
		return strings.Contains(fmt.Sprint(w.State(record.Ingest)), text)
	}
	quoting := dm("bo", "first")
	quoting.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{Text: "private words", Sender: schemas.Sender{ID: "ana"}}}
	w.publish(dm("ana", "private words"))
	w.publish(quoting)
	w.change(ops.Erase, schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: "ana"}})
	want(t, "after an erase", []bool{holds("private"), holds("first")}, []bool{false, true})

	w.Now = w.Now.Add(47 * time.Hour)
	w.publish(dm("bo", "second"))
	w.Advance(62 * time.Minute)
	w.publish(dm("bo", "third"))
	want(t, "after its retention", []bool{holds("first"), holds("second")}, []bool{false, true})

	w.SetRoom(step.Room{RecordingSince: w.Now.Add(-time.Minute)})
	want(t, "under pressure", []any{holds("second"), holds("third"), len(w.traces(schemas.Filter{}))}, []any{false, true, 4})

	w.load(open)
	want(t, "once it is switched off", holds("third"), false)
}

func TestWhatIfAsksAgentsWithTheConversationOfThen(t *testing.T) {
	w := start(t, open, recorded)
	for _, text := range []string{"one", "two", "/reset", "three"} {
		w.publish(dm("ana", text))
		w.Advance(time.Second)
	}
	sampler, posts := &whatif.Sampler{Size: 5}, len(w.platform.posts)
	w.whatIf(w.live.Load().Config, whatif.Options{Sampler: sampler})
	w.requests, w.prefix = nil, "new "
	for _, sample := range sampler.Samples() {
		if err := whatif.Ask(t.Context(), w.live.Load(), []*whatif.Sample{sample}, func() {}); err != nil {
			t.Fatal(err)
		}
		want(t, "caveats", sample.Caveats, nil)
	}
	var transcripts [][]string
	for _, request := range w.requests {
		want(t, "admission", request.Admission, schemas.ObserveOnly)
		transcripts = append(transcripts, said(request.Transcript))
	}
	want(t, "transcripts", transcripts, [][]string{nil, {"user one", "agent re:one"}, nil})
	row := sampler.Samples()[1].Row
	want(t, "replies", []any{row.Before.Replies, row.After.Replies, row.After.Usage.OutputTokens}, []any{[]string{"re:two"}, []string{"new re:two"}, int64(3)})
	want(t, "posts", len(w.platform.posts), posts)
}
