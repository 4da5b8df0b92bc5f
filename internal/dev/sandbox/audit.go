package sandbox

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const auditLogFile = "audit.log"

// Request is one request to the API server by someone other than the control plane.
type Request struct {
	Time time.Time
	User string
	// As is the impersonated user, if any.
	As        string
	UserAgent string
	// Verb is the verb that RBAC knows. A server-side apply is a patch.
	Verb string
	URI  string
	// Resource is the plural, such as deployments. It is empty for discovery.
	Resource, Subresource string
	Group, Version        string
	Namespace, Name       string
	DryRun                bool
	// Code is the HTTP status of the response.
	Code int
}

// IsWrite reports whether the request tried to change stored state. Dry runs and reviews do not.
func (r Request) IsWrite() bool {
	review := r.Group == "authorization.k8s.io" || r.Group == "authentication.k8s.io"
	return !r.DryRun && !review && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

func (r Request) String() string {
	text := fmt.Sprintf("%s %s %s %s: %d", r.User, r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.Code)
	if r.DryRun {
		text += " (dry run)"
	}
	return text
}

// Query selects requests. Every field that is set must match.
type Query struct {
	// User matches the caller or the user that it impersonates.
	User string
	// UserAgent matches as a prefix.
	UserAgent string
	Namespace string
	Verb      string
	Resource  string
	Name      string
	Since     time.Time
	// Writes selects the requests for which IsWrite holds.
	Writes bool
	// DryRuns selects dry runs.
	DryRuns bool
}

func (q Query) matches(r Request) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return (is(q.User, r.User) || q.User == r.As) && strings.HasPrefix(r.UserAgent, q.UserAgent) &&
		is(q.Namespace, r.Namespace) && is(q.Verb, r.Verb) && is(q.Resource, r.Resource) && is(q.Name, r.Name) &&
		!r.Time.Before(q.Since) && (!q.Writes || r.IsWrite()) && (!q.DryRuns || r.DryRun)
}

// Audit returns the matching requests in the order in which they arrived.
// A request is there as soon as it has been answered; a watch, as soon as it has started.
func (s *Sandbox) Audit(query Query) ([]Request, error) {
	s.audit.mutex.Lock()
	defer s.audit.mutex.Unlock()
	if err := s.audit.readNew(); err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	var found []Request
	for _, request := range s.audit.requests {
		if query.matches(request) {
			found = append(found, request)
		}
	}
	slices.SortStableFunc(found, func(a, b Request) int { return a.Time.Compare(b.Time) })
	return found, nil
}

// auditLog holds the part of the file that has been read.
type auditLog struct {
	path     string
	mutex    sync.Mutex
	offset   int64
	requests []Request
}

func (l *auditLog) readNew() error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // A line without its end is still being written.
		}
		if err != nil {
			return err
		}
		request, err := parseAuditEvent(line)
		if err != nil {
			return err
		}
		l.offset += int64(len(line))
		l.requests = append(l.requests, request)
	}
}

func parseAuditEvent(line []byte) (Request, error) {
	var event struct {
		RequestReceivedTimestamp    time.Time
		RequestURI, Verb, UserAgent string
		User, ImpersonatedUser      struct{ Username string }
		ObjectRef                   struct{ APIGroup, APIVersion, Resource, Subresource, Namespace, Name string }
		ResponseStatus              struct{ Code int }
		// RequestObject is logged only for deletes, which carry dryRun in their body.
		RequestObject struct{ DryRun []string }
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return Request{}, err
	}
	uri, err := url.ParseRequestURI(event.RequestURI)
	if err != nil {
		return Request{}, err
	}
	return Request{
		Time:        event.RequestReceivedTimestamp,
		User:        event.User.Username,
		As:          event.ImpersonatedUser.Username,
		UserAgent:   event.UserAgent,
		Verb:        event.Verb,
		URI:         event.RequestURI,
		Group:       event.ObjectRef.APIGroup,
		Version:     event.ObjectRef.APIVersion,
		Resource:    event.ObjectRef.Resource,
		Subresource: event.ObjectRef.Subresource,
		Namespace:   event.ObjectRef.Namespace,
		Name:        event.ObjectRef.Name,
		DryRun:      uri.Query().Has("dryRun") || len(event.RequestObject.DryRun) > 0,
		Code:        event.ResponseStatus.Code,
	}, nil
}
