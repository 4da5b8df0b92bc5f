package preflight

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

type presence int

const (
	unknown presence = iota
	absent
	present
)

func priorityClass(name string) manifest.ID {
	return manifest.ID{Group: "scheduling.k8s.io", Kind: "PriorityClass", Name: name}
}

func storageClass(name string) manifest.ID {
	return manifest.ID{Group: "storage.k8s.io", Kind: "StorageClass", Name: name}
}

// references gathers what one object cannot do without.
type references struct {
	namespace string
	ids       []manifest.ID
}

func (r *references) add(id manifest.ID) {
	// Every cluster, or every namespace, has these.
	builtIn := (id.IsCore("ServiceAccount") && id.Name == "default") ||
		(id.IsCore("ConfigMap") && (id.Name == "kube-root-ca.crt" || id.Name == "openshift-service-ca.crt")) ||
		id == priorityClass("system-node-critical") || id == priorityClass("system-cluster-critical")
	if id.Name != "" && !builtIn && !slices.Contains(r.ids, id) {
		r.ids = append(r.ids, id)
	}
}

func (r *references) local(kind, name string, optional *bool) {
	if optional == nil || !*optional {
		r.add(manifest.ID{Kind: kind, Namespace: r.namespace, Name: name})
	}
}

func (r *references) addPods(pods *podSet) {
	spec := &pods.pod.Spec
	r.local("ServiceAccount", pods.account(), nil)
	r.add(priorityClass(spec.PriorityClassName))
	r.add(manifest.ID{Group: "node.k8s.io", Kind: "RuntimeClass", Name: *cmp.Or(spec.RuntimeClassName, new(""))})
	for _, secret := range spec.ImagePullSecrets {
		r.local("Secret", secret.Name, nil)
	}
	for _, claim := range pods.claims {
		r.add(storageClass(*cmp.Or(claim.Spec.StorageClassName, new(""))))
	}
	for _, volume := range spec.Volumes {
		if !slices.ContainsFunc(pods.claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == volume.Name }) {
			r.addVolume(volume)
		}
	}
	for _, container := range containersOf(spec) {
		r.addEnvironment(container)
	}
}

func (r *references) addVolume(volume corev1.Volume) {
	switch {
	case volume.Secret != nil:
		r.local("Secret", volume.Secret.SecretName, volume.Secret.Optional)
	case volume.ConfigMap != nil:
		r.local("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional)
	case volume.PersistentVolumeClaim != nil:
		r.local("PersistentVolumeClaim", volume.PersistentVolumeClaim.ClaimName, nil)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				r.local("Secret", source.Secret.Name, source.Secret.Optional)
			}
			if source.ConfigMap != nil {
				r.local("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Optional)
			}
		}
	}
}

func (r *references) addEnvironment(container *corev1.Container) {
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			r.local("Secret", from.SecretRef.Name, from.SecretRef.Optional)
		}
		if from.ConfigMapRef != nil {
			r.local("ConfigMap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		}
	}
	for _, variable := range container.Env {
		from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{})
		if from.SecretKeyRef != nil {
			r.local("Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		}
		if from.ConfigMapKeyRef != nil {
			r.local("ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		}
	}
}

func referencesOf(step Step) []manifest.ID {
	found := references{namespace: step.GetNamespace()}
	id := step.ID()
	object := step.Object.Object
	switch pods := podsOf(step.Unstructured); {
	case pods != nil:
		found.addPods(pods)
	case id.IsCore("PersistentVolumeClaim") && step.Creates && text(object, "spec", "volumeName") == "":
		found.add(storageClass(text(object, "spec", "storageClassName")))
	case id.Group == "networking.k8s.io" && id.Kind == "Ingress":
		found.add(manifest.ID{Group: id.Group, Kind: "IngressClass", Name: text(object, "spec", "ingressClassName")})
	}
	return found.ids
}

func (c *Checker) checkReferences(ctx context.Context) ([]plan.Finding, error) {
	var findings []plan.Finding
	unread := map[string][]string{}
	for _, step := range c.Steps {
		for _, id := range referencesOf(step) {
			state, err := c.presenceFor(ctx, step, id)
			if err != nil {
				return nil, err
			}
			switch state {
			case absent:
				findings = append(findings, c.describeAbsent(step, id))
			case unknown:
				unread[id.Kind] = append(unread[id.Kind], id.String())
			case present:
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(unread)) {
		findings = append(findings, finding.Unchecked(finding.ReferenceMissing, "",
			c.Secrets.Text("the release refers to "+some(unread[kind])+", which may not be read")))
	}
	return findings, nil
}

// presenceFor says whether an object is there when a step needs it.
func (c *Checker) presenceFor(ctx context.Context, step Step, id manifest.ID) (presence, error) {
	switch {
	case c.writtenBy(step.Stage, id), c.declares(id) && (step.Stage >= StageObjects || !c.creates(id)):
		return present, nil
	case c.prunes(id) && step.Stage >= StageObjects, c.creates(manifest.ID{Kind: "Namespace", Name: id.Namespace}):
		return absent, nil
	}
	if state, asked := c.exists[id]; asked {
		return state, nil
	}
	state, err := c.look(ctx, c.Account, id)
	if state == unknown && err == nil && c.Caller != c.Account {
		var reveal bool
		if reveal, err = c.mayReveal(ctx, step.GetNamespace()); reveal {
			state, err = c.look(ctx, c.Caller, id)
		}
	}
	c.exists[id] = state
	return state, err
}

// look reads only metadata, so no Secret's data is fetched.
func (c *Checker) look(ctx context.Context, client *cluster.Client, id manifest.ID) (presence, error) {
	resource, served := c.APIs.Preferred(id.GroupKind())
	if !served {
		return unknown, nil
	}
	if strings.ContainsAny(id.Name, "/%") || id.Name == "." || id.Name == ".." {
		return absent, nil
	}
	_, err := client.Metadata.Resource(resource.GroupVersionResource).Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case err == nil:
		return present, nil
	case apierrors.IsNotFound(err):
		return absent, nil
	}
	return unknown, unlessAnswer(err)
}

func (c *Checker) describeAbsent(step Step, id manifest.ID) plan.Finding {
	message := "it refers to " + c.Secrets.Text(id.String())
	remedy := "Create it, or name another in the chart's values."
	switch maker := c.possibleMaker(step, id); {
	case c.declares(id):
		message += ", which the release creates only after this hook has run"
		remedy = "Make that object a hook with a lower weight, or run this hook after the objects."
	case c.prunes(id):
		message += ", which this plan deletes"
	case slices.Contains(c.Awaited, id.Namespace):
		return finding.Unchecked(finding.ReferenceMissing, step.ID().String(), message+", which a dependency may create along with the namespace")
	case maker != "":
		return finding.Unchecked(finding.ReferenceMissing, step.ID().String(), message+", which does not exist yet; "+maker+" may create it")
	default:
		message += ", which neither exists nor is planned for that moment"
	}
	return finding.Warning(finding.ReferenceMissing, step.ID().String(), message, remedy)
}

// possibleMaker names an object that may bring a Secret or ConfigMap about: a Job that runs in time,
// or one for a controller, such as a Certificate, that has its name.
func (c *Checker) possibleMaker(user Step, id manifest.ID) string {
	if !id.IsCore("Secret") && !id.IsCore("ConfigMap") {
		return ""
	}
	for _, step := range c.Steps {
		other := step.ID()
		custom := !scheme.Scheme.IsGroupRegistered(other.Group) && !other.IsCRD()
		switch {
		case other == user.ID() || step.Stage > user.Stage:
		case other.Runs() && !slices.Contains(referencesOf(step), id),
			custom && mentions(step.Object.Object, id.Name),
			mentions(mapping(step.Object.Object, "metadata", "annotations"), id.Name):
			return other.String()
		}
	}
	return ""
}

func mentions(value any, name string) bool {
	has := func(item any) bool { return mentions(item, name) }
	switch value := value.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), has)
	case []any:
		return slices.ContainsFunc(value, has)
	}
	return value == name
}
