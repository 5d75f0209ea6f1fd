package e2e_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

var writeStore = flag.Bool("write-store", false, "have TestStoredFormats write testdata/store-v<format> anew; never for a format that was released")

// formatConfig keeps everything for a century, so that a stored fixture doesn't age.
const formatConfig = `
retention: {dedupe: 876000h, settled: 876000h, traces: 876000h, sessions: 876000h}
agents: {bot: {type: echo, transcript: 5}, away: {type: nats}}
default_agent: bot
bindings: [{agent: away, match: {peer: {kind: group, id: waiting}}}]
channels:
  demo:
    "*": {connector: nats, groups: {policy: open}, delivery: {expire_after: 876000h}}
`

func groupMessage(id, from, group, text string, mentioned bool) schemas.Event {
	event := rig.DM(id, from, text)
	event.Conversation, event.Mentions.Mentioned = schemas.Conversation{Kind: schemas.Group, ID: group}, mentioned
	return event
}

func deliveriesByText(n *rig.Node) map[string]schemas.Delivery {
	all := map[string]schemas.Delivery{}
	for _, delivery := range rig.Rows[schemas.Delivery](n, "outbox", "list") {
		all[delivery.Text] = delivery
	}
	return all
}

// storedDeliveries is the statuses that a fixture has a delivery of, each with its status as its text.
var storedDeliveries = []schemas.DeliveryStatus{schemas.Sent, schemas.Failed, schemas.Unknown, schemas.Queued}

func writeFixture(t *testing.T, dir string) {
	n := rig.Start(t, formatConfig)
	chat := n.Platform()
	chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		switch schemas.DeliveryStatus(part.Text) {
		case schemas.Failed:
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "blocked"}
		case schemas.Unknown:
			return &schemas.ConnectorAnswer{Status: schemas.AttemptUnknown}
		}
		return chat.Post(part)
	})
	n.Publish("demo.main", rig.DM("knock", "ada", "hello"))
	wait.Until(t, "the pairing notice", func() bool { return len(chat.Posts()) == 1 })
	rig.Rows[schemas.Change](n, "pairing", "approve", rig.Rows[schemas.Pairing](n, "pairing", "list")[0].Code)
	n.Publish("demo.main", groupMessage("history", "bob", "waiting", "said in passing", false), groupMessage("run", "bob", "waiting", "anyone?", true),
		groupMessage("pending", "bob", "waiting", "said later", false))
	n.Outcome("pending")
	for _, status := range storedDeliveries {
		switch status {
		case schemas.Failed:
			takeBackup(n) // so that the data folder has rows in its snapshot, and rows only in its logs
		case schemas.Queued:
			rig.Rows[schemas.Change](n, "outbox", "pause")
		}
		n.Publish("demo.main", rig.DM(string(status), "ada", string(status)))
		wait.Until(t, "a delivery", func() bool { return deliveriesByText(n)[string(status)].Status == status })
	}
	n.Stop()

	rig.Must(t, os.Remove(filepath.Join(n.Dir, "data", "console-token"))) // a secret, and no part of the format
	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	rig.Must(t, errors.Join(zipped.AddFS(os.DirFS(filepath.Join(n.Dir, "data"))), zipped.Close(), os.RemoveAll(dir), os.MkdirAll(dir, 0o755)))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "data.zip"), archive.Bytes(), 0o644))
	n.Start()
	rig.Rows[struct{}](n, "backup", filepath.Join(dir, "backup"))
	if size := folderBytes(dir); size > 300_000 {
		t.Errorf("the fixture takes %d bytes", size)
	}
}

// checkFixture requires that all that writeFixture stored is there, and goes on from where it was.
func checkFixture(t *testing.T, n *rig.Node) {
	n.Start()
	chat := n.Platform()
	deliveries := deliveriesByText(n)
	for _, status := range storedDeliveries {
		if got := deliveries[string(status)]; got.Status != status || got.To != "ada" || got.MessageID != string(status) {
			t.Errorf("the %s delivery = %+v", status, got)
		}
	}
	if sent, failed := deliveries["sent"], deliveries["failed"]; sent.Receipt == nil || failed.Code != "blocked" || len(failed.Attempts) != 1 {
		t.Errorf("a receipt or an attempt is lost: %+v, %+v", sent, failed)
	}
	if paired := rig.Rows[schemas.Pairing](n, "pairing", "list", "--status", "approved"); len(paired) != 1 || paired[0].SenderID != "ada" {
		t.Errorf("pairings = %+v", paired)
	}
	traces := rig.Rows[schemas.Trace](n, "trace", "sent")
	if len(traces) != 1 {
		t.Fatalf("traces = %+v", traces)
	}
	if sessions := rig.Rows[schemas.Session](n, "sessions", "show", traces[0].SessionKey); len(sessions) != 1 ||
		len(sessions[0].Transcript) != 2*len(storedDeliveries) || !strings.Contains(sessions[0].Transcript[0].Text, "sent") {
		t.Errorf("sessions = %+v", sessions)
	}

	runs := make(chan schemas.Context, 2)
	n.AgentFunc("away", func(run schemas.Context) string { runs <- run; return "back" })
	n.Publish("demo.main", rig.DM("sent", "ada", "a seen id"), rig.DM("new", "ada", "new"), groupMessage("next", "bob", "waiting", "now?", true))
	rig.Rows[schemas.Change](n, "outbox", "resume")
	wait.Until(t, "the replies", func() bool { return len(chat.Texts("waiting")) == 2 && slices.Contains(chat.Texts("ada"), "new") })
	for _, want := range [][2]string{{"run", "said in passing"}, {"next", "said later"}} {
		if run := <-runs; run.MessageID != want[0] || !slices.ContainsFunc(run.History, func(h schemas.HistoryEntry) bool { return h.Text == want[1] }) {
			t.Errorf("the run of %s has the history %+v, want %q", run.MessageID, run.History, want)
		}
	}
	rig.Rows[schemas.Change](n, "outbox", "replay", deliveries["failed"].ID, "--include-expired")
	wait.Until(t, "the replay", func() bool { return len(chat.Texts("ada")) >= 3 })
	if got, want := chat.Texts("ada"), []string{"queued", "new", "failed"}; !slices.Equal(got, want) {
		t.Errorf("replies = %q, want %q", got, want)
	}
}

// TestStoredFormats opens a store of every format that was ever released.
func TestStoredFormats(t *testing.T) {
	t.Parallel()
	for format := 1; format <= commit.Format; format++ {
		dir, err := filepath.Abs(fmt.Sprint("testdata/store-v", format))
		if rig.Must(t, err); *writeStore && format == commit.Format {
			writeFixture(t, dir)
		}
		unzip := func(t *testing.T, n *rig.Node) {
			archive, err := zip.OpenReader(filepath.Join(dir, "data.zip"))
			rig.Must(t, err)
			defer archive.Close()
			rig.Must(t, os.CopyFS(filepath.Join(n.Dir, "data"), archive))
		}
		for name, fill := range map[string]func(*testing.T, *rig.Node){
			"data folder": unzip,
			"logs alone": func(t *testing.T, n *rig.Node) {
				unzip(t, n)
				rig.Must(t, os.RemoveAll(storeFiles(n, "state")[0]))
			},
			"backup": func(_ *testing.T, n *rig.Node) { rig.Rows[struct{}](n, "restore", filepath.Join(dir, "backup")) },
		} {
			t.Run(fmt.Sprint("v", format, " ", name), func(t *testing.T) {
				t.Parallel()
				n := rig.New(t, formatConfig)
				fill(t, n)
				checkFixture(t, n)
			})
		}
	}
}

func TestNewerStoreIsRefusedByName(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, storeConfig)
	raw, err := n.JS.Stream(t.Context(), "CHATWEIR_RAW")
	rig.Must(t, err)
	config := raw.CachedInfo().Config
	config.Metadata[names.MetaFormat] = fmt.Sprint(commit.Format + 1)
	_, err = n.JS.UpdateStream(t.Context(), config)
	rig.Must(t, err)
	n.Stop()
	wantRefusal(n, fmt.Sprint("the store has format ", commit.Format+1), "serve")
}
