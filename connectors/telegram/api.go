package telegram

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// request is one call of the Bot API.
type request struct {
	method string
	fields url.Values
	upload *upload
}

// upload is a local file, sent as one field of a multipart form.
type upload struct {
	field, name string
	content     io.ReaderAt
	size        int64
}

// refusal is the Bot API's answer to a call that failed.
type refusal struct {
	status      int
	description string
	migratedTo  int64
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Telegram answered %d: %s", r.status, r.description)
}

func (r *refusal) says(phrase string) bool {
	return r != nil && r.status == http.StatusBadRequest && strings.Contains(r.description, phrase)
}

// call makes one request. Its error is a [*channel.SendError], which wraps a
// [*refusal] if Telegram gave one.
func call[T any](ctx context.Context, a *adapter, r request) (result T, err error) {
	contentType, body, size := r.encode()
	req, err := web.NewRequest(ctx, http.MethodPost, a.BaseURL+"/bot"+a.Token+"/"+r.method, contentType, body)
	if err != nil {
		return result, err
	}
	req.ContentLength = size
	response, err := web.Do(a.client, req, a.secret)
	if err != nil {
		return result, err
	}
	var answer struct {
		OK          bool   `json:"ok"`
		Result      T      `json:"result"`
		ErrorCode   int    `json:"error_code"`
		Description string `json:"description"`
		Parameters  struct {
			RetryAfter      float64 `json:"retry_after"`
			MigrateToChatID int64   `json:"migrate_to_chat_id"`
		} `json:"parameters"`
	}
	if err := json.Unmarshal(response.Body, &answer); err == nil && answer.OK && response.OK() {
		return answer.Result, nil
	}
	refused := &refusal{
		status:      response.Status,
		description: strings.ReplaceAll(cmp.Or(answer.Description, "no readable answer"), a.secret, "[redacted]"),
		migratedTo:  answer.Parameters.MigrateToChatID,
	}
	if response.OK() {
		refused.status = cmp.Or(answer.ErrorCode, response.Status)
	}
	switch refused.status {
	case http.StatusTooManyRequests:
		return result, channel.RateLimited(cmp.Or(web.Seconds(answer.Parameters.RetryAfter), web.RetryAfter(response.Header)), refused)
	case http.StatusUnauthorized, http.StatusNotFound: // the token is part of the path
		return result, channel.AccountDown("unauthorized", fmt.Errorf("%w; check token and base_url", refused))
	case http.StatusConflict:
		return result, channel.Unknown("conflict", fmt.Errorf("%w; another program polls this bot, or it has a webhook", refused))
	case http.StatusBadRequest:
		return result, channel.Rejected(refused.code(), refused)
	case http.StatusForbidden:
		return result, channel.Rejected("forbidden", refused)
	case http.StatusRequestEntityTooLarge:
		return result, channel.Rejected("too_large", refused)
	case http.StatusOK:
		return result, channel.Unknown("unreadable_answer", refused)
	}
	return result, channel.Unknown(fmt.Sprintf("http_%d", refused.status), refused)
}

// code names the cause of a 400, which Telegram gives only in words.
func (r *refusal) code() string {
	switch {
	case r.says("chat not found"):
		return "chat_not_found"
	case r.says("thread not found"):
		return "thread_not_found"
	case r.says("TOPIC_CLOSED"):
		return "topic_closed"
	case r.says("too long"):
		return "too_long"
	case r.says("not enough rights"):
		return "forbidden"
	}
	return "bad_request"
}

// encode returns the request's body. A file is read only as it is sent.
func (r request) encode() (contentType string, body io.Reader, size int64) {
	if r.upload == nil {
		form := r.fields.Encode()
		return "application/x-www-form-urlencoded", strings.NewReader(form), int64(len(form))
	}
	var text bytes.Buffer // writes to it can't fail
	form := multipart.NewWriter(&text)
	for name := range r.fields {
		_ = form.WriteField(name, r.fields.Get(name))
	}
	_, _ = form.CreateFormFile(r.upload.field, r.upload.name)
	fileAt := text.Len()
	_ = form.Close()
	head, tail := bytes.NewReader(text.Bytes()[:fileAt]), bytes.NewReader(text.Bytes()[fileAt:])
	body = io.MultiReader(head, io.NewSectionReader(r.upload.content, 0, r.upload.size), tail)
	return form.FormDataContentType(), body, int64(text.Len()) + r.upload.size
}
