package oci

import (
	"bytes"
	"context"
	_ "crypto/sha256" // digests find their hash functions at run time
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

const (
	chartLayer       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartLayer = "application/tar+gzip"
	provenanceLayer  = "application/vnd.cncf.helm.chart.provenance.v1.prov"

	maxManifestSize = 4 << 20
	maxTags         = 100_000
	maxTagPages     = 5000
	maxIndexed      = 32
)

// A maintenance page is an outage too.
var errNoRegistry = fault.New(fault.ErrUnavailable, "the server's answer is not a registry's; check the URL, or try again later")

// Repository is one chart's repository in a registry.
type Repository struct {
	oras    *oras.Repository
	session *Session
}

// Repository makes no request.
func (s *Session) Repository(name string) (*Repository, error) {
	reference := registry.Reference{Registry: s.host, Repository: name}
	if reference.ValidateRegistry() != nil || reference.ValidateRepository() != nil {
		return nil, fmt.Errorf("%q is not a repository in a registry; use lower case, and give the version apart from the name",
			remote.Redact(s.host+"/"+name))
	}
	return &Repository{&oras.Repository{Client: s.client, Reference: reference, PlainHTTP: s.plainHTTP}, s}, nil
}

// tagOf is Helm's way around tags not allowing a plus.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

// Versions lists all tags, spelt as versions.
func (r *Repository) Versions(ctx context.Context) ([]string, error) {
	var versions []string
	pages := 0
	err := r.oras.Tags(ctx, "", func(tags []string) error {
		for _, tag := range tags {
			versions = append(versions, strings.ReplaceAll(tag, "_", "+"))
		}
		if pages++; len(versions) > maxTags || pages > maxTagPages {
			return fmt.Errorf("it has more than %d tags or %d pages of them, which are the limits; ask for an exact version", maxTags, maxTagPages)
		}
		return nil
	})
	if err = r.explain(err); remote.NotFound(err) {
		return nil, fault.New(fault.ErrUnavailable, "the registry has no repository %s; "+
			"chart.repository is the path above the chart, and chart.name its last part", r.oras.Reference.Repository)
	}
	return versions, err
}

// Resolve returns the digest of a version's manifest, or nothing if there is no such tag.
func (r *Repository) Resolve(ctx context.Context, version string) (string, error) {
	descriptor, err := r.oras.Resolve(ctx, tagOf(version))
	err = r.explain(err)
	if err != nil && !remote.NotFound(err) && !remote.Refused(err) && !errors.Is(err, fault.ErrUnavailable) {
		// Before version 1.1 of the specification, an answer to HEAD did not have to hold the digest.
		descriptor, _, err = r.manifest(ctx, tagOf(version))
	}
	if remote.NotFound(err) {
		return "", nil
	}
	return descriptor.Digest.String(), err
}

// Artifact is a chart's manifest and layers.
type Artifact struct {
	Manifest, Chart ocispec.Descriptor
	Provenance      *ocispec.Descriptor
}

// Artifact reads the manifest of a version or a digest. If that is an index, the layers are those of the one chart in it.
func (r *Repository) Artifact(ctx context.Context, reference string) (Artifact, error) {
	descriptor, top, err := r.manifest(ctx, tagOf(reference))
	if remote.NotFound(err) {
		return Artifact{}, fault.New(fault.ErrMissing, "the registry has no manifest %s; check the version and chart.digest", reference)
	} else if err != nil {
		return Artifact{}, err
	}
	if len(top.Manifests) > maxIndexed {
		return Artifact{}, fmt.Errorf("it is an index of more than %d manifests, which is the limit; push the chart with `helm push`", maxIndexed)
	}
	artifact := top.chart()
	for _, listed := range top.Manifests {
		if err := listed.Digest.Validate(); err != nil {
			return Artifact{}, fmt.Errorf("read the index: %w", err)
		}
		_, below, err := r.manifest(ctx, listed.Digest.String())
		if err != nil {
			return Artifact{}, fmt.Errorf("read %s of the index: %w", listed.Digest, err)
		}
		if found := below.chart(); artifact.Chart.Digest == "" {
			artifact = found
		} else if found.Chart.Digest != "" && found.Chart.Digest != artifact.Chart.Digest {
			return Artifact{}, errors.New("it is an index of several charts; choose one with chart.digest")
		}
	}
	if artifact.Chart.Digest == "" {
		return Artifact{}, errors.New("it is not a Helm chart; push one with `helm push`")
	}
	artifact.Manifest = descriptor
	return artifact, nil
}

// manifest is an image manifest, which has layers, or an index of manifests.
type manifest struct {
	Layers    []ocispec.Descriptor `json:"layers"`
	Manifests []ocispec.Descriptor `json:"manifests"`
}

func (m manifest) chart() (artifact Artifact) {
	for _, layer := range m.Layers {
		switch layer.MediaType {
		case chartLayer, legacyChartLayer:
			artifact.Chart = layer
		case provenanceLayer:
			artifact.Provenance = &layer
		}
	}
	return artifact
}

func (r *Repository) manifest(ctx context.Context, reference string) (descriptor ocispec.Descriptor, m manifest, err error) {
	descriptor, body, err := r.oras.FetchReference(ctx, reference)
	if err != nil {
		return descriptor, m, r.explain(err)
	}
	defer body.Close()
	if descriptor.MediaType == "text/html" {
		return descriptor, m, errNoRegistry
	}
	var data bytes.Buffer
	if err := copyChecked(&data, body, descriptor, maxManifestSize); err != nil {
		return descriptor, m, fmt.Errorf("download the manifest: %w", err)
	}
	if err := json.Unmarshal(data.Bytes(), &m); err != nil {
		return descriptor, m, fmt.Errorf("read the manifest: %w", err)
	}
	return descriptor, m, nil
}

// Download copies a layer. What it has written counts only if it returns no error.
func (r *Repository) Download(ctx context.Context, w io.Writer, layer ocispec.Descriptor, limit int64) error {
	if err := layer.Digest.Validate(); err != nil {
		return fmt.Errorf("read the manifest: %w", err)
	}
	body, err := r.oras.Blobs().Fetch(ctx, layer)
	if err != nil {
		return r.explain(err)
	}
	defer body.Close()
	return copyChecked(w, body, layer, limit)
}

// Read is Download for a small layer.
func (r *Repository) Read(ctx context.Context, layer ocispec.Descriptor, limit int64) ([]byte, error) {
	var data bytes.Buffer
	err := r.Download(ctx, &data, layer, limit)
	return data.Bytes(), err
}

func copyChecked(w io.Writer, body io.Reader, descriptor ocispec.Descriptor, limit int64) error {
	checked := content.NewVerifyReader(body, descriptor)
	if err := remote.Copy(w, checked, descriptor.Size, limit); err != nil {
		return err
	}
	if err := checked.Verify(); err != nil {
		return fmt.Errorf("the registry's data is not %s: %w; push the chart again", descriptor.Digest, err)
	}
	return nil
}

// explain replaces the library's errors, which quote URLs and the server's words.
func (r *Repository) explain(err error) error {
	var response *errcode.ErrorResponse
	var login loginError
	var request *url.Error
	var notJSON *json.SyntaxError
	switch {
	case errors.As(err, &login):
		return login.error
	case errors.As(err, &response):
		return remote.StatusError{Code: response.StatusCode, WithLogin: r.session.withLogin.Load()}
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return remote.StatusError{Code: http.StatusUnauthorized}
	case errors.Is(err, errdef.ErrNotFound):
		return remote.StatusError{Code: http.StatusNotFound}
	case errors.As(err, &request):
		return request.Err
	case errors.As(err, &notJSON):
		return errNoRegistry
	}
	return err
}
