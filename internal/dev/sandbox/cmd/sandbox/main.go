// Command sandbox runs a sandbox until it is interrupted. `make sandbox` starts it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func main() {
	options := sandbox.Options{Progress: os.Stderr}
	flag.BoolVar(&options.Webhooks, "webhooks", false, "call admission webhooks that have a loopback URL")
	flag.Parse()
	if err := run(options); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(options sandbox.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "The sandbox is running; Ctrl-C removes it. In another terminal:")
	fmt.Printf("export KUBECONFIG=%s\nexport %s=%s\n", s.Kubeconfig, sandbox.DirEnv, s.Dir)
	for s.Err() == nil {
		select {
		case <-ctx.Done():
			return s.Stop()
		case <-time.After(time.Second):
		}
	}
	return errors.Join(s.Err(), s.Stop())
}
