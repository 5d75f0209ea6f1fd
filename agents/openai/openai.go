// Package openai is the agent that asks a server with OpenAI's chat-completions
// API, and lets the model call the tools of MCP servers. It takes nothing from
// the environment but the proxy settings, so that one provider's key never
// reaches another.
package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// Type returns the agent type "openai".
func Type() agents.Type {
	return agents.Type{Name: "openai", Open: open, Transcript: 20, Starter: channel.Starter{
		Keys: "model: gpt-4o-mini # for another server, add base_url\n" +
			"api_key: ${OPENAI_API_KEY}\n" +
			"system_prompt: You are a helpful assistant in a chat. Be brief.",
	}}
}

type options struct {
	BaseURL             string            `yaml:"base_url"`
	APIKey              string            `yaml:"api_key"`
	Headers             map[string]string `yaml:"headers"`
	Model               string            `yaml:"model"`
	SystemPrompt        string            `yaml:"system_prompt"`
	Temperature         *float64          `yaml:"temperature"`
	MaxTokens           int               `yaml:"max_tokens"`
	MaxCompletionTokens int               `yaml:"max_completion_tokens"`
	ReasoningEffort     string            `yaml:"reasoning_effort"`

	Vision     bool               `yaml:"vision"`
	Documents  bool               `yaml:"documents"`
	Transcribe *transcribeOptions `yaml:"transcribe"`

	Handoff  *handoffOptions              `yaml:"handoff"`
	Tools    map[string]toolServerOptions `yaml:"tools"`
	MaxSteps int                          `yaml:"max_steps"`
}

type agent struct {
	options
	server *server
	// transcriber is nil if voice notes are not transcribed.
	transcriber *transcriber
	toolbox     toolbox
	// files is nil where chatweir stores none.
	files channel.FileStore

	// These two are learned from the server's answers.
	refusesUsage      atomic.Bool
	startsInReasoning atomic.Bool
}

func open(config agents.Config) (agents.Agent, error) {
	o := options{BaseURL: "https://api.openai.com/v1", Vision: true, Documents: true, MaxSteps: 10}
	if err := config.Options.Decode(&o); err != nil {
		return nil, err
	}
	o.Model = strings.TrimSpace(o.Model)
	client := web.NewClient()
	a := &agent{options: o, files: config.Files}
	var err error
	if a.server, err = newServer(client, o.BaseURL, o.APIKey, o.Headers); err != nil {
		return nil, err
	}
	switch {
	case o.Model == "":
		return nil, errors.New("model: want the name of the model to ask")
	case o.MaxTokens < 0 || o.MaxCompletionTokens < 0:
		return nil, errors.New("max_tokens and max_completion_tokens can't be negative")
	case o.MaxSteps < 1 || o.MaxSteps > mostSteps:
		return nil, fmt.Errorf("max_steps: want a number from 1 to %d", mostSteps)
	}
	if o.Transcribe != nil {
		if a.transcriber, err = newTranscriber(a.server, *o.Transcribe); err != nil {
			return nil, fmt.Errorf("transcribe.%w", err)
		}
	}
	if o.Handoff != nil {
		o.Handoff.When, o.Handoff.Reply = cmp.Or(o.Handoff.When, defaultHandoffWhen), cmp.Or(o.Handoff.Reply, defaultHandoffReply)
	}
	if a.toolbox, err = newToolbox(o.Tools, client, config.Log); err != nil {
		return nil, err
	}
	return a, nil
}

// Check lists the models and the tools, which costs nothing.
func (a *agent) Check(ctx context.Context) error {
	req, err := web.NewJSON(ctx, http.MethodGet, a.server.base+"/models", nil)
	if err != nil {
		return err
	}
	answer, err := a.server.call(req)
	if err != nil {
		return err
	}
	answer.Body.Close()
	_, missing, err := a.toolbox.list(ctx)
	if err == nil && len(missing) > 0 {
		err = errors.New(strings.Join(missing, "; "))
	}
	return err
}

// Close ends the tool servers that the agent started.
func (a *agent) Close() error {
	a.toolbox.close()
	a.server.client.CloseIdleConnections()
	return nil
}
