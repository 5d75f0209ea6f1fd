package web_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/farside"
)

func TestClassify(t *testing.T) {
	for _, tc := range []struct {
		status           int
		retryAfter, want string
	}{
		{200, "", "unknown unreadable_answer"},
		{302, "", "unknown http_302"},
		{400, "", "rejected http_400"},
		{401, "", "not_dispatched unauthorized account"},
		{404, "7", "rejected http_404"},
		{407, "", "not_dispatched unauthorized account"},
		{408, "", "unknown http_408"},
		{413, "", "rejected too_large"},
		{429, "", "not_dispatched rate_limited"},
		{429, "7", "not_dispatched rate_limited 7s"},
		{502, "7", "unknown http_502"},
		{503, "", "unknown http_503"},
		{503, "0", "not_dispatched unavailable account"},
		{503, "7", "not_dispatched unavailable 7s account"},
	} {
		response := &web.Response{Status: tc.status, Header: http.Header{"Retry-After": {tc.retryAfter}}}
		if got := farside.Outcome(channel.Result{}, web.Classify(response, io.EOF)); got != tc.want {
			t.Errorf("%d with Retry-After %q: got %s, want %s", tc.status, tc.retryAfter, got, tc.want)
		}
	}
}

func TestAnInvisibleCallLeavesNoDoubt(t *testing.T) {
	for err, want := range map[error]string{
		nil:                                      "sent",
		io.EOF:                                   "not_dispatched not_prepared",
		channel.Unknown("timeout", io.EOF):       "not_dispatched timeout",
		channel.Rejected("too_large", io.EOF):    "rejected too_large",
		channel.RateLimited(time.Second, io.EOF): "not_dispatched rate_limited 1s",
	} {
		if got := farside.Outcome(channel.Result{}, web.Invisible(err)); got != want {
			t.Errorf("%v: got %s, want %s", err, got, want)
		}
	}
}

func TestRetry(t *testing.T) {
	for _, tc := range []struct {
		err     error
		tries   int
		atLeast time.Duration
	}{
		{nil, 1, 0},
		{io.EOF, 1, 0},
		{channel.Rejected("gone", io.EOF), 1, 0},
		{channel.AccountDown("unauthorized", io.EOF), 1, 0},
		{channel.Unknown("timeout", io.EOF), 4, time.Second},
		{channel.RateLimited(time.Minute, io.EOF), 4, 3 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, tries := time.Now(), 0
			err := web.Retry(t.Context(), func() error { tries++; return tc.err })
			if took := time.Since(began); !errors.Is(err, tc.err) || tries != tc.tries || took < tc.atLeast {
				t.Errorf("%v: got %v after %d tries and %s, want %d tries and at least %s", tc.err, err, tries, took, tc.tries, tc.atLeast)
			}
		})
	}
}

// Each round has all its calls under way at once, so the first opens as many connections as the others need.
func TestConnectionsAreReusedUnderLoad(t *testing.T) {
	const calls, rounds = 100, 3
	var (
		dialled atomic.Int32
		arrived [rounds]sync.WaitGroup
	)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		round := &arrived[len(r.URL.RawQuery)]
		round.Done()
		round.Wait()
		fmt.Fprint(w, "data: [DONE]\n", strings.Repeat("\n", 8<<10))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dialled.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client := web.NewClient()
	defer client.CloseIdleConnections()

	for round := range rounds {
		arrived[round].Add(calls)
		var running sync.WaitGroup
		for range calls {
			running.Go(func() {
				req, _ := web.NewRequest(t.Context(), http.MethodGet, server.URL+"?"+strings.Repeat("x", round), "", nil)
				answer, err := web.Stream(client, req)
				if err != nil {
					t.Error(err)
					return
				}
				defer answer.Body.Close()
				_, _ = bufio.NewReader(answer.Body).ReadString('\n')
			})
		}
		running.Wait()
	}
	// A starved machine may make a few drains miss their time.
	if n := dialled.Load(); n > calls*3/2 {
		t.Errorf("%d rounds of %d calls took %d connections", rounds, calls, n)
	}
}

func TestAFormStreamsItsFilesAndKeepsTheirNamesText(t *testing.T) {
	req, err := web.NewForm(t.Context(), "http://t.example", url.Values{"caption": {"hi"}},
		web.FormFile{Field: "a", Name: "x\"\r\nEvil: 1.txt", ContentType: "text/plain\r\nEvil: 1", Content: strings.NewReader("one and more"), Size: 3},
		web.FormFile{Field: "b", Name: "ü.png", ContentType: "image/png", Content: strings.NewReader("two"), Size: 3})
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(req.Body)
	if int64(len(body)) != req.ContentLength {
		t.Errorf("the body has %d bytes, and its length is given as %d", len(body), req.ContentLength)
	}
	req.Body = io.NopCloser(strings.NewReader(string(body)))
	got := req.FormValue("caption")
	for _, field := range []string{"a", "b"} {
		file, header, err := req.FormFile(field)
		if err != nil {
			t.Fatal(err)
		}
		content, _ := io.ReadAll(file)
		got += fmt.Sprintf("|%s %s %s", header.Filename, header.Header.Get("Content-Type"), content)
	}
	if want := `hi|x"__Evil: 1.txt application/octet-stream one|ü.png image/png two`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnmarshalTakesWhatPlatformsSend(t *testing.T) {
	var got struct {
		Text string `json:"text"`
	}
	if err := web.Unmarshal([]byte("\uFEFF"+`{"text":"","text":"cut \ud83d"}`), &got); err != nil || got.Text != "cut \uFFFD" {
		t.Errorf("got %q, %v", got.Text, err)
	}
}

func TestACacheKeepsItsLatestEntriesAndAtMostTwiceAsMany(t *testing.T) {
	cache := web.Cache[int, string]{Keep: 2}
	for _, key := range []int{1, 2, 3, 4, 4, 4} {
		cache.Set(key, "kept")
	}
	if got, _ := cache.Get(1); got != "kept" {
		t.Error("replacing a value pushed another out")
	}
	cache.Set(5, "new")
	cache.Delete(3)
	for key, want := range map[int]string{1: "", 2: "", 3: "", 4: "kept", 5: "new"} {
		if got, _ := cache.Get(key); got != want {
			t.Errorf("%d has %q, want %q", key, got, want)
		}
	}
}
