package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// form holds the pairs of names and values, less those with no value.
func form(pairs ...string) url.Values {
	fields := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fields.Set(pairs[i], pairs[i+1])
		}
	}
	return fields
}

// call makes one request. Its error is a [*channel.SendError], which wraps a
// [*refusal] if the server answered.
func call[T any](ctx context.Context, a *adapter, method string, fields url.Values, files ...web.FormFile) (result T, err error) {
	req, err := web.NewForm(ctx, a.BaseURL+"/bot"+a.Token+"/"+method, fields, files...)
	if err != nil {
		return result, err
	}
	response, err := web.Do(a.HTTP, req, a.secret)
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
	if err := web.Unmarshal(response.Body, &answer); err == nil && answer.OK && response.OK() {
		return answer.Result, nil
	}
	if response.OK() { // some proxies answer 200 and leave the status to the body
		response.Status = cmp.Or(answer.ErrorCode, response.Status)
	}
	failure := classify(response, &refusal{
		status:      response.Status,
		description: strings.ReplaceAll(answer.Description, a.secret, "[redacted]"),
		migratedTo:  answer.Parameters.MigrateToChatID,
	})
	if response.Status == http.StatusTooManyRequests {
		failure.RetryAfter = cmp.Or(web.Seconds(answer.Parameters.RetryAfter), failure.RetryAfter)
	}
	return result, failure
}

// refusal is the answer to a call that failed.
type refusal struct {
	status      int
	description string
	migratedTo  int64
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Telegram answered %d: %s", r.status, cmp.Or(r.description, "no readable answer"))
}

// refusedWith reports whether err is a 400 whose description holds one of the phrases, which are in lower case.
func refusedWith(err error, phrases ...string) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.status == http.StatusBadRequest &&
		slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(refused.description), phrase) })
}

// rejectionCodes name the causes of a 400, which Telegram gives only in words.
var rejectionCodes = []struct {
	code    string
	phrases []string
}{
	{"chat_not_found", []string{"chat not found", "peer_id_invalid"}},
	{"thread_not_found", []string{"thread not found", "topic not found", "topic_deleted"}},
	{"topic_closed", []string{"topic_closed"}},
	{"too_long", []string{"too long"}},
	{"too_large", []string{"too big"}},
	{"forbidden", []string{"not enough rights", "have no rights", "administrator rights", "_forbidden", "chat_restricted"}},
	{"bad_media", []string{"file identifier", "http url", "web page content", "file_id"}},
	{"bad_emoji", []string{"reaction_invalid"}},
}

func classify(response *web.Response, refused *refusal) *channel.SendError {
	failure := web.Classify(response, refused)
	switch status := refused.status; {
	case status == http.StatusUnauthorized, status == http.StatusNotFound: // the token is part of the path
		return channel.AccountDown("unauthorized", fmt.Errorf("%w; check token and base_url", refused))
	case refusedWith(refused, "logged out"):
		return channel.AccountDown("logged_out", fmt.Errorf("%w; after logOut, set base_url to your own Bot API server or wait ten minutes", refused))
	case status == http.StatusConflict:
		return channel.Unknown("conflict", fmt.Errorf("%w; another program polls this bot, or it has a webhook", refused))
	case refused.description == "":
		return web.FromProxy(failure)
	case status == http.StatusForbidden:
		failure.Code = "forbidden"
	case status == http.StatusBadRequest:
		failure.Code = "bad_request"
		for _, known := range rejectionCodes {
			if refusedWith(refused, known.phrases...) {
				failure.Code = known.code
				break
			}
		}
	}
	return failure
}
