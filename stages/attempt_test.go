package stages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// backReports tells the attempt something, and then answers as usual.
func backReports(report func(*agents.Attempt)) backScript {
	return func(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		report(agents.AttemptOf(ctx))
		return backEcho(request)
	}
}

func TestClosingFileJoinsTheStreamedText(t *testing.T) {
	for _, mode := range []string{"off", "blocks", "preview"} {
		b := backStart(t, backStreaming(mode))
		b.helper.script = func(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
			_, err := backStreams(2*time.Second, backParagraph, "Here it is.")(ctx, request, stream)
			return []schemas.Payload{{Media: []schemas.Media{{URL: "https://t.example/a.png"}}}}, err
		}
		b.say("m1", "c1", "a")
		b.Advance(time.Minute)
		var words []string
		files := 0
		for _, reply := range b.replies() {
			if reply.Op == record.Deliver {
				words, files = append(words, strings.Fields(reply.Payload.Text)...), files+len(reply.Payload.Media)
			}
		}
		backWant(t, mode, fmt.Sprint(words, files), fmt.Sprint(strings.Fields(backParagraph+"Here it is."), 1))
	}
}

func TestReportReachesTheChatTheTraceAndTheStageEvent(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.script = func(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		attempt := agents.AttemptOf(ctx)
		attempt.AddUsage(schemas.Usage{InputTokens: 10, OutputTokens: 1})
		attempt.AddStep(schemas.RunStep{Kind: "model", Name: fmt.Sprint(request.Attempt)})
		if request.Attempt == 1 {
			return nil, errOverloaded
		}
		attempt.MarkCutOff()
		attempt.Remark("It has a field too many.")
		return []schemas.Payload{{Text: "The dose is 1"}}, nil
	}
	b.say("m1", "c1", "a")
	b.Advance(time.Second)
	b.wantShown("The dose is 1… [cut off]")
	b.wantEnds("m1 done dispatch cut_off")
	usage, trace := schemas.Usage{InputTokens: 20, OutputTokens: 2}, b.trace("m1")
	backWant(t, "report", trace.RunReport, schemas.RunReport{Attempts: 2, Usage: usage, Steps: []schemas.RunStep{{Kind: "model", Name: "1"}, {Kind: "model", Name: "2"}}})
	backWant(t, "stage event", b.Events(record.Dispatch)[0].Usage, usage)
	backWant(t, "remark", strings.HasSuffix(trace.Hint, "It has a field too many."), true)
}

func TestBudgetStopsRunsAndSaysSoOnce(t *testing.T) {
	b := backStart(t, backConfig{account: "sender_budget: {tokens: 100, per: 10m}, limit_reply: enough"})
	b.helper.script = backReports(func(a *agents.Attempt) { a.AddUsage(schemas.Usage{InputTokens: 50, OutputTokens: 10}) })
	for _, text := range []string{"a", "b", "c", "d"} {
		b.say(text, "c1", text)
		b.Restart()
	}
	b.say("other", "c2", "other")
	b.Advance(10 * time.Minute)
	b.say("e", "c1", "e")
	b.wantShown("re:a", "re:b", "enough", "re:other", "re:e")
	backWant(t, "reason", b.trace("d").Reason, schemas.ReasonOverBudget)
}

func backClick(deliveryID, label string) backEdit {
	return backWithFacts(func(f *record.Facts) {
		f.Kind, f.Answer = schemas.KindInteraction, &record.QuestionEnding{DeliveryID: deliveryID, ChoiceID: "yes", Label: label}
	})
}

func TestCheckpointOutlivesCrashRetryAndQuestion(t *testing.T) {
	b := backStart(t, backConfig{})
	var found []string
	b.helper.script = func(ctx context.Context, _ *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		attempt := agents.AttemptOf(ctx)
		found = append(found, string(attempt.Checkpoint)+"/"+string(attempt.Memo))
		switch len(found) {
		case 1:
			return nil, errors.Join(attempt.SaveCheckpoint([]byte("called")), steptest.Hang(ctx))
		case 2:
			return nil, errors.New("broken")
		case 3:
			err := errors.Join(attempt.SaveCheckpoint([]byte("asked")), attempt.SetMemo([]byte("task")))
			return []schemas.Payload{{Text: "Refund?", Buttons: []schemas.Button{{ID: "yes", Label: "Yes"}}}}, err
		}
		return nil, nil
	}
	b.say("m1", "c1", "refund me")
	b.Restart()
	b.change(ops.InboundRetry, b.refs["m1"])
	b.say("m2", "c1", "meanwhile")
	b.Restart()
	question := b.replies()[0].DeliveryID
	b.say("k1", "c1", "", backClick(question, "Yes"))
	click := b.helper.last()
	backWant(t, "click", []string{string(click.Kind), click.BodyForAgent, click.Interaction.ID, click.Interaction.DeliveryID}, []string{"interaction", "Yes", "yes", question})
	b.say("m3", "c1", "/reset")
	b.say("m4", "c1", "anew")
	backWant(t, "checkpoint/memo", found, []string{"/", "called/", "called/", "/task", "asked/task", "/"})
	b.erase("c1")
	b.wantNoJobs()
}

// backAsks stores the message in a checkpoint and a memo, and asks. It answers a click with that checkpoint, which it stores again.
func backAsks(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
	attempt := agents.AttemptOf(ctx)
	state := append(attempt.Checkpoint, request.BodyForAgent...)
	err := errors.Join(attempt.SaveCheckpoint(state), attempt.SetMemo(state))
	return []schemas.Payload{{Text: "Sure?", Buttons: []schemas.Button{{Label: "Yes"}}}}, err
}

func TestStateGoesWithEveryMessageThatWroteIt(t *testing.T) {
	for name, forget := range map[string]func(*backRig){
		"erase": func(b *backRig) { b.erase("ada") },
		"deletion": func(b *backRig) {
			b.say("d1", "g1", "", backWithFacts(func(f *record.Facts) { f.NoRun, f.Deleted = schemas.ReasonDeleted, &record.Deleted{MessageID: "m1"} }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := backStart(t, backConfig{})
			b.helper.script = backAsks
			b.say("m1", "g1", "refund me", backInGroup("ada"))
			b.say("k1", "g1", "", backInGroup("sam"), backClick(b.replies()[0].DeliveryID, "Yes"))
			forget(b)
			b.wantNoJobs()
		})
	}
}

func TestRunStaysWithTheAgentThatHasItsCheckpoint(t *testing.T) {
	b := backStart(t, backConfig{agent: "fallback: watcher"})
	b.helper.script = func(ctx context.Context, _ *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		return nil, errors.Join(agents.AttemptOf(ctx).SaveCheckpoint([]byte("refunded")), errors.New("no quota"))
	}
	b.say("m1", "c1", "a")
	b.Advance(time.Minute)
	b.wantEnds("m1 error dispatch agent_error")

	b.helper.answer(nil, errors.New("no quota"))
	b.watcher.script = backAsks
	b.say("m2", "c1", "b")
	b.Advance(time.Second)
	b.helper.script = nil
	b.say("k1", "c1", "", backClick(b.replies()[0].DeliveryID, "Yes"))
	b.Advance(time.Second)
	backWant(t, "the fallback's runs", b.watcher.texts(), []string{"b", "Yes"})
}

func TestClickMergesWithNothingAndInterruptsNothing(t *testing.T) {
	for busy, want := range map[string][]string{"merge": {"a", "Yes", "b\nc"}, "interrupt": {"a", "Yes", "b\nc"}} {
		b := backStart(t, backConfig{agent: "busy: " + busy})
		release := b.helper.hold("a", "Yes")
		b.say("m1", "c1", "a")
		b.say("k1", "c1", "", backClick("d1", "Yes"))
		backWant(t, "outcomes after the click", len(b.Events(record.Finalize)), 0)
		b.say("m2", "c1", "b")
		b.say("m3", "c1", "c")
		release()
		b.Run()
		backWant(t, busy, b.helper.texts(), want)
	}
}

func TestWhoeverStartedARunMayStopIt(t *testing.T) {
	b := backStart(t, backConfig{})
	unauthorised := backWithFacts(func(f *record.Facts) { f.CommandAuthorized = false })
	b.helper.hold("a")
	b.say("m1", "g1", "a", backInGroup("ana"))
	b.say("m2", "g1", "/stop", backInGroup("bo"), unauthorised)
	b.say("m3", "g1", "/stop", backInGroup("ana"), unauthorised)
	b.wantEnds("m2 drop drop command_denied", "m3 handled handled command", "m1 done dispatch cancelled")
}

// backPlatform serves each file's handle as its content, but for the handles that it treats otherwise.
type backPlatform struct {
	backAdapter
	stalled bool
	fetched []string
}

func (p *backPlatform) Fetch(ctx context.Context, file schemas.Media) (io.ReadCloser, error) {
	p.fetched = append(p.fetched, file.Handle)
	switch file.Handle {
	case "gone":
		return nil, channel.Rejected(schemas.MediaGone, errors.New("404"))
	case "broken":
		return nil, errors.New("502")
	case "slow":
		if err := steptest.Wait(ctx, func() bool { return !p.stalled }); err != nil {
			return nil, err
		}
	}
	return io.NopCloser(strings.NewReader(file.Handle)), nil
}

func backWithPlatform(t *testing.T, cfg backConfig) (*backRig, *backPlatform) {
	platform := &backPlatform{stalled: true}
	b := backStart(t, cfg)
	b.adapter = platform
	b.live.Store(nil) // so that the accounts are opened anew
	b.load(t, cfg)
	return b, platform
}

func backFiles(handles ...string) backEdit {
	return func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
		for _, handle := range handles {
			c.Media = append(c.Media, schemas.Media{Kind: "image", Handle: handle})
		}
	}
}

func TestSlowDownloadHoldsUpOnlyItsSession(t *testing.T) {
	b, platform := backWithPlatform(t, backConfig{agent: "concurrency: 1, transcript: 5"})
	b.say("m1", "c1", "look", backObserved, backFiles("slow"), func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
		c.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{Media: []schemas.Media{{Handle: "quoted"}}}}
	})
	b.say("m2", "c1", "and?")
	b.say("m3", "c2", "other")
	b.Restart()
	b.wantShown("re:other")
	backWant(t, "hint", b.trace("m1").Hint, "Its files are being downloaded from the platform.")
	platform.stalled = false
	release := b.helper.hold("look")
	b.Run()
	backWant(t, "files that must be kept", len(b.NeededFiles()) >= 2, true)
	release()
	b.Run()
	b.wantShown("re:other", "re:look", "re:and?")
	backWant(t, "downloads", platform.fetched, []string{"slow", "slow", "quoted"})

	request, followUp := b.helper.requests[1], b.helper.last().Transcript[0]
	for _, file := range []schemas.Media{request.Media[0], request.Supplemental.Quote.Media[0], followUp.Media[0], followUp.Supplemental.Quote.Media[0], b.watcher.last().Media[0]} {
		if file.ID == "" || file.Size == 0 || !strings.HasSuffix(file.DownloadURL, file.ID) || file.Handle != "" {
			t.Errorf("an agent got the file %+v", file)
		}
	}
	backWant(t, "upload_url", request.UploadURL, "http://files.invalid/upload")
	b.wantNoJobs()
}

func TestFileThatCannotBeHadCostsNoMessage(t *testing.T) {
	b, _ := backWithPlatform(t, backConfig{})
	b.say("m1", "c1", "look", backFiles("gone", "broken", "fine"))
	b.Advance(45 * time.Second)
	b.wantShown("re:look")
	media := b.helper.last().Media
	backWant(t, "errors", []string{media[0].Error, media[1].Error, media[2].Error}, []string{"gone", "unavailable", ""})
	b.wantNoJobs()
}

func TestEraseCallsOffADownload(t *testing.T) {
	b, platform := backWithPlatform(t, backConfig{})
	b.say("m1", "c1", "look", backFiles("slow", "next"))
	b.erase("c1")
	platform.stalled = false
	b.Advance(time.Minute)
	b.wantEnds("m1 drop drop erased")
	backWant(t, "stored files", b.files.IDs(), nil)
	b.wantNoJobs()
}

func TestAnswersDataIsStoredAndTranscriptionsAreKept(t *testing.T) {
	b, _ := backWithPlatform(t, backConfig{agent: "transcript: 5"})
	b.helper.script = func(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		if request.Media[0].Text == "" {
			agents.AttemptOf(ctx).AddTranscription(request.Media[0].ID, "spoken words")
			return nil, errOverloaded
		}
		return []schemas.Payload{{Media: []schemas.Media{{Name: "a.txt", Data: "aGVsbG8="}}}}, nil
	}
	b.say("m1", "c1", "", backFiles("voice"))
	b.Advance(time.Second)
	sent, entries := b.replies()[0].Payload.Media[0], b.session(backKey("c1")).Transcript
	backWant(t, "the file that goes out", fmt.Sprint(sent.ID != "", sent.Size, sent.Data), "true 5")
	backWant(t, "the conversation", []string{entries[0].Media[0].Text, entries[1].Media[0].ID}, []string{"spoken words", sent.ID})
}

func TestThreadStarterIsFetchedAndShownOnce(t *testing.T) {
	b, platform := backWithPlatform(t, backConfig{agent: "transcript: 5"})
	for _, id := range []string{"m1", "m2", "m3"} {
		b.say(id, "g1", "why?", backInGroup("bo"), func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
			c.Supplemental = &schemas.Supplemental{ThreadStarter: &schemas.Excerpt{ID: "t1", Media: []schemas.Media{{Handle: "chart"}}}}
		})
	}
	request, starters := b.helper.last(), 0
	for _, entry := range append(request.Transcript, b.session(backKey("g1")).Transcript...) {
		if entry.Supplemental != nil {
			starters++
		}
	}
	backWant(t, "downloads, starters in transcript and thread", []int{len(platform.fetched), starters}, []int{1, 1})
	backWant(t, "the request's file", request.Supplemental.ThreadStarter.Media[0].ID, b.files.IDs()[0])
}
