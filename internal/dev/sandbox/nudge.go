package sandbox

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"
)

// startNudging works around a race in the API server. When it deletes a CRD whose objects nobody has read yet,
// its first attempt fails, and if the second meets a conflict there is no third for five minutes.
// Any change to the CRD brings one about.
func (s *Sandbox) startNudging() error {
	const patience = 3 * time.Second
	config, err := clientcmd.BuildConfigFromFlags("", s.path(systemKubeconfig))
	if err != nil {
		return err
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	crds := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	ctx, stop := context.WithCancel(context.Background())
	s.cleanups = append(s.cleanups, func() error { stop(); return nil })
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		list, err := crds.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return
		}
		for _, crd := range list.Items {
			if crd.DeletionTimestamp != nil && time.Since(crd.DeletionTimestamp.Time) > patience {
				patch := fmt.Sprintf(`{"metadata":{"uid":%q,"annotations":{"sandbox.skeg.dev/nudged":"%d"}}}`, crd.UID, time.Now().Unix())
				// The next round tries again.
				_, _ = crds.Patch(ctx, crd.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			}
		}
	}, patience)
	return nil
}
