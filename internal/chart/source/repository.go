package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/index"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/chart/source/signature"
)

// repository is a chart repository, as one set of credentials sees it.
type repository struct {
	url    *url.URL // without user info
	client *http.Client
	key    string
}

// listedVersions are the index's entries for one chart.
type listedVersions struct {
	newestFirst []string
	entries     map[string]index.Entry
}

func (j *job) fromIndex(ctx context.Context, u *url.URL, chart v1.Chart, want wanted) (content, error) {
	access, err := j.credentials.forURL(u)
	if err != nil {
		return content{}, err
	}
	r := repository{url: u.JoinPath("/")}
	r.url.User = nil
	r.key = disk.Key(r.url.String(), fingerprint(access))
	if r.client, err = j.client(ctx, access); err != nil {
		return content{}, err
	}
	query := memo.Query[*repositoryIndex]{
		Key: r.key, MaxAge: j.request.MaxAge,
		Usable: func(x *repositoryIndex) bool { return j.cache.Touch(x.file) },
		Load: func(ctx context.Context, previous *repositoryIndex) (*repositoryIndex, error) {
			return j.loadIndex(ctx, r, previous)
		},
	}
	return consult(ctx, j, j.indexes, query, &j.listed, func(x *repositoryIndex) (content, error) {
		listed, err := j.versionsIn(ctx, x, chart.Name)
		if err != nil {
			return content{}, err
		}
		entry, err := listed.choose(want, chart.Digest)
		if err != nil {
			return content{}, err
		}
		if u, err := r.locate(entry.URLs[0]); err == nil && j.Permit(u) != nil {
			return content{}, fmt.Errorf("version %s: %w", entry.Version, notTheSpec(j.Permit(u)))
		}
		c, err := j.packaged(ctx, j.identity(r, x, chart, entry), func(ctx context.Context) (content, error) {
			return j.downloadListed(ctx, r, chart, entry)
		})
		if err == nil && chart.Verify != nil {
			err = checkSignedAs(c, chart.Name, entry.Version)
		}
		if err != nil {
			return content{}, fmt.Errorf("version %s: %w", entry.Version, err)
		}
		return c, checkPin(chart, c.Digest)
	})
}

// identity names a listed archive, and the right to it.
func (j *job) identity(r repository, x *repositoryIndex, chart v1.Chart, entry index.Entry) []string {
	// Without a digest, only a new index can tell of a new archive.
	identity := []string{r.key, entry.URLs[0], cmp.Or(entry.Digest, x.Sum), trust(chart, j.request.VerifyKeys)}
	if u, err := r.locate(entry.URLs[0]); err == nil && u.Scheme == "oci" {
		login := j.credentials.forRegistry(registryURL(u, j.request.Chart.PlainHTTP), j.options)
		identity = append(identity, entry.Version, fingerprint(login))
	}
	return identity
}

// choose prefers the pinned archive, so that a newer version in the range does not break a pin.
func (l listedVersions) choose(want wanted, pin string) (index.Entry, error) {
	for _, version := range l.newestFirst {
		if pin != "" && listedDigest(l.entries[version]) == pin && want.admits(version) {
			return l.entries[version], nil
		}
	}
	version, err := want.pick(l.newestFirst)
	return l.entries[version], err
}

func listedDigest(e index.Entry) string {
	return "sha256:" + strings.TrimPrefix(strings.ToLower(e.Digest), "sha256:")
}

func (j *job) versionsIn(ctx context.Context, x *repositoryIndex, name string) (listedVersions, error) {
	if !x.charts.Has(name) {
		return listedVersions{}, fault.New(fault.ErrMissing, "the repository has no such chart; %s", nearest(name, x.charts.Names()))
	}
	got, err := x.versions.Get(ctx, memo.Query[listedVersions]{
		Key: name, ForgetFailure: true,
		Load: func(context.Context, listedVersions) (listedVersions, error) {
			entries, err := j.readEntries(x, name)
			listed := listedVersions{entries: make(map[string]index.Entry, len(entries))}
			for _, e := range slices.Backward(entries) { // the first of two equal versions wins
				listed.entries[e.Version] = e
			}
			listed.newestFirst = newestFirst(slices.Collect(maps.Keys(listed.entries)))
			return listed, err
		},
	})
	return got.Value, err
}

func (j *job) downloadListed(ctx context.Context, r repository, chart v1.Chart, entry index.Entry) (content, error) {
	u, err := r.locate(entry.URLs[0])
	if err != nil {
		return content{}, err
	}
	if u.Scheme == "oci" {
		return j.downloadListedInRegistry(ctx, u, chart, entry)
	}
	archive, err := j.cache.Draft(func(w io.Writer) error { return r.download(ctx, w, u, maxArchiveSize) })
	if remote.NotFound(err) {
		return content{}, fault.New(fault.ErrMissing, "%w, though the index lists it; choose another version", err)
	} else if err != nil {
		return content{}, err
	}
	defer archive.Discard()
	digest := "sha256:" + archive.Sum
	if err := checkListed(entry, digest); err != nil {
		return content{}, err
	}
	if chart.Verify != nil {
		if err := r.verify(ctx, u, digest, j.request.VerifyKeys); err != nil {
			return content{}, err
		}
	}
	return j.unpack(archive, digest)
}

// checkListed counts a mismatch as missing, because the index may be older than the archive.
func checkListed(entry index.Entry, digest string) error {
	if entry.Digest != "" && listedDigest(entry) != digest {
		return fault.New(fault.ErrMissing, "the archive's digest is %s, but the index says %s; "+
			"ask the publisher to run `helm repo index` again", digest, listedDigest(entry))
	}
	return nil
}

func checkSignedAs(c content, name, version string) error {
	if c.Name != name {
		return fmt.Errorf("the signed chart is %s, not %s; ask the publisher to repair the repository", c.Name, name)
	}
	return checkSigned(c, version)
}

// locate resolves a URL in the index. A relative one inherits the repository's query, as in Helm.
func (r repository) locate(reference string) (*url.URL, error) {
	u, err := url.Parse(reference)
	if err == nil && !u.IsAbs() {
		if u = r.url.ResolveReference(u); u.RawQuery == "" && u.Host == r.url.Host {
			u.RawQuery = r.url.RawQuery
		}
	}
	if err != nil || !slices.Contains([]string{"https", "http", "oci"}, u.Scheme) {
		return nil, fmt.Errorf("the index gives the unusable URL %q; choose another version", remote.Redact(reference))
	}
	return u, nil
}

func (r repository) download(ctx context.Context, w io.Writer, u *url.URL, limit int64) error {
	response, err := remote.Get(ctx, r.client, u, http.Header{
		// Helm's list. Without it, an API that serves release files may describe the file instead.
		"Accept": {"application/gzip,application/octet-stream"},
		// Some servers label a .tgz as gzip-encoded, and net/http would then unzip it.
		"Accept-Encoding": {"identity"},
	})
	if err == nil {
		defer response.Body.Close()
		err = remote.Copy(w, response.Body, response.ContentLength, limit)
	}
	if err != nil {
		return fmt.Errorf("download %s: %w", remote.Redact(u.String()), err)
	}
	return nil
}

var errNoProvenance = errors.New("the chart has no provenance file; sign it with `helm package --sign`, or remove chart.verify")

func (r repository) verify(ctx context.Context, archive *url.URL, digest string, keys map[string][]byte) error {
	u := *archive
	if u.Path += ".prov"; u.RawPath != "" {
		u.RawPath += ".prov"
	}
	var provenance bytes.Buffer
	if err := r.download(ctx, &provenance, &u, maxSignatureSize); remote.NotFound(err) {
		return errNoProvenance
	} else if err != nil {
		return err
	}
	return signature.VerifyProvenance(keys, provenance.Bytes(), digest)
}
