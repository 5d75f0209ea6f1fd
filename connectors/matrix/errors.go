package matrix

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// accountRefusals are the errors that stop every send of the bot's user until somebody acts, whatever their status.
var accountRefusals = map[string]bool{
	"M_CONSENT_NOT_GIVEN": true, "M_RESOURCE_LIMIT_EXCEEDED": true, "M_USER_LIMIT_EXCEEDED": true,
	"M_USER_DEACTIVATED": true, "M_USER_LOCKED": true, "M_USER_SUSPENDED": true, "M_GUEST_ACCESS_FORBIDDEN": true,
}

// standardErrorCode matches an errcode that is fit for a stage event.
var standardErrorCode = regexp.MustCompile(`^M_[A-Z_]{1,40}$`)

// classify says what a homeserver's refusal proves. Its code is the errcode, in lower case and without the M_.
func classify(response *web.Response) error {
	body := web.Lenient[struct { // A proxy's page has only its status to tell.
		Code         string  `json:"errcode"`
		Error        string  `json:"error"`
		RetryAfterMS float64 `json:"retry_after_ms"`
	}](response.Body)
	cause := fmt.Errorf("the homeserver answered %d %.60q: %.300q", response.Status, body.Code, body.Error)
	failure := web.Classify(response, cause)
	switch {
	case response.Status == http.StatusTooManyRequests:
		failure.RetryAfter = cmp.Or(failure.RetryAfter, web.Seconds(body.RetryAfterMS/1000), time.Second)
		return failure
	case accountRefusals[body.Code] && response.Status < http.StatusInternalServerError:
		failure = channel.AccountDown("", cause)
	case response.Status == http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; check token", cause)
		return failure
	case body.Code == "": // A homeserver always gives an errcode.
		return web.FromProxy(failure)
	}
	if standardErrorCode.MatchString(body.Code) {
		failure.Code = strings.ToLower(strings.TrimPrefix(body.Code, "M_"))
	}
	return failure
}
