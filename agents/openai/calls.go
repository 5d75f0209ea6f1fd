package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// A tool call goes through these states. Each but the first is on disk before anything follows from it:
//
//	planned ─▶ asked ─▶ approved ─▶ started ─▶ done
//
// A call that needs no approval goes from planned to started. One that is
// refused, denied or not answered in time goes straight to done. A call that an
// attempt finds started may or may not have had its effect: it becomes done,
// with a result that says so, and is never made again.
type callState string

const (
	callPlanned  callState = ""
	callAsked    callState = "asked"
	callApproved callState = "approved"
	callStarted  callState = "started"
	callDone     callState = "done"
)

// These words describe a run's steps in its trace.
const (
	stepTool                                        = "tool"
	stepOK, stepError, stepUnknown                  = "ok", "error", "unknown"
	stepAsked, stepDenied, stepExpired, stepSkipped = "asked", "denied", "expired", "skipped"
)

const (
	// mostSteps bounds max_steps.
	mostSteps      = 100
	maxResultBytes = 64 << 10
	inDoubt        = "The call was sent, but its result is unknown: it may or may not have taken effect. " +
		"Do not repeat it unless that is harmless or you have checked. Tell the user if it matters."
)

// progress is a run's checkpoint.
type progress struct {
	Steps []toolStep `json:"steps"`
}

// toolStep is one answer of the model that called tools.
type toolStep struct {
	Text string `json:"text,omitempty"`
	// Reasoning goes back only to the model, since some refuse a tool's result without it.
	Reasoning string     `json:"reasoning,omitempty"`
	Calls     []toolCall `json:"calls"`
}

type toolCall struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
	// ExtraContent is what a server wants back with the call, such as Gemini's signature.
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
	State        callState       `json:"state,omitempty"`
	// AskedIn is the run that asked for the approval. The expiry that started that run was another question's.
	AskedIn string `json:"asked_in,omitempty"`
	Result  string `json:"result,omitempty"`
}

func (p *progress) plan(g *generation) {
	for i := range g.calls {
		call := &g.calls[i]
		// Some servers give no id, and Mistral wants nine letters or digits.
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call%03d%02d", len(p.Steps), i))
		call.Arguments = cmp.Or(strings.TrimSpace(call.Arguments), "{}")
	}
	p.Steps = append(p.Steps, toolStep{Text: g.answer, Reasoning: shorten(g.reasoning.String(), maxResultBytes), Calls: g.calls})
}

// hasObject reports whether the arguments are one JSON object. Repeated names
// don't pass, since the approver and the tool might each read another value.
func (c *toolCall) hasObject() bool {
	arguments := []byte(c.Arguments)
	return startsWith(arguments, '{') && json.Valid(arguments) && !repeatsAName(json.NewDecoder(bytes.NewReader(arguments)))
}

func (s toolStep) messages(resultLimit int) []message {
	messages := []message{{Role: roleAssistant, Content: s.Text, ReasoningContent: s.Reasoning}}
	for _, call := range s.Calls {
		called := calledTool{ID: call.ID, Type: "function", ExtraContent: call.ExtraContent}
		called.Function.Name, called.Function.Arguments = call.Name, call.Arguments
		if !call.hasObject() { // Servers parse the arguments of earlier calls, and would refuse the request.
			called.Function.Arguments = "{}"
		}
		messages[0].ToolCalls = append(messages[0].ToolCalls, called)
		messages = append(messages, message{Role: roleTool, ToolCallID: call.ID, Content: shorten(call.Result, resultLimit)})
	}
	return messages
}

// resume takes up what an earlier attempt, or the run that asked for an approval, has stored.
func (r *run) resume() error {
	if len(r.attempt.Checkpoint) == 0 {
		return nil
	}
	if err := web.Unmarshal(r.attempt.Checkpoint, &r.progress); err != nil {
		return errors.New("the run's checkpoint is unreadable, so it is not known which tools were called")
	}
	return nil
}

// save stores the progress. If that is too large, the longest results are cut.
func (r *run) save() error {
	for limit := maxResultBytes / 2; ; limit /= 2 {
		state, err := web.Marshal(r.progress)
		if err != nil {
			return err
		}
		if len(state) <= agents.MaxStateBytes || limit < len(inDoubt) {
			return r.attempt.SaveCheckpoint(state)
		}
		for i := range r.progress.Steps {
			step := &r.progress.Steps[i]
			step.Text, step.Reasoning = shorten(step.Text, limit), shorten(step.Reasoning, limit)
			for j := range step.Calls {
				step.Calls[j].Result = shorten(step.Calls[j].Result, limit)
			}
		}
	}
}

// listTools asks the tool servers what they have. While one is down, the agent is away.
func (r *run) listTools(ctx context.Context) error {
	if len(r.Tools) == 0 {
		return nil
	}
	return r.whileWaiting(ctx, connectTimeout, func(ctx context.Context) (err error) {
		var missing []string
		if r.tools, missing, err = r.toolbox.list(ctx); err != nil {
			return agents.Retry(err)
		}
		for _, sentence := range missing {
			r.attempt.Remark(sentence)
		}
		return nil
	})
}

// definitions lists the tools in a fixed order, so that a server's cache of prompts keeps working.
func (r *run) definitions() (all []toolDefinition) {
	for _, name := range slices.Sorted(maps.Keys(r.tools)) {
		all = append(all, toolDefinition{"function", r.tools[name].definition})
	}
	if r.Handoff != nil {
		all = append(all, toolDefinition{"function", r.Handoff.definition()})
	}
	return all
}

func (r *run) isOutOfSteps() bool {
	return len(r.progress.Steps) >= r.MaxSteps && len(r.definitions()) > 0
}

// makeCalls settles the calls of the latest step, in order. It reports whether the run ends here, to wait for a person.
func (r *run) makeCalls(ctx context.Context) (ends bool, payloads []schemas.Payload, err error) {
	step := len(r.progress.Steps) - 1
	if step < 0 {
		return false, nil, nil
	}
	calls := r.progress.Steps[step].Calls
	for i := range calls {
		call := &calls[i]
		if call.Name == handoffTool && r.Handoff != nil {
			return true, r.handOff(call), nil
		}
		// A button names its call, so that a click which is run again after a crash can't approve the next call too.
		callKey := fmt.Sprintf("%d.%d", step+1, i+1)
		if err := r.advance(ctx, call, callKey); err != nil {
			return false, nil, err
		}
		if call.State == callAsked {
			return true, []schemas.Payload{approvalQuestion(r.tools[call.Name], call, callKey)}, nil
		}
	}
	return false, nil, nil
}

// advance takes a call to the state done, or to asked.
func (r *run) advance(ctx context.Context, call *toolCall, callKey string) error {
	t, isOffered := r.tools[call.Name]
	choice := cmp.Or(r.request.Interaction, &schemas.Choice{})
	step := schemas.RunStep{Kind: stepTool, Name: t.definition.Name} // A name that the model made up might be message text.
	switch {
	case call.State == callDone:
		return nil
	case call.State == callStarted:
		step.Status, call.Result = stepUnknown, inDoubt
	case !isOffered:
		step.Status, call.Result = stepError, "There is no such tool."
	case !call.hasObject():
		step.Status, call.Result = stepError, "The tool was not called: its arguments must be one JSON object."
	case r.request.Admission == schemas.ObserveOnly:
		step.Status, call.Result = stepSkipped, "The tool was not called, since this run is only observed."
	case !t.needsApproval && call.State == callPlanned, call.State == callApproved, call.State == callAsked && choice.ID == approvePrefix+callKey:
		return r.call(ctx, t, call)
	case call.State == callAsked && choice.ID == denyPrefix+callKey:
		step.Status, call.Result = stepDenied, "The tool was not called: a person denied it."
	case call.State == callAsked && choice.Expired && call.AskedIn != r.request.RunID:
		step.Status, call.Result = stepExpired, "The tool was not called: nobody approved it in time."
	default:
		step.Status, call.State, call.AskedIn = stepAsked, callAsked, r.request.RunID
		r.attempt.AddStep(step)
		return r.save()
	}
	call.State = callDone
	r.attempt.AddStep(step)
	return r.save()
}

// call makes a call, with its start on disk before and its result after.
func (r *run) call(ctx context.Context, t tool, call *toolCall) error {
	call.State = callStarted
	if err := r.save(); err != nil {
		return err
	}
	var result toolResult
	began := time.Now()
	err := r.whileWaiting(ctx, t.server.Timeout, func(ctx context.Context) (err error) {
		result, err = t.call(ctx, json.RawMessage(call.Arguments))
		return err
	})
	step := schemas.RunStep{Kind: stepTool, Name: call.Name, Status: stepOK, DurationMS: time.Since(began).Milliseconds()}
	switch {
	case errors.Is(err, errNotCalled):
		call.State = callPlanned
		if t.needsApproval {
			call.State = callApproved
		}
		return cmp.Or(r.save(), agents.Retry(err))
	case err != nil && ctx.Err() != nil: // The next attempt, if there is one, finds the call started.
		return ctx.Err()
	case err != nil:
		step.Status, result.text = stepUnknown, inDoubt
	case result.isError:
		step.Status, result.text = stepError, "The tool reported an error: "+result.text
	}
	call.State, call.Result = callDone, shorten(result.text, maxResultBytes)
	r.attempt.AddStep(step)
	return r.save()
}

// The ids of the buttons that ask for an approval begin with these.
const approvePrefix, denyPrefix = "approve-", "deny-"

// isInvisible reports whether a chat shows nothing for r, so that it could carry a hidden text or reorder the rest.
func isInvisible(r rune) bool {
	return r != '\n' && !unicode.IsGraphic(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// approvalQuestion shows a call's arguments whole, as code, so that nothing in them can hide or pose as the question.
func approvalQuestion(t tool, call *toolCall, callKey string) schemas.Payload {
	var arguments bytes.Buffer
	_ = json.Indent(&arguments, []byte(call.Arguments), "", "  ") // They have been checked.
	var shown strings.Builder
	for _, r := range arguments.String() {
		if r != '`' && !isInvisible(r) { // A backtick would end the code.
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	question := schemas.Payload{
		Text: fmt.Sprintf("May I run `%s` with these arguments?\n\n```json\n%s\n```", call.Name, shown.String()),
		Buttons: []schemas.Button{
			{ID: approvePrefix + callKey, Label: "Approve", Style: schemas.ButtonPrimary},
			{ID: denyPrefix + callKey, Label: "Deny", Style: schemas.ButtonDanger},
		},
	}
	if len(t.server.Approvers) > 0 {
		question.Ask = &schemas.Ask{Who: t.server.Approvers}
	}
	return question
}
