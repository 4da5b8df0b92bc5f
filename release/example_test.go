package release_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/release"
)

// Install or upgrade one release on the cluster of $KUBECONFIG.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	client, err := release.New(config, release.Options{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	planned, err := client.Plan(ctx, &v1.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "default"},
		Spec:       v1.HelmReleaseSpec{Chart: v1.Chart{Path: "../examples/demo/chart"}, FailurePolicy: v1.FailureRollback},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range planned.Changes {
		fmt.Println(change.Op, change.Kind, change.Name)
	}
	if err := client.Apply(ctx, planned); err != nil {
		log.Fatal(err)
	}
}

// Install or upgrade a bundle on the cluster of $KUBECONFIG, and show the progress.
func ExampleClient_ApplyBundle() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	client, err := release.New(config, release.Options{BackupDir: "backups", OnEvent: func(event release.Event) {
		switch event := event.(type) {
		case release.Started:
			fmt.Println(event.Release(), event.Plan.Action)
		case release.Waiting:
			fmt.Println(event.Release(), "waits for", event.Message)
		case release.BackedUp:
			fmt.Println(event.CRD, "is saved in", event.File)
		}
	}})
	if err != nil {
		log.Fatal(err)
	}
	platform, err := bundle.Load(os.DirFS("../examples/installer"), "platform")
	if err != nil {
		log.Fatal(err)
	}
	set, err := platform.Select(bundle.Selection{Profiles: []string{"qemu"}, SecretInputs: map[string][]byte{"master-key": []byte("from a vault")}})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	planned, err := client.PlanBundle(ctx, set, release.BundleOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(planned)
	result, err := client.ApplyBundle(ctx, planned)
	fmt.Print(result)
	if err != nil {
		log.Fatal(err)
	}
}

// An error says which release it is about, and of what kind it is. This one arises before any request.
func ExampleError() {
	client, err := release.New(&rest.Config{}, release.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = client.Plan(context.Background(), &v1.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "apps"},
		Spec:       v1.HelmReleaseSpec{Chart: v1.Chart{Path: "web"}, Wait: "Forever"},
	})

	var about *release.Error
	if errors.Is(err, release.ErrInvalid) && errors.As(err, &about) {
		fmt.Println("correct", about.Name, "-", about.Err)
	}
	// Output: correct web - spec.wait: "Forever" is not one of Ready, None
}
