package outbox_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func (w *world) sendTo(account, body string) schemas.SendAnswer {
	w.T.Helper()
	rows, err := steptest.Try[schemas.SendAnswer](w.Rig, step.Call{Op: ops.Send, OpRequest: request{Filter: filter{Channel: "demo", Account: account}}, Body: []byte(body)})
	w.want("error and rows", fmt.Sprint(err, len(rows)), "<nil> 1")
	return rows[0]
}

// send makes a send request, and returns its batch as it stands when the outbox is at rest.
func (w *world) send(body string) schemas.SendAnswer {
	w.T.Helper()
	answer := w.sendTo("main", body)
	if answer.Status != schemas.Queued {
		return answer
	}
	return steptest.Rows[schemas.SendAnswer](w.Rig, ops.Batch, named(idsOf(answer)...))[0]
}

func idsOf(a schemas.SendAnswer) []string {
	return column(a.PayloadOutcomes, func(o schemas.PayloadOutcome) string { return o.DeliveryID })
}

func TestBatchStatus(t *testing.T) {
	for texts, want := range map[[2]string]string{
		{"a", "b"}:       "sent false [sent sent]",
		{"", "b"}:        "sent false [suppressed sent]",
		{"", " "}:        "suppressed empty false [suppressed suppressed]",
		{"a", "gone"}:    "partial_failed rejected platform_send true [sent failed]",
		{"gone", ""}:     "failed rejected platform_send false [failed suppressed]",
		{"gone", "lost"}: "unknown unconfirmed platform_send false [failed unknown]",
		{"a", "busy"}:    "queued false [sent retrying]",
	} {
		w := start(t, "")
		for text, err := range map[string]error{"gone": errGone, "lost": errLost, "busy": errBusy} {
			w.when(func(c call) bool { return c.Text == text }, always, fail(err))
		}
		a := w.send(fmt.Sprintf(`{"to":"c1","payloads":[{"text":%q},{"text":%q}]}`, texts[0], texts[1]))
		each := column(a.PayloadOutcomes, func(o schemas.PayloadOutcome) schemas.DeliveryStatus { return o.Status })
		w.want("batch", words(string(a.Status), a.Reason, a.Stage, fmt.Sprint(a.SentBeforeError, each)), want)
		w.want("it has a receipt", a.Receipt != nil, len(w.posts) > 0)
	}
}

func TestBadRequestsAreAnswered(t *testing.T) {
	w := start(t, "deny_to: [closed]")
	w.sessions = map[string]schemas.Session{"theirs": {Channel: "demo", Account: "sales", To: "c9"}}
	for body, cause := range map[string]string{
		``:                                    "unreadable",
		`[]`:                                  "the request can't be a JSON array",
		`{"text":"a"}`:                        "to or session_key",
		`{"to":"c1"}`:                         "text and payloads",
		`{"to":"c1","text":5}`:                "text can't be a JSON number",
		`{"session_key":"none","text":"a"}`:   "no last route",
		`{"session_key":"theirs","text":"a"}`: "no last route",
		`{"to":"c1","text":"a","not_before":"soon"}`:                                                     "RFC 3339",
		`{"to":"c1","text":"a","not_before":"2030-01-01T00:00:00Z","expires_at":"2029-01-01T00:00:00Z"}`: "after not_before",
		`{"to":"c1","payloads":[` + strings.Repeat("{},", 100) + `{}]}`:                                  "more than 100",
		`{"to":"c1","text":"` + strings.Repeat("a", 600<<10) + `"}`:                                      "over 512 KiB",
	} {
		a := w.send(body)
		w.want(a.Error+", for "+cause, fmt.Sprint(a.Status, " ", a.Reason, " ", strings.Contains(a.Error, cause)), "failed invalid true")
	}
	w.want("account", w.sendTo("nobody", `{"to":"c1","text":"a"}`).Reason, "unknown_account")
	a := w.send(`{"to":"closed","text":"a"}`)
	w.want("admission", words(string(a.Status), a.Reason, a.Stage), "failed admission_rejected admission")
	w.want("rows", len(w.list(filter{})), 0)
}

func TestRequestsByKeySessionAndTime(t *testing.T) {
	w := start(t, "capabilities: [thread], expire_after: 1m")
	first := w.send("\uFEFF" + `{"to":-10012345678901234567,"text":"a","idempotency_key":7,"thread_id":null}`)
	w.Restart()
	again := w.send(`{"to":"other","text":"b","idempotency_key":"7"}`)
	w.want("repeated key", fmt.Sprint(again.Status, idsOf(again)), fmt.Sprint(schemas.Sent, idsOf(first)))
	w.shows("-10012345678901234567", "a")

	w.sessions = map[string]schemas.Session{"s": {Channel: "demo", Account: "main", To: "c2", ThreadID: "t2"}}
	w.send(`{"session_key":"s","text":"c"}`)
	w.want("last route", words(w.calls[1].To, w.calls[1].ThreadID), "c2 t2")

	in := func(d time.Duration) string { return w.Now.Add(d).Format(time.RFC3339) }
	w.send(`{"to":"c3","payloads":[{"text":"later"},{"text":"last"}],"not_before":"` + in(time.Hour) + `"}`)
	w.want("too late", w.send(`{"to":"c3","text":"never","expires_at":"`+in(-time.Second)+`"}`).Reason, "expired")
	w.say("c3", "now")
	w.Restart()
	w.Advance(59 * time.Minute)
	w.shows("c3", "now")
	w.Advance(time.Minute)
	w.shows("c3", "now", "later", "last")
}

func TestABatchIsFoundByItsKey(t *testing.T) {
	w := start(t, "")
	first := w.send(`{"to":"c1","text":"a","idempotency_key":"k"}`)
	find := func(key string) []schemas.SendAnswer {
		return steptest.Rows[schemas.SendAnswer](w.Rig, ops.Batch, request{Filter: filter{Channel: "demo", Account: "main"}, IdempotencyKey: key})
	}
	w.want("ids", idsOf(find("k")[0]), idsOf(first))
	w.want("batches under another key", len(find("other")), 0)
}
