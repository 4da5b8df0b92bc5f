package storage

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

const stateVersion = 1

// State is what skeg keeps beside Helm's records, which have no room for it because helm rewrites them.
type State struct {
	Version int `json:"version"`
	// Manager is the HelmRelease through which an operator manages the release.
	Manager *Manager `json:"manager,omitempty"`
	// Inherited is set once a revision that skeg did not make was found to be what a legacy resource declares.
	Inherited *Inherited `json:"inherited,omitempty"`
	// Last describes the latest revision that skeg made.
	Last *RevisionInputs    `json:"last,omitempty"`
	Held stablevalues.Table `json:"held,omitzero"`
	// SecretPaths lists every values path that has ever been secret, for revisions that Last does not describe.
	SecretPaths []string `json:"secretPaths,omitempty"`
	// Secrets are values in stored revisions that are secret but not held: from lookup, or rotated since. Newest first.
	Secrets []string `json:"secrets,omitempty"`
	// Traces say what secrets became in the stored revisions, for plans that make no render. Newest first.
	Traces []Trace `json:"traces,omitempty"`
	// PruneCandidates are objects that unfinished revisions may have left. The next one that finishes prunes them.
	PruneCandidates []manifest.ID `json:"strays,omitempty"`
	// PendingAdoptions are objects that unfinished revisions adopted. Until one with them succeeds, they are not the release's to delete.
	PendingAdoptions []manifest.ID   `json:"borrowed,omitempty"`
	FieldConflicts   []FieldConflict `json:"contests,omitempty"`
	// Claims are those that the release uses, and then those that it used. Its passwords may open their data.
	Claims []manifest.ClaimName `json:"claims,omitempty"`
	// ReadBack are keys that someone changed in the cluster, and whose new value the chart took through lookup.
	ReadBack []manifest.DataKey `json:"readBack,omitempty"`
	// Copies are of looked-up objects that a revision dropped while claims stayed. They answer the chart when it asks again.
	Copies []Copy `json:"copies,omitempty"`
	// Failures counts the failed attempts since the last install or upgrade that succeeded.
	Failures *Failures `json:"failures,omitempty"`
	// Overdue is the Job or Pod of a hook that was still running when the latest revision was given up.
	Overdue *HookRun `json:"overdue,omitempty"`
	// PreDeleteDone is the record whose pre-delete hooks have succeeded in an uninstall that failed later.
	PreDeleteDone types.UID `json:"preDeleteDone,omitempty"`
	// Operation is the one in progress.
	Operation *Operation `json:"operation,omitempty"`
}

// Failures are the failed attempts at one declaration.
type Failures struct {
	Attempt string `json:"attempt"`
	Count   int    `json:"count"`
	// Revision is the latest that failed, and Cause why the first did.
	Revision int    `json:"revision"`
	Cause    string `json:"cause"`
}

// Manager names a HelmRelease.
type Manager struct {
	// APIVersion is empty for skeg's own resource.
	APIVersion string `json:"apiVersion,omitempty"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	// Remote says that it came through a kubeconfig, so it lies in another cluster.
	Remote bool `json:"remote,omitempty"`
}

func (m Manager) String() string { return m.Namespace + "/" + m.Name }

// Inherited ties another tool's revision to the inputs that it stands for.
type Inherited struct {
	Record types.UID `json:"record"`
	Inputs string    `json:"inputs"`
}

// RevisionInputs says what a revision was made from.
type RevisionInputs struct {
	AttemptID string `json:"stamp"`
	// InputsDigest is a digest of the chart and of the release's own values and patches. It is empty for a rollback.
	InputsDigest string `json:"own,omitempty"`
	// Global is a digest of the global values.
	Global       string         `json:"global,omitempty"`
	Chart        v1.ChartStatus `json:"chart"`
	ChartContent string         `json:"chartContent,omitempty"`
	IsUpgrade    bool           `json:"isUpgrade,omitempty"`
	// Capabilities is nil for a chart that never looks at them.
	Capabilities *Capabilities `json:"capabilities,omitempty"`
	// Regenerated says that the revision's generated values are not the held ones.
	Regenerated bool `json:"regenerated,omitempty"`
	// LookedUp lists the revision's own Secrets and ConfigMaps that its render asked for. It is nil if that is not known.
	LookedUp []manifest.ID `json:"lookedUp,omitzero"`
	// Applied says that writing the ordinary objects had begun.
	Applied     bool           `json:"applied,omitempty"`
	SecretPaths []string       `json:"secretPaths,omitempty"`
	Warnings    []plan.Finding `json:"warnings,omitempty"`
}

// IsRollback reports whether the revision is a copy of an earlier one. It is false for nil.
func (r *RevisionInputs) IsRollback() bool { return r != nil && r.InputsDigest == "" }

// FromDeclaration reports whether skeg rendered the revision from a declaration. It is false for nil.
func (r *RevisionInputs) FromDeclaration() bool { return r != nil && !r.IsRollback() }

// Capabilities is the stored form of [render.Capabilities].
type Capabilities struct {
	KubeVersion string   `json:"kubeVersion"`
	Major       string   `json:"major"`
	Minor       string   `json:"minor"`
	APIVersions []string `json:"apiVersions"`
}

// Render converts the capabilities.
func (c Capabilities) Render() render.Capabilities { return render.Capabilities(c) }

// FieldConflict counts the repairs of one field against one other manager.
type FieldConflict struct {
	Object  manifest.ID `json:"object"`
	Path    diff.Path   `json:"path"`
	Manager string      `json:"manager"`
	// Wanted is a digest of the manifest's value. A new value starts a new count.
	Wanted  string      `json:"wanted"`
	Repairs []time.Time `json:"repairs,omitempty"`
	GaveUp  bool        `json:"conceded,omitempty"`
}

// NewAttemptID returns a label value that marks one attempt at a revision.
func NewAttemptID(revision int) string { return strconv.Itoa(revision) + "-" + rand.Text()[:12] }

func attemptRevision(attemptID string) int {
	number, _, _ := strings.Cut(attemptID, "-")
	revision, _ := strconv.Atoi(number)
	return revision
}

// Fits reports whether the state fits its Secret, with room for the progress of its operation.
func (s State) Fits() (bool, error) {
	const room = 64 << 10
	packed, err := pack(&s)
	return err == nil && len(packed) <= corev1.MaxSecretSize-room, err
}

func decodeState(packed []byte) (State, error) {
	text, err := unpack(packed)
	if err != nil {
		return State{}, fmt.Errorf("it is damaged (%w); restore it, or delete it and skeg recovers what it can from Helm's records", err)
	}
	var head struct{ Version int }
	if err := json.Unmarshal(text, &head); err == nil && head.Version > stateVersion {
		return State{}, fmt.Errorf("it has format %d and this skeg reads up to %d; upgrade skeg", head.Version, stateVersion)
	}
	var state State
	if err := json.Unmarshal(text, &state); err != nil {
		return State{}, fmt.Errorf("it cannot be read (%w); upgrade skeg if a newer one wrote it, or else restore it", err)
	}
	return state, nil
}
