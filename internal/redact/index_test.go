package redact

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestManyFormsAreFoundAsFewAre(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	word := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = "abc\xff"[random.IntN(4)]
		}
		return string(letters)
	}
	forms := map[string]struct{}{}
	for len(forms) <= fewForms {
		forms[word(1+random.IntN(9))] = struct{}{}
	}
	x := newIndex(forms)
	for range 300 {
		text := word(1 + random.IntN(40))
		want := slices.DeleteFunc(slices.Clone(x.longestFirst), func(form string) bool { return !strings.Contains(text, form) })
		require.True(t, slices.Equal(want, x.candidates(text)), "%q", text)
	}
}
