package preflight

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

// PlannedChanges is what the plan will change before an object is written, which a dry run cannot know.
type PlannedChanges struct {
	// Declared lists every object of the revision, hooks and crds/ included.
	Declared []manifest.ID
	// Redefined lists the kinds whose CRD the plan creates or changes.
	Redefined []schema.GroupKind
	Secrets   *redact.Redactor
	// Trials keeps what the dry runs showed, for the checks that follow them.
	Trials Trials
}

// Refusal explains the server's answer to a read or dry run of an object.
// It returns false for an error that is no answer, such as a lost connection.
func (o *PlannedChanges) Refusal(object manifest.Object, err error) (plan.Finding, bool) {
	id := object.ID()
	if notServed, ok := errors.AsType[*cluster.NotServedError](err); ok {
		return NotServed(object, notServed), true
	}
	if apierrors.IsUnauthorized(err) || (!cluster.IsAPIError(err) && !errors.Is(err, cluster.ErrAPIUnavailable)) {
		return plan.Finding{}, false
	}
	raw := err.Error()
	message := o.Secrets.Text(object.Scrub(err).Error())
	blocking := func(code, remedy string) (plan.Finding, bool) {
		return finding.Error(code, id.String(), message, remedy), true
	}
	unchecked := func(why string) (plan.Finding, bool) {
		return finding.Unchecked(finding.DryRunUnavailable, id.String(), why+": "+message), true
	}
	invalid := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || cluster.IsSchemaError(err)
	switch namespace := missingNamespace(err); {
	case namespace != "":
		return NamespaceMissing(namespace), true
	case o.awaitsDeclared(id, err):
		return unchecked("it needs an object that this plan creates first")
	case cluster.IsTransient(err):
		return unchecked("the server could not check it now")
	case strings.Contains(raw, "denied request") || strings.Contains(raw, "denied the request"):
		return blocking(finding.AdmissionDenied, "Change the values so that the object meets the policy, or ask for an exception.")
	case invalid && slices.Contains(o.Redefined, id.GroupKind()):
		return unchecked("this plan changes its CRD, and the present one refuses it")
	case invalid && immutable.MatchString(raw):
		return blocking(finding.ImmutableField, "Keep the field's old value, or delete the object so that it is created anew.")
	case invalid:
		message = object.Source + ": " + message
		return blocking(finding.InvalidObject, "Fix the template or the values that it prints.")
	case apierrors.IsForbidden(err) && deniedByRBAC.MatchString(raw):
		return blocking(finding.Forbidden, "Grant that permission, or act as someone who has it.")
	}
	return blocking(finding.AdmissionDenied, "Remove the cause that the server names.")
}

var (
	immutable    = regexp.MustCompile(`immutable|may not change|cannot change|updates to \w+ spec for fields other than`)
	deniedByRBAC = regexp.MustCompile(`cannot \w+ resource|attempting to grant RBAC permissions|must have cluster-admin`)
)

func missingNamespace(err error) string {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return ""
	}
	if details := status.Status().Details; details != nil && details.Kind == "namespaces" {
		return details.Name
	}
	return ""
}

// awaitsDeclared recognises a refusal for want of an account, role or class that the revision itself brings.
func (o *PlannedChanges) awaitsDeclared(self manifest.ID, err error) bool {
	message := err.Error()
	if !strings.Contains(message, "not found") && !strings.Contains(message, "was found") {
		return false
	}
	return slices.ContainsFunc(o.Declared, func(id manifest.ID) bool {
		return id != self && (strings.Contains(message, `"`+id.Name+`" not found`) || strings.Contains(message, " "+id.Name+" was found"))
	})
}

// NotServed reports a kind or version that the cluster lacks.
func NotServed(object manifest.Object, err *cluster.NotServedError) plan.Finding {
	remedy := "Install the CRD that defines it first, or turn it off in the values."
	if err.Instead != "" {
		remedy = fmt.Sprintf("Use a chart that writes it as %s.", err.Instead)
	}
	return finding.Error(finding.APINotServed, object.ID().String(), object.Source+": "+err.Error(), remedy)
}

// NamespaceMissing reports a namespace that neither exists nor is planned.
func NamespaceMissing(name string) plan.Finding {
	return finding.Error(finding.NamespaceMissing, "Namespace/"+name, "namespace "+name+" does not exist",
		"Create it. For the target namespace, spec.createNamespace does so.")
}
