package values

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// hasSOPSMetadata tells an encrypted document from values that merely have a key named sops.
func hasSOPSMetadata(doc yamltext.Document) bool {
	_, ok := yamltext.Path{}.Key(sopsKey).Key("mac").Lookup(doc.Value)
	return ok
}

// ciphertext finds an encrypted value that has lost its metadata. A whole encrypted object inside
// the values, such as a resource for another controller to decrypt, is the chart's business.
func ciphertext(value any, path yamltext.Path) (yamltext.Path, bool) {
	switch v := value.(type) {
	case string:
		return path, sealedValue.MatchString(v)
	case map[string]any:
		if len(path) > 0 && hasSOPSMetadata(yamltext.Document{Value: v}) {
			return nil, false
		}
		for _, key := range sortedKeys(v) {
			if at, found := ciphertext(v[key], path.Key(key)); found {
				return at, true
			}
		}
	case []any:
		for i, item := range v {
			if at, found := ciphertext(item, path.Index(i)); found {
				return at, true
			}
		}
	}
	return nil, false
}

// encryptedBytes reports whether the content for a targetPath has anything that SOPS encrypted,
// in whatever format, and returns its documents if it has any.
func (r *resolver) encryptedBytes(data []byte) ([]yamltext.Document, bool) {
	if text, _ := yamltext.Text(data); !strings.Contains(text, sealedPrefix) {
		return nil, false
	}
	docs, _ := r.budget.Parse(data)
	return docs, true
}

// isWholeFile recognises SOPS's binary form: JSON with the whole file under the key data.
func isWholeFile(docs []yamltext.Document) bool {
	if len(docs) != 1 || docs[0].Root.Style != yaml.FlowStyle || !hasSOPSMetadata(docs[0]) {
		return false
	}
	fields, _ := docs[0].Value.(map[string]any)
	_, isText := fields["data"].(string)
	return isText && slices.Equal(sortedKeys(fields), []string{"data", sopsKey})
}

func (r *resolver) decryptWhole(ctx context.Context, docs []yamltext.Document) (string, error) {
	if !isWholeFile(docs) {
		return "", errors.New("encrypted with SOPS value by value, but targetPath needs the bytes of a whole file; " +
			"encrypt it with --input-type binary, or leave out targetPath")
	}
	plain, err := decrypt(docs, r.keyring(ctx))
	if err != nil {
		return "", err
	}
	text, ok := plain[0]["data"].(string)
	if !ok {
		return "", errors.New("the encrypted data is not text or bytes; encrypt it with --input-type binary")
	}
	return text, nil
}

func (r *resolver) decryptDocuments(ctx context.Context, docs []yamltext.Document) ([]yamltext.Document, error) {
	plain, err := decrypt(docs, r.keyring(ctx))
	if err != nil {
		return nil, err
	}
	// SOPS uses the binary form for any file name that it does not know, values included.
	if text, ok := plain[0]["data"].(string); ok && isWholeFile(docs) {
		return r.budget.Parse([]byte(text))
	}
	for i := range docs {
		docs[i].Value = plain[i]
		docs[i].Surprises = nil
	}
	return docs, nil
}
