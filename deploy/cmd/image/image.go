package main

import (
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func buildIndex(binaries []string, licence string) (v1.ImageIndex, error) {
	base, err := baseLayer(licence)
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, binary := range binaries {
		config, err := configFor(binary)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", binary, err)
		}
		image, err := buildImage(config, base, binary)
		if err != nil {
			return nil, fmt.Errorf("pack %s: %w", binary, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}

func buildImage(config *v1.ConfigFile, base v1.Layer, binary string) (v1.Image, error) {
	data, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	program, err := programLayer(data)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1),
		types.OCIConfigJSON), config)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, program)
}

// configFor takes the platform, version and time from the binary, so one commit always gives one digest.
func configFor(binary string) (*v1.ConfigFile, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" || !isStatic(binary) {
		return nil, errors.New("it is not a static Linux program; build it with CGO_ENABLED=0 GOOS=linux")
	}
	labels := map[string]string{ocispec.AnnotationTitle: "skeg", ocispec.AnnotationLicenses: "Apache-2.0"}
	created := time.Unix(0, 0).UTC()
	if committed, err := time.Parse(time.RFC3339, settings["vcs.time"]); err == nil {
		created = committed
		labels[ocispec.AnnotationVersion] = info.Main.Version
		labels[ocispec.AnnotationRevision] = settings["vcs.revision"]
	}
	return &v1.ConfigFile{
		OS: "linux", Architecture: settings["GOARCH"], Created: v1.Time{Time: created}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// A number, because the kubelet cannot tell that a name is not root.
			User:       fmt.Sprintf("%d:%d", userID, userID),
			Entrypoint: []string{"/" + programPath},
			Env:        []string{"PATH=/usr/local/bin", "HOME=/" + homePath},
			Labels:     labels,
		},
	}, nil
}

func isStatic(binary string) bool {
	file, err := elf.Open(binary)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
}
