package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// triesForABadAnswer is how often the model is asked when it is up, but its answer is of no use.
	triesForABadAnswer = 3
	// heartbeatEvery spaces the heartbeats of a model that reasons, and of a slow tool.
	heartbeatEvery = 100 * time.Millisecond
)

// The finish reasons that are known to mean something. Any other does not pass as a complete answer.
var (
	completeReasons = []string{"stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "tool_calls", "tool_use", "function_call"}
	cutOffReasons   = []string{"length", "max_tokens", "model_length", "model_context_window_exceeded"}
	filteredReasons = []string{"content_filter", "safety", "recitation", "sensitive", "guardrail_intervened"}
	// serverTroubleReasons blame the server and not the answer, so they count towards an outage.
	serverTroubleReasons = []string{"error", "insufficient_system_resource", "network_error"}
)

// run is one attempt at answering a message. It asks the model, calls the tools
// that the model asks for, and asks again, until there is an answer or a person is needed.
type run struct {
	*agent
	request *schemas.Context
	attempt *agents.Attempt
	// store holds the account's files, or is nil.
	store    channel.Files
	prompt   *prompt
	tools    map[string]tool
	progress progress
	// omitsUsage leaves stream_options out, for a server that refuses it.
	omitsUsage bool

	stream        agents.Stream
	lastHeartbeat time.Time
	// said holds the text of each generation so far.
	said []string
	// leaked is set if something was streamed that turned out to be reasoning.
	leaked bool
}

// Run has no time-out of its own: the service ends a run that streams nothing for too long.
func (a *agent) Run(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
	r := &run{agent: a, request: request, attempt: agents.AttemptOf(ctx), stream: stream, prompt: newPrompt(a.SystemPrompt, request)}
	r.omitsUsage = a.refusesUsage.Load()
	if a.files != nil {
		r.store = a.files.For(request.Channel, request.Account)
	}
	if err := r.resume(); err != nil {
		return nil, err
	}
	if err := r.listTools(ctx); err != nil {
		return nil, err
	}
	if err := r.openAttachments(ctx); err != nil {
		return nil, err
	}
	for {
		ends, payloads, err := r.makeCalls(ctx)
		if err != nil || ends {
			return payloads, err
		}
		g, err := r.generate(ctx)
		if err != nil {
			return nil, markPassing(err)
		}
		if len(g.calls) == 0 {
			return r.answer(), nil
		}
		r.progress.plan(g)
	}
}

// answer returns the payloads that end the run. With none, the streamed text is the reply.
func (r *run) answer() []schemas.Payload {
	if !r.leaked {
		return nil
	}
	return []schemas.Payload{{Text: strings.Join(r.said, "\n\n")}}
}

// generate gets the model's next answer. If the server refuses the request, it asks again with less.
func (r *run) generate(ctx context.Context) (*generation, error) {
	for {
		g, err := r.askModel(ctx)
		if err == nil {
			err = r.conclude(g)
		}
		refused, isRefusal := errors.AsType[*refusal](err)
		changed := false
		switch {
		case err == nil || g.text.Len() > 0: // What was streamed can't be taken back within an attempt.
			return g, err
		case errors.Is(err, errNoRoomToAnswer) && r.filledContext(g):
			changed = r.prompt.dropOldest(1)
		case isRefusal:
			changed = r.askForLess(refused)
		}
		if !changed && isRefusal && refused.isOverflow() {
			return g, fmt.Errorf("the message alone is more than the model takes: %w", err)
		} else if !changed {
			return g, err
		}
	}
}

// filledContext reports whether a generation seems to have ended because the prompt left no room in the context.
func (r *run) filledContext(g *generation) bool {
	return r.MaxTokens == 0 && r.MaxCompletionTokens == 0 && g.usage.OutputTokens < g.usage.InputTokens/4
}

// askForLess changes the next request so that it may not be refused. It reports whether anything was left to change.
func (r *run) askForLess(refused *refusal) bool {
	if refused.says("stream_options", "include_usage") && !refused.isPassing() && !r.omitsUsage {
		r.omitsUsage = true
		r.refusesUsage.Store(true)
		return true
	}
	// A 413 is about bytes, and the files have most of those.
	blamesFiles := refused.mayRefuseFiles() && (!refused.isOverflow() || refused.status == http.StatusRequestEntityTooLarge)
	const withoutFiles = "the model's server refused a request with files, and got notes in their place"
	remedies := []struct {
		applies bool
		apply   func() bool
		remark  string
	}{
		{blamesFiles, r.prompt.dropFiles, withoutFiles},
		{refused.isOverflow(), func() bool { return r.prompt.dropOldest(refused.shareThatFits()) }, "the oldest exchanges were left out to fit the model's context"},
		{refused.isOverflow(), func() bool { return r.prompt.shortenExtras(r.progress.Steps) }, "quotes, files or tools' results were cut to fit the model's context"},
		{refused.isOverflow(), r.prompt.dropFiles, withoutFiles},
	}
	for _, remedy := range remedies {
		if !remedy.applies || refused.isOutOfQuota() {
			continue
		}
		changed := remedy.apply()
		if changed {
			r.attempt.Remark(remedy.remark)
			return true
		}
	}
	return false
}

// askModel makes one call. It returns a generation with an error too.
func (r *run) askModel(ctx context.Context) (*generation, error) {
	g := &generation{server: r.server, stream: r.nextParagraph(), holdText: r.startsInReasoning.Load()}
	inline := &inlineFiles{store: r.store}
	body := completion{
		Model: r.Model, Messages: r.prompt.messages(r.progress.Steps, inline), Stream: true,
		StreamOptions: streamOptions{IncludeUsage: !r.omitsUsage}, Tools: r.definitions(),
		Temperature: r.Temperature, MaxTokens: r.MaxTokens, MaxCompletionTokens: r.MaxCompletionTokens, ReasoningEffort: r.ReasoningEffort,
	}
	if r.isOutOfSteps() {
		body.ToolChoice = "none"
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := inline.newRequest(ctx, r.server.base+"/chat/completions", body)
	if err != nil {
		return g, err
	}
	answer, err := r.server.call(req)
	if err != nil {
		return g, err
	}
	defer answer.Body.Close()
	err = g.read(answer, cancel)
	r.attempt.AddUsage(g.usage)
	return g, err
}

// nextParagraph returns the stream for one generation, whose text is set apart from that of the earlier ones.
func (r *run) nextParagraph() agents.Stream {
	needsGap := len(r.said) > 0
	return func(piece string) error {
		if piece == "" {
			return r.heartbeat()
		}
		if needsGap {
			piece, needsGap = "\n\n"+piece, false
		}
		return r.stream(piece)
	}
}

func (r *run) heartbeat() error {
	if time.Since(r.lastHeartbeat) < heartbeatEvery {
		return nil
	}
	r.lastHeartbeat = time.Now()
	return r.stream("")
}

var errNoRoomToAnswer = errors.New("the model used up its tokens before it wrote anything: raise max_tokens or max_completion_tokens")

// conclude keeps an answer that was broken off, or that never came, from passing as complete or as chosen silence.
func (r *run) conclude(g *generation) error {
	isCutOff := slices.Contains(cutOffReasons, g.finishReason)
	switch reason := g.finishReason; {
	case reason == "":
		return agents.Retry(errors.New("the model's answer ended without a finish_reason"))
	case slices.Contains(serverTroubleReasons, reason):
		return agents.Retry(fmt.Errorf("the model's answer ended with the finish_reason %q", reason))
	case slices.Contains(filteredReasons, reason):
		return errors.New("the server's content filter stopped the reply")
	case !isCutOff && !slices.Contains(completeReasons, reason):
		return agents.RetryAtMost(triesForABadAnswer, fmt.Errorf("the model's answer ended with the finish_reason %.40q", reason))
	}

	text, err := r.finishText(g, isCutOff)
	if err != nil {
		return err
	}
	wantedTools := len(g.calls) > 0 || strings.HasPrefix(g.finishReason, "tool_") || g.finishReason == "function_call"
	if isCutOff || r.isOutOfSteps() { // A call that was cut off may lack some of its arguments.
		g.calls = nil
	}
	switch {
	case wantedTools && len(r.definitions()) == 0:
		return errors.New("the model called a tool, and this agent has none")
	case text != "" || len(g.calls) > 0:
	case isCutOff:
		return errNoRoomToAnswer
	case wantedTools && r.isOutOfSteps():
		return fmt.Errorf("the model still calls tools after %d steps: raise max_steps", r.MaxSteps)
	default:
		return agents.RetryAtMost(triesForABadAnswer, errors.New("the model's answer is empty"))
	}
	if isCutOff {
		r.attempt.MarkCutOff()
	}
	return nil
}

// finishText streams what was held back of a generation, and returns its whole text without any reasoning.
func (r *run) finishText(g *generation, isCutOff bool) (string, error) {
	if rest := g.filter.end(!isCutOff); rest != "" {
		if err := g.write(rest); err != nil {
			return "", err
		}
	}
	text, hadReasoning := cutUnopenedReasoning(g.text.String())
	if g.holdText && isCutOff && !hadReasoning { // The model never got past its reasoning.
		text = ""
	}
	text = strings.TrimSpace(text)
	g.answer = text
	if text != "" {
		r.said = append(r.said, text)
	}
	if hadReasoning || !isCutOff { // One whole answer without the mark shows that an earlier one only looked like reasoning.
		r.startsInReasoning.Store(hadReasoning)
	}
	if g.holdText && text != "" {
		return text, g.stream(text)
	}
	r.leaked = r.leaked || hadReasoning && !g.holdText
	return text, nil
}

// whileWaiting runs work for at most limit, with heartbeats so that the wait doesn't count as the agent's silence.
func (r *run) whileWaiting(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer cancel()
	beating.Go(func() {
		// A stream that fails belongs to a run that is over, and ctx tells work so.
		for web.Sleep(ctx, 5*heartbeatEvery) == nil {
			_ = r.stream("")
		}
	})
	return work(ctx)
}
