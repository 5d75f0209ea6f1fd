package outbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// The limits of a send request.
const (
	maxBatch        = 100
	maxRequestBytes = 512 << 10
	maxIDBytes      = 1024
)

// Where a failed batch stopped.
const (
	stageAdmission = "admission"
	stageQueue     = "queue"
	stagePlatform  = "platform_send"
)

func parseRequest(data []byte) (*schemas.SendRequest, error) {
	if len(data) > maxRequestBytes {
		return nil, fmt.Errorf("the request is over %d KiB", maxRequestBytes>>10)
	}
	var loose struct {
		schemas.SendRequest
		To        schemas.ID `json:"to"`
		ThreadID  schemas.ID `json:"thread_id"`
		ReplyToID schemas.ID `json:"reply_to_id"`
		Key       schemas.ID `json:"idempotency_key"`
		Author    struct {
			Kind, Name string
			ID         schemas.ID
		} `json:"author"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &loose)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s can't be a JSON %s", cmp.Or(strings.TrimPrefix(strings.TrimPrefix(wrong.Field, "SendRequest."), "Payload."), "the request"), wrong.Value)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return nil, errors.New("not_before and expires_at must be RFC 3339 times")
	}
	if err != nil {
		return nil, fmt.Errorf("the request is unreadable: %w", err)
	}
	r := &loose.SendRequest
	r.To, r.ThreadID, r.ReplyToID, r.IdempotencyKey = string(loose.To), string(loose.ThreadID), string(loose.ReplyToID), string(loose.Key)
	kind := schemas.AuthorKind(strings.ToLower(strings.TrimSpace(loose.Author.Kind)))
	r.Author = schemas.Author{Kind: cmp.Or(kind, schemas.AuthorSystem), ID: string(loose.Author.ID), Name: loose.Author.Name}
	r.Payload.Text = r.Text
	hasShorthand := r.Text != "" || !r.Empty()
	switch {
	case strings.TrimSpace(r.To) == "" && r.SessionKey == "":
		return nil, errors.New("to or session_key is required")
	case hasShorthand == (len(r.Payloads) > 0):
		return nil, errors.New("one of text and payloads is required; media, buttons, react and template go beside text, or in a payload")
	case !hasShorthand && !r.OnlyText():
		return nil, errors.New("with payloads, silent, ask and mentions go in each payload")
	case r.Author.Kind != schemas.AuthorSystem && r.Author.Kind != schemas.AuthorHuman && r.Author.Kind != schemas.AuthorAgent:
		return nil, errors.New("author.kind must be system, human or agent")
	case len(r.Payloads) > maxBatch:
		return nil, fmt.Errorf("payloads has more than %d entries", maxBatch)
	case max(len(r.To), len(r.ThreadID), len(r.ReplyToID), len(r.IdempotencyKey), len(r.SessionKey), len(r.Author.ID), len(r.Author.Name)) > maxIDBytes:
		return nil, fmt.Errorf("an id or key is over %d bytes", maxIDBytes)
	case !r.ExpiresAt.IsZero() && !r.ExpiresAt.After(r.NotBefore):
		return nil, errors.New("expires_at must be after not_before")
	case hasShorthand:
		r.Payloads = []schemas.Payload{r.Payload}
	}
	for i := range r.Payloads {
		if err := r.Payloads[i].Check(); err != nil {
			return nil, err
		}
		if r.Payloads[i].React != "" && r.ReplyToID == "" {
			return nil, errors.New("react needs reply_to_id, the message to put it on")
		}
	}
	return r, nil
}

// address returns what all the deliveries of a request share.
func (m *machine) address(now time.Time, call step.Call, request *schemas.SendRequest) (body, error) {
	b := body{
		Channel: call.Channel, Account: call.Account, SessionKey: request.SessionKey, Accepted: now.UnixMicro(), Created: toMillis(now),
		Plan: schemas.ReplyPlan{To: request.To, ThreadID: request.ThreadID, ReplyToID: request.ReplyToID},
	}
	b.Record = request.Record == nil || *request.Record
	if request.Author != (schemas.Author{Kind: schemas.AuthorSystem}) {
		b.Author = &request.Author
	}
	if !request.ExpiresAt.IsZero() {
		b.Until = max(toMillis(request.ExpiresAt), 1)
	}
	var session schemas.Session
	if request.SessionKey != "" {
		session, _ = m.env.LastRoute(request.SessionKey)
	}
	// A sender may reach only its own account. It isn't told where another's session leads, and can't write into it.
	own := session.Channel == call.Channel && session.Account == call.Account
	if strings.TrimSpace(request.To) != "" {
		if !own {
			b.SessionKey = ""
		}
		return b, nil
	}
	if !own || session.To == "" {
		return b, errors.New("session_key has no last route on this account")
	}
	b.Plan.To, b.Plan.ThreadID, b.SenderID = session.To, cmp.Or(request.ThreadID, session.ThreadID), session.SenderID
	return b, nil
}

// send takes a send request. All its payloads get their rows in one frame, or none does.
func (m *machine) send(tx step.Tx, call step.Call) (step.Page, error) {
	answer := schemas.SendAnswer{Status: schemas.Failed, PayloadOutcomes: []schemas.PayloadOutcome{}}
	refuse := func(reason, cause string) (step.Page, error) {
		answer.Reason, answer.Error = reason, cause
		return step.One(&answer), nil
	}
	if m.env.Roster.Load().Account(call.Channel, call.Account) == nil {
		return refuse(schemas.ReasonUnknownAccount, "the config has no such account")
	}
	request, invalid := parseRequest(call.Body)
	if invalid != nil {
		return refuse(schemas.ReasonInvalid, invalid.Error())
	}
	key := step.Key(call.Channel, call.Account, request.IdempotencyKey)
	if request.IdempotencyKey != "" {
		if ids, ok := m.batches.Get(tx, tx.Now(), key); ok {
			return answerBatch(tx, strings.Fields(string(ids)))
		}
	}
	shared, invalid := m.address(tx.Now(), call, request)
	if invalid != nil {
		return refuse(schemas.ReasonInvalid, invalid.Error())
	}

	if request.Author.Kind == schemas.AuthorHuman && shared.SessionKey != "" {
		m.silenceIfPaused(tx, shared.SessionKey)
	}
	a := m.account(tx, shared.group())
	why := m.admit(tx, a, channel.Live, &delivery{body: shared})
	var ids []string
	for _, payload := range request.Payloads {
		d := &delivery{id: tx.NewID(), body: shared}
		d.Payload = payload
		ids = append(ids, d.id)
		if why != nil {
			refuseLive(tx, d, why)
			answer.PayloadOutcomes = append(answer.PayloadOutcomes, schemas.PayloadOutcome{DeliveryID: d.id, Status: schemas.Failed, Reason: d.Reason})
		} else if err := m.create(tx, a, d, request.NotBefore); err != nil {
			return step.Page{}, err
		}
	}
	if why != nil {
		answer.Stage = stageAdmission
		return refuse(schemas.ReasonAdmissionRejected, why.detail)
	}
	if request.IdempotencyKey != "" {
		m.batches.Put(tx, key, []byte(strings.Join(ids, " ")))
	}
	return answerBatch(tx, ids)
}

// silenceIfPaused keeps the agent from speaking after a human whose reply has overtaken the news of the takeover.
func (m *machine) silenceIfPaused(tx step.Tx, sessionKey string) {
	session, ok := m.env.LastRoute(sessionKey)
	if ok && session.State == schemas.SessionPaused {
		m.silenceAgent(tx, sessionKey, tx.Now().UnixMicro())
	}
}

// batch answers for the deliveries that a call names, or for the request that had its idempotency key.
func (m *machine) batch(r step.Reader, now time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 && call.IdempotencyKey != "" {
		ids, _ := m.batches.Get(r, now, step.Key(call.Channel, call.Account, call.IdempotencyKey))
		call.IDs = strings.Fields(string(ids))
	}
	return answerBatch(r, call.IDs)
}

// answerBatch sums up the deliveries of one request. It gives no row if none of them is here.
func answerBatch(r step.Reader, ids []string) (step.Page, error) {
	var (
		answer               schemas.SendAnswer
		receipts             []schemas.Receipt
		unknown, failed, off *delivery // the first of each kind
		open, sent           bool
	)
	for _, id := range ids {
		d, err := read(r, id)
		if err != nil {
			return step.Page{}, err
		}
		if d == nil {
			continue
		}
		all, err := results(r, d)
		if err != nil {
			return step.Page{}, err
		}
		own := receipt(&d.Plan, all)
		receipts, sent = append(receipts, *cmp.Or(own, &schemas.Receipt{})), sent || own != nil || d.Status == schemas.Sent
		answer.PayloadOutcomes = append(answer.PayloadOutcomes, schemas.PayloadOutcome{DeliveryID: id, Status: d.Status, Reason: d.Reason, Hook: d.Hook, Receipt: own, LeftOut: d.omissions()})
		switch {
		case !d.Status.Ended():
			open = true
		case d.Status == schemas.Unknown:
			unknown = cmp.Or(unknown, d)
		case needsPerson(d.Status) || (d.Status == schemas.Cancelled && d.visible()):
			failed = cmp.Or(failed, d)
		case d.Status != schemas.Sent:
			off = cmp.Or(off, d)
		}
	}
	if len(receipts) == 0 {
		return step.Page{}, nil
	}
	if merged := channel.MergeReceipts(receipts...); len(merged.Parts) > 0 {
		answer.Receipt = &merged
	}
	switch cause := cmp.Or(unknown, failed); {
	case open:
		answer.Status = schemas.Queued
	case cause != nil:
		answer.Status, answer.Reason, answer.Error = schemas.Failed, cause.Reason, cmp.Or(cause.Error, cause.Reason)
		answer.Stage, answer.SentBeforeError = cause.stage(), sent
		if unknown != nil {
			answer.Status = schemas.Unknown
		} else if sent {
			answer.Status = schemas.PartialFailed
		}
	case sent:
		answer.Status = schemas.Sent
	default:
		answer.Status, answer.Reason = schemas.Suppressed, cmp.Or(off.Reason, schemas.ReasonNoVisibleResult)
	}
	return step.One(&answer), nil
}

func (s *state) stage() string {
	switch {
	case s.Reason == schemas.ReasonAdmissionRejected:
		return stageAdmission
	case len(s.Attempts) == 0:
		return stageQueue
	}
	return stagePlatform
}
