package web_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/schemas"
)

func TestDownload(t *testing.T) {
	foreign := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a host that is not trusted was called") }))
	defer foreign.Close()
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		moved := map[string]string{"/moved": "/file", "/away": foreign.URL, "/loop": "/loop"}
		if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			w.WriteHeader(status)
		} else if to := moved[r.URL.Path]; to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		} else {
			fmt.Fprint(w, "bytes", r.Header.Get("Authorization"))
		}
	}))
	defer platform.Close()
	for address, want := range map[string]string{
		platform.URL + "/file": "bytesBearer token", platform.URL + "/moved": "bytes", foreign.URL: "rejected refused",
		platform.URL + "/away": "rejected refused", platform.URL + "/loop": "rejected refused",
		platform.URL + "/401": "rejected refused", platform.URL + "/403": "rejected refused", platform.URL + "/404": "rejected gone",
		platform.URL + "/413": "rejected too_large", platform.URL + "/429": "not_dispatched rate_limited", platform.URL + "/502": "unknown http_502",
	} {
		trusted := func(u *url.URL) bool { return web.SameOrigin(u, platform.URL) }
		file, err := web.Download(t.Context(), web.NewClient(), web.Source{Address: address, Token: "token", Trusted: trusted})
		got := farside.Outcome(channel.Result{}, err)
		if err == nil {
			content, _ := io.ReadAll(file)
			file.Close()
			got = string(content)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestOpenFile(t *testing.T) {
	files := new(filetest.Store).For("chat", "main")
	put := func(content string) schemas.Media {
		stored, err := files.Put(t.Context(), schemas.Media{}, strings.NewReader(content))
		if err != nil {
			t.Fatal(err)
		}
		return schemas.Media{ID: stored.ID}
	}
	for m, want := range map[schemas.Media]string{
		put("%PDF-1.4"): "file.pdf application/pdf 8", put("over the limit"): "rejected too_large", put(""): "rejected bad_media",
		{ID: "expired"}: "rejected media_missing", {Path: "a.txt"}: "rejected media_denied",
	} {
		file, err := web.OpenFile(t.Context(), files, "", m, 10)
		got := farside.Outcome(channel.Result{}, err)
		if err == nil {
			got = fmt.Sprint(file.Name, " ", file.ContentType, " ", file.Size)
			file.Close()
		}
		if got != want {
			t.Errorf("%+v: got %s, want %s", m, got, want)
		}
	}
}
