package openai_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/schemas"
)

// put stores a file for the account of a request that names none.
func put(t *testing.T, store *filetest.Store, name, contentType, data string) []schemas.Media {
	t.Helper()
	file, err := store.For("", "").Put(t.Context(), schemas.Media{Name: name, ContentType: contentType}, strings.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return []schemas.Media{file}
}

func encoded(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }

func TestHowEachFileReachesTheModel(t *testing.T) {
	store := new(filetest.Store)
	photo, gone := put(t, store, "cat.png", "image/png", strings.Repeat("pixels\xff", 30_000)), put(t, store, "old.png", "image/png", "x")
	store.Remove(gone[0].ID)
	pdf := put(t, store, "bill.pdf", "application/pdf", "%PDF")
	inline := `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + encoded(strings.Repeat("pixels\xff", 30_000)) + `"}}`
	for name, tc := range map[string]struct {
		options string
		request schemas.Context
		want    string
	}{
		"a photo":        {"", schemas.Context{Media: photo}, inline},
		"a quoted photo": {"", schemas.Context{Supplemental: &schemas.Supplemental{Quote: &schemas.Excerpt{Media: photo}}}, inline},
		"an earlier photo": {"", schemas.Context{Media: pdf, Transcript: []schemas.TranscriptEntry{{Role: "user", Media: photo}, {Role: "assistant", Text: "A cat."}}},
			inline + `]},{"role":"assistant","content":"A cat."}`},
		"a PDF":          {"", schemas.Context{Media: pdf}, `{"type":"file","file":{"filename":"bill.pdf","file_data":"data:application/pdf;base64,` + encoded("%PDF") + `"}}`},
		"a CSV":          {"", schemas.Context{Media: put(t, store, "a.csv", "text/csv; charset=utf-8", "\uFEFFa,b\r\n1,2")}, `[The attached file \"a.csv\" begins]\na,b\n1,2\n[The file ends]`},
		"UTF-16":         {"", schemas.Context{Media: put(t, store, "a.txt", "text/plain", "\xff\xfeh\x00\xe9\x00")}, `begins]\nhé\n`},
		"a long log":     {"", schemas.Context{Media: put(t, store, "a.log", "text/plain", strings.Repeat("x", 1<<20))}, `x\n[The rest is left out]\n[The file ends]`},
		"an archive":     {"", schemas.Context{Media: put(t, store, "a\".zip", "application/zip", "PK")}, `[An attachment that you can't open: document \"a\\\".zip\"]`},
		"a huge photo":   {"", schemas.Context{Media: put(t, store, "big.png", "image/png", strings.Repeat("x", 21<<20))}, `image \"big.png\" (too large)]`},
		"an expired one": {"", schemas.Context{Media: gone}, `image \"old.png\" (gone)]`},
		"a refused one":  {"", schemas.Context{Media: []schemas.Media{{Kind: "image", Error: schemas.MediaTooLarge}}}, `can't open: image (too large)]`},
		"no vision":      {"vision: false", schemas.Context{Media: photo}, `can't open: image \"cat.png\"]`},
		"no documents":   {"documents: false", schemas.Context{Media: pdf}, `can't open: document \"bill.pdf\"]`},
		"no transcriber": {"", schemas.Context{Media: put(t, store, "", "audio/ogg", "OggS")}, `can't open: audio]`},
		"an earlier voice note": {"", schemas.Context{Transcript: []schemas.TranscriptEntry{{Role: "user", Media: []schemas.Media{{Kind: "audio", Text: "call me"}}}}},
			`transcribed]\ncall me`},
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t, serveWithFiles(t, store, tc.options, func(w http.ResponseWriter, r *http.Request) {
				if body := readCompletion(t, r).body; !strings.Contains(body, tc.want) {
					t.Errorf("the request %.500s lacks %.200s", body, tc.want)
				}
				fmt.Fprint(w, says("a"))
			}), &tc.request)
			if got.err != nil {
				t.Error(got.err)
			}
		})
	}
}

func TestAFileThatTheServerRefusesCostsOnlyItself(t *testing.T) {
	store := new(filetest.Store)
	request := &schemas.Context{
		BodyForAgent: "What is this?",
		Media:        append(put(t, store, "new.png", "image/png", "new"), put(t, store, "bill.pdf", "application/pdf", "pdf")...),
		Transcript:   []schemas.TranscriptEntry{{Role: "user", Media: put(t, store, "old.png", "image/png", "old")}, {Role: "assistant", Text: "A cat."}},
	}
	for name, tc := range map[string]struct {
		refuses    string
		status     int
		body, kept string
	}{
		"no vision":            {"image_url", 400, `{"error":{"message":"Invalid content type."}}`, ""},
		"llama.cpp, no vision": {"image_url", 500, `{"error":{"code":500,"message":"image input is not supported","type":"server_error"}}`, ""},
		"no documents":         {"file_data", 400, `{"error":{"message":"unsupported content[].type"}}`, "new old"},
		"a broken old photo":   {encoded("old"), 400, `{"error":{"code":"image_parse_error"}}`, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			var taken string
			got := run(t, serveWithFiles(t, store, "", func(w http.ResponseWriter, r *http.Request) {
				taken = readCompletion(t, r).body
				if strings.Contains(taken, tc.refuses) {
					refuse(w, tc.status, tc.body)
					return
				}
				fmt.Fprint(w, says("a"))
			}), request)
			if got.text != "a" || len(got.Remarks) != 1 || !strings.Contains(taken, "What is this?") {
				t.Fatalf("got %q and %v, with the remarks %q", got.text, got.err, got.Remarks)
			}
			for _, photo := range []string{"new", "old"} {
				isInline, isNoted := strings.Contains(taken, ","+encoded(photo)), strings.Contains(taken, `can't open: image \"`+photo)
				if isInline != strings.Contains(tc.kept, photo) || isNoted == isInline {
					t.Errorf("the %s photo is wrong in %s", photo, taken)
				}
			}
		})
	}
}

func TestTranscription(t *testing.T) {
	store := new(filetest.Store)
	note := put(t, store, "voice.oga", "audio/ogg; codecs=opus", "OggS speech")
	var statuses []int
	whisper := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file, header, err := r.FormFile("file")
		if err != nil {
			t.Error(err)
			return
		}
		data, _ := io.ReadAll(file)
		got := fmt.Sprint(r.URL.Path, " ", r.FormValue("model"), " ", header.Filename, " ", string(data), r.Header["Authorization"])
		if want := "/v1/audio/transcriptions whisper-1 recording.ogg OggS speech[]"; got != want {
			t.Errorf("the transcriber got %q, want %q", got, want)
		}
		status := statuses[0]
		statuses = statuses[1:]
		refuse(w, status, `{"text":" Call me.\n"}`)
	}))
	defer whisper.Close()
	agent := serveWithFiles(t, store, "api_key: "+apiKey+"\ntranscribe: {base_url: "+whisper.URL+"/v1}", func(w http.ResponseWriter, r *http.Request) {
		_, text := readCompletion(t, r).last()
		fmt.Fprint(w, says(text))
	})

	statuses = []int{http.StatusServiceUnavailable, http.StatusOK}
	got := run(t, agent, &schemas.Context{Media: note})
	if !strings.HasSuffix(got.text, "transcribed]\nCall me.") || got.Transcriptions[note[0].ID] != "Call me." {
		t.Errorf("got %q and %v, and the transcriptions %q", got.text, got.err, got.Transcriptions)
	}
	statuses = []int{http.StatusBadRequest}
	got = run(t, agent, &schemas.Context{Media: note})
	if !strings.HasSuffix(got.text, "(not transcribed)]") || got.Transcriptions != nil || len(got.Remarks) != 1 {
		t.Errorf("after a refusal: got %q and %v, with the remarks %q", got.text, got.err, got.Remarks)
	}
}
