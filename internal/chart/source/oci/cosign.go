package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/chart/source/signature"
)

const (
	simpleSigningLayer  = "application/vnd.dev.cosign.simplesigning.v1+json"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	bundleLayerPrefix   = "application/vnd.dev.sigstore.bundle"

	maxSignatures    = 100
	maxSignatureSize = 1 << 20
)

var errEnough = errors.New("enough referrers")

// VerifyCosign succeeds if one signature passes, whether it lies under the .sig tag or refers to the manifest.
func (r *Repository) VerifyCosign(ctx context.Context, artifact Artifact, verifier *signature.Cosign) error {
	referrers, failed := r.referrers(ctx, artifact.Manifest)
	tag := strings.Replace(artifact.Manifest.Digest.String(), ":", "-", 1) + ".sig"
	tried := 0
	for _, reference := range append([]string{tag}, referrers...) {
		_, signatures, err := r.manifest(ctx, reference)
		if !remote.NotFound(err) {
			failed = cmp.Or(failed, err)
		}
		for _, layer := range signatures.Layers {
			bundle := strings.HasPrefix(layer.MediaType, bundleLayerPrefix)
			if !bundle && layer.MediaType != simpleSigningLayer || tried >= maxSignatures {
				continue
			}
			tried++
			data, err := r.Read(ctx, layer, maxSignatureSize)
			if err != nil {
				failed = cmp.Or(failed, err)
			} else if bundle && verifier.Bundle(data) || !bundle && verifier.Simple(data, layer.Annotations[signatureAnnotation]) {
				return nil
			}
		}
	}
	switch {
	case failed != nil:
		return fmt.Errorf("download the Cosign signatures: %w", failed)
	case tried == 0:
		return errors.New("the chart has no Cosign signature; sign it with `cosign sign --key`, or remove chart.verify")
	}
	return errors.New("none of the trusted keys signed this chart; if you trust its signer, add their key to the chart.verify.secretRef Secret")
}

// referrers does not filter by artifact type, which some registries report wrongly.
func (r *Repository) referrers(ctx context.Context, manifest ocispec.Descriptor) (digests []string, err error) {
	pages := 0
	err = r.oras.Referrers(ctx, manifest, "", func(page []ocispec.Descriptor) error {
		for _, referrer := range page[:min(len(page), maxSignatures-len(digests))] {
			digests = append(digests, referrer.Digest.String())
		}
		if pages++; max(pages, len(digests)) >= maxSignatures {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return digests, nil
	}
	return digests, r.explain(err)
}
