package importer

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

var errMalformedURL = errors.New("the chart's URL is malformed; if it has a login, percent-encode it or move it to a Secret")

func (d *draft) readEntries(ctx context.Context, kind, namespace, name string) (map[string][]byte, error) {
	found, err := d.source.get(ctx, manifest.ID{Kind: kind, Namespace: namespace, Name: name}, d.origin)
	if err != nil {
		return nil, err
	}
	return found.entries()
}

// refer returns a reference to the entries of some Secrets. skeg takes one Secret, from the resource's own namespace,
// so others are copied.
func (d *draft) refer(ctx context.Context, field, use, namespace string, names ...string) *v1.SecretReference {
	names = slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
	switch {
	case len(names) == 0:
		return nil
	case len(names) == 1 && namespace == d.release.Namespace:
		return &v1.SecretReference{Name: names[0]}
	}
	for _, name := range names {
		entries, err := d.readEntries(ctx, "Secret", namespace, name)
		if err != nil {
			d.lose(field, "%v; copy its entries to the Secret %s in namespace %s", err, d.ownName(use), d.release.Namespace)
			continue
		}
		d.store(use, entries)
		d.noteCopy(field, namespace, name, use)
	}
	return &v1.SecretReference{Name: d.ownName(use)}
}

func (d *draft) noteCopy(field, namespace, name, use string) {
	d.note(field, "the Secret %s is a copy from %s/%s: renew both, and mind who may read Secrets in namespace %s", d.ownName(use), namespace,
		name, d.release.Namespace)
}

// hideLogin moves a login out of the chart's URL.
func (d *draft) hideLogin() {
	chart := &d.spec.Chart
	for _, address := range []*string{&chart.Repository, &chart.Git} {
		parsed, err := url.Parse(*address)
		switch {
		case !strings.Contains(*address, "://"):
			// The user of user@host:path is no secret.
			if user, _, found := strings.Cut(*address, "@"); found && strings.Contains(user, ":") {
				d.errs = append(d.errs, errMalformedURL)
			}
		case err != nil || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") && strings.Contains(parsed.Host, ":"):
			d.errs = append(d.errs, errMalformedURL)
		case parsed.Scheme == "ssh":
			if _, has := parsed.User.Password(); has {
				parsed.User = url.User(parsed.User.Username())
				*address = parsed.String()
				d.lose("", "the chart's SSH URL has a password, and skeg logs in by key; give one in spec.chart.secretRef")
			}
		default:
			if parsed.RawQuery != "" {
				d.lose("", "the query of the chart's URL is left out, as it may be a credential; give the login in spec.chart.secretRef")
			}
			if parsed.User != nil {
				d.moveLogin(parsed.User)
			}
			*address = remote.Redact(*address)
		}
	}
}

func (d *draft) moveLogin(user *url.Userinfo) {
	if given := d.spec.Chart.SecretRef; given != nil && given.Name != d.ownName(forLogin) {
		d.lose("", "the login in the chart's URL is left out; make sure that the Secret %s has username and password", given.Name)
		return
	}
	password, _ := user.Password()
	name := d.store(forLogin, map[string][]byte{"username": []byte(user.Username()), "password": []byte(password)})
	d.spec.Chart.SecretRef = &v1.SecretReference{Name: name}
	d.note("", "the login in the chart's URL is in the Secret %s", name)
}

// hideInPatches leaves out the patches that hold a secret, since a patch cannot refer to one.
func (d *draft) hideInPatches() {
	var kept []v1.Patch
	for i, patch := range d.spec.Patches {
		if d.guard.hidesPatch(patch) {
			d.hold("spec.postRenderers", "patch %d is left out, as it may hold a secret; set that through a value, or copy the patch to spec.patches", i+1)
		} else {
			kept = append(kept, patch)
		}
	}
	d.spec.Patches = kept
}

var secretData = regexp.MustCompile(`\b(data|stringData)\b`)

func (g guard) hidesPatch(patch v1.Patch) bool {
	documents, err := yamltext.Parse([]byte(patch.Patch))
	if err != nil {
		return true
	}
	if target := patch.Target; target != nil && secretData.MatchString(patch.Patch) {
		if reaches, _ := regexp.MatchString("^("+target.Kind+")$", "Secret"); reaches || target.Kind == "" {
			return true
		}
	}
	for line := range strings.Lines(patch.Patch) {
		if _, comment, _ := strings.Cut(line, "#"); g.hides(comment, nil) {
			return true
		}
	}
	return slices.ContainsFunc(documents, func(document yamltext.Document) bool { return g.hides(document.Value, nil) })
}

func (d *draft) hideInAnnotations() {
	for _, metadata := range []*v1.Metadata{d.spec.CommonMetadata, d.spec.NamespaceMetadata} {
		if metadata == nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(metadata.Annotations)) {
			if d.guard.hides(metadata.Annotations[key], yamltext.Path{}.Key(key)) {
				delete(metadata.Annotations, key)
				d.hold("", "the annotation %s is left out, as it may hold a secret; copy it by hand", key)
			}
		}
	}
}
