package history

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	// Room is left for what a finished operation adds: hook results and a description.
	recordLimit = corev1.MaxSecretSize - 8<<10
	// No real record unpacks to more, and a forged one must not exhaust memory.
	unpackedLimit = 128 << 20
)

// ErrTooLarge says that a revision does not fit in a Secret even without its chart's files.
var ErrTooLarge = errors.New("the release record would exceed the 1 MiB that a Secret holds")

// EncodeRecord writes a revision in Helm's format. One that does not fit is stored without the chart's files
// and then its templates, which helm does not need to read, roll back or uninstall it.
func EncodeRecord(release *helm.Release) ([]byte, error) {
	stored, chart := *release, *release.Chart
	stored.Chart = &chart
	level, limit := gzip.BestSpeed, recordLimit
	if !release.Info.Status.IsPending() {
		limit = corev1.MaxSecretSize
	}
	for _, shrink := range []func(){
		func() {},
		func() { level = gzip.BestCompression },
		func() { chart.Files = nil },
		func() { chart.Templates, chart.Schema = nil, nil },
	} {
		shrink()
		packed, err := pack(&stored, level)
		if err != nil {
			return nil, err
		}
		if base64.StdEncoding.EncodedLen(len(packed)) <= limit {
			return base64.StdEncoding.AppendEncode(nil, packed), nil
		}
	}
	return nil, ErrTooLarge
}

// DecodeRecord reads what EncodeRecord or Helm wrote.
func DecodeRecord(data []byte) (*helm.Release, error) {
	packed, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return nil, err
	}
	text, err := unpack(packed)
	if err != nil {
		return nil, err
	}
	var release helm.Release
	if err := json.Unmarshal(text, &release); err != nil {
		return nil, err
	}
	if release.Info == nil || release.Chart == nil || release.Chart.Metadata == nil {
		return nil, errors.New("it has no status or no chart")
	}
	return &release, nil
}

func pack[T any](value *T, level int) ([]byte, error) {
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, level)
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(writer).Encode(value); err != nil {
		return nil, fmt.Errorf("encode as JSON: %w", err)
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}

// unpack also accepts plain JSON, which early Helm 3 wrote.
func unpack(packed []byte) ([]byte, error) {
	if bytes.HasPrefix(packed, []byte("{")) {
		return packed, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(reader, unpackedLimit+1))
	if len(text) > unpackedLimit {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", unpackedLimit>>20)
	}
	return text, err
}
