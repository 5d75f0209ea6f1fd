package dispatch

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// storeRig runs dispatch alone, on rows that a test plants in its state.
type storeRig struct {
	*steptest.Rig
	live     roster.Live
	planting step.Step
	requests []*schemas.Context
}

const testSession = "session-1"

func newStoreRig(t testing.TB) *storeRig {
	rig := new(storeRig)
	helper := agents.Func(func(_ context.Context, request *schemas.Context) (string, error) {
		rig.requests = append(rig.requests, request)
		return "re:" + request.BodyForAgent, nil
	})
	steptest.Load(t, &rig.live, roster.Registry{
		Connectors: map[string]channel.Connector{"fake": {Open: func(channel.Account) (channel.Adapter, error) { return struct{ channel.Adapter }{}, nil }}},
		Agents:     map[string]agents.Type{"fake": {Open: func(agents.Config) (agents.Agent, error) { return helper, nil }}},
	}, "agents: {helper: {type: fake, transcript: 100}}\nchannels: {demo: {main: {connector: fake}}}")
	rig.Rig = steptest.New(t, func(store *commit.Store) []step.Unit {
		unit := Unit(machine.Env{Roster: &rig.live, State: store.Reader})
		unit.Commands["plant"] = func(tx step.Tx, _ step.Call) (step.Page, error) { return step.Page{}, rig.planting(tx) }
		return []step.Unit{unit}
	})
	return rig
}

func (rig *storeRig) plant(write func(step.Tx)) {
	rig.planting = func(tx step.Tx) error { write(tx); return nil }
	steptest.Rows[struct{}](rig.Rig, "plant", schemas.OpRequest{})
}

func (rig *storeRig) want(what string, got, want []string) {
	rig.T.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		rig.T.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func testEvent(text string) *record.Record {
	event := &record.Record{
		Ref: "ref-" + text, Channel: "demo", Account: "main", ConversationID: "ana", MessageID: text, SenderID: "ana",
		Agent: "helper", SessionKey: "key", Admission: schemas.Dispatch,
	}
	event.Facts.Set(&record.Facts{SessionID: testSession, Reply: schemas.ReplyPlan{To: "ana"}})
	event.SetContext(&schemas.Context{Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "ana"}, RawBody: text, BodyForAgent: text})
	return event
}

// pushReleased queues a job as the first release did: a kind, flags, a run id and the event, in the agent's common line.
func pushReleased(tx step.Tx, kind, flags byte, event []byte) {
	item := append(codec.AppendBytes([]byte{kind, flags}, tx.NewID()), event...)
	queue.New("q").Push(tx, queue.Lane{Group: "helper", Key: "key"}, item)
}

// plantReleasedTranscript writes the rows of the first release, with a hole where an exchange was erased.
func (rig *storeRig) plantReleasedTranscript() {
	rig.plant(func(tx step.Tx) {
		stamp := func() []byte { return binary.AppendUvarint(nil, uint64(tx.Now().UnixMilli())) }
		tx.Set("t"+testSession, append(stamp(), 7, 11))
		for n, exchange := range []string{`"s":"bo","q":"Bo: one","r":"first"`, "", `"s":"ana","q":"unanswered"`, `"s":"ana","q":"three","r":"third"`} {
			if exchange != "" {
				tx.Set("t"+testSession+"\x00"+step.Number(uint64(7+n)), append(stamp(), `{"c":"demo","a":"main",`+exchange+"}"...))
			}
		}
	})
}

func lines(entries []schemas.TranscriptEntry) (lines []string) {
	for _, entry := range entries {
		lines = append(lines, string(entry.Role)+" "+entry.Text)
	}
	return lines
}

func (rig *storeRig) thread() []string {
	entries, err := conversation.Entries(rig.Store.Reader(record.Dispatch), testSession, conversation.MaxShownBytes)
	if err != nil {
		rig.T.Fatal(err)
	}
	return lines(entries)
}

func TestReleasedTranscriptAndQueueMigrateWhole(t *testing.T) {
	rig := newStoreRig(t)
	rig.plantReleasedTranscript()
	released := []string{"user Bo: one", "assistant first", "user unanswered", "user three", "assistant third"}
	rig.want("before any write", rig.thread(), released)

	rig.plant(func(tx step.Tx) {
		pushReleased(tx, 0, 1, testEvent("queued").Append(nil))
		pushReleased(tx, 2, 0, testEvent("in a pause").Append(nil))
	})
	rig.Restart()
	rig.Write(record.Recording, testEvent("new"))
	rig.want("the queued run's transcript", lines(rig.requests[0].Transcript), released)
	rig.want("afterwards", rig.thread(), append(released, "user queued", "assistant re:queued", "user in a pause", "user new", "assistant re:new"))
	for key := range rig.State(record.Dispatch) {
		if strings.HasPrefix(key, conversation.ReleasedPrefix) {
			t.Errorf("%q is left", key)
		}
	}
}

func TestEraseReachesAReleasedTranscriptBeforeAndAfterItMigrates(t *testing.T) {
	for _, migrated := range []bool{false, true} {
		rig := newStoreRig(t)
		if rig.plantReleasedTranscript(); migrated {
			rig.Write(record.Recording, testEvent("new"))
		}
		steptest.Rows[schemas.Change](rig.Rig, ops.Erase, schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: "ana"}})
		rig.want("what is left", rig.thread(), []string{"user Bo: one", "assistant first"})
	}
}

func TestDamagedJobIsQuarantinedAndItsLaneGoesOn(t *testing.T) {
	rig := newStoreRig(t)
	rig.plant(func(tx step.Tx) {
		pushReleased(tx, 0, 1, []byte{0, 0, 0})
		pushReleased(tx, 0, 3, testEvent("its progress row is missing").Append(nil))
		pushReleased(tx, 0, 1, testEvent("sound").Append(nil))
	})
	rig.Restart()
	rig.want("thread", rig.thread(), []string{"user sound", "assistant re:sound"})
	if failed := rig.Status().FailedEvents; failed != 2 {
		t.Errorf("%d failed events, want 2", failed)
	}
}

func TestJobOfALaterFormatStopsTheStage(t *testing.T) {
	rig := newStoreRig(t)
	rig.plant(func(tx step.Tx) { pushReleased(tx, 9, 0, testEvent("later").Append(nil)) })
	stop := testEvent("/stop")
	stop.Facts.Set(&record.Facts{Command: record.CommandStop})
	if err := rig.TryWrite(record.Recording, stop); !errors.Is(err, step.ErrLaterFormat) {
		t.Errorf("got %v, want a refusal of the format", err)
	}
}

// BenchmarkAppendToConversation appends to conversations that keep, and hold, that many messages.
func BenchmarkAppendToConversation(b *testing.B) {
	for _, size := range []int{2, 200} {
		b.Run(fmt.Sprint(size, " messages"), func(b *testing.B) {
			rig := newStoreRig(b)
			const sessions = 100
			appendToEach := func(tx step.Tx) {
				for i := range sessions {
					writer, err := conversation.Open(tx, fmt.Sprint("s", i), size)
					if err != nil {
						b.Error(err)
						return
					}
					writer.Append(conversation.Entry{TranscriptEntry: schemas.TranscriptEntry{Role: schemas.RoleUser, Text: strings.Repeat("word ", 40)}})
				}
			}
			for range size {
				rig.plant(appendToEach)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += sessions {
				rig.plant(appendToEach)
			}
		})
	}
}
