package index

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

func reader(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func entriesOf(t *testing.T, text, name string) []Entry {
	t.Helper()
	all, err := readAll(t, Scan, text)
	require.NoError(t, err)
	streamed, err := readAll(t, scanStream, text)
	require.NoError(t, err)
	require.Equal(t, all[name], streamed[name], "the same, if the index were large")
	return all[name]
}

func TestSmallIndexMayUseAllOfYAML(t *testing.T) {
	all, err := readAll(t, Scan, "apiVersion: v1\nentries:\n  web: &versions\n  - &first\n    version:\t1.0.0\n    digest: ab\n    urls: &urls [a.tgz]\n"+
		"  - <<: *first\n    version: 1.0.1\n  - {version: 1.0.2, urls: *urls}\n  ? app\n  : *versions\n")
	require.NoError(t, err)
	urls := []string{"a.tgz"}
	want := []Entry{{Version: "1.0.0", Digest: "ab", URLs: urls}, {Version: "1.0.1", Digest: "ab", URLs: urls}, {Version: "1.0.2", URLs: urls}}
	assert.Equal(t, map[string][]Entry{"web": want, "app": want}, all)
}

func TestForms(t *testing.T) {
	const one, two = "  - version: 1.0.0\n    urls:\n    - a.tgz\n", "  - {version: '2.0', urls: [b.tgz]}\n"
	const top = "apiVersion: v1\nentries:\n  web:\n"
	for reason, text := range map[string]string{
		"Helm's own":            top + one + two + "generated: today\n",
		"Windows":               "\ufeff" + strings.ReplaceAll("entries:\n  web:\n"+one+two, "\n", "\r\n"),
		"comments and quotes":   "---\n\"entries\": # all\n\n  # the app\n  'web': # it\n" + one + "# more\n" + two,
		"a dash alone":          top + "    -\n      version: 1.0.0\n      urls: [a.tgz]\n    - &x\n      urls: [b.tgz]\n      version: 2.0",
		"a flow list":           "entries:\n  web: [\n    {version: 1.0.0, urls: [a.tgz]},\n    {version: '2.0', urls: [b.tgz]}]\n",
		"all flow":              "{entries: {web: [{version: 1.0.0, urls: [a.tgz]}, {version: '2.0', urls: [b.tgz]}]}}",
		"a flood of equal keys": top + one + "  - {" + strings.Repeat("version: 3.0.0, ", 50_000) + "urls: [c.tgz]}\n" + two,
		"a flood at the top":    "{" + strings.Repeat("a: 1, ", 50_000) + "entries: {web: [{version: 1.0.0, urls: [a.tgz]}, {version: '2.0', urls: [b.tgz]}]}}",
		"a malformed entry":     top + one + "  - version: [\n    urls: }\n" + two,
		"wrong types":           top + one + "  - {version: {a: b}, urls: 3}\n  - null\n  - text\n" + two,
		"a malformed field":     top + one + "    description: \"open: [\x01\n" + two,
		"text at the margin":    top + one + "    description: a\nspilt: line\n" + two,
		"a malformed chart":     "entries:\n  bad: [[[\n  worse:\n  - ]\n  web:\n" + one + two,
		"a foreign anchor":      top + one + "    maintainers: *id001\n" + two,
		"a dependency's fields": top + one + "    dependencies:\n    - name: db\n      version: 9.0.0\n" + two,
		"a very long line":      top + one + "    icon: " + strings.Repeat("x", 600<<10) + "\n" + two,
		"removed or no URL":     top + one + "  - {version: 3.0.0, urls: [c], removed: true}\n  - version: 4.0.0\n" + two,
		"keys after entries":    top + one + two + "annotations:\n  web: other\n",
		"JSON with bad parts": "\ufeff" + `{"entries": {"a": null, "b": {"c": 1}, "web" : [{"version": "1.0.0", "urls": ["a.tgz"]},
			{"version": 7}, null, {"version": "2.0", "urls": ["b.tgz"]}]}}`,
	} {
		t.Run(reason, func(t *testing.T) {
			want := []Entry{{Version: "1.0.0", URLs: []string{"a.tgz"}}, {Version: "2.0", URLs: []string{"b.tgz"}}}
			assert.Equal(t, want, entriesOf(t, text, "web"))
		})
	}
}

func TestWhatIsNoIndex(t *testing.T) {
	for _, text := range []string{"", "<html>", `{"error": "no"}`, `{"entries": {"web": [`, "- a\n- b"} {
		_, err := Scan(reader(text))
		require.ErrorIs(t, err, errNotIndex, text)
	}
	for _, text := range []string{"apiVersion: v1\nentries: {}\n", `{"entries": null}`, "entries:\n"} {
		assert.Empty(t, entriesOf(t, text, "web"), text)
	}
}

func TestChangedFileIsNoticed(t *testing.T) {
	const text = "entries:\n  web:\n  - {version: 1.0.0, urls: [a]}\n"
	x, err := Scan(reader(text))
	require.NoError(t, err)
	_, err = x.Entries(reader(strings.Replace(text, "1", "2", 1)), "web")
	require.ErrorIs(t, err, fault.ErrDamaged)
}

func TestAnyEncoderGivesTheSameEntries(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\n", "\n\n", "  ", "entries:", "web:", "- ", "version: 9", "#", `"`, "'", "{", "[", "é", "urls:", "---", strings.Repeat("word ", 30)}
	text := func() (s string) {
		for range random.IntN(8) {
			s += pieces[random.IntN(len(pieces))]
		}
		return "x" + s
	}
	indented := func(value any) ([]byte, error) {
		var out bytes.Buffer
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2 + random.IntN(4))
		err := encoder.Encode(value)
		return out.Bytes(), err
	}
	for range 60 {
		want, listed := map[string][]Entry{}, map[string][]map[string]any{}
		for _, name := range []string{"web", "123", "true", "entries", `it's "a": b`, "a.b_c"}[random.IntN(5):] {
			for v := range 1 + random.IntN(4) {
				e := Entry{Version: fmt.Sprintf("1.%d0", v), Digest: fmt.Sprintf("%064d", v), URLs: []string{"https://h/a b#" + name[:3]}}
				want[name] = append(want[name], e)
				listed[name] = append(listed[name], map[string]any{
					"annotations": map[string]string{"version": text()}, "description": text(), "keywords": []string{text()},
					"version": e.Version, "digest": e.Digest, "urls": []string{e.URLs[0], "mirror"},
				})
			}
		}
		for _, encode := range []func(any) ([]byte, error){json.Marshal, kubeyaml.Marshal, indented} {
			data, err := encode(map[string]any{"apiVersion": "v1", "entries": listed, "generated": text()})
			require.NoError(t, err)
			streamed, err := readAll(t, scanStream, string(data))
			require.NoError(t, err)
			require.Equal(t, want, streamed, "%s", data)
		}
	}
}
