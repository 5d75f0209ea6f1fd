package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// node is a YAML value with its place. Scalars keep the text that was written,
// so that an id like 0012 or 1700000000.000100 keeps its digits.
type node struct {
	place
	kind   nodeKind
	text   string
	secret bool // text came from the environment or a file, and stays out of errors
	items  []*node
	keys   []string // of a mapping, parallel to items
	// taken has, for an adapter's options, the keys that chatweir reads beside them.
	taken map[string]reflect.StructField
}

type nodeKind int

const (
	null nodeKind = iota
	scalar
	sequence
	mapping
)

type place struct {
	file string
	line int
	key  string
}

// Error is a fault in a config.
type Error struct {
	File string
	Line int
	Key  string
	Err  error
}

func (e *Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where += fmt.Sprint(":", e.Line)
	}
	if e.Key != "" {
		where += ": " + e.Key
	}
	return where + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

func (p place) errorf(format string, args ...any) error {
	return &Error{File: p.file, Line: p.line, Key: p.key, Err: fmt.Errorf(format, args...)}
}

func (p place) under(key string, line int) place {
	return place{p.file, line, strings.TrimPrefix(p.key+"."+key, ".")}
}

func (n *node) get(key string) *node {
	if n != nil {
		if i := slices.Index(n.keys, key); i >= 0 {
			return n.items[i]
		}
	}
	return nil
}

// at returns the place of the deepest node on the path that was written.
func (n *node) at(path ...string) place {
	for i, key := range path {
		if n.get(key) == nil {
			return n.under(strings.Join(path[i:], "."), n.line)
		}
		n = n.get(key)
	}
	return n.place
}

// over returns n with the keys that it lacks taken from base, at every depth.
func (n *node) over(base *node) *node {
	if base == nil || base.kind != mapping || (n.kind != mapping && n.kind != null) {
		return n
	}
	merged := &node{place: n.place, kind: mapping, keys: slices.Clone(n.keys), items: slices.Clone(n.items)}
	for i, key := range base.keys {
		if j := slices.Index(merged.keys, key); j < 0 {
			merged.keys, merged.items = append(merged.keys, key), append(merged.items, base.items[i])
		} else if merged.items[j].kind == null {
			merged.items[j] = base.items[i]
		} else {
			merged.items[j] = merged.items[j].over(base.items[i])
		}
	}
	return merged
}

// maxNodes bounds what aliases can expand to.
const maxNodes = 1 << 20

// scalarReader makes a node of a value as it was written.
type scalarReader func(text string, at place) (*node, error)

type builder struct {
	readScalar scalarReader
	anchors    map[string]ast.Node
	nodes      int
}

// parse reads a YAML document.
func parse(file string, data []byte, readScalar scalarReader) (*node, error) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	root := place{file: file, line: 1}
	if strings.ContainsRune(text, 0) {
		return nil, root.errorf("this is not UTF-8 text; save it as UTF-8")
	}
	if strings.HasPrefix(strings.TrimSpace(text), "```") {
		return nil, root.errorf("this starts with a Markdown fence; remove the lines of ```")
	}
	parsed, err := parser.ParseBytes([]byte(text), 0)
	if fault, ok := errors.AsType[yaml.Error](err); ok { // its own text would quote the line, and any secret in it
		line := fault.GetToken().Position.Line
		return nil, place{file: file, line: line}.errorf("%s%s", fault.GetMessage(), syntaxAdvice(text, line))
	} else if err != nil {
		return nil, root.errorf("%w", err)
	}
	documents := slices.DeleteFunc(parsed.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil || d.Body.Type() == ast.DirectiveType })
	if len(documents) > 1 {
		return nil, place{file: file, line: documents[1].Body.GetToken().Position.Line}.errorf("a config is one YAML document")
	}
	if len(documents) == 0 {
		return &node{place: root}, nil
	}
	return (&builder{readScalar: readScalar, anchors: map[string]ast.Node{}}).build(documents[0].Body, root)
}

var (
	tabIndent = regexp.MustCompile(`^ *\t`)
	// Ids start with these signs on IRC and Matrix, and "*" is everyone.
	bareSign = regexp.MustCompile(`[\[{,]\s*[@#!*]|(^|[:-]\s)\s*[@!*]`)
	// The parser blames the line after this one.
	bareStarKey  = regexp.MustCompile(`(?m)^ *\*:$`)
	bareVariable = regexp.MustCompile(`[\[{](.*[^"'])?\$\{`)
)

// syntaxAdvice names the likely slip in a line that is no YAML.
func syntaxAdvice(text string, number int) string {
	lines := strings.Split(text, "\n")
	switch line := lines[max(0, min(number, len(lines))-1)]; {
	case tabIndent.MatchString(line):
		return "; indent with spaces, not tabs"
	case bareSign.MatchString(line), bareStarKey.MatchString(text):
		return "; put quotes around what starts with @, #, ! or *"
	case bareVariable.MatchString(line):
		return "; inside {…} or […], put quotes around a value with ${…}"
	}
	return ""
}

func (b *builder) build(in ast.Node, at place) (*node, error) {
	if b.nodes++; b.nodes > maxNodes || len(at.key) > 1024 {
		return nil, place{file: at.file, line: at.line}.errorf("the config nests or repeats too much")
	}
	switch in := in.(type) {
	case nil, *ast.NullNode, *ast.CommentGroupNode:
		return &node{place: at}, nil
	case *ast.TagNode:
		if !strings.HasPrefix(in.Start.Value, "!!") { // YAML would drop the word, which may be a Matrix room's id
			return nil, at.errorf("put quotes around a value that starts with !")
		}
		return b.build(in.Value, at)
	case *ast.AnchorNode:
		n, err := b.build(in.Value, at)
		b.anchors[in.Name.GetToken().Value] = in.Value
		return n, err
	case *ast.AliasNode:
		target, ok := b.anchors[in.Value.GetToken().Value]
		if !ok {
			return nil, at.errorf("no such anchor; if * is meant as text, write \"*\"")
		}
		return b.build(target, at)
	case *ast.SequenceNode:
		n := &node{place: at, kind: sequence}
		for i, value := range in.Values {
			item, err := b.build(value, place{at.file, value.GetToken().Position.Line, fmt.Sprintf("%s[%d]", at.key, i)})
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
		return n, nil
	case *ast.MappingNode:
		return b.buildMapping(in.Values, at)
	case *ast.MappingValueNode:
		return b.buildMapping([]*ast.MappingValueNode{in}, at)
	case *ast.LiteralNode:
		return b.readScalar(in.Value.Value, at)
	default:
		return b.readScalar(in.GetToken().Value, at)
	}
}

func (b *builder) buildMapping(pairs []*ast.MappingValueNode, at place) (*node, error) {
	n, merges := &node{place: at, kind: mapping}, []*node{}
	for _, pair := range pairs {
		key := pair.Key.GetToken()
		inner := at.under(key.Value, key.Position.Line)
		if pair.Key.IsMergeKey() {
			inner = at
		}
		value, err := b.build(pair.Value, inner)
		switch {
		case err != nil:
			return nil, err
		case pair.Key.IsMergeKey() && value.kind == sequence:
			merges = append(merges, value.items...)
		case pair.Key.IsMergeKey():
			merges = append(merges, value)
		default:
			n.keys, n.items = append(n.keys, key.Value), append(n.items, value)
		}
	}
	for _, merge := range merges {
		n = n.over(merge)
	}
	return n, nil
}

// UnsetError names an environment variable that a config needs.
type UnsetError string

func (e UnsetError) Error() string { return "the environment variable " + string(e) + " is not set" }

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// expand replaces ${VAR} and ${file:PATH}. $${ stands for a literal ${.
func expand(text string, at place) (n *node, err error) {
	n = &node{place: at, kind: scalar}
	n.text = variable.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		n.secret = true
		name := match[2 : len(match)-1]
		if path, ok := strings.CutPrefix(name, "file:"); ok {
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(at.file), path)
			}
			data, readErr := os.ReadFile(path)
			if readErr != nil {
				err = at.errorf("%w", readErr)
			}
			return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
		}
		value, ok := os.LookupEnv(name)
		if !ok && (name == "" || strings.Contains(name, ":")) { // a shell's default may be a secret
			err = at.errorf("want ${VARIABLE} or ${file:PATH}; there are no defaults, and $${ is a literal ${")
		} else if !ok {
			err = at.errorf("%w", UnsetError(name))
		}
		return value
	})
	return n, err
}
