// The generator lives in a test, so that no program links it. To write the files again:
//
//	go test ./schemas/json -update
package json_test

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/invopop/jsonschema"

	"github.com/chatweir/chatweir/schemas"
)

var update = flag.Bool("update", false, "write the JSON Schemas from the Go types")

// messages names a file for each type that is a whole message or row.
var messages = map[string]reflect.Type{
	"event":            reflect.TypeFor[schemas.Event](),
	"context":          reflect.TypeFor[schemas.Context](),
	"agent_answer":     reflect.TypeFor[schemas.AgentAnswer](),
	"cancel_run":       reflect.TypeFor[schemas.CancelRun](),
	"part":             reflect.TypeFor[schemas.Part](),
	"typing":           reflect.TypeFor[schemas.Typing](),
	"connector_answer": reflect.TypeFor[schemas.ConnectorAnswer](),
	"send_request":     reflect.TypeFor[schemas.SendRequest](),
	"send_answer":      reflect.TypeFor[schemas.SendAnswer](),
	"hook_request":     reflect.TypeFor[schemas.HookRequest](),
	"hook_answer":      reflect.TypeFor[schemas.HookAnswer](),
	"message_sent":     reflect.TypeFor[schemas.MessageSent](),
	"stage_event":      reflect.TypeFor[schemas.StageEvent](),
	"op_request":       reflect.TypeFor[schemas.OpRequest](),
	"op_page":          reflect.TypeFor[schemas.OpPage](),
	"upload_answer":    reflect.TypeFor[schemas.UploadAnswer](),
	"cause":            reflect.TypeFor[schemas.Cause](),
	"change":           reflect.TypeFor[schemas.Change](),
	"delivery":         reflect.TypeFor[schemas.Delivery](),
	"failed_event":     reflect.TypeFor[schemas.FailedEvent](),
	"finding":          reflect.TypeFor[schemas.Finding](),
	"operator_action":  reflect.TypeFor[schemas.OperatorAction](),
	"pairing":          reflect.TypeFor[schemas.Pairing](),
	"replay_job":       reflect.TypeFor[schemas.ReplayJob](),
	"session":          reflect.TypeFor[schemas.Session](),
	"status":           reflect.TypeFor[schemas.Status](),
	"trace":            reflect.TypeFor[schemas.Trace](),
	"whatif_row":       reflect.TypeFor[schemas.WhatIfRow](),
	"whatif_summary":   reflect.TypeFor[schemas.WhatIfSummary](),
}

// open holds the choice types that take values beyond their constants.
var open = map[string]bool{"EventKind": true}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// declarations returns the values of each choice type, and the names of the struct types.
func declarations() (choices map[string][]any, structs []string) {
	choices = map[string][]any{}
	for _, path := range must(filepath.Glob("schemas/*.go")) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for node := range ast.Preorder(must(parser.ParseFile(token.NewFileSet(), path, nil, 0))) {
			switch spec := node.(type) {
			case *ast.ValueSpec:
				if kind, ok := spec.Type.(*ast.Ident); ok && len(spec.Values) > 0 && !open[kind.Name] {
					choices[kind.Name] = append(choices[kind.Name], must(strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)))
				}
			case *ast.TypeSpec:
				if _, ok := spec.Type.(*ast.StructType); ok && spec.Name.IsExported() {
					structs = append(structs, spec.Name.Name)
				}
			}
		}
	}
	return choices, structs
}

var docLink = regexp.MustCompile(`\[(\w+)\]`)

func TestFilesMatchTheTypes(t *testing.T) {
	t.Chdir("../..")
	choices, structs := declarations()
	seen := map[string]bool{}
	reflector := jsonschema.Reflector{
		Anonymous: true, ExpandedStruct: true, AllowAdditionalProperties: true, RequiredFromJSONSchemaTags: true,
		Mapper: func(typ reflect.Type) *jsonschema.Schema {
			if seen[typ.Name()] = true; choices[typ.Name()] == nil {
				return nil
			}
			return &jsonschema.Schema{Type: "string", Enum: choices[typ.Name()]}
		},
	}
	if err := reflector.AddGoComments("github.com/chatweir/chatweir", "schemas", jsonschema.WithFullComment()); err != nil {
		t.Fatal(err)
	}
	for name, comment := range reflector.CommentMap {
		reflector.CommentMap[name] = docLink.ReplaceAllString(strings.Join(strings.Fields(comment), " "), "$1")
	}

	stray := must(filepath.Glob("schemas/json/*.schema.json"))
	for name, typ := range messages {
		schema := reflector.ReflectFromType(typ)
		schema.Title = typ.Name()
		for _, field := range reflect.VisibleFields(typ) {
			if field.Anonymous { // its fields are in the schema, and the mapper is not asked about it
				seen[field.Type.Name()] = true
			}
		}
		allowNumbers(schema, name == "connector_answer", "message_ids")
		allowNumbers(schema.Definitions["Sender"], true, "roles")
		var want strings.Builder
		encoder := json.NewEncoder(&want)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(schema); err != nil {
			t.Fatal(err)
		}
		text := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(want.String())

		path := filepath.Join("schemas", "json", name+".schema.json")
		stray = slices.DeleteFunc(stray, func(other string) bool { return other == path })
		if *update {
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, _ := os.ReadFile(path) // a missing file differs too
		if diff := cmp.Diff(text, strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
			t.Errorf("%s is out of date; run go test ./schemas/json -update (-want +got):\n%s", path, diff)
		}
	}
	for _, path := range stray {
		t.Errorf("%s belongs to no type", path)
	}
	for _, name := range structs {
		if !seen[name] {
			t.Errorf("schemas.%s is in no schema; add it to messages", name)
		}
	}
}

// allowNumbers widens a list of ids, which a struct tag can't do.
func allowNumbers(object *jsonschema.Schema, applies bool, list string) {
	if applies && object != nil {
		object.Properties.Value(list).Items = &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "string"}, {Type: "number"}}}
	}
}
