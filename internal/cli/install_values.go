package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"

	"helm.sh/helm/v4/pkg/strvals"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

// keptValues names the layer with the values of the last install. No object can have this name.
const keptValues = "(last install)"

// addInstallValues gives the operator's release its layers, and returns an engine that can read them.
// The lowest has the last install's values, or an upgrade that forgot a flag could end tenant mode.
func (a *app) addInstallValues(ctx context.Context, release *v1.HelmRelease, f installFlags) (*engine.Engine, error) {
	given, err := f.inlineValues()
	if err != nil {
		return nil, err
	}
	release.Spec.ValuesFrom = []v1.ValuesReference{{ConfigMapKeyRef: &v1.KeyReference{Name: keptValues}}}
	for _, file := range f.files {
		if _, err := os.Stat(file); err != nil {
			return nil, fmt.Errorf("--values: %w", err)
		}
		release.Spec.ValuesFrom = append(release.Spec.ValuesFrom, v1.ValuesReference{FileRef: &v1.FileReference{Path: file}})
	}
	releases, err := a.storedEngine()
	if err != nil {
		return nil, err
	}
	var last map[string]any
	if !f.resetValues {
		if last, err = releases.LastValues(ctx, release); err != nil {
			return nil, err
		}
	}
	kept, err := json.Marshal(withoutNulled(last, given))
	if err != nil {
		return nil, err
	}
	inline, err := json.Marshal(withoutNulled(given, given))
	release.Spec.Values = &runtime.RawExtension{Raw: inline}
	layer := corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: keptValues}, Data: map[string]string{"values.yaml": string(kept)},
	}
	return releases.With(engine.Options{BackupDir: a.backupDir, ConfigMaps: []corev1.ConfigMap{layer}}), err
}

func (f installFlags) inlineValues() (map[string]any, error) {
	values := map[string]any{}
	sets := f.sets
	if f.legacyAPIs != nil {
		sets = append(sets, fmt.Sprint("flags.legacy-apis=", *f.legacyAPIs))
	}
	for _, set := range sets {
		if err := strvals.ParseInto(set, values); err != nil {
			return nil, fmt.Errorf("--set: %w; write PATH=VALUE, a list as PATH={a,b}, and a comma in a value as \\,", err)
		}
	}
	if f.image != "" {
		values["image"] = f.image
	}
	return values, nil
}

// withoutNulled copies values, less the paths that are null in given and the maps that only those filled.
func withoutNulled(values, given map[string]any) map[string]any {
	left := map[string]any{}
	maps.Copy(left, values)
	for key, value := range given {
		inner, isMap := left[key].(map[string]any)
		if deeper, goesOn := value.(map[string]any); goesOn && isMap {
			inner = withoutNulled(inner, deeper)
			left[key] = inner
		}
		if value == nil || (isMap && len(inner) == 0) {
			delete(left, key)
		}
	}
	return left
}

// creditFlags names the layer of inline values after the flags that made it, since the user wrote no spec.
func creditFlags(changed []plan.Value) {
	for i, value := range changed {
		if value.Source == "spec.values" {
			changed[i].Source = "command line"
		}
	}
}

func mergedValues(ctx context.Context, releases *engine.Engine, declared input.Release) (map[string]any, error) {
	inputs, err := releases.Resolve(ctx, declared, 0)
	if err != nil {
		return nil, err
	}
	merged, err := inputs.Layers.Merge()
	if err != nil {
		return nil, err
	}
	return merged.Values, nil
}
