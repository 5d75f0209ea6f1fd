package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

// goAPI lists the exported declarations of the packages that outsiders use.
func goAPI(t *testing.T) (lines []string) {
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes},
		".", "./schemas/...", "./channel/...", "./agents/...", "./connectors/...")
	rig.Must(t, err)
	for _, pkg := range loaded {
		if slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			continue
		}
		if len(pkg.Errors) > 0 {
			t.Fatal(pkg.Errors)
		}
		path := strings.TrimPrefix(pkg.PkgPath, "github.com/chatweir/")
		for _, name := range pkg.Types.Scope().Names() {
			if object := pkg.Types.Scope().Lookup(name); object.Exported() {
				for _, fact := range describe(object) {
					lines = append(lines, "go "+path+"."+name+fact)
				}
			}
		}
	}
	return lines
}

// describe returns what a user can rely on about a declaration, each fact to follow its name.
func describe(object types.Object) (facts []string) {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", typeText(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{" var " + typeText(object.Type())}
	case *types.Func:
		return []string{" " + typeText(object.Type())}
	}
	switch underlying := object.Type().Underlying().(type) {
	case *types.Interface: // one fact, since a new method breaks those who implement it
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name()+strings.TrimPrefix(typeText(method.Type()), "func"))
		}
		return []string{" interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Struct:
		facts = append(fieldFacts(underlying), " struct")
	default:
		facts = append(facts, " type "+typeText(underlying))
	}
	for receiver, methods := range map[string]types.Type{"value": object.Type(), "pointer": types.NewPointer(object.Type())} {
		for method := range types.NewMethodSet(methods).Methods() {
			if method.Obj().Exported() {
				facts = append(facts, "."+method.Obj().Name()+" "+typeText(method.Type())+" on a "+receiver)
			}
		}
	}
	return facts
}

// fieldFacts describes the fields that can be selected from a struct, those of embedded structs too.
func fieldFacts(holder *types.Struct) (facts []string) {
	for field := range holder.Fields() {
		if field.Exported() {
			facts = append(facts, "."+field.Name()+" "+typeText(field.Type()))
		}
		if embedded, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			facts = append(facts, fieldFacts(embedded)...)
		}
	}
	return facts
}

func typeText(t types.Type) string { return types.TypeString(unnamed(t), (*types.Package).Name) }

// unnamed drops the names of a function's parameters, which are free to change.
func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var bare []*types.Var
		for v := range tuple.Variables() {
			bare = append(bare, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(bare...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(signature.Params()), strip(signature.Results()), signature.Variadic())
}
