package slack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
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
	// accountErrors stop every send, until someone fixes the app or the workspace.
	accountErrors = strings.Fields(`
		invalid_auth not_authed token_revoked token_expired account_inactive not_allowed_token_type accesslimited
		org_login_required team_added_to_org two_factor_setup_required message_limit_exceeded`)
	// permanentErrors would be the answer to the same call again.
	permanentErrors = strings.Fields(`
		channel_not_found not_in_channel is_archived invalid_channel messages_tab_disabled team_not_found
		user_not_found user_disabled user_not_visible user_not_in_channel cannot_dm_bot
		missing_scope no_permission access_denied ekm_access_denied team_access_not_granted enterprise_is_restricted
		restricted_action restricted_action_read_only_channel restricted_action_thread_only_channel
		restricted_action_non_threadable_channel restricted_action_thread_locked posting_to_channel_denied
		slack_connect_file_link_sharing_blocked slack_connect_canvas_sharing_blocked slack_connect_lists_sharing_blocked
		cannot_reply_to_message invalid_thread_ts thread_not_found thread_locked
		msg_too_long msg_blocks_too_long no_text invalid_blocks invalid_blocks_format too_many_attachments
		invalid_metadata_format invalid_metadata_schema metadata_too_large metadata_must_be_sent_from_app
		invalid_arguments invalid_arg_name invalid_array_arg invalid_charset invalid_form_data invalid_post_type missing_post_type
		unknown_method method_deprecated deprecated_endpoint
		message_not_found cant_update_message cant_delete_message edit_window_closed
		already_reacted invalid_name bad_timestamp not_reactable too_many_emoji too_many_reactions
		file_not_found file_deleted file_uploads_disabled file_uploads_except_images_disabled file_upload_size_restricted
		file_type_not_allowed storage_limit_reached`)
)

// call makes one request as the bot. Its error is a [*channel.SendError].
func (a *adapter) call(ctx context.Context, method string, fields url.Values, into answer) error {
	return a.callAs(ctx, a.Token, method, fields, into)
}

func (a *adapter) callAs(ctx context.Context, token, method string, fields url.Values, into answer) error {
	req, err := web.NewForm(ctx, a.BaseURL+"/"+method, fields)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	response, err := web.Do(a.HTTP, req, token)
	if err != nil {
		return err
	}
	unreadable := web.Unmarshal(response.Body, into)
	s := into.head()
	s.header = response.Header
	if unreadable == nil && response.OK() && s.OK {
		return nil
	}

	cause := fmt.Errorf("%s: Slack answered %d %.100s", method, response.Status, s.Error)
	if s.Needed != "" {
		cause = fmt.Errorf("%w: add the scope %.100s and install the app again", cause, s.Needed)
	}
	return classify(response, s.Error, web.Redact(cause, token))
}

// classify reads Slack's error code, which mostly comes with the status 200.
func classify(response *web.Response, code string, cause error) *channel.SendError {
	switch {
	case response.Status >= http.StatusInternalServerError: // whatever the body says
	case code == "ratelimited", code == "rate_limited":
		return channel.RateLimited(web.RetryAfter(response.Header), cause)
	case code == "request_timeout": // Slack got only a part of the request
		return channel.NotDispatched(code, cause)
	case slices.Contains(accountErrors, code):
		return channel.AccountDown(code, cause)
	case slices.Contains(permanentErrors, code):
		return channel.Rejected(code, cause)
	case code == "":
		return web.FromProxy(web.Classify(response, cause))
	case response.OK():
		return channel.Unknown("slack_error", cause)
	}
	return web.Classify(response, cause)
}

// refusedWith reports whether Slack answered with one of these codes.
func refusedWith(err error, codes ...string) bool {
	return web.IsRejected(err) && slices.Contains(codes, web.Failure(err).Code)
}

// isOwn reports whether an address from an event is at one of Slack's hosts
// with this name, such as files. With a base_url of one's own, that server counts too.
func (a *adapter) isOwn(address *url.URL, name string) bool {
	if a.BaseURL != cloudURL && a.BaseURL != govURL && web.SameOrigin(address, a.BaseURL) {
		// A method of the API is neither a file nor a hook.
		base, _ := url.Parse(a.BaseURL) // open has checked it
		return base.Path == "" || !strings.HasPrefix(path.Clean(address.Path), base.Path+"/")
	}
	domain := "slack.com"
	if a.BaseURL == govURL {
		domain = "slack-gov.com"
	}
	return web.SameOrigin(address, "https://"+name+"."+domain)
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
		if wait := web.Failure(err).RetryAfter; wait > 0 {
			if web.Sleep(ctx, wait) != nil {
				return err
			}
			continue
		}
		if err != nil {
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
