package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

func metadataStep(common v1.Metadata) (step, error) {
	path := field.NewPath("spec", "commonMetadata")
	var problems []string
	for _, problem := range slices.Concat(
		metavalidation.ValidateLabels(common.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(common.Annotations, path.Child("annotations")),
	) {
		problems = append(problems, problem.Error())
	}
	if len(problems) > 0 {
		slices.Sort(problems)
		return step{}, fmt.Errorf("%w %s", ErrInvalid, strings.Join(problems, "; "))
	}
	return step{field: path.String(), run: func(o *object) (bool, error) {
		return true, errors.Join(addMetadata(o, "labels", common.Labels), addMetadata(o, "annotations", common.Annotations))
	}}, nil
}

func addMetadata(o *object, name string, entries map[string]string) error {
	if len(entries) == 0 {
		return nil
	}
	fields := o.Object
	for _, key := range []string{"metadata", name} {
		if fields[key] == nil {
			fields[key] = map[string]any{}
		}
		child, ok := fields[key].(map[string]any)
		if !ok {
			return fmt.Errorf("the chart renders %s as something other than a map", key)
		}
		fields = child
	}
	for key, value := range entries {
		fields[key] = value
	}
	return nil
}
