package yamltext_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

func TestErrorsGiveTheLineAndQuoteNothing(t *testing.T) {
	var laughs strings.Builder
	laughs.WriteString("a0: &a0 [MARKER]\n")
	for i := 1; i < 30; i++ {
		fmt.Fprintf(&laughs, "a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	tests := []struct{ reason, text, want string }{
		{"a tab after a key", "a: MARKER\nc:\n\td: x\n", "line 3: a tab"},
		{"a tab after a value", "a: 1\nb: MARKER\n\tc: x\n", "line 3: a tab"},
		{"text copied from a page", "a:\u00a0MARKER\nb: 1\n", "line 1: a no-break space"},
		{"text copied from Markdown", "```yaml\na: MARKER\n```\n", "line 1: a Markdown code fence"},
		{"Latin-1", "a: 1\nb: MARKER\xe9\n", "line 2: the encoding is not UTF-8"},
		{"UTF-16 without a mark", "a\x00:\x00 \x001\x00", "UTF-16"},
		{"UTF-32", "\xff\xfe\x00\x00a\x00\x00\x00", "UTF-32"},
		{"a control character", "a: 1\nb: MARKER\x1b\n", "line 2: a control character"},
		{"the first line", "a: MARKER: x\n", "line 1: invalid YAML"},
		{"indentation far from the start of its block", "a:\n  b: 1\n  c: 1\n  d: [MARKER]\n e: 1\n", "line 5: invalid YAML"},
		{"a later document", "a: 1\n---\nb: 1\n- MARKER\n", "line 4: invalid YAML"},
		{"an open quote", "a: 1\nb: \"MARKER\nc: 1\nd: 1\n", "line 2: invalid YAML"},
		{"an open bracket", "a: 1\nb: [MARKER\nc: 1\nd: 1\n", "line 2: invalid YAML"},
		{"a password that starts with a star", "a: 1\nb: *MARKER\n", "line 2: an alias"},
		{"a wrong tag", "a: !!int MARKER\n", "does not fit its !!tag"},
		{"a template", "a: 1\nb: {{ MARKER }}\n", "line 2: a key is a map"},
		{"a null key", "~: MARKER\n", "a key is null"},
		{"infinity", "a: 1\nb: .inf\n", "line 2: Helm cannot take .inf"},
		{"a key in two types", "1: a\n\"1\": MARKER\n", "line 2: this key appears both"},
		{"a merge of a scalar", "a:\n  <<: MARKER\n", "line 2: << takes a map"},
		{"YAML 1.2", "%YAML 1.2\n---\na: 1\n", "remove the %YAML line"},
		{"nested aliases", laughs.String(), "aliases expand too far"},
		{"many aliases of a long text", "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "aliases expand too far"},
		{"an anchor inside itself", "a: &MARKER [*MARKER]\n", "nests too deeply"},
		{"a merge of itself", "a: &a {<<: *a}\n", "nests too deeply"},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			_, err := yamltext.Parse([]byte(tt.text))
			require.ErrorContains(t, err, tt.want)
			assert.NotContains(t, err.Error(), "MARKER")
		})
	}
}

func TestLinesCountFromTheStartOfTheFile(t *testing.T) {
	docs, err := yamltext.Parse([]byte("\ufeff# note\r\n---\r\n---\r\na: &a\r\n  x.y: 1\r\nb:\r\n  <<: *a\r\n  list:\r\n    - k: 1\r\n\ufeff---\r\nc: |\r\n  ---"))
	require.NoError(t, err)
	require.Len(t, docs, 2)
	assert.Equal(t, map[string]int{"": 4, "a": 4, `a.x\.y`: 5, "b": 6, `b.x\.y`: 5, "b.list": 8, "b.list[0]": 9, "b.list[0].k": 9}, docs[0].Lines)
	assert.Equal(t, map[string]any{"c": "---\n"}, docs[1].Value)
	assert.Equal(t, 11, docs[1].Line(yamltext.Path{}.Key("c").Key("absent")))
}

func TestJSONEscapesThatYAMLLacks(t *testing.T) {
	docs, err := yamltext.Parse([]byte(`{"a": "x\/y \\/ \ud83d\ude00"}`))
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"a": `x/y \/ 😀`}, docs[0].Value)
}

func TestSurprises(t *testing.T) {
	tests := []struct{ text, code, want string }{
		{"country: no", finding.YAMLBoolean, "f:1: country is read as a boolean: no becomes false"},
		{"a: &a [On]\nb: *a", finding.YAMLBoolean, "f:1: a[0] is read as a boolean: On becomes true"},
		{"pos: {y: 1}", finding.YAMLBoolean, "f:1: pos.true is what the key y becomes"},
		{"big: 1000000", finding.YAMLNumber, "f:1: big is a number that a template prints differently: 1000000 becomes 1e+06"},
		{"id: 9007199254740993", finding.YAMLNumber, "becomes 9.007199254740992e+15"},
		{"tag: 1.10", finding.YAMLNumber, "1.10 becomes 1.1"},
		{"zip: 0123", finding.YAMLNumber, "0123 becomes 83"},
		{"sha: 12e3", finding.YAMLNumber, "12e3 becomes 12000"},
		{"a: 1\na: 2", finding.YAMLDuplicateKey, "f:2: a is set twice, and all that line 1 gave it is lost"},
		{"c: &c {z: 2}\nd:\n  z: 3\n  <<: *c", finding.YAMLMergeOrder, "f:4: d.z is taken from <<, which in Helm overrides line 3"},
		{"password: !abc", finding.YAMLTag, "password starts with a YAML tag"},
		{"a:\n\u00a0\u00a0b: 1", finding.YAMLOddCharacter, "f:2:"},
		{"a: “b”", finding.YAMLOddCharacter, "typographic quote"},
		{`{a: "no", b: true, c: 999999, d: 0.5, e: -1, defaultMode: 0644, f: !!str 1.10, g: 1.2.3, "y": 1, 80: a, h: 2024-01-02}`, "", ""},
		{"c: &c {z: 2}\nd:\n  <<: *c\n  z: 3", "", ""},
	}
	for _, tt := range tests {
		t.Run(tt.text, func(t *testing.T) {
			docs, err := yamltext.Parse([]byte(tt.text))
			require.NoError(t, err)
			if tt.code == "" {
				assert.Empty(t, docs[0].Surprises)
				return
			}
			require.Len(t, docs[0].Surprises, 1)
			found := docs[0].Surprises[0].Finding("f", false)
			assert.Equal(t, tt.code, found.Code)
			assert.Contains(t, found.Message, tt.want)
		})
	}
}

func TestSurpriseInASecretShowsNoValue(t *testing.T) {
	docs, err := yamltext.Parse([]byte("pin: 73737373\npassword: !MARKER\n"))
	require.NoError(t, err)
	require.Len(t, docs[0].Surprises, 2)
	for _, s := range docs[0].Surprises {
		assert.NotRegexp(t, "737|MARKER", fmt.Sprint(s.Finding("f", true)))
	}
}

// Damaged documents must fail or mean what they mean to Helm's YAML library, and every key must have a line.
func TestMeaningIsThatOfHelm(t *testing.T) {
	const sample = "a: &a {x: 1, y: no, 0x1F: 1e3}\nb:\n  z: 1_000\n  <<: [*a, {z: ~, k: 0o7}]\n  1.50: 2001-01-02\nc:\n- |\n  text\n- !!binary /w==\n- 'q': \"\\t\"\n"
	random := rand.New(rand.NewPCG(3, 4))
	parsed := 0
	for range 3000 {
		text := []byte(sample)
		for range random.IntN(3) {
			const letters = " \n:-#'\"&*![]{},|>?0.ey"
			text[random.IntN(len(text)-1)] = letters[random.IntN(len(letters))]
		}
		docs, err := yamltext.Parse(text)
		if err != nil || len(docs) == 0 {
			continue
		}
		parsed++
		var want any
		require.NoError(t, yaml.Unmarshal(text, &want), "%s", text)
		require.Equal(t, want, docs[0].Value, "%s", text)
		requireLines(t, docs[0], docs[0].Value, nil, text)
	}
	assert.Greater(t, parsed, 1000)
}

func requireLines(t *testing.T, doc yamltext.Document, value any, path yamltext.Path, text []byte) {
	t.Helper()
	require.NotZero(t, doc.Lines[path.String()], "%s in %s", path, text)
	fields, _ := value.(map[string]any)
	for key, child := range fields {
		requireLines(t, doc, child, path.Key(key), text)
	}
}

func TestPathsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	letters := []rune(`a.[]\"0é `)
	for range 2000 {
		var path yamltext.Path
		for range 1 + random.IntN(3) {
			key := ""
			for range random.IntN(4) {
				key += string(letters[random.IntN(len(letters))])
			}
			if path = path.Key(key); random.IntN(3) == 0 {
				path = path.Index(random.IntN(20))
			}
		}
		parsed, err := yamltext.ParsePath(path.String())
		require.NoError(t, err, path.String())
		require.Equal(t, path, parsed)
	}
}

func TestMalformedPaths(t *testing.T) {
	for _, text := range []string{".a", "a.", "a..b", "[0]", "a[", "a[-1]", "a[x]", "a[0]b", `a\`, "a[99999999999]"} {
		_, err := yamltext.ParsePath(text)
		assert.Error(t, err, text)
	}
}

func TestBinaryThatIsNotUTF8IsReplacedAsHelmDoes(t *testing.T) {
	const text = "!!binary /2H/: !!binary /2L/\n"
	want := map[string]any{"\ufffda\ufffd": "\ufffdb\ufffd"}
	var helms any
	require.NoError(t, yaml.Unmarshal([]byte(text), &helms))
	require.Equal(t, want, helms)

	docs, err := yamltext.Parse([]byte(text))
	require.NoError(t, err)
	assert.Equal(t, want, docs[0].Value)
	object, _, err := yamltext.NewBudget(1 << 20).Decode(text)
	require.NoError(t, err)
	assert.Equal(t, want, object)
}
