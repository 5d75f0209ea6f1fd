package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// status is what every answer of the Web API holds.
type status struct {
	OK     bool   `json:"ok"`
	Error  string `json:"error"`
	Needed string `json:"needed"`
	header http.Header
}

func (s *status) head() *status { return s }

// answer is a struct that embeds [status].
type answer interface{ head() *status }

// Slack's error codes, by what they prove. Any other may follow a partial
// success, as internal_error and fatal_error do.
var (
	credentialErrors = []string{
		"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type",
	}
	permanentErrors = []string{
		"channel_not_found", "not_in_channel", "is_archived", "msg_too_long", "no_text", "missing_scope",
		"no_permission", "access_denied", "ekm_access_denied", "team_access_not_granted", "messages_tab_disabled",
		"restricted_action", "restricted_action_read_only_channel", "restricted_action_thread_only_channel",
		"restricted_action_non_threadable_channel", "restricted_action_thread_locked", "cannot_reply_to_message",
		"invalid_arguments", "invalid_channel", "invalid_thread_ts", "thread_not_found",
		"invalid_metadata_format", "invalid_metadata_schema", "metadata_too_large", "metadata_must_be_sent_from_app",
		"message_not_found", "cant_update_message", "cant_delete_message", "edit_window_closed",
		"user_not_found", "user_disabled", "user_not_visible", "cannot_dm_bot",
		"file_uploads_disabled", "file_upload_size_restricted", "file_type_not_allowed", "storage_limit_reached", "posting_to_channel_denied",
	}
)

// call makes one request as the bot. Its error is a [*channel.SendError].
func (a *adapter) call(ctx context.Context, method string, fields url.Values, into answer) error {
	return a.callAs(ctx, a.Token, method, fields, into)
}

func (a *adapter) callAs(ctx context.Context, token, method string, fields url.Values, into answer) error {
	req, err := web.NewRequest(ctx, http.MethodPost, a.BaseURL+"/"+method, "application/x-www-form-urlencoded", strings.NewReader(fields.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	response, err := web.Do(a.client, req, token)
	if err != nil {
		return err
	}
	unreadable := json.Unmarshal(response.Body, into)
	s := into.head()
	s.header = response.Header
	if unreadable == nil && response.OK() && s.OK {
		return nil
	}

	cause := fmt.Errorf("%s: Slack answered %d %.100s", method, response.Status, s.Error)
	if s.Needed != "" {
		cause = fmt.Errorf("%w: add the scope %.100s and install the app again", cause, s.Needed)
	}
	cause = web.Redact(cause, token)
	switch {
	case response.Status >= http.StatusInternalServerError:
	case response.Status == http.StatusTooManyRequests, s.Error == "ratelimited", s.Error == "rate_limited":
		return channel.RateLimited(web.RetryAfter(response.Header), cause)
	case slices.Contains(credentialErrors, s.Error):
		return channel.AccountDown(s.Error, cause)
	case response.Status == http.StatusUnauthorized:
		return channel.AccountDown("unauthorized", cause)
	case slices.Contains(permanentErrors, s.Error):
		return channel.Rejected(s.Error, cause)
	case response.OK() && s.Error != "":
		return channel.Unknown("slack_error", cause)
	case response.OK():
		return channel.Unknown("unreadable_answer", fmt.Errorf("%s: the answer of Slack is not readable", method))
	}
	return channel.Unknown(fmt.Sprintf("http_%d", response.Status), cause)
}

// failure returns the class of an error of call. It is zero for any other error, and for nil.
func failure(err error) channel.SendError {
	if f, ok := errors.AsType[*channel.SendError](err); ok {
		return *f
	}
	return channel.SendError{}
}

// page is a part of a list of messages or conversations.
type page struct {
	status
	Messages []json.RawMessage `json:"messages"`
	Channels []struct {
		ID string `json:"id"`
	} `json:"channels"`
	HasMore  bool `json:"has_more"`
	Metadata struct {
		NextCursor string `json:"next_cursor"`
	} `json:"response_metadata"`
}

// pageSize is the most that Slack advises.
const pageSize = "200"

// pages shows each page of a list to read, until that returns false. It waits
// out rate limits. A nil error means that no page was missed.
func (a *adapter) pages(ctx context.Context, method string, fields url.Values, read func(*page) (more bool, err error)) error {
	fields.Set("limit", pageSize)
	for {
		var p page
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err := a.call(callCtx, method, fields, &p)
		cancel()
		if wait := failure(err).RetryAfter; wait > 0 && web.Sleep(ctx, wait) == nil {
			continue
		} else if err != nil {
			return err
		}
		switch more, err := read(&p); {
		case err != nil || !more:
			return err
		case p.Metadata.NextCursor == "" && !p.HasMore:
			return nil
		case p.Metadata.NextCursor == "" || p.Metadata.NextCursor == fields.Get("cursor"):
			return fmt.Errorf("%s: Slack has more, but gave no way to it", method)
		}
		fields.Set("cursor", p.Metadata.NextCursor)
	}
}
