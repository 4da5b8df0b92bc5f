package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

type visitor func(*unstructured.Unstructured) error

// Source is a live CRD to be saved.
type Source struct {
	Client *cluster.Client
	CRD    *unstructured.Unstructured
	// Release is the release whose operation asks for the backup, and Goal what the operation is to reach.
	// Retention knows a retry by its Goal. Both are empty for a backup made by hand.
	Release, Goal string
}

// Store is a place for backups.
type Store interface {
	Save(ctx context.Context, source Source) (Info, error)
}

// FindCRD returns a live CRD, or nil when there is none.
func FindCRD(ctx context.Context, client *cluster.Client, name string) (*unstructured.Unstructured, error) {
	crd, _, err := client.Find(ctx, manifest.CRDID(name), "v1")
	return crd, err
}

// Probe returns the error that reading the objects would meet, as far as a cheap look can tell.
func (s Source) Probe(ctx context.Context) error {
	if convertsByWebhook(s.CRD) {
		// Any one object may be stored in a version that needs the webhook.
		return s.each(ctx, func(*unstructured.Unstructured) error { return nil })
	}
	_, err := s.page(ctx, metav1.ListOptions{Limit: 1})
	return err
}

func (s Source) each(ctx context.Context, visit visitor) error {
	for page, err := range cluster.Pages(ctx, s.page, "") {
		if err != nil {
			return err
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Source) page(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	if !established(s.CRD) {
		return &unstructured.UnstructuredList{}, nil
	}
	version := bestVersion(s.CRD)
	if version == "" {
		return nil, fmt.Errorf("list %s: none of its versions is served", s.CRD.GetName())
	}
	page, err := s.Client.In(resourceOf(s.CRD, version), "").List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", s.CRD.GetName(), err)
	}
	return page, nil
}

func (s Source) newInfo() Info {
	crd := s.CRD.GetName()
	now := time.Now().UTC()
	return Info{Name: uniqueName(crd, now), CRD: crd, Created: now, Release: s.Release}
}

func (s Source) writeTo(ctx context.Context, to io.Writer, info Info) (objects int, err error) {
	return encode(to, info, s.CRD, func(visit visitor) error { return s.each(ctx, visit) })
}

// bestVersion prefers the storage version, which loses nothing and needs the least conversion.
func bestVersion(crd *unstructured.Unstructured) (best string) {
	for _, version := range manifest.Items(crd.Object, "spec", "versions") {
		if name, ok := version["name"].(string); ok && version["served"] == true && (best == "" || version["storage"] == true) {
			best = name
		}
	}
	return best
}

// resourceOf goes by the CRD, since discovery lags behind it.
func resourceOf(crd *unstructured.Unstructured, version string) cluster.Resource {
	definition := manifest.DefinitionOf(crd)
	return cluster.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: definition.Kind.Group, Version: version, Resource: definition.Plural},
		Kind:                 definition.Kind.Kind, Namespaced: definition.Namespaced,
	}
}

func established(crd *unstructured.Unstructured) bool {
	return slices.ContainsFunc(manifest.Items(crd.Object, "status", "conditions"), func(condition map[string]any) bool {
		return condition["type"] == "Established" && condition["status"] == "True"
	})
}

func convertsByWebhook(crd *unstructured.Unstructured) bool {
	strategy, _, _ := unstructured.NestedString(crd.Object, "spec", "conversion", "strategy")
	return strategy == "Webhook"
}
