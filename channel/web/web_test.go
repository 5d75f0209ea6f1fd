package web_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const secret = "12:s3cr/et"

func post(ctx context.Context, t *testing.T, client *http.Client, address string) (*web.Response, error) {
	t.Helper()
	req, err := web.NewJSON(ctx, http.MethodPost, address+"?token="+secret, "hello")
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Idempotency-Key", "k1")
	return web.Do(client, req, secret)
}

func TestDoSaysWhetherARequestMayHaveArrived(t *testing.T) {
	var calls atomic.Int32
	cancels := make(chan context.CancelFunc, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		cancel := <-cancels
		switch r.URL.Path {
		case "/drop":
			panic(http.ErrAbortHandler)
		case "/cut":
			w.Header().Set("Content-Length", "9")
		case "/hang":
			cancel()
			<-r.Context().Done()
		case "/huge":
			_, _ = w.Write(make([]byte, web.MaxBody+1))
		case "/moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	client := web.NewClient()
	// The first leaves an idle connection, on which net/http would replay the second.
	for _, tc := range []struct{ path, code string }{
		{"/moved", ""}, {"/drop", "connection_lost"}, {"/cut", "connection_lost"}, {"/hang", "connection_lost"}, {"/huge", "answer_too_large"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		cancels <- cancel
		response, err := post(ctx, t, client, server.URL+tc.path)
		cancel()
		if n := calls.Swap(0); n != 1 {
			t.Fatalf("%s: the server saw %d requests, want 1", tc.path, n)
		}
		if tc.code == "" {
			if err != nil || response.Status != http.StatusTemporaryRedirect {
				t.Errorf("%s: got %v, %v, want the redirect itself", tc.path, response, err)
			}
		} else if got := channel.Answer(channel.Result{}, err); got.Status != schemas.AttemptUnknown || got.Code != tc.code || strings.Contains(got.Error, "s3cr") {
			t.Errorf("%s: got %+v, want unknown %s with no secret", tc.path, got, tc.code)
		}
	}
}

func TestDoWithNoConnectionIsNotDispatched(t *testing.T) {
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	for _, address := range []string{untrusted.URL, closed.URL} {
		_, err := post(t.Context(), t, web.NewClient(), address)
		if got := channel.Answer(channel.Result{}, err); got.Status != schemas.AttemptNotDispatched || strings.Contains(got.Error, "s3cr") {
			t.Errorf("%s: got %+v, want not_dispatched with no secret", address, got)
		}
	}
}

func TestRedact(t *testing.T) {
	cause := fmt.Errorf("%s, 12%%3As3cr%%2Fet, 12:s3cr%%2Fet: %w", secret, io.EOF)
	err := web.Redact(channel.RateLimited(time.Second, cause), "", secret)
	if got := channel.Answer(channel.Result{}, err); got.RetryAfterMS != 1000 || !errors.Is(err, io.EOF) {
		t.Errorf("got %+v, want the class and the cause kept", got)
	}
	for ; err != nil; err = errors.Unwrap(err) {
		if want := "[redacted], [redacted], [redacted]: EOF"; err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"": 0, "7": 7 * time.Second, " 0.5 ": 500 * time.Millisecond, "-1": 0, "NaN": 0, "soon": 0, "1e30": 24 * time.Hour,
		"Mon, 02 Jan 2006 15:04:05 GMT": 0, "Fri, 01 Jan 2100 00:00:00 GMT": 24 * time.Hour,
	} {
		if got := web.RetryAfter(http.Header{"Retry-After": {value}}); got != want {
			t.Errorf("RetryAfter(%q) = %v, want %v", value, got, want)
		}
	}
}

func TestOpenFileStaysInsideItsFolder(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "media")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "sub"), 0o700),
		os.WriteFile(filepath.Join(dir, "a.png"), []byte("a"), 0o600),
		os.WriteFile(filepath.Join(outer, "media-private"), []byte("a"), 0o600),
		os.Symlink("a.png", filepath.Join(dir, "in")),
		os.Symlink("../media-private", filepath.Join(dir, "out")),
		os.Symlink(outer, filepath.Join(dir, "up")),
	); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ dir, path, code string }{
		{dir, "a.png", ""}, {dir, filepath.Join(dir, "a.png"), ""}, {dir, "in", ""}, {dir, "sub/../a.png", ""},
		{dir, "b.png", "media_missing"}, {dir, "sub", "media_denied"},
		{dir, "../media-private", "media_denied"}, {dir, dir + "-private", "media_denied"},
		{dir, "out", "media_denied"}, {dir, "up/media-private", "media_denied"},
		{"", filepath.Join(dir, "a.png"), "media_denied"},
	} {
		file, err := web.OpenFile(t.Context(), nil, tc.dir, schemas.Media{Path: tc.path}, 0)
		if err == nil {
			file.Close()
		}
		if got := channel.Answer(channel.Result{}, err); got.Code != tc.code || err != nil && got.Status != schemas.AttemptRejected {
			t.Errorf("OpenFile(%q, %q) = %+v, want code %q", tc.dir, tc.path, got, tc.code)
		}
	}
}

func TestMediaURL(t *testing.T) {
	for address, want := range map[string]string{
		" https://t.example/a b?x=<y>|z": "https://t.example/a%20b?x=%3Cy%3E%7Cz",
		"file:///a.png":                  "", "attach://file0": "", "a.png": "", "https://t.example/\nx": "",
	} {
		if got, err := web.MediaURL(schemas.Media{URL: address}); got != want || (err == nil) != (want != "") {
			t.Errorf("MediaURL(%q) = %q, %v, want %q", address, got, err, want)
		}
	}
}

func TestMediaKind(t *testing.T) {
	for m, want := range map[schemas.Media]string{
		{Kind: "Sticker", Path: "a.png"}: "sticker", {Kind: "unknown", ContentType: "Audio/OGG; codecs=opus"}: "audio",
		{URL: "https://t.example/a.PNG?x=b.pdf"}: "image", {Path: "notes"}: "document",
	} {
		if got := web.MediaKind(m); got != want {
			t.Errorf("MediaKind(%+v) = %q, want %q", m, got, want)
		}
	}
}
