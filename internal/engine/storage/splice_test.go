package storage

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
)

func TestSplicedRecordIsOneGzipStreamOfItsJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() []byte {
		// Past a deflate block and its window, and from all alike to incompressible.
		data, spread := make([]byte, random.IntN(1<<random.IntN(18))), 1<<random.IntN(9)
		for i := range data {
			data[i] = byte(random.IntN(spread))
		}
		return data
	}
	charts := make([]*chart.Chart, 12)
	for i := range charts {
		charts[i] = &chart.Chart{Metadata: &chart.Metadata{Name: "same"}, Templates: []*common.File{{Name: "a", Data: text()}}}
	}
	for round := range 60 {
		release := helm.Release{Info: &helm.Info{}, Chart: charts[random.IntN(len(charts))], Manifest: fmt.Sprintf("%x", text()), Version: round}
		packed, err := packRecord(release, []int{gzip.BestSpeed, gzip.BestSpeed, 2}[round%3])
		require.NoError(t, err)
		stream := bytes.NewReader(packed)
		reader, err := gzip.NewReader(stream)
		require.NoError(t, err)
		reader.Multistream(false)
		got, err := io.ReadAll(reader)
		require.NoError(t, err)
		require.Zero(t, stream.Len())
		want, err := json.Marshal(release)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got))
	}
}
