package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NotServedError says that the cluster does not have a kind or version.
type NotServedError struct {
	Kind schema.GroupVersionKind
	// Instead is an apiVersion in which the kind is served, if there is one.
	Instead string
}

func (e *NotServedError) Error() string {
	return fmt.Sprintf("the cluster does not serve %s in %s", e.Kind.Kind, e.Kind.GroupVersion())
}

// IsNotServed reports whether err is a [NotServedError].
func IsNotServed(err error) bool {
	var notServed *NotServedError
	return errors.As(err, &notServed)
}

// ErrAPIUnavailable says that an API is registered but does not answer, so nothing is known about its objects.
var ErrAPIUnavailable = errors.New("its API server does not answer")

// IsSchemaError recognises server-side apply's refusal of an unknown or mistyped field,
// which comes with status 500 and no reason.
func IsSchemaError(err error) bool {
	return IsAPIError(err) && strings.Contains(err.Error(), "failed to create typed patch object")
}

// isTooLarge recognises an object that etcd, or the client of it, will not take. That too comes with status 500.
func isTooLarge(err error) bool {
	return strings.Contains(err.Error(), "etcdserver: request is too large") ||
		strings.Contains(err.Error(), "trying to send message larger than max")
}

// IsAPIError reports whether err came from the API server rather than from the way to it.
func IsAPIError(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status)
}

// IsTransient reports whether the server may accept the same request a moment later:
// it is overloaded, a webhook is not up yet, or another write came between.
func IsTransient(err error) bool {
	if errors.Is(err, ErrAPIUnavailable) {
		return true
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) || IsSchemaError(err) || isTooLarge(err) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || apierrors.IsConflict(err)
}
