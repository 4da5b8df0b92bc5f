package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/index"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
	"github.com/skeg-dev/skeg/internal/chart/source/oci"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/chart/source/signature"
)

// registry is one chart's repository in an OCI registry, as one set of credentials sees it.
type registry struct {
	*oci.Repository
	key string
}

func (j *job) openRegistry(ctx context.Context, u *url.URL, name string) (registry, error) {
	plainHTTP := j.request.Chart.PlainHTTP
	login := j.credentials.forRegistry(registryURL(u, plainHTTP), j.options).For(u.Host, name)
	access := login.Access
	// A registry says how it wants to be logged in to, so the transport adds nothing by itself.
	access.Username = ""
	access.Password = ""
	access.BearerToken = ""
	client, err := j.client(ctx, access)
	if err != nil {
		return registry{}, err
	}
	key := fingerprint(login)
	session, err := j.sessions.Get(ctx, memo.Query[*oci.Session]{
		Key: key,
		Load: func(context.Context, *oci.Session) (*oci.Session, error) {
			return oci.NewSession(client, u.Host, plainHTTP, login), nil
		},
	})
	if err != nil {
		return registry{}, err
	}
	repository, err := session.Value.Repository(name)
	if err != nil {
		return registry{}, invalid("%w", err)
	}
	return registry{repository, disk.Key(key, name)}, nil
}

// registryURL is where an oci:// URL's requests go.
func registryURL(u *url.URL, plainHTTP bool) *url.URL {
	server := &url.URL{Scheme: "https", User: u.User, Host: u.Host}
	if plainHTTP {
		server.Scheme = "http"
	}
	return server
}

func (j *job) fromRegistry(ctx context.Context, u *url.URL, chart v1.Chart, want wanted) (content, error) {
	r, err := j.openRegistry(ctx, u, strings.TrimPrefix(path.Join(u.Path, chart.Name), "/"))
	if err != nil {
		return content{}, err
	}
	if chart.Digest != "" {
		c, err := j.pulled(ctx, r, chart, chart.Digest)
		if err == nil && !want.fits(c.Version) {
			err = invalid("chart.digest pins version %s, but chart.version asks for %s; change them together", c.Version, want.text)
		}
		return c, err
	}
	if want.exact != nil {
		if c, err := j.fromTag(ctx, r, chart, want.text); !errors.Is(err, fault.ErrMissing) {
			return c, err
		}
	}
	query := memo.Query[[]string]{
		Key: r.key, MaxAge: j.request.MaxAge,
		Load: func(ctx context.Context, _ []string) ([]string, error) {
			versions, err := r.Versions(ctx)
			return newestFirst(versions), err
		},
	}
	return consult(ctx, j, j.tags, query, &j.listed, func(versions []string) (content, error) {
		version, err := want.pick(want.amongTags(versions))
		if err != nil {
			return content{}, err
		}
		return j.fromTag(ctx, r, chart, version)
	})
}

// fromTag asks what the tag stands for now, since it can be pushed again.
func (j *job) fromTag(ctx context.Context, r registry, chart v1.Chart, version string) (content, error) {
	query := memo.Query[string]{
		Key: r.key + version, MaxAge: j.request.MaxAge,
		Load: func(ctx context.Context, _ string) (string, error) { return r.Resolve(ctx, version) },
	}
	return consult(ctx, j, j.manifests, query, &j.listed, func(digest string) (content, error) {
		if digest == "" {
			return content{}, fault.New(fault.ErrMissing, "the registry has no version %s; push it, or choose another", version)
		}
		c, err := j.pulled(ctx, r, chart, digest)
		if err == nil && chart.Verify != nil && !isFloatingTagOf(version, c.Version) {
			err = checkSigned(c, version)
		}
		if err != nil {
			return content{}, fmt.Errorf("version %s: %w", version, err)
		}
		return c, nil
	})
}

func (j *job) pulled(ctx context.Context, r registry, chart v1.Chart, digest string) (content, error) {
	return j.packaged(ctx, []string{r.key, digest, trust(chart, j.request.VerifyKeys)}, func(ctx context.Context) (content, error) {
		artifact, err := r.Artifact(ctx, digest)
		if err != nil {
			return content{}, err
		}
		return j.pull(ctx, r, chart, artifact, digest)
	})
}

// pull checks an artifact's signature, and only then downloads its chart.
func (j *job) pull(ctx context.Context, r registry, chart v1.Chart, artifact oci.Artifact, digest string) (content, error) {
	if chart.Verify != nil {
		if err := r.verify(ctx, artifact, chart.Verify.Provider, j.request.VerifyKeys); err != nil {
			return content{}, err
		}
	}
	archive, err := j.cache.Draft(func(w io.Writer) error { return r.Download(ctx, w, artifact.Chart, maxArchiveSize) })
	if err != nil {
		return content{}, fmt.Errorf("download the chart: %w", err)
	}
	defer archive.Discard()
	return j.unpack(archive, digest)
}

func (r registry) verify(ctx context.Context, artifact oci.Artifact, provider v1.VerificationProvider, keys map[string][]byte) error {
	if provider == v1.VerifyCosign {
		verifier, err := signature.NewCosign(keys, artifact.Manifest.Digest.String())
		if err != nil {
			return err
		}
		return r.VerifyCosign(ctx, artifact, verifier)
	}
	if artifact.Provenance == nil {
		return errNoProvenance
	}
	provenance, err := r.Read(ctx, *artifact.Provenance, maxSignatureSize)
	if err != nil {
		return fmt.Errorf("download the provenance file: %w", err)
	}
	return signature.VerifyProvenance(keys, provenance, artifact.Chart.Digest.String())
}

// downloadListedInRegistry serves an index whose URLs point into a registry. The chart keeps
// the digest that an index gives, which is its archive's.
func (j *job) downloadListedInRegistry(ctx context.Context, u *url.URL, chart v1.Chart, entry index.Entry) (content, error) {
	name, reference, pinned := strings.Cut(strings.TrimPrefix(u.Path, "/"), "@")
	name, tag, _ := strings.Cut(name, ":")
	if !pinned {
		reference = cmp.Or(tag, entry.Version)
	}
	r, err := j.openRegistry(ctx, u, name)
	if err != nil {
		return content{}, notTheSpec(err)
	}
	artifact, err := r.Artifact(ctx, reference)
	if err != nil {
		return content{}, fmt.Errorf("download %s: %w", remote.Redact(u.String()), err)
	}
	digest := artifact.Chart.Digest.String()
	if listedDigest(entry) != artifact.Manifest.Digest.String() {
		if err := checkListed(entry, digest); err != nil {
			return content{}, err
		}
	}
	return j.pull(ctx, r, chart, artifact, digest)
}
