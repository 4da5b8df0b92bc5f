package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/sandbox/chartrepo"
)

// files maps paths in a chart to their content.
type files map[string]string

// writeChart writes a chart to NAME-VERSION under h.dir, in place of any that is there, and returns the folder.
// It adds a Chart.yaml unless content has one.
func (h *harness) writeChart(name, version string, content files) string {
	h.t.Helper()
	folder := name + "-" + version
	require.NoError(h.t, os.RemoveAll(filepath.Join(h.dir, folder)))
	h.writeFile(filepath.Join(folder, "Chart.yaml"), fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version))
	for path, text := range content {
		h.writeFile(filepath.Join(folder, path), text)
	}
	return filepath.Join(h.dir, folder)
}

// templates makes a chart's files from YAML documents.
func templates(documents ...string) files {
	return files{"templates/objects.yaml": joinYAML(documents...)}
}

func joinYAML(documents ...string) string {
	return strings.Join(documents, "\n---\n") + "\n"
}

// repository is an HTTP chart repository. It has URL, Requests and FailWith.
type repository struct {
	*chartrepo.Repository

	h *harness
}

func (h *harness) newRepository() repository {
	repo := chartrepo.Start()
	h.t.Cleanup(repo.Close)
	return repository{Repository: repo, h: h}
}

// add publishes a chart folder or .tgz.
func (r repository) add(path string) {
	r.h.t.Helper()
	require.NoError(r.h.t, r.Add(path))
}

// chart returns the chart field of a spec.
func (r repository) chart(name, version string) string {
	return fmt.Sprintf("chart: {repository: %q, name: %q, version: %q}", r.URL, name, version)
}

// localChart returns the chart field of a spec, for a folder or .tgz.
func localChart(path string) string {
	return fmt.Sprintf("chart: {path: %q}", path)
}

// The functions below return small objects as YAML. Each annotation is a line such as "helm.sh/hook: pre-install".

func metadataYAML(apiVersion, kind, name string, annotations []string) string {
	text := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n", apiVersion, kind, name)
	if len(annotations) > 0 {
		text += "  annotations:\n    " + strings.Join(annotations, "\n    ") + "\n"
	}
	return text
}

// configMapYAML takes data as the inside of a YAML flow map, such as "colour: red, size: large".
func configMapYAML(name, data string, annotations ...string) string {
	return metadataYAML("v1", "ConfigMap", name, annotations) + "data: { " + data + " }\n"
}

// deploymentYAML has one replica, whose pod has the label app=NAME.
func deploymentYAML(name string, outcome sandbox.Outcome, annotations ...string) string {
	return workloadYAML("Deployment", name, outcome, annotations...)
}

func workloadYAML(kind, name string, outcome sandbox.Outcome, annotations ...string) string {
	return metadataYAML("apps/v1", kind, name, annotations) +
		"spec:\n  selector: {matchLabels: {app: " + name + "}}\n" + podTemplateYAML(name, outcome, "Always")
}

// jobYAML fails with its first pod.
func jobYAML(name string, outcome sandbox.Outcome, annotations ...string) string {
	return metadataYAML("batch/v1", "Job", name, annotations) + "spec:\n  backoffLimit: 0\n" + podTemplateYAML(name, outcome, "Never")
}

func podYAML(name string, outcome sandbox.Outcome, annotations ...string) string {
	return metadataYAML("v1", "Pod", name, annotations) + fmt.Sprintf(`  labels: {%s: %s}
spec:
  restartPolicy: Never
  containers: [{name: main, image: "example.com/app:1"}]
`, sandbox.OutcomeKey, outcome)
}

func podTemplateYAML(name string, outcome sandbox.Outcome, restartPolicy string) string {
	return fmt.Sprintf(`  template:
    metadata:
      labels: {app: %s, %s: %s}
    spec:
      restartPolicy: %s
      containers:
        - name: main
          image: example.com/app:1
`, name, sandbox.OutcomeKey, outcome, restartPolicy)
}

func claimYAML(name string, annotations ...string) string {
	return metadataYAML("v1", "PersistentVolumeClaim", name, annotations) +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
}

// widgetGroup is an API group of this test's own, and widgetCRD the name of its one CRD.
func (h *harness) widgetGroup() string { return h.id + ".example.com" }
func (h *harness) widgetCRD() string   { return "widgets." + h.widgetGroup() }

// widgetCRDYAML defines the kind Widget, with string fields under spec. The CRD is deleted when the test ends.
// As a kind for get and the like, use h.widgetCRD().
func (h *harness) widgetCRDYAML(fields ...string) string {
	h.removeAtEnd("CustomResourceDefinition", h.widgetCRD())
	properties := make([]string, len(fields))
	for i, name := range fields {
		properties[i] = name + ": {type: string}"
	}
	return crdYAML(h.widgetGroup(), "Widget", "{type: object, properties: {"+strings.Join(properties, ", ")+"}}")
}

// widgetYAML takes spec as the inside of a YAML flow map.
func (h *harness) widgetYAML(name, spec string, annotations ...string) string {
	return metadataYAML(h.widgetGroup()+"/v1", "Widget", name, annotations) + "spec: { " + spec + " }\n"
}

func crdYAML(group, kind, specSchema string) string {
	plural := strings.ToLower(kind) + "s"
	return metadataYAML("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, nil) + fmt.Sprintf(`spec:
  group: %s
  scope: Namespaced
  names: {kind: %s, plural: %s}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: %s
`, group, kind, plural, specSchema)
}
