package web

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// maxWait caps what a platform may ask us to wait.
const maxWait = 24 * time.Hour

// Classify says what an answer proves, for a call that did not succeed. cause
// is what operators see, so it must hold no secret.
//
//	Status                 Outcome                                  Code
//	429                    not_dispatched, after Retry-After        rate_limited
//	401, 407               the account is away                      unauthorized
//	503 with Retry-After   the account is away, at least that long  unavailable
//	413                    rejected                                 too_large
//	408                    unknown                                  http_408
//	any other 4xx          rejected                                 http_400 and so on
//	2xx                    unknown: the caller could not read it    unreadable_answer
//	3xx, any other 5xx     unknown                                  http_502 and so on
//
// The result is the caller's own to refine, as with a more exact Code.
func Classify(response *Response, cause error) *channel.SendError {
	status := response.Status
	code := "http_" + strconv.Itoa(status)
	switch {
	case status == http.StatusTooManyRequests:
		return channel.RateLimited(RetryAfter(response.Header), cause)
	case status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired:
		return channel.AccountDown("unauthorized", cause)
	case status == http.StatusServiceUnavailable && response.Header.Get("Retry-After") != "":
		// A server that says when to come back has turned the request away. A bare
		// 503 may be from a proxy that gave up on a server which had taken it.
		away := channel.AccountDown("unavailable", cause)
		away.RetryAfter = RetryAfter(response.Header)
		return away
	case status == http.StatusRequestEntityTooLarge:
		return channel.Rejected("too_large", cause)
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return channel.Rejected(code, cause)
	case response.OK():
		return channel.Unknown("unreadable_answer", cause)
	}
	return channel.Unknown(code, cause)
}

// Failure returns the class of err. It is zero for nil, and for an error that has none.
func Failure(err error) channel.SendError {
	if failure, ok := errors.AsType[*channel.SendError](err); ok {
		return *failure
	}
	return channel.SendError{}
}

// IsRejected reports whether the server would refuse the same call again.
func IsRejected(err error) bool { return Failure(err).Status == schemas.AttemptRejected }

// Invisible is for the error of a call that shows nothing in a chat however it
// ends, such as an upload or a look-up before a send. It leaves no doubt about
// the send, so an unknown error becomes not_dispatched. Any other is returned as it is.
func Invisible(err error) error {
	failure := Failure(err)
	switch {
	case err == nil, failure.Status == schemas.AttemptRejected, failure.Status == schemas.AttemptNotDispatched:
		return err
	case failure.Code == "":
		return channel.NotDispatched("not_prepared", err)
	}
	return channel.NotDispatched(failure.Code, err)
}

// RetryAfter reads the Retry-After header, in seconds or as a date. It is 0
// if the header is absent, unreadable or past, and at most a day.
func RetryAfter(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(value, 64); err == nil {
		return Seconds(seconds)
	}
	if at, err := http.ParseTime(value); err == nil {
		return Seconds(time.Until(at).Seconds())
	}
	return 0
}

// Seconds turns a wait that a platform asked for into a duration from 0 to a day.
func Seconds(seconds float64) time.Duration {
	if seconds > 0 { // false for NaN too
		return time.Duration(min(seconds, maxWait.Seconds()) * float64(time.Second))
	}
	return 0
}

// FromProxy refines a failure whose answer is not in the platform's own format.
// Such a refusal is by something on the way, such as a firewall, and says
// nothing about the message, so the message is tried again unless it was too large.
func FromProxy(failure *channel.SendError) *channel.SendError {
	if failure.Status == schemas.AttemptRejected && failure.Code != schemas.MediaTooLarge {
		return channel.NotDispatched(failure.Code, failure.Err)
	}
	return failure
}
