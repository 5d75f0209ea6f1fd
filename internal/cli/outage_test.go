package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

var outageLength = flag.Duration("outage", 2*time.Second, "the least that each outage of TestAChatKeepsItsAnswersThroughOutages lasts; try 2m")

var questionNumber = regexp.MustCompile(`question (\d+)`)

// flakyModel is a model's server that answers "question 7" with "answer 7".
type flakyModel struct {
	down atomic.Bool
	// thinking, while it is locked, holds every answer back.
	thinking sync.RWMutex
}

func (m *flakyModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if m.down.Load() {
		http.Error(w, `{"error":{"message":"overloaded"}}`, http.StatusServiceUnavailable)
		return
	}
	var request struct {
		Messages []struct{ Content json.RawMessage }
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || len(request.Messages) == 0 {
		fmt.Fprint(w, `{"data":[{"id":"gpt-4o-mini"}]}`)
		return
	}
	m.thinking.RLock()
	defer m.thinking.RUnlock()
	asked := questionNumber.FindSubmatch(request.Messages[len(request.Messages)-1].Content)
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":\"answer %s\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", asked[1])
}

// listen serves on an address until the returned function is called, after which connections are refused.
func listen(t *testing.T, address string, handler http.Handler) (stop func()) {
	listener, err := net.Listen("tcp", address)
	rig.Must(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // it returns when the server is closed
	stop = func() { _ = server.Close() }
	t.Cleanup(stop)
	return stop
}

// The config is what init writes, with only the addresses of the two fakes added.
func TestAChatKeepsItsAnswersThroughOutages(t *testing.T) {
	s, telegram, model := offline(t, openToAll), faketelegram.Start(t), new(flakyModel)
	modelServer, telegramAddress := httptest.NewServer(model), rig.FreeAddr()
	t.Cleanup(modelServer.Close)
	stopTelegram := listen(t, telegramAddress, telegram)
	s.ok("init --platform telegram --agent openai --config starter.yaml")
	starter, err := os.ReadFile(filepath.Join(s.Dir, "starter.yaml"))
	rig.Must(t, err)
	s.Configure(strings.NewReplacer(
		"${OPENAI_API_KEY}", "key\n    base_url: "+modelServer.URL,
		"${TELEGRAM_TOKEN}", faketelegram.Token+"\n      base_url: http://"+telegramAddress,
	).Replace(string(starter)))
	s.Start()

	ada := faketelegram.Ada
	telegram.Write(ada, "hello")
	wait.Until(t, "the pairing notice", func() bool { return len(telegram.Shown(ada.Chat())) == 1 })
	s.ok("pairing approve --sender", ada.Chat())

	var wanted []string
	ask := func() string {
		wanted = append(wanted, fmt.Sprint("answer ", len(wanted)))
		return telegram.Write(ada, fmt.Sprint("question ", len(wanted)-1))
	}
	// askThroughout has Ada write all through an outage.
	askThroughout := func() {
		const questions = 5
		for range questions {
			ask()
			time.Sleep(*outageLength / questions)
		}
	}
	awaitAnswers := func() {
		t.Helper()
		wait.Until(t, "the last answer", func() bool {
			return slices.ContainsFunc(telegram.Shown(ada.Chat()), func(m channeltest.Message) bool { return m.Text == wanted[len(wanted)-1] })
		})
		var shown []string
		for _, message := range telegram.Shown(ada.Chat())[1:] {
			shown = append(shown, message.Text)
		}
		want(t, "the chat", shown, fmt.Sprint(wanted))
	}

	model.down.Store(true)
	first := ask()
	askThroughout()
	s.awaitOutput("status", `The agent helper has been away for .*503`)
	s.exits(1, "doctor").says(`^error +agents .*away.*503`)
	s.awaitOutput("trace "+first, "503")
	model.down.Store(false)
	awaitAnswers()

	// In each outage of the platform, three answers are ready only once it has gone.
	throughPlatformOutage := func(begin, end func()) {
		t.Helper()
		model.thinking.Lock()
		ask()
		ask()
		ask()
		wait.Until(t, "the questions' arrival", func() bool { return telegram.Unconfirmed() == 0 })
		begin()
		model.thinking.Unlock()
		askThroughout()
		s.awaitOutput("status", `telegram.main has been away for `)
		end()
		awaitAnswers()
	}
	throughPlatformOutage(stopTelegram, func() { stopTelegram = listen(t, telegramAddress, telegram) })

	// A send that got a 502 would be in doubt. None is made, because the poller has met the outage first.
	throughPlatformOutage(func() {
		telegram.Outage(http.StatusBadGateway)
		stopTelegram() // which cuts the poll that is under way
		listen(t, telegramAddress, telegram)
		s.awaitLog("Telegram answered 502")
	}, func() { telegram.Outage(0) })

	s.await(len(wanted)+1, "--status sent")
	want(t, "failed runs", len(rowsOf[schemas.FailedEvent](s.ok("inbound list --json"))), "0")
}
