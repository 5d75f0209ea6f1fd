package natsserve_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// once offers one payload, and reports how Accept ended. Its Preflight goes by a message's text.
type once struct {
	channel.SendFunc
	payload  string
	accepted chan error
}

func (o once) Receive(ctx context.Context, inbox channel.Inbox) error {
	o.accepted <- inbox.Accept(ctx, nil, channel.Raw{Data: []byte(o.payload)})
	<-ctx.Done()
	return nil
}

func (once) Preflight(_ context.Context, event schemas.Event) (schemas.Event, error) {
	switch event.Text {
	case "garbled":
		return event, errors.New("no key")
	case "spam":
		event.Admission = &schemas.Verdict{Kind: schemas.Drop}
	}
	event.Text = strings.ToUpper(event.Text)
	return event, nil
}

// published serves an adapter until it has offered its payload, and returns the lines of the raw stream.
func (r *rig) published(adapter channel.Adapter, accepted <-chan error) (lines []string) {
	raw := must(must(jetstream.New(r.nc)).CreateStream(r.t.Context(), jetstream.StreamConfig{Name: "raw", Subjects: []string{"cw.raw.demo.main"}}))
	r.serve(adapter)
	if err := <-accepted; err != nil {
		r.t.Fatal(err)
	}
	for sequence := range must(raw.Info(r.t.Context())).State.LastSeq {
		lines = append(lines, strings.Split(string(must(raw.GetMsg(r.t.Context(), sequence+1)).Data), "\n")...)
	}
	return lines
}

func TestPreflightComesBeforeThePublish(t *testing.T) {
	adapter := once{payload: `[{"id":1,"text":"a"},{"id":2,"text":"garbled"}]` + "\n" + `{"id":3,"text":"b"}`, accepted: make(chan error)}
	var got []string
	for _, line := range setup(t).published(adapter, adapter.accepted) {
		fields := web.Lenient[map[string]any]([]byte(line))
		got = append(got, fmt.Sprint(fields["text"], " ", fields["ingest_error"]))
	}
	if diff := cmp.Diff([]string{"A <nil>", "<nil> preflight: no key", "B <nil>"}, got); diff != "" {
		t.Error(diff)
	}
}

// fetching makes a message of each word of its payload, with a file that has the word as its handle.
type fetching struct {
	once
	files map[string]string
}

func (fetching) Ingest(_ context.Context, raw channel.Raw) (events []schemas.Event, _ error) {
	for word := range strings.FieldsSeq(string(raw.Data)) {
		events = append(events, schemas.Event{ID: word, Text: word, Media: []schemas.Media{{Name: word + " & co", Handle: word}}})
	}
	return events, nil
}

func (fetching) NeedsContext(event schemas.Event) bool { return event.ID == "reply" }

func (fetching) FetchContext(context.Context, schemas.Event) (schemas.Supplemental, error) {
	return schemas.Supplemental{Quote: &schemas.Excerpt{Media: []schemas.Media{{Handle: "small"}}}}, nil
}

func (f fetching) Fetch(_ context.Context, file schemas.Media) (io.ReadCloser, error) {
	if file.Handle == "locked" {
		return nil, channel.AccountDown("unauthorized", nil)
	}
	content, found := f.files[file.Handle]
	if !found {
		return nil, channel.Rejected(schemas.MediaGone, nil)
	}
	return io.NopCloser(strings.NewReader(content)), nil
}

func TestFilesAndQuotesAreFetchedBeforeThePublish(t *testing.T) {
	r, files := setup(t), (&filetest.Store{MaxSize: 300 << 10}).For("demo", "main")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		stored, err := web.ReceiveFile(w, request, files)
		if err != nil {
			w.WriteHeader(web.FileStatus(err))
		}
		_, _ = w.Write(web.JSON(stored))
	}))
	t.Cleanup(server.Close)
	must(r.nc.Subscribe("cw.upload.demo.main", func(m *nats.Msg) { _ = m.Respond(web.JSON(schemas.UploadAnswer{UploadURL: server.URL})) }))

	adapter := fetching{
		once{payload: "small large huge reply locked spam", accepted: make(chan error)},
		map[string]string{"small": "hi", "spam": "buy", "large": strings.Repeat("x", 280<<10), "huge": strings.Repeat("x", 310<<10)},
	}
	var got []string
	for _, line := range r.published(adapter, adapter.accepted) {
		event := must(channel.ReadEvent([]byte(line)))
		if event.Supplemental != nil {
			event.Media = append(event.Media, event.Supplemental.Quote.Media...)
		}
		for _, file := range must(channel.StoreFiles(t.Context(), files, event.Media)) {
			got = append(got, fmt.Sprintf("%s: %d %s", event.ID, file.Size, file.Error))
		}
	}
	want := []string{"small: 2 ", "large: 286720 ", "huge: 0 too_large", "reply: 0 gone", "reply: 2 ", "locked: 0 unavailable", "spam: 0 "}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
