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
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

var writeKilledStore = flag.Bool("write-killed-store", false, "write "+killedStore+" with the release in CHATWEIR_BIN; never over one that exists")

// killedStore is the data folder of a release of format 1 that was killed with all sorts of work half done.
const killedStore = "testdata/store-v1-killed.zip"

const killedStoreConfig = `
retention: {dedupe: 876000h, settled: 876000h, traces: 876000h, sessions: 876000h}
agents: {bot: {type: nats, transcript: 5}}
channels:
  demo:
    main: {dm: {policy: open}, delivery: {expire_after: 876000h, max_length: 12, capabilities: [media, silent]}}
    hooked: {hooks: [message_sending], delivery: {expire_after: 876000h}}
    down: {delivery: {expire_after: 876000h}}
`

func deliveriesTo(n *rig.Node) map[string]schemas.Delivery {
	all := map[string]schemas.Delivery{}
	for _, delivery := range rig.Rows[schemas.Delivery](n, "outbox", "list") {
		all[delivery.To] = delivery
	}
	return all
}

func writeKilledFixture(t *testing.T) {
	n := rig.Start(t, killedStoreConfig)
	chat, running := n.Platform(), make(chan struct{}, 1)
	chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		switch {
		case part.To == "open":
			return nil
		case part.To == "half" && part.Part == 2:
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "blocked"}
		case part.To == "down":
			return &schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched, Scope: schemas.ScopeAccount, Code: "revoked"}
		}
		return chat.Post(part)
	})
	n.AgentFunc("bot", func(run schemas.Context) string {
		if run.MessageID == "running" {
			running <- struct{}{}
			<-t.Context().Done()
		}
		return "old answer"
	})
	_, err := n.Conn.Subscribe("chatweir.hook.message_sending", func(m *nats.Msg) { _ = m.Respond([]byte(`{"action":"hold"}`)) })
	rig.Must(t, err)

	n.Publish("demo.main", rig.DM("first", "paused", "before"))
	rig.Rows[schemas.Change](n, "sessions", "pause", n.Outcome("first").SessionKey)
	n.Publish("demo.main", rig.DM("running", "runner", "still there?"), schemas.Event{ID: "junk"})
	<-running
	for _, send := range [][2]string{
		{"main", `{"to":"half","payloads":[{"text":"first part\nsecond part","silent":true,"media":[{"url":"https://files.example/a.png"}]}]}`},
		{"main", `{"to":"later","text":"scheduled","not_before":"2200-01-01T00:00:00Z","idempotency_key":"k"}`},
		{"main", `{"to":"open","text":"in flight"}`},
		{"hooked", `{"to":"held","text":"held"}`},
		{"down", `{"to":"down","text":"waited"}`},
	} {
		_, err := n.Conn.Request("chatweir.send.demo."+send[0], []byte(send[1]), rig.Patience)
		rig.Must(t, err)
	}
	wait.Until(t, "each delivery is half way", func() bool {
		all := deliveriesTo(n)
		return all["half"].Status == schemas.PartialFailed && all["open"].Status == schemas.Sending &&
			all["held"].Status == schemas.Held && all["down"].Code == "revoked"
	})
	n.Kill()

	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	rig.Must(t, errors.Join(zipped.AddFS(os.DirFS(filepath.Join(n.Dir, "data"))), zipped.Close()))
	rig.Must(t, os.WriteFile(killedStore, archive.Bytes(), 0o644))
}

func TestWorkThatAKilledReleaseLeftHalfDoneGoesOn(t *testing.T) {
	t.Parallel()
	if *writeKilledStore {
		writeKilledFixture(t)
		return
	}
	n := rig.New(t, killedStoreConfig)
	archive, err := zip.OpenReader(killedStore)
	rig.Must(t, err)
	defer archive.Close()
	rig.Must(t, os.CopyFS(filepath.Join(n.Dir, "data"), archive))
	n.Start()
	chat := n.Platform()
	n.AgentFunc("bot", func(run schemas.Context) string { return fmt.Sprint("knows ", len(run.Transcript)) })
	shows := func(to string, texts ...string) {
		t.Helper()
		wait.Until(t, fmt.Sprintf("%s shows %q", to, texts), func() bool { return slices.Equal(chat.Texts(to), texts) })
	}

	shows("runner", "knows 0")
	shows("down", "waited")
	wait.Until(t, "the attempt that was open is in doubt", func() bool { return deliveriesTo(n)["open"].Status == schemas.Unknown })
	old := deliveriesTo(n)
	if half := old["half"]; !half.Silent || len(half.Media) != 1 || len(half.Receipt.Parts) != 2 {
		t.Errorf("the delivery that failed half way = %+v", half)
	}
	rig.Rows[schemas.Change](n, "outbox", "replay", old["half"].ID)
	shows("half", "second part")
	rig.Rows[schemas.Change](n, "outbox", "approve", old["held"].ID)
	shows("held", "held")
	if later := old["later"]; later.Status != schemas.Queued || later.NextAt.Year() != 2200 {
		t.Errorf("the scheduled delivery = %+v", later)
	}
	if repeat := requestSend(n, `{"to":"later","text":"scheduled","idempotency_key":"k"}`); repeat.PayloadOutcomes[0].DeliveryID != old["later"].ID {
		t.Errorf("a repeated request is answered with %+v", repeat)
	}
	if failed := rig.Rows[schemas.FailedEvent](n, "inbound", "list"); len(failed) != 1 {
		t.Errorf("the quarantine holds %+v", failed)
	}

	paused := rig.Rows[schemas.Session](n, "sessions", "list", "--state", "paused")
	if len(paused) != 1 {
		t.Fatalf("the paused sessions are %+v", paused)
	}
	rig.Rows[schemas.Change](n, "sessions", "reply", paused[0].SessionKey, "a human")
	shows("paused", "a human")
	rig.Rows[schemas.Change](n, "sessions", "resume", paused[0].SessionKey)
	n.Publish("demo.main", rig.DM("second", "paused", "after"))
	shows("paused", "a human", "knows 3")
}
