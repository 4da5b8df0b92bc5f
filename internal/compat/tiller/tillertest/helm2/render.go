package main

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ghodss/yaml"
	"k8s.io/helm/pkg/chartutil"
	"k8s.io/helm/pkg/engine"
	"k8s.io/helm/pkg/hooks"
	"k8s.io/helm/pkg/proto/hapi/release"
	"k8s.io/helm/pkg/releaseutil"
)

type document struct{ source, kind, text string }

// render fills in a record's manifest, hooks and notes with Helm 2's template engine.
func (t *tiller) render(record *release.Release) error {
	capabilities, err := t.cluster.capabilities()
	if err != nil {
		return err
	}
	values, err := chartutil.ToRenderValuesCaps(record.Chart, record.Config, chartutil.ReleaseOptions{
		Name: record.Name, Namespace: record.Namespace, Time: record.Info.LastDeployed,
		Revision: int(record.Version), IsInstall: record.Version == 1, IsUpgrade: record.Version > 1,
	}, capabilities)
	if err != nil {
		return err
	}
	files, err := engine.New().Render(record.Chart, values)
	if err != nil {
		return err
	}
	record.Info.Status.Notes = files[path.Join(record.Chart.Metadata.Name, "templates", "NOTES.txt")]
	var documents []document
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") || strings.HasPrefix(path.Base(name), "_") {
			continue
		}
		parts := releaseutil.SplitManifests(files[name])
		for _, key := range slices.Sorted(maps.Keys(parts)) {
			var head releaseutil.SimpleHead
			if failed := yaml.Unmarshal([]byte(parts[key]), &head); failed != nil {
				err = fmt.Errorf("YAML parse error on %s: %w", name, failed)
			}
			if head.Metadata == nil || head.Metadata.Annotations[hooks.HookAnno] == "" {
				documents = append(documents, document{name, head.Kind, parts[key]})
			} else if hook := hookOf(name, head, parts[key]); hook != nil {
				record.Hooks = append(record.Hooks, hook)
			}
		}
	}
	slices.SortStableFunc(documents, func(a, b document) int { return cmp.Compare(rank(a.kind), rank(b.kind)) })
	for _, d := range documents {
		record.Manifest += "\n---\n# Source: " + d.source + "\n" + d.text
	}
	return err
}

// rank puts first the kinds that others need.
func rank(kind string) int {
	return -slices.Index([]string{
		"Service", "CustomResourceDefinition", "ServiceAccount", "PersistentVolumeClaim", "ConfigMap", "Secret", "Namespace",
	}, kind)
}

// hookOf returns nil for a hook with an event that Helm 2 does not know.
func hookOf(source string, head releaseutil.SimpleHead, text string) *release.Hook {
	constant := strings.NewReplacer(" ", "", "TEST-", "RELEASE_TEST_", "HOOK-SUCCEEDED", "SUCCEEDED", "HOOK-FAILED", "FAILED", "-", "_")
	names := func(annotation string) []string {
		return strings.Split(constant.Replace(strings.ToUpper(head.Metadata.Annotations[annotation])), ",")
	}
	weight, _ := strconv.Atoi(head.Metadata.Annotations[hooks.HookWeightAnno])
	hook := &release.Hook{Name: head.Metadata.Name, Kind: head.Kind, Path: source, Manifest: text, Weight: int32(weight)}
	for _, name := range names(hooks.HookAnno) {
		event, known := release.Hook_Event_value[name]
		if !known {
			return nil
		}
		hook.Events = append(hook.Events, release.Hook_Event(event))
	}
	for _, name := range names(hooks.HookDeleteAnno) {
		if policy, known := release.Hook_DeletePolicy_value[name]; known {
			hook.DeletePolicies = append(hook.DeletePolicies, release.Hook_DeletePolicy(policy))
		}
	}
	return hook
}
