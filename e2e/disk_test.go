package e2e_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// noise returns text that no compression shortens much.
func noise(length int) string {
	data := make([]byte, length*3/4)
	rand.Read(data)
	return base64.RawURLEncoding.EncodeToString(data)
}

// offerRaw publishes once, and returns the server's refusal if there is one.
func offerRaw(n *rig.Node, events ...schemas.Event) error {
	data, err := json.Marshal(events)
	rig.Must(n.T, err)
	ctx, cancel := context.WithTimeout(n.T.Context(), 10*time.Second)
	defer cancel()
	_, err = n.JS.Publish(ctx, "chatweir.raw.demo.main", data)
	return err
}

// bulky returns a batch of events, in conversations of their own, that hold 100 KiB of text together.
func bulky(batch int) (events []schemas.Event) {
	for i := range 32 {
		events = append(events, rig.DM(fmt.Sprint(batch, "-", i), fmt.Sprint("u", i), noise(3200)))
	}
	return events
}

// countSends has the platform take every part and keep none.
func countSends(n *rig.Node) *atomic.Int64 {
	var sends atomic.Int64
	n.Platform().Script(func(schemas.Part) *schemas.ConnectorAnswer {
		sends.Add(1)
		return &schemas.ConnectorAnswer{Status: schemas.AttemptSent}
	})
	return &sends
}

// awaitSends waits as long as replies keep coming, until there are want. It calls watch meanwhile.
func awaitSends(t *testing.T, sends *atomic.Int64, want int, watch func()) {
	t.Helper()
	for had := sends.Load(); had < int64(want); had = sends.Load() {
		wait.Until(t, "more replies", func() bool {
			watch()
			return sends.Load() > had
		})
	}
}

const shortRetention = "retention: {dedupe: 1s, settled: 1s, traces: 1s}\n"

func TestDiskFollowsLiveState(t *testing.T) {
	slowStoreTest(t)
	// Files are freed whole, so a partition may exceed its budget by slack. The text comes to 24 MiB, and most of the ten logs hold it.
	const budget, slack, batches = 32 << 20, 64 << 20, 240
	n := rig.Start(t, storeConfig+shortRetention+"limits: {disk: 32MiB, events: 1MiB}")
	sends := countSends(n)
	var peaks [2]int64
	for batch := range batches {
		n.Publish("demo.main", bulky(batch)...)
		wait.Until(t, "replies", func() bool { return sends.Load() >= int64(32*(batch-8)) })
		half := &peaks[2*batch/batches]
		*half = max(*half, folderBytes(filepath.Join(n.Dir, "data")))
	}
	wait.Until(t, "every reply", func() bool { return sends.Load() == 32*batches })
	t.Logf("the data folder peaked at %d MiB in the first half, and %d MiB in the second", peaks[0]>>20, peaks[1]>>20)
	if max(peaks[0], peaks[1]) > budget+slack || peaks[1] > peaks[0]+budget/2 {
		t.Error("disk use grows with history")
	}
}

func TestAtTheBudgetPublishersAreRefusedUntilWorkDrains(t *testing.T) {
	slowStoreTest(t)
	n := rig.Start(t, storeConfig+shortRetention+"limits: {disk: 16MiB}")

	// With no connector, replies pile up in the state until they alone are over the limit.
	batches := 0
	wait.Until(t, "a lasting refusal", func() bool {
		for ; offerRaw(n, bulky(batches)...) == nil; batches++ {
			if batches > 1000 {
				t.Fatal("100 MiB were accepted on a budget of 16 MiB")
			}
		}
		var status schemas.Status
		_, row, _ := n.Exec("status", "--json")
		_ = json.Unmarshal([]byte(row), &status) // a busy machine may give none this time
		now := status.Disk
		return now.IntakePaused && now.State+now.Snapshots > now.Budget*15/32 // where intake would resume
	})
	answer, err := n.Conn.Request("chatweir.send.demo.main", []byte(`{"to":"ada","text":"hello"}`), rig.Patience)
	if rig.Must(t, err); !strings.Contains(string(answer.Data), `"status":"failed"`) || !strings.Contains(string(answer.Data), "disk budget") {
		t.Errorf("a send request was answered with %s", answer.Data)
	}
	ready, err := http.Get("http://" + n.HTTP + "/readyz")
	rig.Must(t, err)
	if ready.Body.Close(); ready.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("during a pause /readyz answers %s", ready.Status)
	}
	// A pause is idle: it comes to write no frame, and so no snapshot either.
	var stages []schemas.StageStatus
	wait.Until(t, "the logs to come to rest", func() bool {
		before := stages
		time.Sleep(2 * time.Second)
		stages = rig.Rows[schemas.Status](n, "status")[0].Stages
		return len(before) > 0 && before[1].Sequence == stages[1].Sequence
	})
	wantRefusal(n, "intake is paused", "erase", "--channel", "demo", "--account", "main", "--sender", "u1", "--yes")

	sends := countSends(n)
	awaitSends(t, sends, 32*batches, func() {})
	n.Publish("demo.main", rig.DM("later", "ada", "hello"))
	n.Outcome("later")
	if awaitQuiet(n); sends.Load() != int64(32*batches+1) {
		t.Errorf("%d replies to %d events", sends.Load(), 32*batches+1)
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	slowStoreTest(t)
	disk := mountTmpfs(t, 200)
	n := rig.Start(t, storeConfig+"data_dir: "+filepath.Join(disk, "data"))
	chat := n.Platform()
	load := startWriters(n, chat)

	for range 2 {
		awaitPosts(t, chat, 50)
		logged := len(n.Log())
		ballast, err := os.Create(filepath.Join(disk, "ballast"))
		rig.Must(t, err)
		defer ballast.Close()
		// What the service frees is taken too, until it can write no more.
		wait.Until(t, "the service to stop", func() bool {
			for size := 1 << 20; size > 0; {
				if _, err := ballast.Write(make([]byte, size)); err != nil {
					size /= 4
				}
			}
			return !n.Running()
		})
		// The exit code is 1, or 2 when Pebble panics after the message.
		if code := n.Wait(); code == 0 || !strings.Contains(n.Log()[logged:], "then start chatweir again") {
			t.Fatalf("exit code %d, want a failure and a clear message", code)
		}
		// A start on the full disk must do no harm either.
		if n.Launch(); n.Wait() == 0 {
			t.Fatal("a start on the full disk did not fail")
		}
		rig.Must(t, ballast.Close())
		rig.Must(t, os.Remove(ballast.Name()))
		n.Start()
	}
	awaitPosts(t, chat, 10)
	load.finish(t, chat)
}
