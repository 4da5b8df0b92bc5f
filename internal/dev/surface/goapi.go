package surface

import (
	"context"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
)

const module = "github.com/skeg-dev/skeg/"

func goList(ctx context.Context, root string, args ...string) ([]string, error) {
	command := exec.CommandContext(ctx, "go", append([]string{"list"}, args...)...)
	// As in `make build`, whose build cache then serves.
	command.Dir = root
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	command.Stderr = os.Stderr
	listed, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	return strings.FieldsFunc(string(listed), func(c rune) bool { return c == '\n' }), nil
}

// goFacts lists the exports of every package outside internal/ and test/, as the compiler sees them.
func goFacts(ctx context.Context, root string) (facts []string, err error) {
	importable, err := goList(ctx, root, "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	if err != nil {
		return nil, err
	}
	var public []string
	for _, path := range importable {
		if !strings.Contains(path+"/", "/internal/") && !strings.HasPrefix(path, module+"test/") {
			public = append(public, path)
		}
	}
	compiled, err := goList(ctx, root, append([]string{"-export", "-f", "{{.Export}}"}, public...)...)
	if err != nil {
		return nil, err
	}
	for i, path := range public {
		// A package's export data has all that it needs of others.
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) {
			return os.Open(compiled[i])
		}).Import(path)
		if err != nil {
			return nil, fmt.Errorf("read the exports of %s: %w", path, err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				for _, fact := range objectFacts(pkg.Scope().Lookup(name)) {
					facts = append(facts, strings.TrimPrefix(path, module)+"."+name+fact)
				}
			}
		}
	}
	return facts, nil
}

func typeText(t types.Type) string {
	return types.TypeString(unnamed(t), func(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) })
}

// unnamed drops the names of a function's parameters, on which no caller depends.
func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok || signature.TypeParams() != nil {
		return t
	}
	blank := func(list *types.Tuple) *types.Tuple {
		var blanks []*types.Var
		for one := range list.Variables() {
			blanks = append(blanks, types.NewParam(token.NoPos, nil, "", one.Type()))
		}
		return types.NewTuple(blanks...)
	}
	return types.NewSignatureType(nil, nil, nil, blank(signature.Params()), blank(signature.Results()), signature.Variadic())
}

// objectFacts returns what is to follow the object's name.
func objectFacts(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{" const " + typeText(object.Type()) + " = " + object.Val().ExactString()}
	case *types.Var:
		return []string{" var " + typeText(object.Type())}
	case *types.TypeName:
		if object.IsAlias() {
			return []string{" = " + typeText(types.Unalias(object.Type()))}
		}
		return append(shapeFacts(object.Type()), methodFacts(object.Type())...)
	}
	return []string{" " + typeText(object.Type())}
}

// shapeFacts gives a struct's fields a line each. An interface has one line, since another method breaks its implementations.
func shapeFacts(t types.Type) []string {
	fields, ok := t.Underlying().(*types.Struct)
	if !ok {
		return []string{" type " + typeText(t.Underlying())}
	}
	facts := []string{" type struct"}
	for i := range fields.NumFields() {
		switch field := fields.Field(i); {
		case field.Exported() && field.Embedded():
			facts = append(facts, strings.TrimRight(" embeds "+typeText(field.Type())+" "+fields.Tag(i), " "))
		case field.Exported():
			facts = append(facts, strings.TrimRight("."+field.Name()+" field "+typeText(field.Type())+" "+fields.Tag(i), " "))
		}
	}
	return facts
}

// methodFacts leaves out the methods of an embedded type from another module, which that module may add to.
func methodFacts(t types.Type) (facts []string) {
	ofValue := types.NewMethodSet(t)
	for selection := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		method := selection.Obj()
		if !method.Exported() || method.Pkg() == nil || !strings.HasPrefix(method.Pkg().Path(), module) {
			continue
		}
		facts = append(facts, "."+method.Name()+" method "+typeText(method.Type()))
		if ofValue.Lookup(method.Pkg(), method.Name()) != nil {
			facts = append(facts, "."+method.Name()+" needs no pointer")
		}
	}
	return facts
}
