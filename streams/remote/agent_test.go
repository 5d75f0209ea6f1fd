package remote_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

func TestAgentAnswers(t *testing.T) {
	r := setup(t)
	r.parrot("cw.agent.bot", "body")
	type outcome struct {
		Streamed string
		Payloads []schemas.Payload
		Error    string
		Retry    bool
	}
	half := strings.Repeat("x", schemas.MaxReplyBytes/2)
	for wire, want := range map[string]outcome{
		`{"text":"hi","extra":1}`: {Payloads: []schemas.Payload{{Text: "hi"}}},
		`{"payloads":[{"text":"a","silent":true},{"media":[{"url":"u","message_id":7}]}]}`: {
			Payloads: []schemas.Payload{{Text: "a", Silent: true}, {Media: []schemas.Media{{URL: "u", MessageID: "7"}}}}},
		`{"text":"a","media":[{"url":"u"}],"buttons":["Yes"]}`: {
			Payloads: []schemas.Payload{{Text: "a", Media: []schemas.Media{{URL: "u"}}, Buttons: []schemas.Button{{Label: "Yes"}}}}},
		`{"delta":"a"}|{"media":[{"url":"u"}]}`: {Streamed: "a", Payloads: []schemas.Payload{{Media: []schemas.Media{{URL: "u"}}}}},
		`{"react":"👍"}`:                         {Payloads: []schemas.Payload{{React: "👍"}}},
		`{}`:                                    {}, ``: {}, `{ }`: {}, `{"text":null}`: {}, `{"payloads":[]}`: {},
		`{"error":"boom"}`:                  {Error: "boom"},
		`{"error":{"code":5},"retry":true}`: {Error: `{"code":5}`, Retry: true},
		`{"retry":true}`:                    {Error: "the agent asked for another attempt", Retry: true},
		`{"reply":"hi"}`:                    {Error: "the answer has none of the fields text, payloads, delta and error"},
		`"hi"`:                              {Error: "the answer is not a JSON object"},
		`{"text":["hi"]}`:                   {Error: `the answer's field "text" has the wrong type`},
		`{"delta":"a"}|{"delta":""}|{"delta":"b"}|{}|{"delta":"late"}`:                    {Streamed: "ab"},
		`{"delta":"a"}|{"text":""}`:                                                       {Streamed: "a", Payloads: []schemas.Payload{{}}},
		`{"delta":"a"}|{"delta":""}|{"deltas":2}`:                                         {Streamed: "a"},
		`{"delta":"a","seq":0}|{"delta":""}|{"seq":1}|{"delta":"b","seq":2}|{"deltas":3}`: {Streamed: "ab"},
		`{"delta":"a","seq":0}|{"delta":"c","seq":2}|{}`:                                  {Streamed: "a", Error: "delta 2 arrived in place of delta 1", Retry: true},
		`{"delta":"a","seq":0}|{"delta":""}|{"deltas":2}`:                                 {Streamed: "a", Error: "the agent sent 2 deltas, and 1 arrived", Retry: true},
		`{"text":"` + half + half + `"}`:                                                  {Payloads: []schemas.Payload{{Text: half + half}}},
		`{"payloads":[{"text":"` + half + `"},{"text":"x` + half + `"}]}`:                 {Error: "the reply is over 512 KiB"},
		`{"delta":"` + half + `"}|{"delta":"x` + half + `"}`:                              {Streamed: half, Error: "the reply is over 512 KiB"},
	} {
		var got outcome
		var err error
		got.Payloads, err = r.agent.Run(t.Context(), &schemas.Context{Body: strings.ReplaceAll(wire, "|", "\n")}, func(delta string) error {
			got.Streamed += delta
			return nil
		})
		if err != nil {
			got.Error, got.Retry = err.Error(), agents.IsRetry(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%.100s (-want +got):\n%.1000s", wire, diff)
		}
	}
}

func TestHeartbeatReachesTheStream(t *testing.T) {
	r := setup(t)
	r.parrot("cw.agent.bot", "body")
	stop := errors.New("stop")
	if _, err := r.agent.Run(t.Context(), &schemas.Context{Body: `{"delta":""}`}, func(string) error { return stop }); !errors.Is(err, stop) {
		t.Errorf("got %v, want the stream's error", err)
	}
}

func TestServiceErrorIsNotSilence(t *testing.T) {
	r := setup(t)
	r.serve("cw.agent.bot", func(m *nats.Msg) {
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Nats-Service-Error": {"boom"}}})
	})
	if _, err := r.agent.Run(t.Context(), &schemas.Context{}, nil); err == nil || err.Error() != "boom" {
		t.Errorf("got %v, want boom", err)
	}
}

func TestSlowStreamBlocksNoOtherCall(t *testing.T) {
	r := setup(t)
	const deltas = 5000
	r.parrot("cw.out.demo.main.send", "text")
	sentAll := make(chan struct{})
	r.serve("cw.agent.bot", func(m *nats.Msg) {
		for i := range deltas {
			_ = m.Respond(fmt.Appendf(nil, `{"delta":"x","seq":%d}`, i))
		}
		_ = m.Respond(fmt.Appendf(nil, `{"deltas":%d}`, deltas))
		close(sentAll)
	})
	var pieces []string
	_, err := r.agent.Run(t.Context(), &schemas.Context{}, func(delta string) error {
		<-sentAll
		pieces = append(pieces, delta)
		_, err := r.adapter.Send(t.Context(), schemas.Part{Text: `{"status":"sent"}`}) // answered behind every delta
		return err
	})
	if got := len(strings.Join(pieces, "")); err != nil || got != deltas || len(pieces) > 2 {
		t.Errorf("%d bytes in %d pieces, %v; want %d in at most 2", got, len(pieces), err, deltas)
	}
}

func TestOnlyAnUnwantedRunIsCancelled(t *testing.T) {
	r := setup(t)
	requests, cancels := r.watch("cw.agent.bot"), r.watch("cw.cancel.bot")
	for attempt, cause := range []error{context.Canceled, step.ErrCancelled} {
		ctx, cancel := context.WithCancelCause(t.Context())
		go func() { <-requests; cancel(cause) }()
		if _, err := r.agent.Run(ctx, &schemas.Context{RunID: "r1", Attempt: attempt + 1}, nil); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
	}
	if got := string((<-cancels).Data); got != `{"run_id":"r1","attempt":2}` {
		t.Errorf("first cancel: %s", got)
	}
}

func TestLostConnectionEndsARun(t *testing.T) {
	r := setup(t)
	requests := r.watch("cw.agent.bot")
	go func() { <-requests; r.server.Shutdown() }()
	if _, err := r.agent.Run(t.Context(), &schemas.Context{}, nil); !agents.IsRetry(err) {
		t.Errorf("got %v, want a retryable error", err)
	}
}

func TestRequestLimitIsTheServers(t *testing.T) {
	r := setup(t)
	r.parrot("cw.agent.bot", "raw_body")
	request := &schemas.Context{RawBody: "{}", Traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}
	request.Body = strings.Repeat("x", r.agent.(agents.Limiter).MaxRequestBytes()-len(codec.Marshal(request)))
	if _, err := r.agent.Run(t.Context(), request, nil); err != nil {
		t.Errorf("a request of the largest size: %v", err)
	}
}

func TestAnswerReportsWhatIsNoPayload(t *testing.T) {
	r := setup(t)
	r.parrot("cw.agent.bot", "body")
	ignored := func(names string) []string {
		return []string{"The answer has fields that chatweir does not know, and ignores: " + names + "."}
	}
	for wire, want := range map[string]agents.Report{
		`{"text":"hi"}`:       {},
		`{"text":"hi","a":0}`: {Remarks: ignored(`"a"`)},
		`{"files":[],"payloads":[{"txt":"a","media":[{"uri":"u"}]}]}`: {Remarks: ignored(`"files", "payloads[].media[].uri", "payloads[].txt"`)},
		`{"text":"hi","cut_off":true,"steps":[{"kind":"tool"}]}`:      {CutOff: true, Steps: []schemas.RunStep{{Kind: "tool"}}},
		`{"error":"x","usage":{"input_tokens":3,"output_tokens":4}}`:  {Usage: schemas.Usage{InputTokens: 3, OutputTokens: 4}},
		`{"handoff":{"reason":"refund"}}`:                             {Handoff: &schemas.Handoff{Reason: "refund"}},
		`{"handoff":"refund"}`:                                        {Handoff: &schemas.Handoff{Reason: "refund"}},
		`{"handoff":true}`:                                            {Handoff: &schemas.Handoff{}},
		`{"handoff":false}`:                                           {},
		`{"delta":"","heartbeat_ms":10000}|{}`:                        {Heartbeat: 10 * time.Second},
	} {
		attempt := new(agents.Attempt)
		request := &schemas.Context{Body: strings.ReplaceAll(wire, "|", "\n")}
		_, _ = r.agent.Run(agents.WithAttempt(t.Context(), attempt), request, func(string) error { return nil })
		if diff := cmp.Diff(want, attempt.Report()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", wire, diff)
		}
	}
}

func TestCleanStopCancelsTheAttempt(t *testing.T) {
	r := setup(t)
	requests, cancels := r.watch("cw.agent.bot"), r.watch("cw.cancel.bot")
	attempt := new(agents.Attempt)
	attempt.Interrupt(agents.Stopping)
	ctx, cancel := context.WithCancel(agents.WithAttempt(t.Context(), attempt))
	go func() { <-requests; cancel() }()
	_, _ = r.agent.Run(ctx, &schemas.Context{RunID: "r1", Attempt: 1}, nil)
	if got := string((<-cancels).Data); got != `{"run_id":"r1","attempt":1}` {
		t.Errorf("cancel: %s", got)
	}
}
