package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/channel/web"
)

// toolbox holds an agent's MCP servers.
type toolbox []*toolServer

// notInFunctionName matches what OpenAI refuses in the name of a function, though MCP allows it in that of a tool.
var notInFunctionName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

const maxFunctionName = 64

func newToolbox(servers map[string]toolServerOptions, client *http.Client, log *slog.Logger) (box toolbox, _ error) {
	taken := map[string]bool{handoffTool: true}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s, err := newToolServer(name, servers[name], client, log)
		if err != nil {
			return nil, fmt.Errorf("tools.%s.%w", name, err)
		}
		for _, toolName := range slices.Compact(slices.Sorted(slices.Values(s.Allow))) {
			function := functionName(toolName)
			if taken[function] {
				function = functionName(name + "_" + toolName)
			}
			if taken[function] {
				return nil, fmt.Errorf("tools.%s.allow: the model could not tell %q from another tool", name, toolName)
			}
			taken[function], s.functions[toolName] = true, function
		}
		box = append(box, s)
	}
	return box, nil
}

func functionName(toolName string) string {
	name := notInFunctionName.ReplaceAllString(toolName, "_")
	return name[:min(len(name), maxFunctionName)]
}

// tool is an allowed tool of a server that is connected.
type tool struct {
	server        *toolServer
	session       *mcp.ClientSession
	name          string
	definition    functionDefinition
	needsApproval bool
}

// list returns the allowed tools by the names that the model knows them by, and a sentence for each that its server lacks.
func (b toolbox) list(ctx context.Context) (tools map[string]tool, missing []string, err error) {
	tools = map[string]tool{}
	for _, s := range b {
		session, offered, err := s.list(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("the tool server %s is down: %w", s.name, web.Redact(err, s.secrets...))
		}
		for _, name := range s.Allow {
			found, ok := offered[name]
			if !ok {
				missing = append(missing, fmt.Sprintf("the tool server %s has no tool %q", s.name, name))
				continue
			}
			tools[s.functions[name]] = tool{
				server: s, session: session, name: name, needsApproval: slices.Contains(s.Approve, name),
				definition: functionDefinition{Name: s.functions[name], Description: found.Description, Parameters: parametersOf(found)},
			}
		}
	}
	return tools, missing, nil
}

// parametersOf returns a tool's schema as models' servers take it: some refuse "$schema", and some an object with no properties.
func parametersOf(t *mcp.Tool) json.RawMessage {
	schema := map[string]json.RawMessage{"type": json.RawMessage(`"object"`), "properties": json.RawMessage(`{}`)}
	maps.Copy(schema, web.Lenient[map[string]json.RawMessage](web.JSON(t.InputSchema))) // One that is no object leaves the defaults.
	delete(schema, "$schema")
	return web.JSON(schema)
}

func (b toolbox) close() {
	for _, s := range b {
		s.close()
	}
}

// errNotCalled marks the error of a call that provably had no effect.
var errNotCalled = errors.New("the call did not reach the tool")

type toolResult struct {
	text    string
	isError bool
}

// call makes one call. After any error but [errNotCalled], it may have had its effect.
func (t tool) call(ctx context.Context, arguments json.RawMessage) (toolResult, error) {
	if t.session != t.server.session.Load() { // It has ended since the tools were listed.
		var err error
		if t.session, _, err = t.server.list(ctx); err != nil {
			return toolResult{}, t.notCalled(err)
		}
	}
	ctx, delivery := watchDelivery(ctx)
	result, err := t.session.CallTool(ctx, &mcp.CallToolParams{Name: t.name, Arguments: arguments})
	if err == nil {
		return readResult(result), nil
	}
	refused, isAnswer := errors.AsType[*jsonrpc.Error](err)
	switch {
	case isAnswer && slices.Contains([]int64{jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams}, refused.Code):
		return toolResult{text: refused.Message, isError: true}, nil
	case delivery.wasTurnedAway():
		t.server.disconnect(t.session)
		if status := delivery.turnedAwayWith.Load(); slices.Contains(callRefusals, status) {
			return toolResult{text: fmt.Sprintf("Its server refused the call with the status %d.", status), isError: true}, nil
		}
		return toolResult{}, t.notCalled(err)
	case t.server.URL == "" && !isAnswer && ctx.Err() == nil: // The command has ended, and the next call must not go to it.
		t.server.disconnect(t.session)
	}
	return toolResult{}, err
}

// callRefusals are the HTTP statuses that refuse one call of a server that is up, as for a scope that its token lacks.
// 400 and 404 are not among them, since servers answer so to a session that they have lost.
var callRefusals = []int32{http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

func (t tool) notCalled(cause error) error {
	return fmt.Errorf("the tool server %s is down: %w: %w", t.server.name, errNotCalled, web.Redact(cause, t.server.secrets...))
}

func readResult(result *mcp.CallToolResult) toolResult {
	if result.NeedsInput() {
		return toolResult{text: "It needs more input, of a kind that can't be given in this chat.", isError: true}
	}
	var pieces []string
	for _, item := range result.Content {
		switch item := item.(type) {
		case *mcp.TextContent:
			pieces = append(pieces, item.Text)
		case *mcp.ResourceLink:
			pieces = append(pieces, fmt.Sprintf("[A link to %q: %s]", item.Name, item.URI))
		case *mcp.EmbeddedResource:
			if item.Resource != nil && item.Resource.Text != "" {
				pieces = append(pieces, item.Resource.Text)
			} else {
				pieces = append(pieces, "[A file that you can't open]")
			}
		default:
			pieces = append(pieces, "[An image or a recording that you can't open]")
		}
	}
	if len(pieces) == 0 && result.StructuredContent != nil {
		pieces = append(pieces, string(web.JSON(result.StructuredContent)))
	}
	return toolResult{text: cmp.Or(strings.Join(pieces, "\n"), "[No output]"), isError: result.IsError}
}
