package cluster

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"regexp"
	"sync"
	"time"

	"k8s.io/client-go/transport"
)

// A reconcile that has run longer than this shares only answers that are younger.
const sharedAge = time.Second

// policyPath matches what the plans of many releases ask alike: a namespace, its policies, and the asker's own rights.
var policyPath = regexp.MustCompile(`/api/v1/namespaces/[^/]+(/resourcequotas|/limitranges)?$|` +
	`/apis/autoscaling/v\d/namespaces/[^/]+/horizontalpodautoscalers$|/apis/authorization\.k8s\.io/v1/selfsubject[a-z]+reviews$`)

// sharing lets reconciles that run side by side use each other's answers about policy. A reconcile takes only an answer
// that was asked for after the reconcile began, so it is no older than its own question could have made it.
type sharing struct {
	next http.RoundTripper

	mu      sync.Mutex
	answers map[question]*answer
}

type question struct{ user, method, url, accept, body string }

type answer struct {
	asked time.Time
	// response is nil if it cannot be shared. It and body may be read once done is closed.
	done     chan struct{}
	response *http.Response
	body     []byte
}

type shareKey struct{}

// SharingPolicy returns a context whose questions about policy may be answered by those of other reconciles.
// It needs a [ReadCache], and suits only what comes before the reconcile's first write.
func SharingPolicy(ctx context.Context) context.Context {
	return context.WithValue(ctx, shareKey{}, true)
}

func newSharing(next http.RoundTripper) http.RoundTripper {
	return &sharing{next: next, answers: map[question]*answer{}}
}

func (s *sharing) RoundTrip(request *http.Request) (*http.Response, error) {
	cache := ReadCacheOf(request.Context())
	if cache == nil || (request.Method != http.MethodGet && !isReview(request)) || !policyPath.MatchString(request.URL.Path) ||
		request.Context().Value(shareKey{}) == nil {
		return s.next.RoundTrip(request)
	}
	q, err := questionOf(request)
	if err != nil {
		return nil, refuse(request, err)
	}
	a, ours := s.join(q, cache.began)
	if ours {
		return s.ask(request, a)
	}
	select {
	case <-request.Context().Done():
		return nil, refuse(request, request.Context().Err())
	case <-a.done:
	}
	if a.response == nil {
		return s.next.RoundTrip(request)
	}
	return a.replay(request), refuse(request, nil)
}

func questionOf(request *http.Request) (question, error) {
	q := question{
		user: request.Header.Get(transport.ImpersonateUserHeader), method: request.Method, url: request.URL.String(),
		accept: request.Header.Get("Accept"),
	}
	if request.GetBody == nil {
		return q, nil
	}
	body, err := request.GetBody()
	if err != nil {
		return q, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	q.body = string(text)
	return q, err
}

func (s *sharing) join(q question, since time.Time) (a *answer, ours bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.answers, func(_ question, old *answer) bool { return time.Since(old.asked) > sharedAge })
	if a = s.answers[q]; a != nil && a.asked.After(since) {
		return a, false
	}
	s.answers[q] = &answer{asked: time.Now(), done: make(chan struct{})}
	return s.answers[q], true
}

func (s *sharing) ask(request *http.Request, a *answer) (*http.Response, error) {
	defer close(a.done)
	response, err := s.next.RoundTrip(request)
	if err != nil || (response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated) {
		return response, err
	}
	defer response.Body.Close()
	if a.body, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	a.response = response
	return a.replay(request), nil
}

func (a *answer) replay(request *http.Request) *http.Response {
	response := *a.response
	response.Request = request
	response.Header = a.response.Header.Clone()
	response.Body = io.NopCloser(bytes.NewReader(a.body))
	return &response
}
