package index

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

type helmIndex struct {
	APIVersion string `json:"apiVersion"`
	Generated  string `json:"generated"`
	Entries    map[string][]*struct {
		*chart.Metadata
		URLs    []string `json:"urls"`
		Digest  string   `json:"digest"`
		Removed bool     `json:"removed,omitempty"`
	} `json:"entries"`
}

// loadAsHelm uses Helm's decoders and its chart type. Its own loader would bring in the plugin system.
func loadAsHelm(data []byte) (loaded helmIndex, err error) {
	if json.Valid(data) {
		err = json.Unmarshal(data, &loaded)
	} else {
		err = kubeyaml.UnmarshalStrict(data, &loaded)
	}
	return loaded, err
}

// isLiteral leaves out what Helm respells and the scanner does not: 1.10 or 007 without quotes, and keys in another case.
func isLiteral(text string, helms helmIndex) bool {
	var literal helmIndex
	converted, err := kubeyaml.YAMLToJSON([]byte(text))
	if err != nil || kubejson.Unmarshal(converted, &literal) != nil || !reflect.DeepEqual(literal, helms) {
		return false
	}
	for name := range helms.Entries {
		var value any
		if err := kubeyaml.Unmarshal([]byte(name), &value); err != nil || value != name {
			return false
		}
	}
	return true
}

// FuzzScan holds the scanner to Helm's reading, on the text as it is and as Helm and other programs would write it again.
func FuzzScan(f *testing.F) {
	const top = "apiVersion: v1\nentries:\n"
	f.Add(top + "  web:\n  - name: web\n    description: |\n      - version: 9.0.0\n    digest: ab\n    urls:\n    - a.tgz\n    version: 1.0.0\n" +
		"  - {name: web, version: 2.0.0-rc.1+b, urls: [b.tgz, c.tgz], removed: false}\n  db: [{name: db, version: v1.2, urls: [a]}]\ngenerated: \"2026-01-01T00:00:00Z\"\n")
	f.Add(top + "  \"web\":\n    - &first\n      name: web\n      description: \"one\n        two\"\n      keywords: &k [a, b]\n      version: '1.0.0' # c\n      urls:\n        - >-\n          https://h/a.tgz\n" +
		"    -\n      name: web\n      keywords: *k\n      annotations: {a: b}\n      dependencies:\n      - name: db\n        version: 3.0.0\n      version: 1.1.0\n      urls: [b]\n")
	f.Add(`{"apiVersion": "v1", "entries": {"web": [{"name": "web", "version": "1.0.0", "digest": "ab", "urls": ["a"]}, null], "db": []}}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = readAll(t, scanStream, text)
		helms, err := loadAsHelm([]byte(text))
		if err != nil || helms.APIVersion == "" {
			return
		}
		if len(text) <= handWritten && isLiteral(text, helms) {
			requireListed(t, helms, Scan, text)
		}
		plain, err := json.MarshalIndent(helms, "", "  ")
		require.NoError(t, err)
		requireListed(t, helms, scanStream, string(plain))
		written, err := kubeyaml.Marshal(helms)
		var tree any
		// Not every text survives Helm's own writer.
		if err != nil || yaml.Unmarshal(written, &tree) != nil {
			return
		}
		var indented bytes.Buffer
		require.NoError(t, yaml.NewEncoder(&indented).Encode(tree))
		for _, again := range [][]byte{written, indented.Bytes()} {
			if helms, err := loadAsHelm(again); err == nil {
				requireListed(t, helms, scanStream, string(again))
			}
		}
	})
}

type scanner func(*io.SectionReader) (*Index, error)

func readAll(t *testing.T, scan scanner, text string) (map[string][]Entry, error) {
	t.Helper()
	x, err := scan(reader(text))
	if err != nil {
		return nil, err
	}
	all := map[string][]Entry{}
	for _, name := range x.Names() {
		all[name], err = x.Entries(reader(text), name)
		require.NotErrorIs(t, err, fault.ErrDamaged, "the file has not changed")
		require.LessOrEqual(t, len(all[name]), len(text))
	}
	return all, nil
}

// requireListed finds every version that Helm can download. The scanner may list more: it does not judge the other fields.
func requireListed(t *testing.T, helms helmIndex, scan scanner, text string) {
	t.Helper()
	ours, err := readAll(t, scan, text)
	for name, versions := range helms.Entries {
		for _, v := range versions {
			if v != nil && isChart(v.Metadata) && len(v.URLs) > 0 && !v.Removed && fitsOnLines(name, v.URLs[0]+v.Digest) {
				require.NoError(t, err, text)
				require.Contains(t, ours[name], Entry{Version: v.Version, Digest: v.Digest, URLs: v.URLs[:1]}, "%q in\n%s", name, text)
			}
		}
	}
}

func isChart(metadata *chart.Metadata) bool {
	return metadata != nil && (&chart.Metadata{APIVersion: chart.APIVersionV1, Name: metadata.Name, Version: metadata.Version}).Validate() == nil
}

// fitsOnLines leaves out what the line scanner does not read and no repository has: a name that YAML's writers
// put after a question mark, and a URL or digest that they spread over lines.
func fitsOnLines(name, fields string) bool {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	return name != "" && len(name) <= 128 && !strings.ContainsFunc(name+fields, unprintable) && !strings.Contains(fields, " ")
}
