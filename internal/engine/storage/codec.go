package storage

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-dev/skeg/internal/limit"
)

const (
	// Room is left for what a finished operation adds: a description, and each hook's result.
	recordLimit = corev1.MaxSecretSize - 8<<10
	roomPerHook = 64
	// No real record unpacks to more, and a forged one must not exhaust memory.
	unpackedLimit = 64 << 20
	// A short text of many empty items decodes to far more than its size.
	itemLimit = 2_000_000
)

// ErrTooLarge says that a revision does not fit in a Secret even without its chart's files.
var ErrTooLarge = errors.New("the release record would exceed the 1 MiB that a Secret holds")

// EncodeRecord writes a revision in Helm's format. One that does not fit is stored without the chart's files
// and then its templates, which helm does not need to read, roll back or uninstall it.
func EncodeRecord(release *helm.Release) ([]byte, error) {
	stored := *release
	chart := *release.Chart
	stored.Chart = &chart
	level := gzip.BestSpeed
	room := recordLimit - roomPerHook*len(release.Hooks)
	if !release.Info.Status.IsPending() {
		room = corev1.MaxSecretSize
	}
	for _, shrink := range []func(){
		func() {},
		func() { level = gzip.BestCompression },
		func() { chart.Files = nil },
		func() {
			chart.Templates = nil
			chart.Schema = nil
		},
	} {
		shrink()
		packed, err := packAtLevel(&stored, level)
		if err != nil {
			return nil, err
		}
		if base64.StdEncoding.EncodedLen(len(packed)) <= room {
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

// A gzip writer allocates over a megabyte, which costs more than compressing a small record does.
var fastWriters = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return writer
}}

// pack returns a value as gzipped JSON.
func pack[T any](value *T) ([]byte, error) { return packAtLevel(value, gzip.BestSpeed) }

func packAtLevel[T any](value *T, level int) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode as JSON: %w", err)
	}
	var packed bytes.Buffer
	var writer *gzip.Writer
	if level == gzip.BestSpeed {
		writer, _ = fastWriters.Get().(*gzip.Writer)
		defer fastWriters.Put(writer)
		writer.Reset(&packed)
	} else if writer, err = gzip.NewWriterLevel(&packed, level); err != nil {
		return nil, err
	}
	if _, err := writer.Write(text); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}

var readers = sync.Pool{New: func() any { return new(gzip.Reader) }}

// unpack also accepts plain JSON, which early Helm 3 wrote.
func unpack(packed []byte) (text []byte, err error) {
	if text = packed; !bytes.HasPrefix(packed, []byte("{")) {
		reader, _ := readers.Get().(*gzip.Reader)
		defer readers.Put(reader)
		if err := reader.Reset(bytes.NewReader(packed)); err != nil {
			return nil, err
		}
		text, err = io.ReadAll(io.LimitReader(reader, unpackedLimit+1))
	}
	if len(text) > unpackedLimit {
		return nil, limit.Errorf("it unpacks to more than %d MiB, which is the limit", unpackedLimit>>20)
	}
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("["))+bytes.Count(text, []byte(",")) > itemLimit {
		return nil, limit.Errorf("it has more than %d items, which is the limit", itemLimit)
	}
	return text, err
}
