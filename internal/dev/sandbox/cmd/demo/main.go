// Command demo takes the HelmRelease in examples/demo through its life, with the real operator on a sandbox.
// `make demo` runs it from the root of the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/sandbox/chartrepo"
)

func main() {
	skeg := flag.String("skeg", "bin/skeg", "the skeg binary")
	flag.Parse()
	if err := run(*skeg); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(skeg string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	heading("Start a Kubernetes control plane, a chart repository and the operator")
	box, err := sandbox.Start(ctx, sandbox.Options{Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Stop()) }()
	repository := chartrepo.Start()
	defer repository.Close()
	if err := repository.Add(examples + "chart"); err != nil {
		return err
	}
	fmt.Printf("The API server is at %s. Its nodes are simulated, so no container runs.\n", box.Config().Host)
	fmt.Printf("The chart repository is at %s.\n", repository.URL)

	d := &demo{
		skeg:       skeg,
		box:        box,
		repository: repository.URL,
		client:     kubernetes.NewForConfigOrDie(box.Config()),
		releases:   dynamic.NewForConfigOrDie(box.Config()).Resource(helmReleases).Namespace(namespace),
	}
	if err := d.runSkeg(ctx, "install", "--crds-only", "--yes"); err != nil {
		return err
	}
	if err := d.startOperator(ctx); err != nil {
		return err
	}
	defer d.operator.Kill()
	if err := d.tour(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, d.operatorLog())
	}
	return nil
}

// tour is what the user came to see.
func (d *demo) tour(ctx context.Context) error {
	installed, err := d.planAndApply(ctx, "install")
	if err != nil {
		return err
	}
	upgraded, err := d.planAndApply(ctx, "upgrade")
	if err != nil {
		return err
	}
	if installed != upgraded {
		return errors.New("the upgrade changed the generated password")
	}
	fmt.Println("\nThe chart draws a random password at every render. The upgrade kept the first one.")

	heading("Look at the release")
	if err := errors.Join(d.runSkeg(ctx, "status", name), d.runSkeg(ctx, "history", name)); err != nil {
		return err
	}

	heading("Delete the HelmRelease")
	if err := d.delete(ctx); err != nil {
		return err
	}
	fmt.Println("\nDone. `make sandbox` leaves a control plane running for your own charts.")
	return nil
}

func heading(text string) {
	fmt.Printf("\n━━ %s\n", text)
}
