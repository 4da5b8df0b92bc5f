package values

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// maxValues bounds all of a release's layers together, once parsed.
const maxValues = 32 << 20

// Request says whose values to read, and from where.
type Request struct {
	Release *v1.HelmRelease
	// File declares the release. With it, YAML surprises in spec.values are left to whoever read the file.
	File string
	// Dir is the base of fileRef. When it is empty, fileRef is refused with [ErrInvalid].
	Dir string
	// Files, if not nil, holds what fileRef may read, in place of Dir.
	Files map[string][]byte
	// Given are further layers, lowest first.
	Given []Given
	// Documents were read by the caller, lowest first.
	Documents []Document
	// ValueLines gives the line in File of each path under spec.values.
	ValueLines map[string]int
	// ChartFiles is called at most once: for a chartFileRef, or by [Layers.Merge].
	ChartFiles        func() ([]*archive.BufferedFile, error)
	Globals           []Global
	OperatorNamespace string
	Reader            Reader
	// UserKeys also takes age keys from SOPS_AGE_KEY, SOPS_AGE_KEY_FILE and SOPS's usual key file.
	UserKeys bool
}

// Layers are a release's sources of values, read and parsed.
type Layers struct {
	// OwnDigest covers the merged values of the release's own layers, whatever their layout.
	// It is a plain hash of secret values, so keep it where secrets may be kept.
	OwnDigest string
	// GlobalDigest does the same for the global layers. It is empty when there are none.
	GlobalDigest string
	// Sources lists the layers, lowest first.
	Sources []v1.ValuesSource
	// Secrets has the text of every scalar from a Secret or an encrypted layer, overridden ones too.
	Secrets  []string
	Findings []plan.Finding
	// Skipped says why each optional [Document] that could not be used was left out.
	Skipped []error

	globals, own stack
	chartFiles   func() ([]*archive.BufferedFile, error)
}

type resolver struct {
	Request

	out     Layers
	objects map[Reference]map[string][]byte
	keys    *keyring
	budget  *yamltext.Budget
}

// Resolve reads every source of the release's values. Its error joins the problems of all of them.
func Resolve(ctx context.Context, req Request) (*Layers, error) {
	r := &resolver{Request: req, objects: map[Reference]map[string][]byte{}, budget: yamltext.NewBudget(maxValues)}
	r.ChartFiles = func() ([]*archive.BufferedFile, error) { return nil, errors.New("no chart was given") }
	if req.ChartFiles != nil {
		r.ChartFiles = sync.OnceValues(req.ChartFiles)
	}
	r.out = Layers{chartFiles: r.ChartFiles, Sources: []v1.ValuesSource{{Layer: LayerChart, Source: chartSource(defaultKey)}}}

	// The calls run in the order of the layers.
	err := errors.Join(r.addGlobals(ctx), r.addRead(ctx), r.addValuesFrom(ctx, false), r.addInline(), r.addGiven(false),
		r.addValuesFrom(ctx, true), r.addGiven(true))
	if err != nil {
		return nil, err
	}
	slices.Sort(r.out.Secrets)
	r.out.Secrets = slices.Compact(r.out.Secrets)
	r.out.OwnDigest, r.out.GlobalDigest = digests(r.out.globals, r.out.own)
	return &r.out, nil
}

func (r *resolver) addGlobals(ctx context.Context) error {
	var errs []error
	for _, g := range inherited(r.Release, r.Globals) {
		src, err := r.readKey(ctx, Reference{g.Kind, r.OperatorNamespace, g.Name}, cmp.Or(g.Key, defaultKey))
		if err == nil {
			err = r.addDocuments(ctx, LayerGlobal, src)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("global values: %w", err))
		}
	}
	return errors.Join(errs...)
}

// addValuesFrom adds either the entries with a targetPath or the others.
func (r *resolver) addValuesFrom(ctx context.Context, targeted bool) error {
	var errs []error
	for i, from := range r.Release.Spec.ValuesFrom {
		if (from.TargetPath != "") != targeted {
			continue
		}
		if err := r.addEntry(ctx, from); err != nil {
			errs = append(errs, fmt.Errorf("spec.valuesFrom[%d]: %w", i, err))
		}
	}
	return errors.Join(errs...)
}

func (r *resolver) addEntry(ctx context.Context, from v1.ValuesReference) error {
	target, err := yamltext.ParsePath(from.TargetPath)
	if err != nil {
		return invalidf("targetPath %s: %v", from.TargetPath, err)
	}
	kind := LayerValuesFrom
	if target != nil {
		kind = LayerTargetPath
	}
	src, err := r.read(ctx, from)
	_, noChart := errors.AsType[chartError](err)
	switch {
	case from.Optional && errors.Is(err, ErrNotFound) && !noChart:
		r.out.Sources = append(r.out.Sources, v1.ValuesSource{Layer: kind, Source: src.name, TargetPath: from.TargetPath, Absent: true})
		return nil
	case err != nil:
		return err
	case target == nil:
		return r.addDocuments(ctx, kind, src)
	}
	if err := r.budget.Spend(len(src.data)); err != nil {
		return yamltext.In(src.name, err)
	}
	l := layer{kind: kind, source: src.name, secret: src.secret, target: target, text: string(src.data)}
	if encrypted, ok := r.encryptedBytes(src.data); ok {
		l.secret = true
		if l.text, err = r.decryptWhole(ctx, encrypted); err != nil {
			return yamltext.In(src.name, err)
		}
	}
	r.noteSecrets(l.secret, l.text)
	r.out.own = append(r.out.own, l)
	r.out.Sources = append(r.out.Sources, v1.ValuesSource{Layer: kind, Source: src.name, TargetPath: from.TargetPath})
	return nil
}

func (r *resolver) addDocuments(ctx context.Context, kind string, src source) error {
	docs, err := r.budget.Parse(src.data)
	if err == nil && slices.ContainsFunc(docs, hasSOPSMetadata) {
		src.secret = true
		docs, err = r.decryptDocuments(ctx, docs)
	}
	if err != nil {
		return yamltext.In(src.name, err)
	}
	l, err := documentLayer(kind, src, docs)
	if err != nil {
		return yamltext.In(src.name, err)
	}
	for _, doc := range docs {
		r.noteSecrets(l.secret, doc.Value)
		for _, s := range doc.Surprises {
			r.out.Findings = append(r.out.Findings, s.Finding(src.name, l.secret))
		}
	}
	if kind == LayerGlobal {
		r.out.globals = append(r.out.globals, l)
	} else {
		r.out.own = append(r.out.own, l)
	}
	r.out.Sources = append(r.out.Sources, v1.ValuesSource{Layer: kind, Source: src.name})
	return nil
}

const inlineSource = "spec.values"

func (r *resolver) addInline() error {
	if r.Release.Spec.Values == nil {
		return nil
	}
	data, err := json.Marshal(r.Release.Spec.Values)
	l := layer{kind: LayerInline, source: inlineSource, file: r.File, lines: r.ValueLines}
	if err != nil || json.Unmarshal(data, &l.values) != nil {
		return invalidf("%s must be a map", inlineSource)
	}
	if err := r.budget.Weigh(l.values); err != nil {
		return yamltext.In(inlineSource, err)
	}
	if path, found := ciphertext(l.values, nil); found {
		return invalidf("%s.%s is encrypted with SOPS; move it to an encrypted source in spec.valuesFrom", inlineSource, path)
	}
	if r.File == "" {
		// Only the numbers can still surprise here. JSON that is not also YAML goes without warnings.
		docs, _ := yamltext.NewBudget(maxValues).Parse(data)
		for _, doc := range docs {
			for _, s := range doc.Surprises {
				s.Line = 0
				r.out.Findings = append(r.out.Findings, s.Finding(inlineSource, false))
			}
		}
	}
	r.out.own = append(r.out.own, l)
	r.out.Sources = append(r.out.Sources, v1.ValuesSource{Layer: LayerInline, Source: inlineSource})
	return nil
}

func (r *resolver) noteSecrets(secret bool, value any) {
	if secret {
		r.out.Secrets = append(r.out.Secrets, scalarTexts(value)...)
	}
}
