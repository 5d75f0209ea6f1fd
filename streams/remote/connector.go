package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Connector returns the connector whose adapters call chatweir.out.<channel>.<account>.<op>.
func (r *Remote) Connector() channel.Connector {
	return channel.Connector{Name: Name, Open: func(account channel.Account) (channel.Adapter, error) {
		if err := noOptions(account.Options); err != nil {
			return nil, err
		}
		prefix := r.namespace + ".out." + account.Channel + "." + account.Name + "."
		return &adapter{remote: r, prefix: prefix, send: prefix + "send"}, nil
	}}
}

func noOptions(options channel.Options) error {
	if options == nil {
		return nil
	}
	return options.Decode(&struct{}{})
}

type adapter struct {
	remote       *Remote
	prefix, send string
}

func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	return a.call(ctx, a.send, &part)
}

func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	return a.call(ctx, a.prefix+"edit", &part)
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	result, err := a.call(ctx, a.prefix+"delete", &part)
	if result.Suppressed {
		return channel.Rejected(cmp.Or(result.Code, "suppressed"), errors.New("the connector chose not to delete"))
	}
	return err
}

func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	result, err := a.call(ctx, a.prefix+"react", &part)
	if result.Suppressed {
		return channel.Rejected(cmp.Or(result.Code, "suppressed"), errors.New("the connector chose not to react"))
	}
	return err
}

// Reconcile returns [channel.ErrAbsent] when nobody was asked, which says nothing about the part.
func (a *adapter) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	result, err := a.call(ctx, a.prefix+"reconcile", &part)
	failure, _ := errors.AsType[*channel.SendError](err)
	switch {
	case result.Suppressed:
		return channel.Result{}, channel.Unknown(result.Code, errors.New("suppressed is no answer to reconcile"))
	// A wait or a refusal is about the search itself. Taken as "not sent", it would double the part.
	case failure != nil && (failure.RetryAfter > 0 || failure.WholeAccount || failure.Status == schemas.AttemptRejected):
		return channel.Result{}, channel.Unknown(failure.Code, failure.Err)
	}
	return result, err
}

func (a *adapter) Typing(_ context.Context, typing schemas.Typing) error {
	return publish(a.remote, a.prefix+"typing", "", "", &typing)
}

func (a *adapter) Ping(ctx context.Context) error { return a.remote.ping(ctx, a.prefix+"ping") }

func (a *adapter) call(ctx context.Context, subject string, part *schemas.Part) (channel.Result, error) {
	part.Deadline, part.FirstAttemptAt = part.Deadline.UTC(), part.FirstAttemptAt.UTC()
	msg, err := request(ctx, a.remote, subject, part.Traceparent, part, true)
	switch {
	case err == nil:
	case errors.Is(err, channel.ErrAbsent):
		return channel.Result{}, err
	case errors.Is(err, nats.ErrMaxPayload):
		return channel.Result{}, channel.Rejected("too_large", errors.New("the part is larger than the NATS server's max_payload"))
	case ctx.Err() != nil:
		return channel.Result{}, channel.Unknown("timeout", err)
	default:
		return channel.Result{}, channel.Unknown("connection_lost", err)
	}
	var answer connectorAnswer
	data, err := body(msg)
	if err == nil {
		err = read(data, &answer)
	}
	if err != nil {
		return channel.Result{}, channel.Unknown("unreadable_answer", err)
	}
	return answer.outcome()
}

// connectorAnswer reads a [schemas.ConnectorAnswer] as other languages write it.
type connectorAnswer struct {
	Status       schemas.AttemptStatus `json:"status"`
	MessageID    schemas.ID            `json:"message_id"`
	MessageIDs   []schemas.ID          `json:"message_ids"`
	ThreadID     schemas.ID            `json:"thread_id"`
	Text         string                `json:"text"`
	RetryAfterMS remark                `json:"retry_after_ms"`
	Scope        string                `json:"scope"`
	Code         remark                `json:"code"`
	Error        remark                `json:"error"`
}

const (
	maxCode = 64
	maxWait = 365 * 24 * time.Hour
)

func (a *connectorAnswer) outcome() (channel.Result, error) {
	code, explanation := strings.TrimSpace(string(a.Code)), string(a.Error)
	// Codes go into stage events and metrics, which must hold no free text.
	if len(code) > maxCode || strings.ContainsFunc(code, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		code, explanation = "", cmp.Or(explanation, code)
	}
	status := word(a.Status)
	switch status {
	case schemas.AttemptSent:
		return a.result(code), nil
	case schemas.AttemptSuppressed:
		return channel.Result{Suppressed: true, Code: code}, nil
	}
	failure := &channel.SendError{Status: status, Code: code}
	switch status {
	case schemas.AttemptNotDispatched:
		if ms, _ := strconv.ParseFloat(string(a.RetryAfterMS), 64); ms > 0 {
			failure.RetryAfter = time.Duration(min(math.Ceil(ms), float64(maxWait.Milliseconds()))) * time.Millisecond
		}
		failure.WholeAccount = word(a.Scope) == schemas.ScopeAccount
	case schemas.AttemptPartial:
		failure.Result = a.result("")
	case schemas.AttemptRejected, schemas.AttemptUnknown:
	default:
		failure.Status, failure.Code = schemas.AttemptUnknown, "unreadable_answer"
		explanation = strings.TrimSuffix(fmt.Sprintf("the answer's status %.32q is none that chatweir knows: %s", a.Status, explanation), ": ")
	}
	if explanation != "" {
		failure.Err = errors.New(clip(explanation))
	}
	return channel.Result{}, failure
}

func (a *connectorAnswer) result(code string) channel.Result {
	result := channel.Result{ThreadID: string(a.ThreadID), Text: a.Text, Code: code}
	first := a.MessageID
	for _, messageID := range a.MessageIDs {
		if messageID == first {
			first = ""
		}
		if messageID != "" {
			result.MessageIDs = append(result.MessageIDs, string(messageID))
		}
	}
	if first != "" {
		result.MessageIDs = append([]string{string(first)}, result.MessageIDs...)
	}
	return result
}

// InAnotherProcess tells channeltest that the connector can't see a call's context, only the part's deadline.
func (a *adapter) InAnotherProcess() {}
