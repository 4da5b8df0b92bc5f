package input

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Validate refuses what the API server would refuse. The type, the namespace and the status may be unset.
func Validate(release *v1.HelmRelease) error {
	if release == nil {
		return errors.New("there is no HelmRelease")
	}
	var fields map[string]any
	if err := convert(v1.HelmRelease{ObjectMeta: release.ObjectMeta, Spec: release.Spec}, &fields); err != nil {
		return fmt.Errorf("spec.values: is not JSON: %w", err)
	}
	fields["apiVersion"] = v1.GroupVersion.String()
	fields["kind"] = v1.Kind
	var errs []error
	for _, p := range releaseSchema().check(fields) {
		errs = append(errs, p)
	}
	return errors.Join(errs...)
}

type problem struct {
	path  yamltext.Path
	cause string
}

func (p problem) Error() string {
	if len(p.path) == 0 {
		return p.cause
	}
	return p.path.String() + ": " + p.cause
}

// check refuses what the API server would refuse in a create. It removes the nulls from fields that the server would.
func (k *kindSchema) check(fields map[string]any) []problem {
	c := checker{schema: k}
	if fields["apiVersion"] != k.apiVersion {
		c.add(pathOf("apiVersion"), "must be %s", k.apiVersion)
	}
	if fields["kind"] != k.kind {
		c.add(pathOf("kind"), "must be %s", k.kind)
	}
	c.checkFields(fields)
	metadata, _ := fields["metadata"].(map[string]any)
	c.checkMetadata(metadata)
	return c.problems
}

func (c *checker) add(path yamltext.Path, format string, args ...any) {
	c.problems = append(c.problems, problem{path, fmt.Sprintf(format, args...)})
}

func (c *checker) checkMetadata(fields map[string]any) {
	report := func(causes []string, keys ...string) {
		if len(causes) > 0 {
			c.add(pathOf(append([]string{"metadata"}, keys...)...), "%s", causes[0])
		}
	}
	if name, ok := fields["name"].(string); ok {
		report(apivalidation.NameIsDNSSubdomain(name, false), "name")
	}
	if namespace, _ := fields["namespace"].(string); namespace != "" {
		report(apivalidation.ValidateNamespaceName(namespace, false), "namespace")
	}
	labels, _ := fields["labels"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value, _ := labels[key].(string)
		report(append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...), "labels", key)
	}
	annotations, _ := fields["annotations"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		report(validation.IsQualifiedName(strings.ToLower(key)), "annotations", key)
	}
}
