package channel

import (
	"cmp"
	"errors"

	"github.com/chatweir/chatweir/schemas"
)

// Answer gives the wire form of what an adapter's call returned. An error that
// the adapter did not classify becomes unknown.
func Answer(result Result, err error) schemas.ConnectorAnswer {
	answer := schemas.ConnectorAnswer{Status: schemas.AttemptSent, Code: result.Code}
	failure, classified := errors.AsType[*SendError](err)
	switch {
	case err == nil && result.Suppressed:
		answer.Status = schemas.AttemptSuppressed
	case err == nil:
	case classified:
		result = failure.Result
		answer = schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: failure.Code, Error: err.Error()}
		switch failure.Status {
		case schemas.AttemptNotDispatched:
			answer.Status, answer.RetryAfterMS = failure.Status, failure.RetryAfter.Milliseconds()
			if failure.WholeAccount {
				answer.Scope = schemas.ScopeAccount
			}
		case schemas.AttemptRejected, schemas.AttemptPartial:
			answer.Status = failure.Status
		}
	case errors.Is(err, ErrAbsent):
		return schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched, Code: "absent", Error: err.Error()}
	default:
		return schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: cmp.Or(result.Code, "unclassified"), Error: err.Error()}
	}
	answer.MessageIDs, answer.ThreadID, answer.Text = result.MessageIDs, result.ThreadID, result.Text
	return answer
}
