package console

import (
	"encoding/json"
	"flag"
	"maps"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/invopop/jsonschema"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

var update = flag.Bool("update", false, "write docs/openapi.json from the ops and their types")

// object is a part of the OpenAPI document.
type object = map[string]any

// describer makes the document. It lives in a test, so that no program links it.
type describer struct {
	reflector jsonschema.Reflector
	types     jsonschema.Definitions
	paths     map[string]object
}

func (d *describer) ref(typ reflect.Type) object {
	maps.Copy(d.types, d.reflector.ReflectFromType(typ).Definitions)
	return object{"$ref": "#/$defs/" + typ.Name()}
}

func asJSON(schema object) object { return object{"application/json": object{"schema": schema}} }

func answer(content object) object {
	return object{"200": object{"description": "The answer.", "content": content}}
}

func parameter(in, name, description string, schema any) object {
	return object{"in": in, "name": name, "description": description, "required": in == "path", "schema": schema}
}

// add describes a route, with its answers and those statuses of a Problem that not every route has.
func (d *describer) add(route, id, summary string, operation, responses object, problems ...int) {
	method, path, _ := strings.Cut(route, " ")
	if operation["security"] == nil {
		problems = append(problems, http.StatusUnauthorized, http.StatusForbidden)
	}
	for _, status := range problems {
		responses[strconv.Itoa(status)] = object{"$ref": "#/components/responses/" + strconv.Itoa(status)}
	}
	operation["operationId"], operation["summary"], operation["responses"] = id, summary, responses
	if d.paths[path] == nil {
		d.paths[path] = object{}
	}
	d.paths[path][strings.ToLower(method)] = operation
}

func (d *describer) addOps() (parameters object) {
	body := object{"content": asJSON(d.ref(reflect.TypeFor[schemas.OpRequest]()))}
	fields := d.types["OpRequest"].Properties
	parameters = object{}
	var query []object
	for field := fields.Oldest(); field != nil; field = field.Next() {
		if slices.Contains(strings.Fields("dry_run actor all as job rate include_expired include_unknown for assign_to unassign text media idempotency_key author"), field.Key) {
			continue // no op that only reads uses it
		}
		schema := *field.Value
		schema.Description = ""
		parameters[field.Key] = parameter("query", field.Key, field.Value.Description, schema)
		query = append(query, object{"$ref": "#/components/parameters/" + field.Key})
	}
	for _, op := range ops.All {
		page := asJSON(object{"allOf": []object{
			d.ref(reflect.TypeFor[schemas.OpPage]()),
			{"properties": object{"rows": object{"type": "array", "items": d.ref(op.Row)}}},
		}})
		id, path := strings.ReplaceAll(op.Name, ".", "_"), "/api/v1/ops/"+op.Name
		post := object{"requestBody": body}
		if op.Changes {
			post["description"] = describeChange(op)
		} else {
			d.add("GET "+path, "get_"+id, op.Summary, object{"parameters": query}, answer(page), 400, 500)
		}
		d.add("POST "+path, id, op.Summary, post, answer(page), 400, 413, 500)
	}
	return parameters
}

func describeChange(op ops.Op) string {
	text := "Needs the operator token, unless dry_run is true. Each page changes only its own rows."
	if slices.Contains(peoplesOps, op.Name) {
		text += " A token of http.tokens.people may call it with ids."
	}
	if len(op.Takes) > 0 {
		text += " Of the selectors and options, it takes " + strings.Join(op.Takes, ", ") + "."
	}
	if op.NeedsAll {
		text += " With no selector, it needs all."
	}
	return text
}

func (d *describer) addRest() {
	body := func(typ reflect.Type) object { return object{"required": true, "content": asJSON(d.ref(typ))} }
	row := func(typ reflect.Type) object { return answer(asJSON(d.ref(typ))) }
	text := func(kind string) object { return answer(object{kind: object{"schema": object{"type": "string"}}}) }
	nothing := func() object { return object{"204": object{"description": "Done."}} }
	public := []object{}

	var filters []object
	for _, name := range slices.Sorted(maps.Keys(feedFields)) {
		filters = append(filters, parameter("query", name, "An event must have one of these values.", object{"type": "array", "items": object{"type": "string"}}))
	}
	d.ref(reflect.TypeFor[schemas.StageEvent]())
	d.add("GET /api/v1/events", "events", "Stage events from now on, as server-sent events.", object{
		"parameters": filters,
		"description": "The data of each unnamed event is a StageEvent. The event `dropped` says that the client was too slow, and in `events` " +
			"how many it missed at most. The event `end` holds a Problem, and closes the feed.",
	}, text("text/event-stream"), 400, 429, 503)
	d.add("GET /api/v1/activity", "activity", "Rates, outcomes and latency of the recent past, on all nodes.", object{
		"parameters": []object{parameter("query", "window", "In seconds.", object{"type": "integer", "minimum": 1, "maximum": maxWindow, "default": 300})},
	}, row(reflect.TypeFor[Activity]()), 400, 503)
	d.add("GET /api/v1/info", "info", "The node, the caller's role and the accounts.", object{}, row(reflect.TypeFor[Info]()))
	word := object{"type": "string"}
	account := []object{
		parameter("query", "channel", "It may be left out if only one account fits.", word),
		parameter("query", "account", "The account, or channel.account.", word),
	}
	sent := row(reflect.TypeFor[schemas.SendAnswer]())
	sent["422"] = object{"description": "The outbox refused it, for the reason given.", "content": asJSON(d.ref(reflect.TypeFor[schemas.SendAnswer]()))}
	d.add("POST /api/v1/send", "send", "Send without an inbound message.", object{
		"requestBody": body(reflect.TypeFor[Send]()),
		"parameters":  []object{parameter("header", "Idempotency-Key", "The same as the field idempotency_key.", word)},
		"description": "Needs the operator token, or one of http.tokens.senders. After a 503, repeat it with the same idempotency key.",
	}, sent, 400, 404, 413, 503)
	d.add("POST /api/v1/media", "upload", "Store a file, for the media of a send request or a reply.", object{
		"requestBody": object{"required": true, "content": object{"*/*": object{}}},
		"parameters": append(slices.Clone(account), parameter("query", "name", "The file's name.", word),
			parameter("query", "to", "The conversation that it is for, by which erase finds it.", word)),
	}, row(reflect.TypeFor[schemas.Media]()), 400, 413, 503, 507)
	d.add("GET /api/v1/media/{id}", "download", "A stored file, as a download.",
		object{"parameters": append(slices.Clone(account), parameter("path", "id", "From a media object.", word))}, answer(object{"*/*": object{}}), 400, 404, 503)
	d.add("GET /api/v1/inbox", "inbox", "How many sessions wait for a person, and how many are unread.", object{}, row(reflect.TypeFor[InboxCounts]()), 500)
	thread := row(reflect.TypeFor[Thread]())
	thread["204"] = object{"description": "It still has that version."}
	d.add("GET /api/v1/inbox/thread", "thread", "A session's conversation, with the state of its deliveries.", object{"parameters": []object{
		parameter("query", "key", "The session's key.", word), parameter("query", "version", "From the answer before.", word),
	}}, thread, 400, 404, 500, 503)
	d.add("POST /api/v1/try", "try", "Run an event through a throw-away service that has the accounts' policy.",
		object{"requestBody": body(reflect.TypeFor[TryRequest]())}, row(reflect.TypeFor[TryAnswer]()), 400, 410, 413, 429, 500, 504)
	d.add("GET /api/v1/whatif/policy", "policy", "The present policy, to edit for a what-if.", object{}, row(reflect.TypeFor[Policy]()))
	d.add("POST /api/v1/whatif", "whatif", "What a config would have done with the recorded events, as lines of JSON.",
		object{"requestBody": body(reflect.TypeFor[WhatIfRequest]())},
		answer(object{"application/jsonl": object{"schema": d.ref(reflect.TypeFor[WhatIfLine]())}}), 400, 409, 413, 429, 500, 503)
	d.add("DELETE /api/v1/try/{chat}", "end_chat", "End a chat, and remove its service.",
		object{"parameters": []object{parameter("path", "chat", "From an answer of try.", object{"type": "string"})}}, nothing())
	d.add("POST /api/v1/sign-in", "sign_in", "Exchange a token for a browser's cookie.",
		object{"security": public, "requestBody": body(reflect.TypeFor[SignIn]())}, nothing(), 400, 401, 403)
	d.add("GET /sign-in", "follow_link", "Exchange the ticket of a link from `chatweir console` for a browser's cookie.",
		object{"security": public, "parameters": []object{parameter("query", "ticket", "From the link.", object{"type": "string"})}},
		object{"303": object{"description": "On to the console."}}, 403)
	d.add("POST /api/v1/sign-out", "sign_out", "Remove the cookie.", object{"security": public}, nothing(), 403)
	d.add("GET /api/v1/openapi.json", "openapi", "This document.", object{"security": public}, answer(asJSON(object{"type": "object"})), 403)
	d.add("GET /metrics", "metrics", "This node's metrics, for Prometheus.", object{}, text("text/plain"))
	d.add("GET /healthz", "healthz", "The process is alive.", object{"security": public}, text("text/plain"))
	ready := text("text/plain")
	ready["503"] = object{"description": "It is starting or stopping, has lost NATS, or has paused intake. The text says which."}
	d.add("GET /readyz", "readyz", "The node takes events, or stands by.", object{"security": public}, ready)
}

func describe(t *testing.T) (document string, paths map[string]object) {
	d := &describer{
		reflector: jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: true},
		types:     jsonschema.Definitions{}, paths: map[string]object{},
	}
	for _, dir := range []string{"schemas", "internal/operator/console"} {
		if err := d.reflector.AddGoComments("github.com/chatweir/chatweir", dir); err != nil {
			t.Fatal(err)
		}
	}
	for name, comment := range d.reflector.CommentMap {
		d.reflector.CommentMap[name] = regexp.MustCompile(`\[(\w+)\]`).ReplaceAllString(strings.Join(strings.Fields(comment), " "), "$1")
	}
	parameters, problems := d.addOps(), object{}
	d.addRest()
	for status, meaning := range map[string]string{
		"400": "The request is wrong.",
		"401": "The token is missing or wrong.",
		"403": "The token does not allow this, or the Host or the origin is not allowed.",
		"404": "There is no such session or file.",
		"507": "The store of files is full.",
		"409": "The service records no events.",
		"410": "The chat has ended.",
		"413": "The body is over 1 MiB, or the file over limits.file.",
		"429": "Too many are open on this node.",
		"500": "It failed. A change may have been made in part.",
		"503": "NATS, or the node that holds the rows, can't be reached.",
		"504": "The event had no outcome in time.",
	} {
		problems[status] = object{"description": meaning, "content": asJSON(d.ref(reflect.TypeFor[Problem]()))}
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", " ")
	err := encoder.Encode(object{
		"openapi":  "3.1.0",
		"info":     object{"title": "chatweir", "version": "1", "description": "The operator API, at http.listen."},
		"security": []object{{"token": []string{}}},
		"paths":    d.paths,
		"components": object{
			"schemas": d.types, "parameters": parameters, "responses": problems,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer", "description": "One of http.tokens, or the token in data_dir/console-token."}},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer("#/$defs/", "#/components/schemas/", `\u003c`, "<", `\u003e`, ">").Replace(out.String()), d.paths
}

func TestOpenAPI(t *testing.T) {
	t.Chdir("../../..")
	want, paths := describe(t)
	const file = "docs/openapi.json"
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, _ := os.ReadFile(file) // a missing file differs too
	if diff := cmp.Diff(want, strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
		t.Errorf("%s is out of date; run go test ./internal/operator/console -run OpenAPI -update (-want +got):\n%s", file, diff)
	}

	for route := range new(Console).routes() {
		method, path, _ := strings.Cut(strings.Replace(route, "{op}", ops.Status, 1), " ")
		if paths[path][strings.ToLower(method)] == nil {
			t.Errorf("%s is served and not described", route)
		}
	}
	var document struct {
		Components map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(want), &document); err != nil {
		t.Fatal(err)
	}
	for _, ref := range regexp.MustCompile(`"#/components/(\w+)/(\w+)"`).FindAllStringSubmatch(want, -1) {
		if document.Components[ref[1]][ref[2]] == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
}
