package channel

import (
	"errors"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// ErrAbsent means that nobody was there to take a call, so that it had no
// effect. The work waits and uses no attempt.
var ErrAbsent = errors.New("nobody is there")

// SendError says what a failed call proves about the platform.
type SendError struct {
	// Status is not_dispatched, rejected, partial or unknown. Empty means unknown.
	Status schemas.AttemptStatus
	// Code is short and stable. It appears in stage events, so it holds no free text.
	Code string
	// RetryAfter, on not_dispatched, asks for that wait, which uses no retry.
	RetryAfter time.Duration
	// WholeAccount, on not_dispatched, makes every lane of the account wait.
	WholeAccount bool
	// Result, on partial, is what is visible.
	Result Result
	// Err is shown to operators. It must hold no secret.
	Err error
}

func (e *SendError) Error() string {
	if e.Err != nil {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s %s", e.Status, e.Code)
}

func (e *SendError) Unwrap() error { return e.Err }

// NotDispatched reports that provably nothing is visible. The part is retried with backoff.
func NotDispatched(code string, err error) *SendError {
	return &SendError{Status: schemas.AttemptNotDispatched, Code: code, Err: err}
}

// RateLimited reports that the platform refused the part and asked for a wait.
func RateLimited(wait time.Duration, err error) *SendError {
	return &SendError{Status: schemas.AttemptNotDispatched, Code: "rate_limited", RetryAfter: wait, Err: err}
}

// AccountDown reports that no send can work for now, as with a revoked token.
// The account is away at once: its replies wait and use no retry.
func AccountDown(code string, err error) *SendError {
	return &SendError{Status: schemas.AttemptNotDispatched, Code: code, WholeAccount: true, Err: err}
}

// Rejected reports that the part will never succeed.
func Rejected(code string, err error) *SendError {
	return &SendError{Status: schemas.AttemptRejected, Code: code, Err: err}
}

// Partial reports that visible is showing and the rest failed. It is never resent unasked.
func Partial(visible Result, code string, err error) *SendError {
	return &SendError{Status: schemas.AttemptPartial, Code: code, Result: visible, Err: err}
}

// Unknown reports, with a code, that the part may be visible.
func Unknown(code string, err error) *SendError {
	return &SendError{Status: schemas.AttemptUnknown, Code: code, Err: err}
}
