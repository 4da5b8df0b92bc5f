package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

const (
	fieldManager     = "skeg"
	establishTimeout = time.Minute
	establishPoll    = 100 * time.Millisecond
)

// Apply carries out the plan, and tells done how each write ended. done may be called concurrently.
// An object that the server refuses stops only the objects that it owns.
func (r *Restore) Apply(ctx context.Context, client *cluster.Client, done func(*Step, error)) error {
	left := slices.DeleteFunc(slices.Clone(r.Steps), func(step *Step) bool { return !step.Op.Writes() })
	total := len(left)
	failed := 0
	for len(left) > 0 {
		end := slices.IndexFunc(left, func(step *Step) bool { return step.wave != left[0].wave })
		if end < 0 {
			end = len(left)
		}
		refusals, err := cluster.Each(ctx, left[:end], func(step *Step) (refused, fatal error) {
			if refused = withoutValues(step.write(ctx, client)); refused != nil && (step.Object.IsCRD() || ctx.Err() != nil) {
				return nil, fmt.Errorf("restore %s: %w", step.Object, refused)
			}
			done(step, refused)
			return refused, nil
		})
		if err != nil {
			return err
		}
		failed += len(slices.DeleteFunc(refusals, func(err error) bool { return err == nil }))
		left = left[end:]
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d objects were not restored; remove the causes and run the command again", failed, total)
	}
	return nil
}

func (s *Step) write(ctx context.Context, client *cluster.Client) error {
	if s.secret != nil {
		return s.secret.write(ctx, client)
	}
	object, err := s.toWrite()
	if err != nil {
		return err
	}
	objects := client.In(s.resource, s.Object.Namespace)
	switch s.Op {
	case OpCreate:
		s.restored, err = objects.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	case OpOverwrite:
		s.restored, err = objects.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	default:
		s.restored = s.live
	}
	if err != nil {
		return err
	}
	if status := s.saved.Object["status"]; status != nil && s.statusApart {
		if err := s.set(ctx, client, "/status", status, "status"); err != nil {
			return err
		}
	}
	// Otherwise skeg would own every field, and the next server-side apply of the object's real manager would conflict.
	if managers := s.saved.GetManagedFields(); len(managers) > 0 {
		if err := s.set(ctx, client, "/metadata/managedFields", managers); err != nil {
			return err
		}
	}
	if s.Object.IsCRD() {
		return awaitEstablished(ctx, client, s.Object.Name)
	}
	return nil
}

// toWrite returns the saved object without what belonged to its earlier life.
func (s *Step) toWrite() (*unstructured.Unstructured, error) {
	references, err := s.references()
	if err != nil {
		return nil, err
	}
	object := s.saved.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	object.SetOwnerReferences(references)
	if s.live != nil {
		// The resource version limits the consent to the object as it was planned for.
		object.SetResourceVersion(s.live.GetResourceVersion())
		object.SetFinalizers(s.live.GetFinalizers())
	}
	return object, nil
}

// set replaces one field of the restored object, whatever its controller has written meanwhile.
func (s *Step) set(ctx context.Context, client *cluster.Client, path string, value any, subresource ...string) error {
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": s.restored.GetUID()},
		{"op": "add", "path": path, "value": value},
	})
	if err == nil {
		_, err = client.In(s.resource, s.Object.Namespace).
			Patch(ctx, s.Object.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
	}
	if err != nil {
		return fmt.Errorf("it exists, but writing %s failed: %w", path, withoutValues(err))
	}
	return nil
}

func awaitEstablished(ctx context.Context, client *cluster.Client, name string) error {
	if err := wait.PollUntilContextTimeout(ctx, establishPoll, establishTimeout, true, func(ctx context.Context) (bool, error) {
		crd, err := FindCRD(ctx, client, name)
		return crd != nil && established(crd), err
	}); err != nil {
		return fmt.Errorf("wait until it is established: %w", err)
	}
	return nil
}

// harmless matches the parts of a server's refusal that name a cause and quote no value.
var harmless = regexp.MustCompile(`(admission|calling) webhook "[^"]*"|conversion webhook|ValidatingAdmissionPolicy '[^']*'|exceeded quota|` +
	`namespaces "[^"]*" not found|namespace \S+ because it is being terminated|User "[^"]*" cannot \w+ resource "[^"]*"`)

// withoutValues rewords the server's refusal of a write, which may quote the object.
func withoutValues(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errors.New("someone wrote it since the plan was made, so it is left as it is")
	}
	status := refusal.Status()
	causes := harmless.FindAllString(status.Message, 1)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" {
				causes = append(causes, cause.Field+": "+string(cause.Type))
			}
		}
	}
	return fmt.Errorf("the server refused it (%s)",
		strings.Join(append([]string{strings.TrimSpace(fmt.Sprint(status.Code, " ", status.Reason))}, causes...), "; "))
}
