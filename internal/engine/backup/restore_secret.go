package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// RestoreManager is the field manager of restored keys. By it, repairs and upgrades know to leave them.
const RestoreManager = "skeg-restore"

// secretRestore puts saved keys back into a Secret, and leaves its other keys.
type secretRestore struct {
	saved SavedSecret
	// store gets the values that are replaced, so that a restore can be undone.
	store SavedSecrets
	live  *unstructured.Unstructured
	// replaced are the keys that have another value now.
	replaced []string
}

func planSecret(ctx context.Context, client *cluster.Client, from *Backup) (*Step, error) {
	restore := &secretRestore{saved: *from.Secret, store: from.store}
	step := &Step{Op: OpCreate, Object: restore.saved.ID(), secret: restore}
	var err error
	if restore.live, _, err = client.Find(ctx, step.Object, "v1"); err != nil {
		return nil, fmt.Errorf("read %s: %w", step.Object, err)
	}
	var differing []string
	live := manifest.Data(restore.live)
	for _, key := range slices.Sorted(maps.Keys(restore.saved.Data)) {
		if live[key] == string(restore.saved.Data[key]) {
			continue
		}
		differing = append(differing, key)
		if !manifest.IsBlank(live[key]) {
			restore.replaced = append(restore.replaced, key)
		}
	}
	switch {
	case restore.live == nil:
		step.Reason = "with " + strings.Join(differing, ", ")
	case len(differing) == 0:
		step.Op = OpNone
	case restore.live.Object["immutable"] == true:
		return nil, fmt.Errorf("%s is immutable; delete it, and restore again", step.Object)
	default:
		step.Op = OpOverwrite
		step.Reason = strings.Join(differing, ", ")
	}
	if len(restore.replaced) > 0 {
		step.Reason += "; what it has now is saved first"
	}
	return step, nil
}

func (r *secretRestore) write(ctx context.Context, client *cluster.Client) error {
	secrets := client.Core.Secrets(r.saved.Namespace)
	secret := &corev1.Secret{Data: r.saved.Data}
	if r.live == nil {
		secret.Name = r.saved.Name
		secret.Type = corev1.SecretType(r.saved.Type)
		_, err := secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: RestoreManager})
		return err
	}
	if len(r.replaced) > 0 {
		if _, err := r.store.Save(ctx, KeysOf(r.live, r.replaced, r.saved.Release), nil); err != nil {
			return fmt.Errorf("save what it has now: %w", err)
		}
	}
	// The resource version limits the consent to the Secret as it was planned for.
	secret.ResourceVersion = r.live.GetResourceVersion()
	patch, err := json.Marshal(secret)
	if err == nil {
		_, err = secrets.Patch(ctx, r.saved.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: RestoreManager})
	}
	return err
}
