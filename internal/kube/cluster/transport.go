package cluster

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// readOnly lets through only reads, access reviews and dry runs, so that no fault in planning can write.
type readOnly struct{ next http.RoundTripper }

func (r readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !isDryRun(request) && !isReview(request) {
		return nil, refuse(request, fmt.Errorf("refused to send %s %s while planning: it would write", request.Method, request.URL.Path))
	}
	return r.next.RoundTrip(request)
}

var reviewPath = regexp.MustCompile(`/apis/authorization\.k8s\.io/v1/(namespaces/[^/]+/)?[a-z]+reviews$`)

func isReview(request *http.Request) bool {
	return request.Method == http.MethodPost && reviewPath.MatchString(request.URL.Path)
}

// A delete never counts: the server reads its options from the body, and then ignores the query.
func isDryRun(request *http.Request) bool {
	return request.Method != http.MethodDelete && request.URL.Query().Get("dryRun") == metav1.DryRunAll
}

type warningsKey struct{}

// Warnings gathers the warning headers of the requests made with one context.
type Warnings struct {
	mu    sync.Mutex
	texts []string
}

// CollectWarnings returns a context whose requests report their warnings. Others' warnings are dropped,
// because they can quote values.
func CollectWarnings(ctx context.Context) (context.Context, *Warnings) {
	warnings := &Warnings{}
	return context.WithValue(ctx, warningsKey{}, warnings), warnings
}

// Texts returns the warnings so far.
func (w *Warnings) Texts() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.texts)
}

type warningCollector struct{}

func (warningCollector) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if warnings, ok := ctx.Value(warningsKey{}).(*Warnings); ok {
		warnings.mu.Lock()
		defer warnings.mu.Unlock()
		warnings.texts = append(warnings.texts, text)
	}
}
