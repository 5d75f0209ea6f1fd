package slack_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// This file has the fake's files, buttons, mentions and reactions.

// noReplies is the ts of a message that can't have a thread.
const noReplies = "1.000001"

type upload struct {
	channeltest.File
	// ts is that of the message that shows it. Like Slack, files.info reveals it only after a while.
	ts    string
	asked int
}

// serveOutsideAPI serves the addresses that are no methods, and reports whether r is for one.
func (w *workspace) serveOutsideAPI(rw http.ResponseWriter, r *http.Request) bool {
	place, id, _ := strings.Cut(r.URL.Path[1:], "/")
	if place == "api" {
		return false
	}
	body, _ := io.ReadAll(r.Body)
	authorized := r.Header.Get("Authorization") == "Bearer "+botToken
	w.mu.Lock()
	defer w.mu.Unlock()
	switch file := w.files[id]; {
	case place != "files-pri" && r.Header.Get("Authorization") != "":
		w.t.Errorf("%s was given a token", r.URL.Path)
	case place == "hook":
		w.responses = append(w.responses, string(body))
		fmt.Fprint(rw, "ok")
	case file == nil:
		http.NotFound(rw, r)
	case place == "upload":
		file.Data = body
	case !authorized:
		fmt.Fprint(rw, "<!DOCTYPE html><title>Sign in</title>")
	default:
		_, _ = rw.Write(file.Data)
	}
	return true
}

func (w *workspace) addFile(file channeltest.File) (id string) {
	w.locked(func() {
		id = fmt.Sprint("F", len(w.files)+1)
		w.files[id] = &upload{File: file}
	})
	return id
}

func (w *workspace) serveFiles(r *http.Request, method, conversation string) (fields, refusal string) {
	if method == "files.getUploadURLExternal" {
		id := w.addFile(channeltest.File{Name: r.FormValue("filename")})
		return fmt.Sprintf(`,"file_id":%q,"upload_url":"%s/upload/%[1]s"`, id, w.url), ""
	}
	id := regexp.MustCompile(`F\d+`).FindString(r.FormValue("file") + r.FormValue("files"))
	var file upload
	w.locked(func() {
		if stored := w.files[id]; stored != nil {
			stored.asked++
			file = *stored
		}
	})
	switch {
	case file.Data == nil, method == "files.completeUploadExternal" && file.ts != "":
		return "", "file_not_found"
	case method == "files.info" && (file.ts == "" || file.asked < 3):
		return fmt.Sprintf(`,"file":{"url_private":"%s/files-pri/%s","shares":{}}`, w.url, id), ""
	case method == "files.info":
		return fmt.Sprintf(`,"file":{"shares":{"private":{"D1":[{"ts":%q}]}}}`, file.ts), ""
	}
	e := w.record(conversation, 0, entry{User: botUser, Text: r.FormValue("initial_comment"), ThreadTS: r.FormValue("thread_ts"), Files: []named{{id}}})
	w.locked(func() { w.files[id].ts = e.TS })
	w.Commit(r, conversation, channeltest.Message{ID: e.TS, Text: e.Text, ThreadID: e.ThreadTS, Media: 1, Files: []channeltest.File{file.File}})
	return "", ""
}

type named struct {
	ID string `json:"id"`
}

// postFile has Ada post a file.
func (w *workspace) postFile(conversation string, file channeltest.File) {
	w.pushEvent("file", fmt.Sprintf(`{"type":"message","subtype":"file_share","channel":%q,"user":"UADA","ts":"2.5","files":[{"name":%q,"url_private":"%s/files-pri/%s"}]}`,
		conversation, file.Name, w.url, w.addFile(file)))
}

// click has Ada press a button.
func (w *workspace) click(conversation, ts, value string) {
	w.push(fmt.Sprintf(`{"type":"interactive","envelope_id":"click","payload":{"type":"block_actions","user":{"id":"UADA"},"channel":{"id":%q},
		"message":{"ts":%q},"response_url":"%s/hook","actions":[{"value":%q,"action_ts":%q}]}}`, conversation, ts, w.url, value, w.record("clicks", 0, entry{}).TS))
}

func (w *workspace) wantResponses(want ...string) {
	w.t.Helper()
	w.locked(func() {
		if !slices.Equal(w.responses, want) {
			w.t.Errorf("the response_url got %q, want %q", w.responses, want)
		}
	})
}

// readBlocks returns the buttons, and whether Slack would take the blocks without notifying anyone by a bare name.
func readBlocks(encoded string) (buttons []schemas.PartButton, valid bool) {
	type text struct {
		Text     string `json:"text"`
		Verbatim bool   `json:"verbatim"`
	}
	var blocks []struct {
		Text     *text `json:"text"`
		Elements []struct {
			Text     text   `json:"text"`
			Value    string `json:"value"`
			ActionID string `json:"action_id"`
		} `json:"elements"`
	}
	valid = encoded == "" || web.Unmarshal([]byte(encoded), &blocks) == nil
	actionIDs := map[string]bool{}
	for _, block := range blocks {
		valid = valid && (block.Text == nil || block.Text.Verbatim && markup.Length(block.Text.Text) <= 3000)
		for _, button := range block.Elements {
			valid = valid && markup.Length(button.Text.Text) <= 75 && !actionIDs[button.ActionID]
			actionIDs[button.ActionID] = true
			buttons = append(buttons, schemas.PartButton{Token: button.Value, Label: button.Text.Text})
		}
	}
	return buttons, valid
}

func notified(text string) (ids []string) {
	for _, match := range regexp.MustCompile(`<[@!](\w+)`).FindAllStringSubmatch(text, -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func (w *workspace) react(conversation, ts, name string) (refusal string) {
	emoji := map[string]string{"+1": "👍", "+1::skin-tone-4": "👍🏽", "heart": "❤️", "thinking_face": "🤔", "shipit": ":shipit:"}[name]
	refusal = "message_not_found"
	w.Change(conversation, ts, func(m *channeltest.Message) {
		switch {
		case emoji == "":
			refusal = "invalid_name"
		case slices.Contains(m.Reactions, emoji):
			refusal = "already_reacted"
		default:
			refusal, m.Reactions = "", append(slices.Clip(m.Reactions), emoji)
		}
	})
	return refusal
}
