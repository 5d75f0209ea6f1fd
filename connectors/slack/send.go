package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// partEvent marks the metadata of our messages. Slack would drop it if it had a period.
const partEvent = "chatweir_part"

// metadata travels unseen with a message, so that Reconcile can find it.
type metadata struct {
	Type    string `json:"event_type"`
	Payload struct {
		Key string `json:"key"`
	} `json:"event_payload"`
}

// Send posts a part with one visible call. Media with a URL become links.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	a.sending.Store(part.Key, nil)
	defer a.sending.Delete(part.Key)

	text := part.Text
	var files []*os.File
	for _, m := range part.Media {
		if m.Path != "" {
			file, err := web.OpenMedia(a.MediaDir, m)
			if err != nil {
				return channel.Result{}, err
			}
			defer file.Close()
			files = append(files, file)
			continue
		}
		link, err := web.MediaURL(m)
		if err != nil {
			return channel.Result{}, err
		}
		text = strings.TrimPrefix(text+"\n<"+strings.ReplaceAll(link, "&", "&amp;")+">", "\n")
	}
	fields := url.Values{}
	if part.ThreadID != "" {
		fields.Set("thread_ts", part.ThreadID)
	}
	if len(files) > 0 {
		fields.Set("initial_comment", text)
		return a.share(ctx, part.To, files, fields)
	}

	mark := metadata{Type: partEvent}
	mark.Payload.Key = part.Key
	encoded, _ := json.Marshal(mark) // strings always encode
	fields.Set("metadata", string(encoded))
	fields.Set("channel", part.To)
	fields.Set("text", text)
	var posted struct {
		status
		TS      string `json:"ts"`
		Message struct {
			ThreadTS string `json:"thread_ts"`
		} `json:"message"`
	}
	if err := a.call(ctx, "chat.postMessage", fields, &posted); err != nil {
		return channel.Result{}, err
	}
	if posted.TS == "" {
		return channel.Result{}, channel.Unknown("unreadable_answer", errors.New("chat.postMessage: the answer of Slack has no ts"))
	}
	return channel.Result{MessageIDs: []string{posted.TS}, ThreadID: posted.Message.ThreadTS}, nil
}

// share uploads the files, which shows nothing, and then posts them as one
// message. Slack makes that message later, so the receipt holds the files' ids.
func (a *adapter) share(ctx context.Context, to string, files []*os.File, fields url.Values) (channel.Result, error) {
	conversation, err := a.conversation(ctx, to)
	if err != nil {
		return channel.Result{}, err
	}
	type reference struct {
		ID string `json:"id"`
	}
	var references []reference
	result := channel.Result{Kind: "media", ThreadID: fields.Get("thread_ts")}
	for _, file := range files {
		id, err := a.upload(ctx, file)
		if err != nil {
			return channel.Result{}, unseen(err)
		}
		references, result.MessageIDs = append(references, reference{id}), append(result.MessageIDs, id)
	}
	encoded, _ := json.Marshal(references) // strings always encode
	fields.Set("files", string(encoded))
	fields.Set("channel_id", conversation)
	if err := a.call(ctx, "files.completeUploadExternal", fields, new(status)); err != nil {
		return channel.Result{}, err
	}
	return result, nil
}

func (a *adapter) upload(ctx context.Context, file *os.File) (id string, err error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() == 0 {
		return "", channel.Rejected("bad_media", errors.New("an empty file can't be sent to Slack"))
	}
	var slot struct {
		status
		URL string `json:"upload_url"`
		ID  string `json:"file_id"`
	}
	fields := url.Values{"filename": {filepath.Base(file.Name())}, "length": {strconv.FormatInt(info.Size(), 10)}}
	if err := a.call(ctx, "files.getUploadURLExternal", fields, &slot); err != nil {
		return "", err
	}
	// The address is its own credential, so the token stays away from it.
	req, err := web.NewRequest(ctx, http.MethodPost, slot.URL, "application/octet-stream", io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return "", err
	}
	req.ContentLength = info.Size()
	response, err := web.Do(a.client, req)
	if err == nil && !response.OK() {
		err = fmt.Errorf("upload a file: Slack answered %d", response.Status)
	}
	return slot.ID, err
}

// unseen is for the error of a step that shows nothing, however it ends.
func unseen(err error) error {
	if s := failure(err).Status; s == schemas.AttemptRejected || s == schemas.AttemptNotDispatched {
		return err
	}
	return channel.NotDispatched("not_prepared", errors.New(err.Error()))
}

// conversation returns the id of the conversation with to. Only chat.postMessage takes a user's id for it.
func (a *adapter) conversation(ctx context.Context, to string) (string, error) {
	if !strings.HasPrefix(to, "U") && !strings.HasPrefix(to, "W") {
		return to, nil
	}
	var opened struct {
		status
		Channel struct {
			ID string `json:"id"`
		} `json:"channel"`
	}
	if err := a.call(ctx, "conversations.open", url.Values{"users": {to}}, &opened); err != nil {
		return "", unseen(err)
	}
	return opened.Channel.ID, nil
}

func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	conversation, err := a.conversation(ctx, part.To)
	if err != nil {
		return channel.Result{}, err
	}
	// Unlike a post, an update is by default parsed as if a person had typed it.
	fields := url.Values{"channel": {conversation}, "ts": {part.MessageID}, "text": {part.Text}, "parse": {"none"}}
	if err := a.call(ctx, "chat.update", fields, new(status)); err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{part.MessageID}}, nil
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	conversation, err := a.conversation(ctx, part.To)
	if err != nil {
		return err
	}
	err = a.call(ctx, "chat.delete", url.Values{"channel": {conversation}, "ts": {part.MessageID}}, new(status))
	if failure(err).Code == "message_not_found" {
		return nil
	}
	return err
}
