package storage

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
)

// gzipHeader names deflate, and no file, time or system (RFC 1952).
const gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

var (
	// A writer allocates over a megabyte, which costs more than packing a small record does.
	fastWriters = sync.Pool{New: func() any {
		writer, _ := flate.NewWriter(nil, flate.BestSpeed)
		return writer
	}}
	// Most of a record is its chart, which is the same in each of the record's writes and often in many releases.
	deflatedCharts, _ = lru.New[deflatedKey, []byte](8)
)

type deflatedKey struct {
	text  [sha256.Size]byte
	level int
}

// packRecord returns a release as one ordinary gzip stream of its JSON, whose first blocks may come from an earlier call.
func packRecord(release helm.Release, level int) ([]byte, error) {
	chart, err := json.Marshal(release.Chart)
	if err != nil {
		return nil, fmt.Errorf("encode the chart as JSON: %w", err)
	}
	release.Chart = nil
	rest, err := json.Marshal(&release)
	if err != nil {
		return nil, fmt.Errorf("encode as JSON: %w", err)
	}
	// The rest always has its info, so its opening brace can become a comma.
	head := slices.Concat([]byte(`{"chart":`), chart)
	rest[0] = ','
	key := deflatedKey{sha256.Sum256(head), level}
	blocks, known := deflatedCharts.Get(key)
	if !known {
		if blocks = deflate(head, level, (*flate.Writer).Flush); len(blocks) <= recordLimit {
			deflatedCharts.Add(key, blocks)
		}
	}
	return envelop(slices.Concat(blocks, deflate(rest, level, (*flate.Writer).Close)), head, rest), nil
}

// pack returns a value as gzipped JSON.
func pack[T any](value *T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode as JSON: %w", err)
	}
	return envelop(deflate(text, flate.BestSpeed, (*flate.Writer).Close), text), nil
}

// deflate compresses text by itself. Other blocks may follow if it ends with Flush, and none if with Close.
func deflate(text []byte, level int, end func(*flate.Writer) error) []byte {
	var blocks bytes.Buffer
	var writer *flate.Writer
	if level == flate.BestSpeed {
		writer, _ = fastWriters.Get().(*flate.Writer)
		writer.Reset(&blocks)
		defer fastWriters.Put(writer)
	} else {
		writer, _ = flate.NewWriter(&blocks, level)
	}
	// A buffer takes every write.
	_, _ = writer.Write(text)
	_ = end(writer)
	return blocks.Bytes()
}

// envelop makes a gzip stream of the deflated blocks of some texts.
func envelop(blocks []byte, texts ...[]byte) []byte {
	var sum, size uint32
	for _, text := range texts {
		sum = crc32.Update(sum, crc32.IEEETable, text)
		size = size + uint32(len(text)) //nolint:gosec // gzip keeps the size modulo 2^32.
	}
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(slices.Concat([]byte(gzipHeader), blocks), sum), size)
}
