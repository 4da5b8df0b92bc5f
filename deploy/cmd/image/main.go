// Command image packs static Linux builds of skeg into one multi-platform OCI image. It needs no container engine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	out := flag.String("out", "bin/image", "Folder for the image, as an OCI layout")
	target := flag.String("push", "", "Also push it, as REGISTRY/REPOSITORY:TAG")
	licence := flag.String("licence", "LICENSE", "The licence to include")
	flag.Parse()
	if err := run(flag.Args(), *licence, *out, *target); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(binaries []string, licence, out, target string) error {
	if len(binaries) == 0 {
		return errors.New("give one skeg binary for each architecture")
	}
	// Strict, so that a short name cannot publish the image on a default registry.
	tag, err := name.NewTag(target, name.StrictValidation)
	if target != "" && err != nil {
		return fmt.Errorf("cannot push to %q: %w; give REGISTRY/REPOSITORY:TAG", target, err)
	}
	index, err := buildIndex(binaries, licence)
	if err != nil {
		return err
	}
	folder, err := layout.Write(out, empty.Index)
	if err == nil {
		err = folder.AppendIndex(index)
	}
	if err != nil {
		return fmt.Errorf("write the image to %s: %w", out, err)
	}
	fmt.Fprintln(os.Stderr, "The image is in", out)
	if target == "" {
		return nil
	}
	return push(tag, index)
}

// push prints the reference with its digest, which is what `skeg install --image` should get.
func push(tag name.Tag, index v1.ImageIndex) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w; check the name, and your login from `docker login` or `podman login`", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return nil
}
