package slack_test

import (
	"io"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/schemas"
)

func TestFetch(t *testing.T) {
	w := newWorkspace(t)
	id := w.addFile(channeltest.File{Data: []byte("PDF")})
	address := w.url + "/files-pri/" + id
	for _, tc := range []struct{ name, options, handle, want string }{
		{"by its address", w.options(), address, "PDF"},
		{"by its id alone", w.options(), id, "PDF"},
		{"deleted", w.options(), w.url + "/files-pri/F9", "rejected gone"},
		{"an id that is gone", w.options(), "F9", "rejected gone"},
		{"with no right to read files", strings.Replace(w.options(), botToken, "xoxb-other", 1), address, "rejected refused"},
		{"at another host", w.options(), strings.Replace(address, "127.0.0.1", "localhost", 1), "rejected refused"},
		{"a method in place of a file", w.options(), w.url + "/files-pri/../api/auth.revoke", "rejected refused"},
	} {
		content, err := farside.Open(t, slack.Connector(), tc.options).(channel.Fetcher).Fetch(t.Context(), schemas.Media{Handle: tc.handle})
		got := farside.Outcome(channel.Result{}, err)
		if err == nil {
			data, _ := io.ReadAll(content)
			content.Close()
			got = string(data)
		}
		if got != tc.want {
			t.Errorf("%s: got %s (%v), want %s", tc.name, got, err, tc.want)
		}
	}
}

func TestOnlyTheSharingOfAFileIsAnAttempt(t *testing.T) {
	w := newWorkspace(t)
	account := channeltest.Account(t, w.options())
	adapter := farside.OpenAccount(t, slack.Connector(), account)
	item, _ := account.Files.Put(t.Context(), schemas.Media{Name: "c.pdf"}, strings.NewReader("PDF"))
	part := schemas.Part{To: ada, Text: "hi @here", Media: []schemas.Media{item}}
	reconcile := func() string { return farside.Outcome(adapter.(channel.Reconciler).Reconcile(t.Context(), part)) }

	w.Script(0, "")
	w.Script(500, "")
	_, err := adapter.(channel.Uploader).Upload(t.Context(), part)
	if got := farside.Outcome(channel.Result{}, err); got != "not_dispatched http_500" {
		t.Errorf("a failed upload shows nothing, but got %s", got)
	}
	if part.Upload, err = adapter.(channel.Uploader).Upload(t.Context(), part); err != nil || reconcile() != "unknown not_reconciled" {
		t.Fatalf("Upload = %v, and Reconcile %s", err, reconcile())
	}
	w.LoseNextAnswer()
	if got := farside.Outcome(adapter.Send(t.Context(), part)); got != "unknown connection_lost" || reconcile() != "sent" {
		t.Errorf("after a lost answer, Send is %s and Reconcile %s", got, reconcile())
	}

	// A replay finds its upload used up. Its receipt has the message, which shows that Send waited for that.
	result, err := adapter.Send(t.Context(), part)
	if shown := w.Shown(dm); err != nil || len(shown) != 2 || result.MessageIDs[0] != shown[1].ID || shown[1].Text != "hi @\u200Bhere" {
		t.Errorf("got %+v, %v; the chat shows %+v", result, err, shown)
	}
}
