package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	keptVersion = 1
	keptType    = "skeg.dev/kept.v1"
	keptKey     = "kept"
	keptLabel   = "skeg.dev/kept"
)

// Kept is what outlives an uninstall for as long as the release's claims do: the values that open their data.
type Kept struct {
	Version int                  `json:"version"`
	Claims  []manifest.ClaimName `json:"claims"`
	Held    stablevalues.Table   `json:"held,omitzero"`
	// Copies are of the deleted Secrets and ConfigMaps that may hold a generated value.
	Copies []Copy `json:"copies,omitempty"`
	// Secret is the one that it was read from.
	Secret Target `json:"-"`
}

// Copy is the data that a Secret or ConfigMap had.
type Copy struct {
	manifest.ID
	Type string            `json:"type,omitempty"`
	Data map[string][]byte `json:"data"`
	// Filled lists the keys that the chart had left empty for someone to fill.
	Filled []string `json:"filled,omitempty"`
}

// KeptID names the Secret that holds a release's [Kept].
func (s Store) KeptID() manifest.ID {
	return manifest.ID{Kind: "Secret", Namespace: s.Namespace, Name: "skeg.kept.v1." + s.Release}
}

// Kept returns what an uninstall has left, or nil.
func (s Store) Kept(ctx context.Context) (*Kept, error) {
	id := s.KeptID()
	secret, err := s.secrets().Get(ctx, id.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", id, err)
	}
	kept, err := decodeKept(secret.Data[keptKey])
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", id, err)
	}
	kept.Secret = Target{ID: id, UID: secret.UID}
	return &kept, nil
}

// Keep stores kept in the place of any earlier one. The garbage collector deletes it once all of its owners have gone.
// It carries the release's marks, so that the install which takes the values back may delete it.
func (s Store) Keep(ctx context.Context, kept Kept, release manifest.Release, owners []metav1.OwnerReference) error {
	packed, err := kept.Encode()
	if err != nil {
		return err
	}
	marked := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{}}}
	release.Mark(marked)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: s.KeptID().Name, Labels: map[string]string{keptLabel: s.Release}, Annotations: marked.GetAnnotations(), OwnerReferences: owners,
		},
		Type: keptType, Data: map[string][]byte{keptKey: packed},
	}
	_, err = s.secrets().Create(ctx, secret, metav1.CreateOptions{FieldManager: "skeg"})
	if apierrors.IsAlreadyExists(err) {
		_, err = s.secrets().Update(ctx, secret, metav1.UpdateOptions{FieldManager: "skeg"})
	}
	return err
}

// Encode returns the stored form, or says that it does not fit in a Secret.
func (k Kept) Encode() ([]byte, error) {
	k.Version = keptVersion
	packed, err := pack(&k)
	if err == nil && len(packed) > corev1.MaxSecretSize {
		return nil, errors.New("they exceed the 1 MiB that a Secret holds")
	}
	return packed, err
}

func decodeKept(packed []byte) (kept Kept, err error) {
	text, err := unpack(packed)
	if err == nil {
		err = json.Unmarshal(text, &kept)
	}
	if kept.Version > keptVersion {
		return Kept{}, fmt.Errorf("it has format %d and this skeg reads up to %d; upgrade skeg", kept.Version, keptVersion)
	}
	if err != nil || kept.Version < 1 {
		// The decoder's own message may quote a value.
		return Kept{}, errors.New("it is damaged; restore it, or delete it to install with new passwords")
	}
	return kept, nil
}
