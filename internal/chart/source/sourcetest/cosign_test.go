package sourcetest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestRecordCosign writes the files in testdata. They were made with cosign 3.0.4.
func TestRecordCosign(t *testing.T) {
	program := os.Getenv("SKEG_RECORD_COSIGN")
	if program == "" {
		t.Skip("set SKEG_RECORD_COSIGN to the path of cosign 3 to record its signatures again")
	}
	for layout, flag := range map[CosignLayout]string{CosignSimple: "--new-bundle-format=false", CosignBundle: "--new-bundle-format=true"} {
		r, home := NewRegistry(t, RegistryOptions{}), t.TempDir()
		signed := Cosigned{Digest: r.Push(Chart("signed", "1.0.0")), Keys: map[string]string{}}
		cosign := func(args ...string) {
			cmd := exec.CommandContext(t.Context(), program, args...)
			// The proxy keeps cosign from reaching anything but the registry.
			cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "COSIGN_PASSWORD=", "HTTPS_PROXY=" + r.URL, "HTTP_PROXY=" + r.URL}
			run(t, cmd)
		}
		offline := []string{flag, "--yes", "--tlog-upload=false", "--use-signing-config=false", r.Host() + "/charts/signed@" + signed.Digest}
		keep := func(kind string) {
			public, err := os.ReadFile(filepath.Join(home, kind+".pub"))
			require.NoError(t, err)
			signed.Keys[kind] = string(public)
		}
		for kind, key := range privateKeys(t) {
			der, err := x509.MarshalPKCS8PrivateKey(key)
			require.NoError(t, err)
			Files{kind + ".pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))}.Write(t, home)
			cosign("import-key-pair", "--key", kind+".pem", "--output-key-prefix", kind)
			cosign(append([]string{"sign", "--key", kind + ".key"}, offline...)...)
			keep(kind)
		}
		if layout == CosignBundle {
			Files{"report.json": `{"result": "failed"}`}.Write(t, home)
			cosign("generate-key-pair", "--output-key-prefix", "attester")
			cosign(append([]string{"attest", "--key", "attester.key", "--predicate", "report.json"}, offline...)...)
			keep("attester")
		}
		signed.Uploads = uploads(t, r)
		data, err := json.MarshalIndent(signed, "", " ")
		require.NoError(t, err)
		Files{"cosign-" + string(layout) + ".json": string(data) + "\n"}.Write(t, "testdata")
	}
}

func privateKeys(t *testing.T) map[string]crypto.PrivateKey {
	t.Helper()
	p256, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	p384, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	require.NoError(t, err)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	return map[string]crypto.PrivateKey{"ecdsa": p256, "p384": p384, "rsa": rsaKey, "ed25519": edKey}
}

// uploads returns the final state of all that was put, in the order in which it was last put.
func uploads(t *testing.T, r *Registry) []Upload {
	t.Helper()
	var all []Upload
	for _, request := range r.Requests("/v2/charts/") {
		if request.Method != http.MethodPut {
			continue
		}
		path := request.Path
		if repository, _, ok := strings.Cut(path, "/uploads/"); ok {
			query, err := url.ParseQuery(request.Query)
			require.NoError(t, err)
			path = repository + "/" + query.Get("digest")
		}
		stored := r.Direct(http.MethodGet, path, "", nil)
		require.Equal(t, http.StatusOK, stored.Code, path)
		all = slices.DeleteFunc(all, func(u Upload) bool { return u.Path == path })
		all = append(all, Upload{path, stored.Header().Get("Content-Type"), stored.Body.Bytes()})
	}
	return all
}
