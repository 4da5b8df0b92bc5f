package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Relist calls found with the metadata of every object in a scope. It holds only a page at a time.
func Relist(ctx context.Context, scope Scope, found func(*metav1.PartialObjectMetadata)) error {
	objects := scope.Client.Resource(scope.Resource).Namespace(scope.Namespace)
	list := func(ctx context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return objects.List(ctx, options)
	}
	for page, err := range Pages(ctx, list, scope.Selector) {
		if err != nil {
			return err
		}
		for i := range page.Items {
			found(&page.Items[i])
		}
	}
	return nil
}
