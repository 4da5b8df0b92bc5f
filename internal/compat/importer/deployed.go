package importer

import (
	"context"
	"slices"

	helm "helm.sh/helm/v4/pkg/release/v1"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Shorter data in a Secret, such as a port or a user name, would hide half of the values.
const shortestSecret = 6

func (d *draft) learnSecrets(objects ...manifest.Object) {
	for _, object := range objects {
		d.inSecrets.Add(slices.DeleteFunc(object.SecretValues(), func(value string) bool { return len(value) < shortestSecret })...)
	}
}

// learnFromRecord learns the Secrets of the release's standing revision, and returns that. It returns nil if it can read none.
func (d *draft) learnFromRecord(ctx context.Context, storage string) *helm.Release {
	records, _ := d.standingRecords(ctx, storage, []string{d.spec.ReleaseName})
	if len(records) == 0 {
		return nil
	}
	record, contents, err := openRecord(records[0])
	if err != nil {
		return nil
	}
	d.learnSecrets(contents.All()...)
	return record
}

// learnFromApplication learns those Secrets in an Application's status that can be read.
func (d *draft) learnFromApplication(ctx context.Context) {
	for _, resource := range manifest.Items(d.origin.Object, "status", "resources") {
		namespace, _ := resource["namespace"].(string)
		name, _ := resource["name"].(string)
		if resource["kind"] != "Secret" || namespace == "" || name == "" {
			continue
		}
		if found, err := d.source.get(ctx, manifest.ID{Kind: "Secret", Namespace: namespace, Name: name}, d.origin); err == nil {
			d.learnSecrets(manifest.Object{Unstructured: found.Unstructured})
		}
	}
}
