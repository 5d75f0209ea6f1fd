package openai

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxRecordingBytes is the most that OpenAI transcribes.
	maxRecordingBytes = 25 << 20
	transcribeTimeout = 5 * time.Minute
)

type transcribeOptions struct {
	Model    string `yaml:"model"`
	BaseURL  string `yaml:"base_url"`
	APIKey   string `yaml:"api_key"`
	Language string `yaml:"language"`
}

// transcriber turns speech into text.
type transcriber struct {
	server *server
	fields url.Values
}

// newTranscriber uses the chat server unless the options name another, which never gets the chat server's key.
func newTranscriber(chat *server, o transcribeOptions) (*transcriber, error) {
	t := &transcriber{server: chat, fields: url.Values{"model": {cmp.Or(strings.TrimSpace(o.Model), "whisper-1")}}}
	if language := strings.TrimSpace(o.Language); language != "" {
		t.fields.Set("language", language)
	}
	base := cmp.Or(strings.TrimRight(strings.TrimSpace(o.BaseURL), "/"), chat.base)
	if base == chat.base && strings.TrimSpace(o.APIKey) == "" {
		return t, nil
	}
	var err error
	t.server, err = newServer(chat.client, base, o.APIKey, nil)
	return t, err
}

// extensions name a recording by its type, since servers tell the format by the name alone.
var extensions = map[string]string{
	"audio/ogg": ".ogg", "audio/opus": ".ogg", "application/ogg": ".ogg", "audio/mpeg": ".mp3", "audio/mp3": ".mp3",
	"audio/mp4": ".m4a", "audio/x-m4a": ".m4a", "audio/m4a": ".m4a", "audio/wav": ".wav", "audio/x-wav": ".wav", "audio/wave": ".wav",
	"audio/webm": ".webm", "video/webm": ".webm", "video/mp4": ".mp4", "audio/flac": ".flac", "audio/x-flac": ".flac",
}

func (t *transcriber) call(ctx context.Context, file schemas.Media, recording io.Reader) (string, error) {
	extension := cmp.Or(extensions[file.ContentType], strings.Replace(strings.ToLower(path.Ext(file.Name)), ".oga", ".ogg", 1), ".ogg")
	req, err := web.NewForm(ctx, t.server.base+"/audio/transcriptions", t.fields,
		web.FormFile{Field: "file", Name: "recording" + extension, ContentType: file.ContentType, Content: recording, Size: file.Size})
	if err != nil {
		return "", err
	}
	answer, err := t.server.call(req)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.isPassing() {
		return "", channel.RateLimited(refused.retryAfter, refused)
	} else if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	response, err := web.Read(answer, t.server.secrets...)
	if err != nil {
		return "", err
	}
	var result struct {
		Text *string `json:"text"`
	}
	if web.Unmarshal(response.Body, &result) != nil || result.Text == nil {
		return "", errors.New("the server's answer has no text")
	}
	return cmp.Or(shorten(strings.TrimSpace(*result.Text), longestExtra), "[No speech]"), nil
}

func (r *run) isTranscribable(file *attachment) bool {
	isAudio := file.Kind == "audio" || strings.HasPrefix(file.ContentType, "audio/")
	return isAudio && file.ID != "" && r.transcriber != nil && r.store != nil
}

// transcribe gives a recording its text. If that can't be had, the model is told so and still answers.
func (r *run) transcribe(ctx context.Context, file *attachment) error {
	stored, err := r.store.Stat(ctx, file.ID)
	if err != nil {
		return err
	}
	file.Size = stored.Size
	if file.Size > maxRecordingBytes {
		file.Error = schemas.MediaTooLarge
		return nil
	}
	step, began := schemas.RunStep{Kind: "transcription", Name: r.transcriber.fields.Get("model"), Status: stepOK}, time.Now()
	err = r.whileWaiting(ctx, transcribeTimeout, func(ctx context.Context) error {
		return web.Retry(ctx, func() error {
			recording, err := r.store.Open(ctx, file.ID)
			if err != nil {
				return err
			}
			defer recording.Close()
			file.Text, err = r.transcriber.call(ctx, file.Media, recording)
			return err
		})
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		step.Status, file.Error = stepError, "not transcribed"
		r.attempt.Remark("a recording was not transcribed: " + err.Error())
	default:
		file.form = asTranscription
		r.attempt.AddTranscription(file.ID, file.Text)
	}
	step.DurationMS = time.Since(began).Milliseconds()
	r.attempt.AddStep(step)
	return nil
}
