package source

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/skeg-dev/skeg/api/v1"
	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

func TestProvenance(t *testing.T) {
	signer, stranger := st.NewSigner(t), st.NewSigner(t)
	signed := st.Chart("web", "1.0.0").Package(t, signer.Flags...)
	provenance, err := os.ReadFile(signed + ".prov")
	require.NoError(t, err)
	dir := st.Files{
		"web-2.0.0.tgz": string(st.Chart("web", "2.0.0").Archive(t)),
		"web-3.0.0.tgz": string(st.Chart("web", "3.0.0").Archive(t)), "web-3.0.0.tgz.prov": string(provenance),
		"web-4.0.0.tgz": string(st.Chart("web", "4.0.0").Archive(t)), "web-4.0.0.tgz.prov": strings.Replace(string(provenance), "1.0.0", "4.0.0", 2),
	}.Write(t, t.TempDir())
	archives := map[string]string{"1.0.0": signed}
	for _, v := range []string{"2.0.0", "3.0.0", "4.0.0"} {
		archives[v] = filepath.Join(dir, "web-"+v+".tgz")
	}
	repo, registry := st.NewRepository(t, st.Options{}), st.NewRegistry(t, st.RegistryOptions{})
	repo.Publish(slices.Collect(maps.Values(archives))...)
	for _, archive := range archives {
		registry.PushArchive(archive)
	}

	f := newFixture(t, Options{})
	for name, at := range map[string]func(string) Request{
		"repository": func(v string) Request { return fromRepo(repo.URL, "web", v) },
		"registry":   func(v string) Request { return fromRegistry(registry, "web", v) },
	} {
		t.Log(name)
		for _, key := range [][]byte{signer.Public, signer.Armored, bytes.Join([][]byte{stranger.Armored, signer.Armored}, []byte("\n"))} {
			assert.Equal(t, "1.0.0", f.get(at("1.0.0").verified(v1.VerifyProvenance, key)).Version)
		}
		_ = f.fails(at("1.0.0").verified(v1.VerifyProvenance, stranger.Public), "none of the trusted keys")
		_ = f.fails(at("1.0.0").verified(v1.VerifyProvenance, nil), "no OpenPGP public key")
		for version, want := range map[string]string{"2.0.0": "no provenance file", "3.0.0": "for another archive", "4.0.0": "is not valid"} {
			f.get(at(version)) // a cached copy must not pass for a verified one
			_ = f.fails(at(version).verified(v1.VerifyProvenance, signer.Public), want)
		}
	}

	repo.Put("index.yaml", []byte("entries: {web: [{version: 9.0.0, urls: [web-1.0.0.tgz]}], db: [{version: 1.0.0, urls: [web-1.0.0.tgz]}]}"))
	f.Refresh()
	_ = f.fails(fromRepo(repo.URL, "web", "").verified(v1.VerifyProvenance, signer.Public), "offered as version 9.0.0 was signed as 1.0.0")
	_ = f.fails(fromRepo(repo.URL, "db", "").verified(v1.VerifyProvenance, signer.Public), "the signed chart is web, not db")
	assert.ErrorIs(t, f.fails(fromDir(dir, signed).verified(v1.VerifyProvenance, signer.Public), "needs chart.repository"), ErrInvalid)
}

func TestCosign(t *testing.T) {
	for _, row := range []struct {
		layout, other st.CosignLayout
		referrers     bool
	}{{st.CosignSimple, st.CosignBundle, true}, {st.CosignBundle, st.CosignSimple, true}, {st.CosignBundle, st.CosignSimple, false}} {
		t.Run(fmt.Sprint(row.layout, " referrers=", row.referrers), func(t *testing.T) {
			registry, f := st.NewRegistry(t, st.RegistryOptions{Referrers: row.referrers}), newFixture(t, Options{})
			signed, stranger := registry.LoadCosigned(row.layout), st.NewRegistry(t, st.RegistryOptions{}).LoadCosigned(row.other)
			with := func(version, key string) Request {
				return fromRegistry(registry, "signed", version).verified(v1.VerifyCosign, []byte(key))
			}
			for _, kind := range []string{"ecdsa", "p384", "rsa", "ed25519"} {
				assert.Equal(t, signed.Digest, f.get(with("1.0.0", signed.Keys[kind])).Digest, kind)
				_ = f.fails(with("1.0.0", stranger.Keys[kind]), "none of the trusted keys")
			}
			key := signed.Keys["ecdsa"]
			f.get(with("", stranger.Keys["ecdsa"]+key))
			_ = f.fails(with("1.0.0", ""), "no PEM public key")
			if row.layout == st.CosignBundle {
				_ = f.fails(with("1.0.0", signed.Keys["attester"]), "none of the trusted keys")
			}

			registry.Tag("signed", "1.0.0", "9.0.0")
			_ = f.fails(with("9.0.0", key), "was signed as 1.0.0")
			registry.Tag("signed", "1.0.0", "1.0")
			registry.Tag("signed", "1.0.0", "1.1")
			f.Refresh()
			assert.Equal(t, "1.0.0", f.get(with("1.0", key)).Version, "a floating tag")
			_ = f.fails(with("1.1", key), "was signed as 1.0.0")

			unsigned := registry.Push(st.Chart("signed", "2.0.0"))
			f.get(fromRegistry(registry, "signed", "2.0.0"))
			_ = f.fails(with("2.0.0", key), "no Cosign signature")

			// The registry now offers the signatures of 1.0.0 for 2.0.0.
			registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if !strings.HasSuffix(r.URL.Path, "/manifests/"+unsigned) {
					r.URL.Path = strings.Replace(r.URL.Path, unsigned[len("sha256:"):], signed.Digest[len("sha256:"):], 1)
				}
				return false
			})
			_ = f.restarted().fails(with("2.0.0", key), "none of the trusted keys")
		})
	}
}
