package natsserve

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

// Agent serves an agent under a name, and returns once it listens. A run's
// context ends when chatweir cancels the run, or asks this replica for it again.
//
// Its [agents.Attempt] passes on usage, steps, a handoff and a cut-off. Memos are not kept, and SaveCheckpoint fails.
func Agent(nc *nats.Conn, name string, agent agents.Agent, options Options) (*Service, error) {
	s, err := newService(nc, options, name)
	if err != nil {
		return nil, err
	}
	s.log = s.log.With("agent", name)
	r := &runner{Service: s, agent: agent, runs: map[string]*run{}}
	err = s.listen(
		route{"cancel." + name, "", r.cancel}, // any replica may have the run
		route{"agent." + name, queueGroup, r.start},
		route{"ping." + name, queueGroup, s.pong(agent)},
	)
	if err != nil {
		return nil, err
	}
	return s, nil
}

type runner struct {
	*Service
	agent agents.Agent

	mu   sync.Mutex
	runs map[string]*run
}

// refuseCheckpoint keeps an agent from going on as if its state were on disk, and so from repeating what must be done once.
func refuseCheckpoint(state []byte) error {
	if len(state) == 0 {
		return nil
	}
	return errors.New("an agent that is served over NATS can't save a checkpoint; add its type to the service itself")
}

type run struct {
	attempt int
	cancel  context.CancelFunc
}

func (r *runner) cancel(msg *nats.Msg) {
	var unwanted schemas.CancelRun
	if codec.Unmarshal(msg.Data, &unwanted) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if run := r.runs[unwanted.RunID]; run != nil && (unwanted.Attempt == 0 || unwanted.Attempt == run.attempt) {
		run.cancel()
	}
}

func (r *runner) start(msg *nats.Msg) {
	request := new(schemas.Context)
	if codec.Unmarshal(msg.Data, request) != nil {
		_ = respond(r.Service, msg, schemas.AgentAnswer{Error: "the request is not a context"})
		return
	}
	ctx, cancel := context.WithCancel(r.calls)
	id, this := request.RunID, &run{request.Attempt, cancel}
	r.mu.Lock()
	if earlier := r.runs[id]; earlier != nil && id != "" {
		earlier.cancel() // nobody listens to it any more
	}
	r.runs[id] = this
	r.mu.Unlock()

	r.spawn(func() {
		defer cancel()
		if err := respond(r.Service, msg, r.answer(ctx, msg, request)); errors.Is(err, nats.ErrMaxPayload) {
			_ = respond(r.Service, msg, schemas.AgentAnswer{Error: "the reply is larger than the NATS server's max_payload"})
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.runs[id] == this {
			delete(r.runs, id)
		}
	})
}

// answer streams the run's deltas, numbered so that a lost one is noticed, and returns its closing answer.
func (r *runner) answer(ctx context.Context, msg *nats.Msg, request *schemas.Context) schemas.AgentAnswer {
	var (
		mu       sync.Mutex
		deltas   int
		payloads []schemas.Payload
		attempt  = agents.Attempt{Store: refuseCheckpoint}
	)
	stream := func(delta string) error {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// One that isn't sent still counts: should the agent go on, the gap fails the attempt.
		defer func() { deltas++ }()
		if err := msg.Respond(codec.Marshal(&schemas.AgentAnswer{Delta: &delta, Seq: &deltas, HeartbeatMS: attempt.Report().Heartbeat.Milliseconds()})); err != nil {
			return fmt.Errorf("stream: %w", err)
		}
		return nil
	}
	err := r.inSlot(ctx, func() (err error) {
		payloads, err = r.agent.Run(agents.WithAttempt(ctx, &attempt), request, stream)
		return err
	})
	report := attempt.Report()
	answer := schemas.AgentAnswer{Usage: report.Usage, Steps: report.Steps}
	if err != nil {
		answer.Error, answer.Retry = "the agent failed: "+err.Error(), errors.Is(err, channel.ErrAbsent) || ctx.Err() != nil
		if passing, ok := errors.AsType[*agents.RetryError](err); ok {
			answer.Retry = passing.Tries == 0 || request.Attempt < passing.Tries
			answer.RetryAfterMS = passing.After.Milliseconds()
		}
		return answer
	}
	mu.Lock()
	defer mu.Unlock()
	answer.Payloads, answer.Deltas, answer.CutOff, answer.Handoff = payloads, new(deltas), report.CutOff, report.Handoff
	return answer
}
