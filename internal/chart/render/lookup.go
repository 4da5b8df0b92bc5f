package render

import (
	"context"
	"errors"
	"fmt"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

type lookupKey struct{ apiVersion, kind, namespace, name string }

type lookupResult struct {
	object map[string]any
	err    error
}

// lookups asks the cluster once for each object, so that every pass sees the same.
type lookups struct {
	lookup  Lookup
	results map[lookupKey]lookupResult
	// secrets lists the data of the Secrets that were read.
	secrets []string
}

func newLookups(lookup Lookup) *lookups {
	return &lookups{lookup: lookup, results: map[lookupKey]lookupResult{}}
}

// get returns the shared result, which must not be changed. A missing object is empty.
func (l *lookups) get(ctx context.Context, key lookupKey) (map[string]any, error) {
	if err := ctx.Err(); err != nil || l.lookup == nil {
		return nil, err
	}
	result, known := l.results[key]
	if !known {
		result.object, result.err = l.lookup(ctx, key.apiVersion, key.kind, key.namespace, key.name)
		if result.err != nil {
			result.err = fmt.Errorf("look up %s %q in namespace %q: %w", key.kind, key.name, key.namespace, result.err)
		}
		if key.kind == "Secret" {
			l.secrets = append(l.secrets, stablevalues.SecretData(result.object)...)
		}
		l.results[key] = result
	}
	return result.object, result.err
}

// explain returns the error of a finished render, without what it read from Secrets. A render
// that was cancelled fails in any case, because recovery takes a failed lookup for a missing value.
func (l *lookups) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("render chart: %w", ctx.Err())
	}
	if _, namesOnly := errors.AsType[*stablevalues.NoMatchError](err); err == nil || namesOnly {
		return err
	}
	return stablevalues.Redact(err, l.secrets)
}

// copyObject copies deeply, because templates may change what they looked up. It never returns nil.
func copyObject(object map[string]any) map[string]any {
	copied := make(map[string]any, len(object))
	for key, value := range object {
		copied[key] = copyValue(value)
	}
	return copied
}

func copyValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return copyObject(value)
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = copyValue(item)
		}
		return copied
	}
	return value
}
