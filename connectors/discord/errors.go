package discord

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// These codes are those that the connector acts on.
const (
	codeUnknownMessage = "unknown_message"
	codeBadReference   = "bad_reference"
	codeBadEmoji       = "bad_emoji"
	codeAcknowledged   = "already_acknowledged"
	codeTooLate        = "unknown_interaction"
)

// Discord's error codes, by what they prove. Any other is classed by its HTTP status alone.
var (
	// rejections would be the answer to the same call again.
	rejections = map[int]string{
		10003: "unknown_channel", 10004: "unknown_guild", 10008: codeUnknownMessage, 10013: "unknown_user", 50033: "unknown_user",
		10014: codeBadEmoji, 50151: codeBadEmoji, 30010: "too_many_reactions", 90001: "reaction_blocked",
		10062: codeTooLate, 40060: codeAcknowledged,
		40005: "too_large", 50045: "too_large", 50046: "bad_media", 400001: "uploads_limited",
		50001: "missing_access", 50013: "missing_permissions", 50009: "missing_permissions",
		50007: "dms_closed", 50278: "dms_closed", 50008: "not_a_text_channel", 40058: "not_a_text_channel",
		50006: "empty_message", 50035: "invalid_body", 50083: "thread_archived", 160005: "thread_locked",
		20009: "blocked_content", 200000: "blocked_content", 240000: "blocked_content",
		50021: codeBadReference, 160002: codeBadReference, 160009: codeBadReference, 160010: codeBadReference,
	}
	// slowDowns ask for a pause, and don't always come with the status 429.
	slowDowns = []int{20016, 20022, 20028, 20029, 30046, 40003, 40062}
	// accountErrors stop every send.
	accountErrors = map[int]string{
		40001: "unauthorized", 50014: "unauthorized", 40002: "unverified", 40012: "revoked",
		40004: "sending_disabled", 40333: "blocked", 50041: "bad_api_version",
	}
)

func classify(response *web.Response) *channel.SendError {
	var body struct {
		Code       int     `json:"code"`
		Message    string  `json:"message"`
		RetryAfter float64 `json:"retry_after"`
		Global     bool    `json:"global"`
		// Errors names the fields of a body that is not valid.
		Errors map[string]json.RawMessage `json:"errors"`
	}
	_ = web.Unmarshal(response.Body, &body) // a proxy's page has only its status to tell
	cause := fmt.Errorf("HTTP %d from Discord, code %d: %.300q", response.Status, body.Code, body.Message)
	failure := web.Classify(response, cause)
	switch status := response.Status; {
	case status/100 != 4:
	case status == http.StatusTooManyRequests, slices.Contains(slowDowns, body.Code):
		// The outbox counts in milliseconds, and takes none as no wait.
		wait := max(cmp.Or(web.Seconds(body.RetryAfter), failure.RetryAfter, time.Second), time.Millisecond)
		failure = channel.RateLimited(wait, cause)
		failure.WholeAccount = body.Global
	case status == http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; check token", cause)
	case accountErrors[body.Code] != "":
		return channel.AccountDown(accountErrors[body.Code], cause)
	case body.Errors["message_reference"] != nil:
		failure.Code = codeBadReference
	case body.Code == 0 && body.Message == "":
		return web.FromProxy(failure)
	default:
		failure.Code = cmp.Or(rejections[body.Code], failure.Code)
	}
	return failure
}

func refusedWith(err error, code string) bool {
	return web.IsRejected(err) && web.Failure(err).Code == code
}
