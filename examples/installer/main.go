// Installer installs or upgrades the platform that it embeds: installer -key master.key aws [conformance]
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/release"
)

//go:embed all:platform
var files embed.FS

func main() {
	key, cluster := flag.String("key", "master.key", "file with the master key"), flag.String("name", "demo", "the cluster's name")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	namespace, _, _ := kubeconfig.Namespace()

	set := must(must(bundle.Load(files, "platform")).Select(bundle.Selection{
		Profiles:     flag.Args(),
		Namespace:    namespace,
		Values:       map[string]any{"services": map[string]string{"clusterName": *cluster}},
		SecretInputs: map[string][]byte{"master-key": must(os.ReadFile(*key))},
	}))
	client := must(release.New(must(kubeconfig.ClientConfig()), release.Options{BackupDir: "backups", Logger: slog.Default()}))
	result, err := client.ApplyBundle(ctx, must(client.PlanBundle(ctx, set, release.BundleOptions{})))
	fmt.Print(result)
	must(result, err)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
