package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/helm/pkg/proto/hapi/release"
	"k8s.io/helm/pkg/proto/hapi/services"
)

var errPodFailed = errors.New("it failed")

// operation brings one record's objects and hooks to the cluster.
type operation struct {
	cluster                          cluster
	record                           *release.Release
	timeout                          int64
	wait, force, recreate, skipHooks bool
}

// change goes from the objects of an earlier record, which may be nil, to those of this one.
func (o operation) change(from *release.Release) error {
	before, err := o.cluster.parse(o.record.Namespace, from.GetManifest())
	if err != nil {
		return err
	}
	after, err := o.cluster.parse(o.record.Namespace, o.record.Manifest)
	if err != nil {
		return err
	}
	for _, wanted := range after {
		_, err := o.cluster.get(wanted)
		if at := slices.IndexFunc(before, wanted.is); apierrors.IsNotFound(err) || at < 0 {
			err = o.cluster.create(wanted)
		} else if err == nil {
			err = o.update(before[at], wanted)
		}
		if err != nil {
			return err
		}
	}
	if err := o.prune(from, after); err != nil || !o.wait {
		return err
	}
	return o.await(after, isReady)
}

func (o operation) update(old, wanted object) error {
	changed, err := o.cluster.patch(old, wanted)
	if err != nil && o.force {
		if err = o.remove([]object{wanted}); err == nil {
			err = o.cluster.create(wanted)
		}
	}
	if err == nil && changed && o.recreate {
		err = o.cluster.deletePods(wanted)
	}
	return err
}

func (o operation) prune(from *release.Release, spared []object) error {
	objects, err := o.cluster.parse(o.record.Namespace, from.GetManifest())
	for _, old := range slices.Backward(objects) {
		if !slices.ContainsFunc(spared, old.is) && old.Metadata.Annotations["helm.sh/resource-policy"] != "keep" {
			err = errors.Join(err, o.cluster.delete(old))
		}
	}
	return err
}

// remove deletes objects and waits until they are gone.
func (o operation) remove(objects []object) error {
	for _, doomed := range objects {
		if err := o.cluster.delete(doomed); err != nil {
			return err
		}
	}
	return o.await(objects, func(live *state) (bool, error) { return live == nil, nil })
}

func (o operation) await(objects []object, done func(*state) (bool, error)) error {
	deadline := time.Now().Add(time.Duration(o.timeout) * time.Second)
	for len(objects) > 0 {
		live, err := o.cluster.get(objects[0])
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		switch finished, err := done(live); {
		case err != nil:
			return fmt.Errorf("%s %s: %w", objects[0].Kind, objects[0].Metadata.Name, err)
		case finished:
			objects = objects[1:]
		case o.timeout > 0 && time.Now().After(deadline):
			return errors.New("timed out waiting for the condition")
		default:
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

func (o operation) hooksFor(events ...release.Hook_Event) []*release.Hook {
	chosen := slices.DeleteFunc(slices.Clone(o.record.Hooks), func(hook *release.Hook) bool {
		return o.skipHooks || !slices.ContainsFunc(hook.Events, func(event release.Hook_Event) bool { return slices.Contains(events, event) })
	})
	slices.SortFunc(chosen, func(a, b *release.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return chosen
}

func (o operation) hooks(event release.Hook_Event) error {
	var succeeded []object
	for _, hook := range o.hooksFor(event) {
		objects, err := o.cluster.parse(o.record.Namespace, hook.Manifest)
		if err == nil && slices.Contains(hook.DeletePolicies, release.Hook_BEFORE_HOOK_CREATION) {
			err = o.remove(objects)
		}
		if err == nil {
			err = o.run(objects)
		}
		if err != nil && slices.Contains(hook.DeletePolicies, release.Hook_FAILED) {
			err = errors.Join(err, o.remove(objects))
		}
		if err != nil {
			return err
		}
		if slices.Contains(hook.DeletePolicies, release.Hook_SUCCEEDED) {
			succeeded = append(succeeded, objects...)
		}
	}
	return o.remove(succeeded)
}

func (o operation) run(objects []object) error {
	for _, wanted := range objects {
		if err := o.cluster.create(wanted); err != nil {
			return err
		}
	}
	return o.await(objects, hasRun)
}

func (o operation) test(hook *release.Hook, cleanup bool) *services.TestReleaseResponse {
	pods, err := o.cluster.parse(o.record.Namespace, hook.Manifest)
	if err == nil {
		err = o.run(pods)
	}
	if cleanup {
		defer func() { _ = o.remove(pods) }()
	}
	switch failed := errors.Is(err, errPodFailed); {
	case err != nil && !failed:
		return &services.TestReleaseResponse{Status: release.TestRun_FAILURE, Msg: "ERROR: " + err.Error()}
	case failed != slices.Contains(hook.Events, release.Hook_RELEASE_TEST_FAILURE):
		return &services.TestReleaseResponse{Status: release.TestRun_FAILURE, Msg: "FAILED: " + hook.Name}
	default:
		return &services.TestReleaseResponse{Status: release.TestRun_SUCCESS, Msg: "PASSED: " + hook.Name}
	}
}

// isReady is simpler than Tiller's rule: it waits for every replica of a Deployment or StatefulSet, and for nothing else.
func isReady(live *state) (bool, error) {
	if live == nil || (live.Kind != "Deployment" && live.Kind != "StatefulSet") {
		return live != nil, nil
	}
	status, wanted := live.Status, live.Spec.Replicas
	return status.ObservedGeneration == live.Metadata.Generation &&
		status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted, nil
}

func hasRun(live *state) (bool, error) {
	switch {
	case live == nil:
		return true, nil
	case live.holds("Failed") || live.Status.Phase == "Failed":
		return false, errPodFailed
	case live.Kind == "Job":
		return live.holds("Complete"), nil
	case live.Kind == "Pod":
		return live.Status.Phase == "Succeeded", nil
	case live.Kind == "CustomResourceDefinition":
		return live.holds("Established"), nil
	}
	return true, nil
}
