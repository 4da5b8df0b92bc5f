package importer

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v2"
)

var mergeKey = regexp.MustCompile(`([{,])"\\u003c\\u003c":`)

// encodeYAML goes by JSON field names. Unlike sigs.k8s.io/yaml, it bears control characters in text.
func encodeYAML[T any](value T) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	// The encoder would leave the key << unquoted, which makes it a merge.
	standIn := "k" + rand.Text()
	encoded = mergeKey.ReplaceAll(encoded, []byte(`$1"`+standIn+`":`))
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(tree)
	return bytes.ReplaceAll(text, []byte(standIn), []byte(`"<<"`)), err
}

func (r Result) title() string {
	if r.Place == "" {
		return r.From
	}
	return r.From + " (" + r.Place + ")"
}

// Remarks returns what there is to say of the result, as lines with no character that could start another.
func (r Result) Remarks() []string {
	lines := []string{r.title()}
	switch {
	case r.Error != "":
		lines = append(lines, "  failed: "+r.Error)
	case r.Skipped != "":
		lines = append(lines, "  skipped: "+r.Skipped)
	}
	for _, lost := range r.NotCarried {
		lines = append(lines, "  not carried over: "+lost.String())
	}
	for _, note := range r.Notes {
		lines = append(lines, "  note: "+note.String())
	}
	for i, line := range lines {
		lines[i] = strings.Map(func(c rune) rune {
			if unicode.IsPrint(c) {
				return c
			}
			return ' '
		}, line)
	}
	return lines
}

const whyCautious = `# Once you stay with skeg, remove deletionPolicy and globalValues: until then, deleting this keeps the release, and no global
# value reaches it. Where they are set, crds, drift and failurePolicy keep the other tool's behaviour in place of skeg's default.
`

// Resources returns the HelmReleases as a YAML stream, each under its remarks.
func Resources(results []Result) (string, error) {
	var out strings.Builder
	for _, result := range results {
		if result.Release == nil {
			continue
		}
		document, err := encodeYAML(result.Release)
		if err != nil {
			return "", fmt.Errorf("encode the resource for %s: %w", result.From, err)
		}
		fmt.Fprintf(&out, "---\n# Imported from %s\n%s%s", strings.Join(result.Remarks(), "\n# "), whyCautious, document)
	}
	return out.String(), nil
}

// Secrets returns the Secrets as a YAML stream, which is for a private file only.
func Secrets(results []Result) ([]byte, error) {
	var out []byte
	for _, result := range results {
		for _, secret := range result.Secrets {
			document, err := encodeYAML(secret)
			if err != nil {
				return nil, fmt.Errorf("encode the Secret %s: %w", secret.Name, err)
			}
			out = fmt.Appendf(out, "---\n%s", document)
		}
	}
	return out, nil
}
