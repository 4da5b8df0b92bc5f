package input

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func parseRestrictor(name string) (types.LoadRestrictions, error) {
	switch name {
	case "", types.LoadRestrictionsRootOnly.String():
		return types.LoadRestrictionsRootOnly, nil
	case types.LoadRestrictionsNone.String():
		return types.LoadRestrictionsNone, nil
	}
	return 0, fmt.Errorf("--load-restrictor %q is neither %s nor %s", name, types.LoadRestrictionsRootOnly, types.LoadRestrictionsNone)
}

func isKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file))
}

func (l *loader) loadKustomization(dir string, restriction types.LoadRestrictions) {
	root, err := filesys.ConfirmDir(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		l.fail(dir, errors.New("-k needs a folder with a kustomization.yaml"))
		return
	}
	// A kustomization's openapi field replaces a global schema, which the release's own patches need afterwards.
	defer openapi.ResetOpenAPI()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = restriction
	built, err := krusty.MakeKustomizer(options).Run(originFS{filesys.MakeFsOnDisk(), root.String()}, root.String())
	if err != nil {
		l.fail(dir, kustomizeError(err))
		return
	}
	sources := map[string][]yamltext.Document{}
	for _, res := range built.Resources() {
		o, err := builtObject(res, dir, root.String(), sources)
		if err != nil {
			l.fail(dir, fmt.Errorf("read %s %s: %w", res.GetKind(), res.GetName(), err))
			continue
		}
		l.add(o, false)
	}
}

// quotedContent matches the parts of kustomize's errors that repeat a literal, a patch or an object, which may be secret.
var quotedContent = regexp.MustCompile("(?s)(unknown anchor) '[^']*'|(with config): `.*`|" +
	`(literal sources|env source files|node contents|in object|patch from|invalid map key|cannot (?:un)?marshal|cannot decode).*`)

func kustomizeError(err error) error {
	message := quotedContent.ReplaceAllString(err.Error(), "$1$2$3 (not shown)")
	if strings.Contains(message, "security; file") {
		message += "; --load-restrictor LoadRestrictionsNone allows it"
	}
	return errors.New("kustomize: " + message)
}

// originFS makes the top kustomization ask for the file that each object came from.
type originFS struct {
	filesys.FileSystem

	root string
}

func (f originFS) ReadFile(name string) ([]byte, error) {
	data, err := f.FileSystem.ReadFile(name)
	if err != nil || !isKustomization(name) || filepath.Dir(name) != f.root {
		return data, err
	}
	if edited, err := askForOrigins(data); err == nil {
		return edited, nil
	}
	return data, nil // Kustomize says what is wrong with it.
}

func askForOrigins(kustomization []byte) ([]byte, error) {
	if err := new(types.Kustomization).Unmarshal(kustomization); err != nil {
		return nil, err
	}
	node, err := kyaml.Parse(string(kustomization))
	if err != nil {
		return nil, err
	}
	err = node.PipeE(kyaml.LookupCreate(kyaml.SequenceNode, "buildMetadata"),
		kyaml.Append(kyaml.NewStringRNode(types.OriginAnnotations).YNode()))
	if err != nil {
		return nil, err
	}
	text, err := node.String()
	return []byte(text), err
}

// builtObject converts what kustomize built, and traces it to its file. It keeps parsed files in sources.
func builtObject(res *resource.Resource, dir, root string, sources map[string][]yamltext.Document) (object, error) {
	origin, err := res.GetOrigin()
	if err != nil {
		return object{}, err
	}
	if err := res.SetOrigin(nil); err != nil {
		return object{}, err
	}
	data, err := res.AsYAML()
	if err != nil {
		return object{}, errors.New("it has a duplicate key, or a key that is not a string")
	}
	docs, err := yamltext.Parse(data)
	if err != nil {
		return object{}, err
	}
	o := object{doc: docs[0], file: dir, dir: dir}
	o.doc.Lines = map[string]int{}
	for i := range o.doc.Surprises {
		o.doc.Surprises[i].Line = 0
	}
	switch {
	case origin == nil || origin.Path == "":
	case origin.Repo != "":
		o.file = origin.Repo + "//" + origin.Path
		o.dir = ""
	case strings.Contains(origin.Path, "://"):
		o.file = origin.Path
		o.dir = ""
	default:
		o.file = originFile(dir, root, origin.Path)
		o.dir = filepath.Dir(o.file)
		o.borrowLines(sources)
	}
	return o, nil
}

// originFile prefers the spelling that starts with the user's dir, which is wrong if dir is a link.
func originFile(dir, root, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	short := filepath.Join(dir, path)
	exact := filepath.Join(root, path)
	a, errShort := os.Stat(short)
	b, errExact := os.Stat(exact)
	if errShort == nil && errExact == nil && os.SameFile(a, b) {
		return short
	}
	return exact
}

// borrowLines gives a built object the lines of its declaration, for the fields that no patch changed.
func (o *object) borrowLines(sources map[string][]yamltext.Document) {
	if _, parsed := sources[o.file]; !parsed {
		// Kustomize has read the file, so a failure here costs only the lines.
		data, _ := os.ReadFile(o.file)
		sources[o.file], _ = yamltext.Parse(data)
	}
	source, found := o.declaration(sources[o.file])
	if !found {
		return
	}
	for text, line := range source.Lines {
		path, _ := yamltext.ParsePath(text)
		before, _ := path.Lookup(source.Value)
		after, kept := path.Lookup(o.doc.Value)
		if _, isMap := after.(map[string]any); kept && (isMap || reflect.DeepEqual(before, after)) {
			o.doc.Lines[text] = line
		}
	}
	unchanged := func(s yamltext.Surprise) bool { return o.doc.Lines[s.Path.String()] != 0 }
	o.doc.Surprises = slices.DeleteFunc(o.doc.Surprises, unchanged)
	for _, s := range source.Surprises {
		if unchanged(s) {
			o.doc.Surprises = append(o.doc.Surprises, s)
		}
	}
}

// declaration finds the one document that o was built from. Kustomize may have added to its name.
func (o object) declaration(docs []yamltext.Document) (yamltext.Document, bool) {
	var exact, renamed []yamltext.Document
	for _, doc := range docs {
		candidate := object{doc: doc}
		switch name := candidate.text("metadata", "name"); {
		case candidate.text("kind") != o.text("kind"):
		case name == o.text("metadata", "name"):
			exact = append(exact, doc)
		case strings.Contains(o.text("metadata", "name"), name):
			renamed = append(renamed, doc)
		}
	}
	if len(exact) == 0 {
		exact = renamed
	}
	if len(exact) != 1 {
		return yamltext.Document{}, false
	}
	return exact[0], true
}
