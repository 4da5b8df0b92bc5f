package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

const valuesKey = "values.yaml"

// Uses of the Secrets that an import makes, which end their names.
const (
	forValues = "values"
	forLogin  = "login"
	forKeys   = "keys"
)

// draft is one resource in the making.
type draft struct {
	*importer
	origin  object
	release *v1.HelmRelease
	spec    *v1.HelmReleaseSpec
	result  Result
	errs    []error
	// read lists the specs that it is made from.
	read []node

	// values are the inline ones, secrets included. guard says which of them may be printed.
	values map[string]any
	guard  guard
	// inSecrets is what the release's own Secrets hold.
	inSecrets redact.Redactor
	// entries holds the data of the Secrets to make, by use.
	entries map[string]map[string][]byte
}

func (im *importer) newDraft(origin object, namespace, name string) *draft {
	release := &v1.HelmRelease{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
	}
	return &draft{
		importer: im, origin: origin, release: release, spec: &release.Spec,
		result: Result{From: origin.String(), Place: origin.place()}, entries: map[string]map[string][]byte{},
	}
}

func (d *draft) readSpec(o object, prefix string) node {
	spec := readSpec(o, prefix)
	d.read = append(d.read, spec)
	return spec
}

func appendNote(notes []Note, field, format string, args ...any) []Note {
	if note := (Note{field, fmt.Sprintf(format, args...)}); !slices.Contains(notes, note) {
		return append(notes, note)
	}
	return notes
}

func (d *draft) note(field, format string, args ...any) {
	d.result.Notes = appendNote(d.result.Notes, field, format, args...)
}

func (d *draft) lose(field, format string, args ...any) {
	d.result.NotCarried = appendNote(d.result.NotCarried, field, format, args...)
}

// hold is lose for something without which the operator must not act.
func (d *draft) hold(field, format string, args ...any) {
	d.spec.Suspend = true
	d.lose(field, format+"; then remove spec.suspend", args...)
}

// ownName names an object that exists for this resource alone.
func (d *draft) ownName(use string) string {
	return strings.TrimRight(fmt.Sprintf("%.230s", d.release.Name), ".-") + "-imported-" + use
}

// store puts entries in the Secret for a use, and returns its name.
func (d *draft) store(use string, entries map[string][]byte) string {
	if d.entries[use] == nil {
		d.entries[use] = map[string][]byte{}
	}
	maps.Copy(d.entries[use], entries)
	return d.ownName(use)
}

// carryLabels copies the labels that are the user's. By the others, a GitOps tool would take the resource for one to prune.
func (d *draft) carryLabels() {
	labels := d.origin.GetLabels()
	maps.DeleteFunc(labels, func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return slices.Contains([]string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "helm.sh/chart"}, key) ||
			slices.ContainsFunc([]string{"fluxcd.io", "argoproj.io", "weave.works"}, func(tool string) bool {
				return strings.HasSuffix(domain, tool)
			})
	})
	d.release.Labels = labels
}

func (d *draft) noteAssumedNamespace() {
	if d.origin.unplaced {
		d.note("metadata.namespace", "the file names none, so %s is assumed; if kustomize sets it, use -k, and otherwise -n",
			d.origin.GetNamespace())
	}
}

func (d *draft) finish() Result {
	if d.result.Skipped != "" {
		return Result{From: d.result.From, Place: d.result.Place, Skipped: d.result.Skipped}
	}
	for _, spec := range d.read {
		d.errs = append(d.errs, spec.errs...)
		for _, left := range spec.left() {
			d.lose(left.String(), "skeg has no such setting")
		}
	}
	d.noteSurprises(d.origin.surprises, d.origin.file)
	if len(d.errs) == 0 {
		// Neither deleting the resource nor the operator's global values may change a release that is only being tried.
		d.spec.DeletionPolicy = v1.DeletionOrphan
		d.spec.GlobalValues = v1.GlobalValuesIgnore
		d.hideLogin()
		d.hideInPatches()
		d.hideInAnnotations()
		d.errs = append(d.errs, d.placeValues())
		if err := input.Validate(d.release); err != nil {
			d.errs = append(d.errs, fmt.Errorf("the resource would be invalid: %w", err))
		}
	}
	if err := errors.Join(d.errs...); err != nil {
		return Result{From: d.result.From, Place: d.result.Place, Error: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	for _, use := range slices.Sorted(maps.Keys(d.entries)) {
		d.result.Secrets = append(d.result.Secrets, corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: d.release.Namespace, Name: d.ownName(use)},
			Data:       d.entries[use],
		})
	}
	d.result.Release = d.release
	return d.result
}

// noteSurprises passes on the YAML traps that the printed resource no longer shows.
func (d *draft) noteSurprises(surprises []yamltext.Surprise, file string) {
	for _, surprise := range surprises {
		// A boolean or number means the same to the other tool, and is listed in many a harmless place.
		if surprise.Code != finding.YAMLBoolean && surprise.Code != finding.YAMLNumber {
			d.note("", "%s", surprise.Finding(file, true).Message)
		}
	}
}

// placeValues divides the values between spec.values and a Secret. The two share no leaf, so their order makes no difference.
func (d *draft) placeValues() error {
	// Only values are judged by it: a chance match would cost a patch its place.
	d.guard.known = &d.inSecrets
	open, secret, paths := d.guard.split(d.values, nil)
	if len(secret) > 0 {
		document, err := encodeYAML(secret)
		if err != nil {
			return errors.New("the values cannot be written as YAML")
		}
		name := d.store(forValues, map[string][]byte{valuesKey: document})
		d.spec.ValuesFrom = append(d.spec.ValuesFrom, v1.ValuesReference{SecretKeyRef: &v1.KeyReference{Name: name}})
		if d.guard.all {
			d.note("", "any stored value may be secret, so all are in the Secret %s; --inline-values prints those that do not look it", name)
		} else {
			d.note("", "these values may be secret, and are in the Secret %s: %s", name, strings.Join(paths, ", "))
		}
	}
	d.spec.Values = nil
	if len(open) == 0 {
		return nil
	}
	raw, err := json.Marshal(open)
	if err != nil {
		return errors.New("the values cannot be written as JSON")
	}
	d.spec.Values = &runtime.RawExtension{Raw: raw}
	if hasNull(open) {
		d.note("", "the values have a null, which kustomize patches and client-side apply can drop; use `kubectl apply --server-side`")
	}
	return nil
}

func hasNull(values map[string]any) bool {
	for _, value := range values {
		if nested, ok := value.(map[string]any); value == nil || (ok && hasNull(nested)) {
			return true
		}
	}
	return false
}

// setNames keeps the release's name and namespaces, leaving out what skeg's defaults give.
func (d *draft) setNames(release, target, storage string) {
	unless := func(value, fallback string) string {
		if value == fallback {
			return ""
		}
		return value
	}
	target = cmp.Or(target, d.release.Namespace)
	d.spec.ReleaseName = release
	d.spec.TargetNamespace = unless(target, d.release.Namespace)
	d.spec.StorageNamespace = unless(storage, target)
}
