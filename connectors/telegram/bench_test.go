package telegram_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

// BenchmarkBotWithAModel measures the built-in path of the real binary: a poll, the stages, a
// call of the model and a send. Telegram and the model answer at once, and 500 messages are always open.
// The fakes share the machine, so the service's own CPU time is the steadier figure.
//
//	go test ./connectors/telegram -run '^$' -bench BotWithAModel -benchtime 20000x
func BenchmarkBotWithAModel(b *testing.B) {
	const chats, open, warmUp = 1000, 500, 2000
	text := strings.Repeat("word ", 40)
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%q},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n", text)
	}))
	b.Cleanup(model.Close)
	far, replies := faketelegram.Start(b), make(chan struct{}, open)
	far.OnSend = func() { replies <- struct{}{} }
	node := rig.Start(b, `
agents: {helper: {type: openai, model: m, base_url: "`+model.URL+`"}}
channels:
  telegram:
    main: {connector: telegram, dm: {policy: open}, delivery: {rate: 0, lane_rate: 0}, `+far.Options()+"}")

	written := 0
	write := func() {
		written++
		far.Write(faketelegram.Person{ID: int64(1000 + written%chats), Name: "Ada"}, text)
	}
	answerOne := func() {
		select {
		case <-replies:
			write()
		case <-time.After(rig.Patience):
			b.Fatal("no reply came")
		}
	}
	for range open {
		write()
	}
	for range warmUp {
		answerOne()
	}
	cpu, calls := cpuTime(b, node.PID()), len(far.Calls("send"))
	for b.Loop() {
		answerOne()
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
	b.ReportMetric(float64((cpuTime(b, node.PID())-cpu).Microseconds())/float64(b.N), "cpu-µs/op")
	b.ReportMetric(float64(len(far.Calls("send"))-calls)/float64(b.N), "posts-and-typing/op")
}

// cpuTime returns the time that a process has run, in user and kernel mode.
func cpuTime(b *testing.B, pid int) time.Duration {
	const userField, kernelField, tick = 13, 14, 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		b.Skip("needs Linux:", err)
	}
	fields := strings.Fields(string(stat))
	user, _ := strconv.Atoi(fields[userField])
	kernel, _ := strconv.Atoi(fields[kernelField])
	return time.Duration(user+kernel) * tick
}
