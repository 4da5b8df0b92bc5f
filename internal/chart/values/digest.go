package values

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func digests(globals, own stack) (ownDigest, globalDigest string) {
	// A target that edits a list of the chart or of the global values cannot be applied yet, and counts by itself.
	merged := own.documents()
	var pending []any
	for _, l := range own {
		if l.target == nil {
			continue
		}
		edited, err := l.deliver(merged, func(yamltext.Path) (any, error) { return nil, errors.ErrUnsupported })
		if err != nil || len(pending) > 0 {
			pending = append(pending, l.target.String(), l.text)
		} else {
			merged = edited
		}
	}
	ownDigest = digest(merged, pending)
	if len(globals) == 0 {
		return ownDigest, ""
	}
	// One layer can clear a global map that a later layer fills again, which neither half shows alone.
	together := slices.Concat(globals, own).documents()
	if !reflect.DeepEqual(together, loader.MergeMaps(globals.documents(), own.documents())) {
		return ownDigest, digest(globals.documents(), together)
	}
	return ownDigest, digest(globals.documents())
}

// digest must never change its result for the same values: that would upgrade every release.
func digest(values ...any) string {
	hash := sha256.New()
	writeCanonical(hash, values)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// writeCanonical does not use JSON, which would give the same text for different bytes that are not UTF-8.
func writeCanonical(w io.Writer, value any) {
	write := func(s string) { _, _ = io.WriteString(w, s) }
	switch v := value.(type) {
	case map[string]any:
		write("m" + strconv.Itoa(len(v)) + ":")
		for _, key := range sortedKeys(v) {
			writeCanonical(w, key)
			writeCanonical(w, v[key])
		}
	case []any:
		write("l" + strconv.Itoa(len(v)) + ":")
		for _, item := range v {
			writeCanonical(w, item)
		}
	case string:
		write("s" + strconv.Itoa(len(v)) + ":" + v)
	case float64:
		write("n" + strconv.FormatFloat(v, 'g', -1, 64) + ";")
	case bool:
		write(strconv.FormatBool(v))
	default:
		write("~")
	}
}
