package sourcetest

import (
	"bytes"
	"embed"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"
)

//go:embed testdata
var recordings embed.FS

// CosignLayout is a way in which cosign stores signatures.
type CosignLayout string

// The layouts of cosign 2 and cosign 3.
const (
	CosignSimple CosignLayout = "simple"
	CosignBundle CosignLayout = "bundle"
)

// Cosigned is the chart "signed" at version 1.0.0, as `helm push` and `cosign sign` left it in a registry.
type Cosigned struct {
	Digest string
	// Keys are the public keys that signed it, by kind: ecdsa, p384, rsa and ed25519.
	// In the bundle layout, the key "attester" made only an attestation.
	Keys    map[string]string
	Uploads []Upload
}

// Upload is a blob or a manifest.
type Upload struct {
	Path, ContentType string
	Body              []byte
}

// LoadCosigned fills the registry from a recording of the real programs. TestRecordCosign makes those.
func (r *Registry) LoadCosigned(layout CosignLayout) Cosigned {
	r.t.Helper()
	data, err := recordings.ReadFile("testdata/cosign-" + string(layout) + ".json")
	require.NoError(r.t, err)
	var signed Cosigned
	require.NoError(r.t, json.Unmarshal(data, &signed))
	for _, upload := range signed.Uploads {
		method := http.MethodPut
		path := upload.Path
		if repository, digest, ok := strings.Cut(path, "/blobs/"); ok {
			method = http.MethodPost
			path = repository + "/blobs/uploads/?digest=" + digest
		} else if r.options.Referrers && strings.HasSuffix(path, strings.Replace(signed.Digest, ":", "-", 1)) {
			continue // cosign writes the fallback tag only where it is needed
		}
		require.Equal(r.t, http.StatusCreated, r.Direct(method, path, upload.ContentType, bytes.NewReader(upload.Body)).Code, path)
	}
	return signed
}
