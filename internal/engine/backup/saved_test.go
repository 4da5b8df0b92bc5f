package backup

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestSavedSecretsKeepOpening(t *testing.T) {
	testenv.ReopenSamples(t, "testdata/saved-v1*.json", decodeOrigin)
	_, err := decodeOrigin([]byte(`{"version": 2, "name": {}}`))
	assert.ErrorContains(t, err, "upgrade skeg")
}

func TestRetentionOfSavedSecretsIsBoundedAndKeepsBothEnds(t *testing.T) {
	for seed := range uint64(50) {
		random, secrets := rand.New(rand.NewPCG(seed, 0)), 1+int(seed%20)
		var copies []Info
		first := map[string]Info{}
		for i := range 200 {
			next := Info{Name: fmt.Sprint("copy-", i), Secret: fmt.Sprint("secret-", random.IntN(secrets))}
			if _, seen := first[next.Secret]; !seen {
				first[next.Secret] = next
			}
			copies = append([]Info{next}, copies...)
			surplus := surplusCopies(copies)
			copies = slices.DeleteFunc(copies, func(info Info) bool { return slices.Contains(surplus, info.Name) })
			require.Contains(t, copies, next, "seed %d", seed)
			require.LessOrEqual(t, len(copies), min(savedPerRelease, secrets*(savedPerSecret+1)), "seed %d", seed)
		}
		for _, oldest := range first {
			if secrets*(savedPerSecret+1) <= savedPerRelease {
				require.Contains(t, copies, oldest, "seed %d", seed)
			}
		}
	}
}
