package yamltext_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

func TestBudgetRefusesBombs(t *testing.T) {
	laughs := "a0: &a0 [x, x]\n"
	for i := range 40 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	repeats := "\nb: [" + strings.Repeat("*a,", 50) + "]"
	longText := "a: &a " + strings.Repeat("x", 100_000) + repeats
	for reason, row := range map[string]struct{ text, want string }{
		"aliases of aliases":     {laughs, "the limit is 1 MiB"},
		"aliases of a long text": {longText, "the limit is 1 MiB"},
		"aliases of bytes":       {"a: &a !!binary " + strings.Repeat("eHh4", 25_000) + repeats, "the limit is 1 MiB"},
		"aliases in UTF-16":      {"\xFF\xFE" + strings.Join(strings.Split(longText, ""), "\x00") + "\x00", "the limit is 1 MiB"},
		"an alias of itself":     {"a: &a [*a]", "the limit is"},
		"sheer length":           {"a: " + strings.Repeat("x", 1<<20), "the limit is 1 MiB"},
		"many items":             {"[" + strings.Repeat("1,", 400_001) + "]", "the limit is 400000"},
	} {
		_, parseErr := yamltext.NewBudget(1 << 20).Parse([]byte(row.text))
		_, _, decodeErr := yamltext.NewBudget(1 << 20).Decode(row.text)
		for _, err := range []error{yamltext.NewBudget(1 << 20).Admit(row.text), decodeErr, yamltext.In("file", parseErr)} {
			assert.ErrorIs(t, err, limit.ErrExceeded, reason)
			assert.ErrorContains(t, err, row.want, reason)
		}
	}
}

func TestBudgetIsShared(t *testing.T) {
	text := "[" + strings.Repeat("1,", 10_000) + "]"
	for reason, spend := range map[string]func(*yamltext.Budget) error{
		"Parse":                func(b *yamltext.Budget) error { _, err := b.Parse([]byte(text)); return err },
		"Parse of broken text": func(b *yamltext.Budget) error { _, err := b.Parse([]byte(text + "]")); return err },
		"Decode":               func(b *yamltext.Budget) error { _, _, err := b.Decode(text); return err },
		"Weigh":                func(b *yamltext.Budget) error { return b.Weigh(map[string]any{"a": make([]any, 10_000)}) },
	} {
		budget := yamltext.NewBudget(1 << 20)
		assert.NotErrorIs(t, spend(budget), limit.ErrExceeded, reason)
		_ = spend(budget)
		assert.ErrorIs(t, spend(budget), limit.ErrExceeded, reason)
	}
}

func TestDecodeRefusesDeepNesting(t *testing.T) {
	nested := func(depth int) error {
		_, _, err := yamltext.NewBudget(1 << 20).Decode(strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth))
		return err
	}
	assert.NoError(t, nested(200))
	assert.ErrorIs(t, nested(201), limit.ErrExceeded)
	assert.ErrorIs(t, nested(10_001), limit.ErrExceeded, "the parser's own guard")
	_, err := yamltext.Parse([]byte(strings.Repeat("[", 10_001)))
	assert.ErrorIs(t, err, limit.ErrExceeded)
}

func TestDecodeAgreesWithKubernetes(t *testing.T) {
	scalars := strings.Split(`a|"1"|1|-0.0|1.0|1.5|1e3|1e-9|4.611686018427388e18|1e19|1e30|9223372036854775807|9223372036854775808|0x1F|0o17|017|1_000|`+
		`yes|off|~|""|2001-01-01|!!timestamp 2001-01-01|!!binary /w==|!!float 3|!!str 3|"<é\u2028>"|.inf|.nan|*shared|{<<: *shared, k: 2}|[]|{}`, "|")
	keys := []string{"a", "b", "c", "d", "7", "2.5", "on", "~", "!!binary /w=="}
	random := rand.New(rand.NewPCG(1, 2))
	var draw func(depth int) string
	draw = func(depth int) string {
		switch kind := random.IntN(4); {
		case depth == 0 || kind < 2:
			return scalars[random.IntN(len(scalars))]
		case kind == 2:
			return "[" + draw(depth-1) + " , " + draw(depth-1) + " ]"
		}
		return fmt.Sprintf("{%s : %s , %s : %s }", keys[random.IntN(len(keys))], draw(depth-1), keys[random.IntN(len(keys))], draw(depth-1))
	}
	for range 3000 {
		text := "shared: &shared {k: 1}\nvalue: " + draw(3)
		got, _, err := yamltext.NewBudget(1 << 20).Decode(text)
		data, wantErr := yaml.YAMLToJSON([]byte(text))
		require.Equal(t, wantErr != nil, err != nil, "%s\n%v\n%v", text, wantErr, err)
		if err == nil {
			var want any
			require.NoError(t, utiljson.Unmarshal(data, &want))
			require.Equal(t, want, got, text)
		}
	}
}
