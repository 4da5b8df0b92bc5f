package surface

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// constant is a string constant whose comment reads "Name (note): meaning." The note may be missing.
type constant struct{ name, value, note, meaning string }

var constantComment = regexp.MustCompile(`^(\w+)(?: \(([^)]+)\))?: (.+)$`)

// readConstants returns a file's constants whose names have one of the prefixes, and refuses one without such a comment.
func readConstants(path string, prefixes ...string) ([]constant, error) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
	if err != nil {
		return nil, err
	}
	var constants []constant
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.ValueSpec)
		if !ok || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(spec.Names[0].Name, prefix) }) {
			continue
		}
		name := spec.Names[0].Name
		parts := constantComment.FindStringSubmatch(strings.Join(strings.Fields(spec.Doc.Text()), " "))
		if parts == nil || parts[1] != name || len(spec.Values) != 1 || stringIn(spec.Values[0]) == "" {
			return nil, fmt.Errorf("%s: %s must be a string with a comment of the form `%[2]s (note): meaning.`, which is its row in the reference", path, name)
		}
		meaning := parts[3]
		// helm and skeg keep their small letters.
		if !strings.HasPrefix(meaning, "helm") && !strings.HasPrefix(meaning, "skeg") {
			meaning = strings.ToUpper(meaning[:1]) + meaning[1:]
		}
		constants = append(constants, constant{name: name, value: stringIn(spec.Values[0]), note: parts[2], meaning: prose(meaning)})
	}
	return constants, nil
}

// stringIn returns the text of a string literal, and "" for any other node.
func stringIn(node ast.Node) string {
	if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
		text, _ := strconv.Unquote(literal.Value)
		return text
	}
	return ""
}
