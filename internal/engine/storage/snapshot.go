package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/plan"
)

// ErrStale says that the release changed after the snapshot that a plan was made from.
var ErrStale = errors.New("the release changed after the plan was made; plan again")

// Snapshot is everything stored about a release at one moment, short of the records' contents.
type Snapshot struct {
	Headers []Header
	State   State
	// Holder is the process that holds the lock, unless this process has seen the lock expire.
	Holder string
	// HolderSilent says that the lock is old by its own timestamp. A wrong clock would explain that too, so it only serves wording.
	HolderSilent bool
	// stateMeta is the metadata of the state's Secret, empty when there is none.
	stateMeta metav1.ObjectMeta
}

// Load takes a snapshot.
func (s Store) Load(ctx context.Context) (Snapshot, error) {
	// The state is read first. Every skeg writes it before any record, so a snapshot that mixes
	// two moments has an old state, and cannot be used to take the lock.
	var snapshot Snapshot
	secret, err := s.read(ctx, s.stateName())
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return Snapshot{}, fmt.Errorf("read the state of release %s in namespace %s: %w", s.Release, s.Namespace, err)
	default:
		if snapshot.State, err = decodeState(secret.Data[stateKey]); err != nil {
			return Snapshot{}, fmt.Errorf("read Secret %s/%s: %w", s.Namespace, secret.Name, err)
		}
		snapshot.stateMeta = secret.ObjectMeta
		snapshot.Holder = liveHolder(secret.ObjectMeta, time.Now())
		snapshot.HolderSilent = snapshot.Holder != "" && leaseOf(secret.ObjectMeta).looksAbandoned(time.Now())
	}
	if snapshot.Headers, err = s.Headers(ctx); err != nil {
		return Snapshot{}, err
	}
	snapshot.recoverOperation()
	return snapshot, nil
}

// Known lists the releases that have a state in a namespace, or in all if it is empty.
func Known(ctx context.Context, client *cluster.Client, namespace string) ([]types.NamespacedName, error) {
	items, err := client.ListMetadata(ctx, "secrets", namespace, "owner=skeg")
	if err != nil {
		return nil, fmt.Errorf("list releases: %w", err)
	}
	var names []types.NamespacedName
	for _, item := range items {
		if name := item.Labels[NameLabel]; item.Name == (Store{Release: name}).stateName() {
			names = append(names, types.NamespacedName{Namespace: item.Namespace, Name: name})
		}
	}
	return names, nil
}

// recoverOperation reconciles the stored operation with the records, since a process can die between writing the two.
func (s *Snapshot) recoverOperation() {
	operation := s.State.Operation
	if operation == nil {
		return
	}
	last, _ := s.Last()
	var open bool
	switch {
	case operation.Inputs != nil && s.has(operation.Inputs.AttemptID):
		s.State.Last = operation.Inputs
		s.State.Held = operation.Held
		open = last.AttemptID == operation.Inputs.AttemptID &&
			(last.Status.IsPending() || last.Interrupted || last.Status == common.StatusDeployed)
		if last.Status == common.StatusDeployed {
			operation.Phase = PhaseFinish
		}
	case operation.Action == plan.ActionUninstall:
		open = last.Revision == operation.Revision && last.Status == common.StatusUninstalling
	}
	// A repair is planned afresh, and an operation without a record has changed none of the release's objects.
	if !open {
		s.State.Operation = nil
		s.State.Overdue = cmp.Or(operation.DisplacedHook(), s.State.Overdue)
	}
}

func (s Snapshot) has(attemptID string) bool {
	return slices.ContainsFunc(s.Headers, func(header Header) bool { return header.AttemptID == attemptID })
}

// RunningHook returns the Job or Pod that a new operation must let end first, if any.
func (s Snapshot) RunningHook() *Target {
	if open := s.State.Operation; open != nil {
		return open.RunningHook()
	}
	if left := s.State.Overdue; left != nil && left.Displaced {
		return &left.Target
	}
	return nil
}

// LatestStatus is the latest revision's status, where an interrupted one counts as pending. It is empty if there is none.
func (s Snapshot) LatestStatus() common.Status {
	last, _ := s.Last()
	if open := s.State.Operation; open != nil && last.Interrupted {
		return common.Status("pending-" + open.Action)
	}
	return last.Status
}

// HasState reports whether skeg's state is stored.
func (s Snapshot) HasState() bool { return s.stateMeta.UID != "" }

// Last returns the latest revision.
func (s Snapshot) Last() (Header, bool) {
	if len(s.Headers) == 0 {
		return Header{}, false
	}
	return s.Headers[len(s.Headers)-1], true
}

// Deployed returns the latest revision that succeeded and has not been uninstalled since.
// It is superseded rather than deployed after a failed rollback by helm.
func (s Snapshot) Deployed() (Header, bool) {
	for _, header := range slices.Backward(s.Headers) {
		if header.Status == common.StatusUninstalled {
			break
		}
		if !header.NeverDeployed && slices.Contains([]common.Status{common.StatusDeployed, common.StatusSuperseded, common.StatusUninstalling},
			header.Status) {
			return header, true
		}
	}
	return Header{}, false
}

// InputsOf says what a revision was made from, or returns nil unless it is the latest that skeg made.
func (s Snapshot) InputsOf(header Header) *RevisionInputs {
	if s.State.Last == nil || s.State.Last.AttemptID != header.AttemptID {
		return nil
	}
	return s.State.Last
}
