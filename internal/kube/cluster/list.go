package cluster

import (
	"context"
	"errors"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const pageSize = 250

// Pages reads a list one page at a time. An error is the last thing that it yields.
//
// The server forgets a list's snapshot after some minutes, and then offers to go on from the same key in a newer one.
// Pages accepts, so an object that exists throughout is seen exactly once. client-go's pager gives up there.
func Pages[Page metav1.ListInterface](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (Page, error), selector string,
) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for options := (metav1.ListOptions{LabelSelector: selector, Limit: pageSize}); ; {
			page, err := list(ctx, options)
			if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
				options.Continue = status.ErrStatus.Continue
				page, err = list(ctx, options)
			}
			if !yield(page, err) || err != nil || page.GetContinue() == "" {
				return
			}
			options.Continue = page.GetContinue()
		}
	}
}

// List returns the objects that match a label selector in a namespace, or in all if that is empty.
func (c *Client) List(ctx context.Context, resource Resource, namespace, selector string) (items []unstructured.Unstructured, _ error) {
	for page, err := range Pages(ctx, c.In(resource, namespace).List, selector) {
		if err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
	}
	return items, nil
}

// ListMetadata is like List for a namespaced resource of the core group, such as secrets, and leaves the content on the server.
func (c *Client) ListMetadata(ctx context.Context, resource, namespace, selector string) (items []metav1.PartialObjectMetadata, _ error) {
	objects := c.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).Namespace(namespace)
	for page, err := range Pages(ctx, objects.List, selector) {
		if err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
	}
	return items, nil
}
