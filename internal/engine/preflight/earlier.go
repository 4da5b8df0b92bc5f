package preflight

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// doubtOvertaken lowers to unchecked the errors whose cause an earlier step may have removed by the time that they matter.
func (c *Checker) doubtOvertaken(ctx context.Context, findings []plan.Finding) ([]plan.Finding, error) {
	for i, f := range findings {
		if f.Severity != plan.SeverityError {
			continue
		}
		why, err := c.overtaken(ctx, f)
		if err != nil {
			return nil, err
		}
		if why != "" {
			findings[i] = finding.Unchecked(f.Code, f.Object, why+": "+f.Message)
		}
	}
	return findings, nil
}

// overtaken says what may remove the cause of a finding, or returns "".
func (c *Checker) overtaken(ctx context.Context, f plan.Finding) (string, error) {
	namespaces := schema.GroupResource{Resource: "namespaces"}
	at := slices.IndexFunc(c.Steps, func(step Step) bool {
		if f.Code == finding.NamespaceMissing {
			// The record is stored before any hook runs.
			return f == NamespaceMissing(step.GetNamespace()) && step.GetNamespace() != c.StorageNamespace
		}
		return step.ID().String() == f.Object
	})
	if at < 0 {
		return "", nil
	}
	switch id := c.Steps[at].ID(); f.Code {
	case finding.ImmutableField:
		return c.hookThatMay(ctx, at, "delete it", Permission{
			Namespace: id.Namespace, Verb: "delete", Resource: c.Steps[at].Resource, Name: id.Name,
		})
	case finding.NamespaceMissing:
		return c.hookThatMay(ctx, at, "create it", Permission{Verb: "create", Resource: namespaces})
	case finding.PodSecurityViolated:
		return c.hookThatMay(ctx, at, "relabel the namespace",
			Permission{Namespace: id.Namespace, Verb: "patch", Resource: namespaces, Name: id.Namespace})
	case finding.InvalidObject:
		return c.portGivenUp(at, f.Message), nil
	}
	return "", nil
}

// hookThatMay looks for a pre-hook that runs before a step, and whose account has a permission.
// Most hooks are migrations without any rights, and behind those an error must stand.
func (c *Checker) hookThatMay(ctx context.Context, at int, deed string, permission Permission) (string, error) {
	for _, step := range c.Steps[:at] {
		pods := podsOf(step.Unstructured)
		if step.Stage != StagePreHooks || !step.ID().Runs() || pods == nil {
			continue
		}
		may, err := c.podsMay(ctx, podAccount{namespace: step.GetNamespace(), name: pods.account()}, permission)
		if err != nil {
			return "", err
		}
		if may {
			return "the hook " + step.ID().String() + " runs first and may " + deed, nil
		}
	}
	return "", nil
}

// podsMay goes by the release's own bindings, and then asks the server.
func (c *Checker) podsMay(ctx context.Context, account podAccount, permission Permission) (bool, error) {
	objects := slices.Clone(c.Declared)
	for _, step := range c.upTo(StagePreHooks) {
		objects = append(objects, step.Object)
	}
	id := manifest.ID{Kind: "ServiceAccount", Namespace: account.namespace, Name: account.name}
	own := account.name == "default" || c.declares(id) || c.writes(id)
	// An ordinary binding that the operation creates comes too late for a pre-hook.
	objects = slices.DeleteFunc(objects, func(object manifest.Object) bool { return c.declares(object.ID()) && c.creates(object.ID()) })
	rules, err := c.rulesFor(ctx, account, permission.Namespace, objects)
	if err != nil || permission.coveredBy(rules) {
		return err == nil, err
	}
	if reveal, err := c.mayReveal(ctx, account.namespace); !reveal {
		return false, err
	}
	allowed, err := c.reviewFor(ctx, account, permission)
	if err != nil {
		// An account from outside the release has its rights from outside too.
		return !own, unlessAnswer(err)
	}
	return allowed, nil
}

// reviewFor asks the server whether a pod's account has a permission.
func (c *Checker) reviewFor(ctx context.Context, account podAccount, permission Permission) (bool, error) {
	question := accountQuestion{account, permission}
	if known, asked := c.reviewed[question]; asked {
		return known.allowed, known.err
	}
	var known answer
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: account.user(), Groups: account.groups(), ResourceAttributes: permission.attributes(),
	}
	if namespace := permission.Namespace; namespace == "" {
		review, err := c.Caller.Reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec},
			metav1.CreateOptions{})
		known = answer{allowed: err == nil && review.Status.Allowed, err: err}
	} else {
		review, err := c.Caller.Reviews.LocalSubjectAccessReviews(namespace).Create(ctx,
			&authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: spec}, metav1.CreateOptions{})
		known = answer{allowed: err == nil && review.Status.Allowed, err: err}
	}
	c.reviewed[question] = known
	return known.allowed, known.err
}

type accountQuestion struct {
	account    podAccount
	permission Permission
}

var allocatedPort = regexp.MustCompile(`(\d+): provided port is already allocated`)

// IsAllocated recognises the refusal of a Service for a node port or address that some Service has.
func IsAllocated(err error) bool { return strings.Contains(err.Error(), "is already allocated") }

// portGivenUp looks for an earlier Service that frees the node port for which a step was refused.
func (c *Checker) portGivenUp(at int, message string) string {
	match := allocatedPort.FindStringSubmatch(message)
	if match == nil {
		return ""
	}
	for _, step := range c.Steps[:at] {
		if step.ID().IsCore("Service") && hasNodePort(step.Before, match[1]) && !hasNodePort(step.outcome(), match[1]) {
			return step.ID().String() + " gives up the port first"
		}
	}
	return ""
}

func hasNodePort(object *unstructured.Unstructured, number string) bool {
	if object == nil {
		return false
	}
	spec, _ := decode[corev1.ServiceSpec](mapping(object.Object, "spec"))
	return slices.ContainsFunc(spec.Ports, func(port corev1.ServicePort) bool { return strconv.Itoa(int(port.NodePort)) == number })
}
