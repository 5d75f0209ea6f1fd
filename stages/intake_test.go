package stages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func (f *frontRig) quarantine(filter schemas.Filter) []schemas.FailedEvent {
	return steptest.Rows[schemas.FailedEvent](f.Rig, ops.InboundList, schemas.OpRequest{Filter: filter})
}

func (f *frontRig) erase(sender string) []schemas.Change {
	return steptest.Rows[schemas.Change](f.Rig, ops.Erase, schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: sender}})
}

func TestAPublishWithTooManyEventsIsOneRow(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send("[" + strings.Repeat("{},", 340_000) + "{}]")
	rows := f.quarantine(schemas.Filter{})
	frontWant(t, "rows and outcomes", []int{len(rows), len(f.results())}, []int{1, 1})
	frontWantIn(t, "error", rows[0].Error, "more than 20000 events")
}

func TestQuarantineKeepsToItsShare(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.SetRoom(step.Room{Quarantine: 20_000})
	for i := range 100 {
		f.send(fmt.Sprintf("junk %03d %s", i, strings.Repeat("x", 1000)))
	}
	rows := f.quarantine(schemas.Filter{})
	if len(rows) < 10 || len(rows) > 20 || f.Status().FailedEvents != len(rows) {
		t.Errorf("%d rows are kept and %d counted, want 10 to 20", len(rows), f.Status().FailedEvents)
	}
	frontWant(t, "the newest, found by its body", len(f.quarantine(schemas.Filter{Search: "JUNK 099"})), 1)
}

func TestEraseLeavesOthersWhoseBytesHoldTheID(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(`{"id":"m42","sender":{"id":"7"},"text":"42 is mine" oops}`, `{"sender":{"id":"142"},"text":"mine" oops}`, `42`, `{"sender":{"id":42},"text":"secret" oops}`)
	frontWant(t, "erased and left", []int{len(f.erase("42")), len(f.quarantine(schemas.Filter{}))}, []int{1, 3})
	if f.holds("secret") {
		t.Error("the sender's own bytes stay")
	}
}

// slowIngester reads "sender:text" pairs, or one event in chatweir's format, once it is released.
type slowIngester struct {
	frontAdapter
	released bool
}

func (a *slowIngester) Ingest(ctx context.Context, raw channel.Raw) (events []schemas.Event, _ error) {
	if err := steptest.Wait(ctx, func() bool { return a.released }); err != nil {
		return nil, err
	}
	if event, err := channel.ReadEvent(raw.Data); err == nil {
		return []schemas.Event{event}, nil
	}
	for pair := range strings.FieldsSeq(string(raw.Data)) {
		sender, text, _ := strings.Cut(pair, ":")
		events = append(events, schemas.Event{ID: "m" + sender, Text: text, Sender: schemas.Sender{ID: sender}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: sender}})
	}
	return events, nil
}

func TestEraseReachesPayloadsThatWaitForTheirAdapter(t *testing.T) {
	adapter := new(slowIngester)
	f := startFront(t, frontConfig(frontOpen+", connector: go"), adapter)
	f.send("42:secret 7:shared", frontDM("own", "42", "plain-secret"), frontDM("other", "142", "42 stays"))
	frontWant(t, "erased", len(f.erase("42")), 2)
	if f.holds("plain-secret") {
		t.Error("a payload of the sender alone stays")
	}
	adapter.released = true
	f.Run()
	f.wantTexts("shared", "42 stays")
	frontWant(t, "outcomes", len(f.results()), 4)
	if f.holds("secret") {
		t.Error("the sender's text stays")
	}
}

func TestAnEventsDataBecomesAStoredFileAndKeepsItsPlace(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.files = new(filetest.Store)
	f.load(t, frontConfig(frontOpen))
	large := strings.Repeat("QUJD", 100_000) // more than an event may have of anything else
	f.send(frontDM("m1", "ana", "look", `"media":[{"name":"a.txt","data":"`+large+`"},{"data":"!"},{"id":"forged"},{"handle":"h"}]`) + "\n" + frontDM("m2", "ana", "well?"))
	f.wantTexts("look", "well?")

	media := f.runs()[0].Media
	frontWant(t, "errors", []string{media[0].Error, media[1].Error, media[2].Error}, []string{"", schemas.MediaBadData, schemas.MediaGone})
	for _, file := range media {
		frontWant(t, "data and handle", file.Data+file.Handle, "")
	}
	stored, err := f.files.For("demo", "main").Open(t.Context(), media[0].ID)
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Close()
	content, _ := io.ReadAll(stored)
	frontWant(t, "the file is whole", string(content) == strings.Repeat("ABC", 100_000), true)

	f.send(frontDM("a1", "ana", "", `"album":"x","media":[{"data":"QUJD"}]`))
	frontWant(t, "files that a waiting album needs", len(f.NeededFiles()), 1)
}

// threadReader fetches a thread's first message.
type threadReader struct {
	frontAdapter
	asked []string
	fetch func(context.Context) error
}

func (*threadReader) NeedsContext(e schemas.Event) bool { return e.Conversation.ThreadID != "" }

func (a *threadReader) FetchContext(ctx context.Context, e schemas.Event) (schemas.Supplemental, error) {
	a.asked = append(a.asked, e.ID)
	return schemas.Supplemental{ThreadStarter: &schemas.Excerpt{Text: "the report", Sender: schemas.Sender{ID: e.Conversation.ThreadID}}}, a.fetch(ctx)
}

func inThread(starter string) string { return `"conversation":{"thread_id":"` + starter + `"}` }

func TestContextIsFetchedOnlyForAdmittedMessages(t *testing.T) {
	adapter := &threadReader{fetch: func(context.Context) error { return nil }}
	f := startFront(t, frontConfig("connector: go, groups: {allow_from: [ana, bo]}, context_visibility: allowlist"), adapter)
	f.send(frontGroup("denied", "eve", "why?", inThread("bo"), frontMention), frontGroup("chatter", "ana", "hm", inThread("bo")))
	f.send(frontGroup("m1", "ana", "why?", inThread("bo"), frontMention), frontGroup("m2", "ana", "why?", inThread("eve"), frontMention))
	frontWant(t, "fetched for", adapter.asked, []string{"m1", "m2"})
	frontWant(t, "an allowed sender's words", f.runs()[0].Supplemental.ThreadStarter.Text, "the report")
	frontWant(t, "a denied sender's words", f.runs()[1].Supplemental, nil)
}

func TestAFetchThatFailsOrHangsCostsNoMessageAndNoOrder(t *testing.T) {
	for name, fetch := range map[string]func(context.Context) error{
		"error": func(context.Context) error { return errors.New("down") }, "hang": steptest.Hang, "panic": func(context.Context) error { panic("bug") },
	} {
		t.Run(name, func(t *testing.T) {
			f := startFront(t, frontConfig(frontOpen+", connector: go"), &threadReader{fetch: fetch})
			f.send(frontDM("m1", "ana", "first", inThread("bo")), frontDM("m2", "ana", "second"))
			f.Advance(callbackTimeout)
			f.wantTexts("first", "second")
		})
	}
}

func TestADamagedWaitingRowIsQuarantinedAndTheRestGoOn(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", debounce: 1s"))
	f.send(frontDM("m1", "ana", "damaged"), frontDM("m2", "ana", "beside it"), frontDM("m3", "bo", "elsewhere"))
	f.damage(record.Preflight, "damaged")
	f.Advance(time.Second)
	f.wantOutcomes("m2 drop internal_error", "m3 dispatch")
	frontWant(t, "quarantined", len(f.quarantine(schemas.Filter{})), 2)

	steptest.Rows[schemas.Change](f.Rig, ops.InboundRetry, schemas.OpRequest{})
	f.Advance(time.Second)
	f.wantTexts("elsewhere", "beside it")
}

// damage cuts short the rows of a stage that hold text.
func (f *frontRig) damage(stage record.Stage, text string) {
	for key, value := range f.State(stage) {
		if strings.Contains(value, text) {
			f.overwrite(stage, key, value[:10])
		}
	}
}

func (f *frontRig) overwrite(stage record.Stage, key, value string) {
	f.T.Helper()
	if _, err := steptest.Try[struct{}](f.Rig, step.Call{Op: "overwrite " + stage.String(), OpRequest: schemas.OpRequest{IDs: []string{key, value}}}); err != nil {
		f.T.Fatal(err)
	}
}

// withOverwrite gives each unit a command that sets a row, so that a test can plant an old or a damaged one.
func withOverwrite(units []step.Unit) []step.Unit {
	for _, unit := range units {
		unit.Commands["overwrite "+unit.Stage.String()] = func(tx step.Tx, call step.Call) (step.Page, error) {
			tx.Set(call.IDs[0], []byte(call.IDs[1]))
			return step.Page{}, nil
		}
	}
	return units
}

func TestAHiddenForwardThatIsTheWholeMessageShowsNothing(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", context_visibility: allowlist, debounce: 1s"))
	forward := func(allowed bool) string {
		return fmt.Sprintf(`"supplemental":{"forwarded":{"inline":true,"sender":{"id":"%[1]t"},"sender_allowed":%[1]t}}`, allowed)
	}
	f.send(frontGroup("h1", "bo", "denied words", forward(false)), frontGroup("m1", "ana", "denied words", forward(false), frontMention))
	f.Advance(time.Second)
	f.send(frontGroup("m2", "ana", "denied words", forward(false), frontMention), frontGroup("m3", "ana", "my own", frontMention))
	f.send(frontGroup("m4", "ana", "allowed words", forward(true), frontMention))
	f.Advance(time.Second)
	f.wantTexts("[forwarded message]", "[forwarded message]", "my own", "allowed words")
	for _, run := range f.runs() {
		frontWant(t, "the denied words show", strings.Contains(run.Body, "denied"), false)
	}
}
