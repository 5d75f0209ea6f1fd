package compat

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/cli"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(root + pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

// schema is as much of a JSON Schema as makes a promise.
type schema struct {
	Ref        string            `json:"$ref"`
	Defs       map[string]schema `json:"$defs"`
	Type       string
	OneOf      []schema
	Items      *schema
	Properties map[string]schema
	Required   []string
}

// UnmarshalJSON also takes true, the schema of any value.
func (s *schema) UnmarshalJSON(data []byte) error {
	type plain schema
	if string(data) == "true" {
		return nil
	}
	return json.Unmarshal(data, (*plain)(s))
}

// shapes returns each type that a value may have.
func (s schema) shapes() (all []string) {
	for _, one := range s.OneOf {
		all = append(all, one.shapes()...)
	}
	switch {
	case len(all) > 0:
		return all
	case s.Items != nil:
		return []string{"array of " + strings.Join(s.Items.shapes(), " or ")}
	case s.Ref+s.Type == "":
		return []string{"any"}
	}
	return []string{strings.TrimPrefix(s.Ref, "#/$defs/") + s.Type}
}

func (s schema) fields(owner string) (lines []string) {
	// One fact, since a field that becomes required breaks those who leave it out.
	lines = append(lines, "json "+owner+" requires ["+strings.Join(sorted(s.Required), " ")+"]")
	for name, field := range s.Properties {
		for _, shape := range field.shapes() {
			lines = append(lines, "json "+owner+"."+name+" "+shape)
		}
	}
	for name, def := range s.Defs {
		lines = append(lines, def.fields(name)...)
	}
	return lines
}

func wireFields(t *testing.T) (lines []string) {
	for _, path := range glob(t, "schemas/json/*.schema.json") {
		var s schema
		rig.Must(t, json.Unmarshal([]byte(read(t, path)), &s))
		lines = append(lines, s.fields(strings.TrimSuffix(filepath.Base(path), ".schema.json"))...)
	}
	return lines
}

// configKeys returns the paths of the keys under a type. "*" stands for a name of the user's, or a place in a list.
func configKeys(kind reflect.Type) (paths []string) {
	under := func(name string, kind reflect.Type) {
		for _, path := range configKeys(kind) {
			paths = append(paths, name+"."+path)
		}
	}
	switch kind.Kind() {
	case reflect.Pointer:
		return configKeys(kind.Elem())
	case reflect.Map, reflect.Slice:
		under("*", kind.Elem())
	case reflect.Struct:
		for field := range kind.Fields() {
			if name := field.Tag.Get("yaml"); name != "" && name != "-" {
				paths = append(paths, name)
				under(name, field.Type)
			}
		}
	}
	return paths
}

// adapterKeys returns the keys that the built-in connectors and agents decode by themselves, by their folder's name.
func adapterKeys(t *testing.T) map[string][]string {
	keys, tag := map[string][]string{}, regexp.MustCompile("`yaml:\"(\\w+)")
	for _, path := range append(glob(t, "connectors/*/*.go"), glob(t, "agents/*/*.go")...) {
		if name := filepath.Base(filepath.Dir(path)); !strings.HasSuffix(path, "_test.go") {
			for _, match := range tag.FindAllStringSubmatch(read(t, path), -1) {
				keys[name] = append(keys[name], match[1])
			}
		}
	}
	keys["a2a"], keys["agui"] = keys["endpoint"], keys["endpoint"] // both read their keys through that package
	delete(keys, "endpoint")
	return keys
}

func configLines(t *testing.T) (lines []string) {
	for _, path := range configKeys(reflect.TypeFor[config.Config]()) {
		lines = append(lines, "config "+path)
	}
	for adapter, keys := range adapterKeys(t) {
		for _, key := range keys {
			lines = append(lines, "config of "+adapter+": "+key)
		}
	}
	return lines
}

func opLines() (lines []string) {
	for _, op := range ops.All {
		lines = append(lines, "op "+op.Name+" gives "+op.Row.String())
	}
	return lines
}

func routes(t *testing.T) (lines []string) {
	var api struct {
		Paths map[string]map[string]json.RawMessage
	}
	rig.Must(t, json.Unmarshal([]byte(read(t, root+"docs/openapi.json")), &api))
	for path, methods := range api.Paths {
		for method := range methods {
			lines = append(lines, "http "+path+" "+method)
		}
	}
	return lines
}

// commandLine asks the shell completion for every command and flag.
func commandLine() (lines []string) {
	completer := cli.Completer(cli.Builtins{})
	complete := func(words []string, current string) []string { return completer(append(slices.Clone(words), current)) }
	var walk func(words, siblings []string)
	walk = func(words, siblings []string) {
		line := strings.Join(append([]string{"cli"}, words...), " ")
		lines = append(lines, line)
		next := complete(words, "")
		if slices.Equal(next, siblings) { // the last word is an argument's value, and no command
			return
		}
		for _, flag := range complete(words, "-") {
			lines = append(lines, line+" "+flag)
		}
		for _, word := range next {
			walk(append(slices.Clone(words), word), next)
		}
	}
	walk(nil, nil)
	return lines
}
