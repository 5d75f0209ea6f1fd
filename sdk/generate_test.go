// The SDKs' types are generated from schemas/json. To write them again:
//
//	go test ./sdk -run Types -update
package sdk_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

var update = flag.Bool("update", false, "write the SDKs' types from the JSON Schemas")

// messageFiles are the schemas of what the SDKs read and write.
var messageFiles = []string{"context", "agent_answer", "cancel_run", "event", "part", "typing", "connector_answer", "send_request", "send_answer"}

// writtenByChatweir are the types that the SDKs only read. A schema requires what chatweir
// must be given, so which of their fields are always there is taken from the Go type.
var writtenByChatweir = []reflect.Type{
	reflect.TypeFor[schemas.Context](), reflect.TypeFor[schemas.TranscriptEntry](), reflect.TypeFor[schemas.Choice](),
	reflect.TypeFor[schemas.CancelRun](), reflect.TypeFor[schemas.Part](), reflect.TypeFor[schemas.PartButton](),
	reflect.TypeFor[schemas.Typing](), reflect.TypeFor[schemas.SendAnswer](), reflect.TypeFor[schemas.PayloadOutcome](),
}

// readObjects returns the schema of each message, and of each object in them, by name.
func readObjects(t *testing.T) map[string]*jsonschema.Schema {
	objects := map[string]*jsonschema.Schema{}
	for _, name := range messageFiles {
		data, err := os.ReadFile("../schemas/json/" + name + ".schema.json")
		rig.Must(t, err)
		message := new(jsonschema.Schema)
		rig.Must(t, json.Unmarshal(data, message))
		objects[message.Title] = message
		maps.Copy(objects, message.Definitions)
	}
	for _, written := range writtenByChatweir {
		for _, field := range reflect.VisibleFields(written) {
			if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && options == "" {
				objects[written.Name()].Required = append(objects[written.Name()].Required, name)
			}
		}
	}
	return objects
}

// language says how one SDK writes types. The strings with verbs are formats.
type language struct {
	file, header string
	// scalars holds a type for each of JSON Schema's, and under "" the type of any value.
	scalars               map[string]string
	list, choice, idUnion string
	object                func(name, doc string, fields []field) string
}

type field struct {
	name, kind, doc string
	required        bool
}

// typeOf writes an object by its name, and any other type in place.
func (l language) typeOf(schema *jsonschema.Schema, named map[string]*jsonschema.Schema) string {
	switch {
	case schema.Ref != "" && named[path.Base(schema.Ref)].Type != "object":
		return l.typeOf(named[path.Base(schema.Ref)], named)
	case schema.Ref != "":
		return path.Base(schema.Ref)
	case len(schema.Enum) > 0:
		var values []string
		for _, value := range schema.Enum {
			values = append(values, fmt.Sprintf("%q", value))
		}
		return l.oneOf(values)
	case len(schema.OneOf) > 0:
		return l.idUnion
	case schema.Type == "array":
		return fmt.Sprintf(l.list, l.typeOf(schema.Items, named))
	}
	return cmp.Or(l.scalars[schema.Type], l.scalars[""])
}

func (l language) oneOf(values []string) string {
	if l.choice == "" {
		return strings.Join(values, " | ")
	}
	return fmt.Sprintf(l.choice, strings.Join(values, ", "))
}

// generate writes each object after those that it names, as Python needs.
func (l language) generate(objects map[string]*jsonschema.Schema) string {
	text, written := l.header, map[string]bool{}
	var write func(name string)
	write = func(name string) {
		if written[name] || objects[name] == nil || objects[name].Type != "object" {
			return
		}
		written[name] = true
		var fields []field
		for key, property := range objects[name].Properties.FromOldest() {
			write(path.Base(cmp.Or(property.Items, property).Ref))
			fields = append(fields, field{key, l.typeOf(property, objects), property.Description, slices.Contains(objects[name].Required, key)})
		}
		text += l.object(name, objects[name].Description, fields)
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		write(name)
	}
	return text
}

var python = language{
	file: "python/src/chatweir/types.py",
	header: `# Code generated from schemas/json by sdk/generate_test.go. DO NOT EDIT.
# fmt: off
"""The messages on the wire, as plain dictionaries."""

from typing import Any, Literal, NotRequired, TypedDict
`,
	scalars: map[string]string{"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict[str, Any]", "": "Any"},
	list:    "list[%s]", choice: "Literal[%s]", idUnion: "str | int",
	object: func(name, doc string, fields []field) string {
		docstring := func(doc string) string {
			if doc == "" {
				return ""
			}
			return `    """` + strings.NewReplacer(`\`, `\\`, `"`, `'`).Replace(doc) + `"""` + "\n"
		}
		text := "\n\nclass " + name + "(TypedDict):\n" + docstring(doc)
		for _, f := range fields {
			if !f.required {
				f.kind = "NotRequired[" + f.kind + "]"
			}
			text += "    " + f.name + ": " + f.kind + "\n" + docstring(f.doc)
		}
		return text
	},
}

var typescript = language{
	file:    "typescript/src/types.ts",
	header:  "// Code generated from schemas/json by sdk/generate_test.go. DO NOT EDIT.\n",
	scalars: map[string]string{"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "object": "Record<string, unknown>", "": "unknown"},
	list:    "Array<%s>", idUnion: "string | number",
	object: func(name, doc string, fields []field) string {
		comment := func(indent, doc string) string {
			if doc == "" {
				return ""
			}
			return indent + "/** " + strings.ReplaceAll(doc, "*/", "* /") + " */\n"
		}
		text := "\n" + comment("", doc) + "export interface " + name + " {\n"
		for _, f := range fields {
			if !f.required {
				f.name += "?"
			}
			text += comment("  ", f.doc) + "  " + f.name + ": " + f.kind + ";\n"
		}
		return text + "}\n"
	},
}

func TestTypesMatchTheSchemas(t *testing.T) {
	objects := readObjects(t)
	for _, l := range []language{python, typescript} {
		want := l.generate(objects)
		if *update {
			rig.Must(t, os.WriteFile(l.file, []byte(want), 0o644))
		}
		got, err := os.ReadFile(l.file)
		rig.Must(t, err)
		if strings.ReplaceAll(string(got), "\r\n", "\n") != want {
			t.Errorf("sdk/%s is out of date; run go test ./sdk -run Types -update", l.file)
		}
	}
}
