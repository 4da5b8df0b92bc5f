package surface

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
)

var storedName = regexp.MustCompile(`^skeg(\.dev/[a-z0-9.-]+|\.[a-z]+\.v\d+\.|-(settings|backup|bundle))$`)

// nameFacts lists what skeg calls its labels, annotations, finalizer, Secrets and formats, wherever the source spells one out.
func nameFacts(root string) (facts []string, err error) {
	read := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if text := stringIn(node); storedName.MatchString(text) {
				facts = append(facts, text)
			}
		}
		return nil
	}
	for _, folder := range []string{"api", "internal"} {
		if err := filepath.WalkDir(filepath.Join(root, folder), read); err != nil {
			return nil, err
		}
	}
	return facts, nil
}
