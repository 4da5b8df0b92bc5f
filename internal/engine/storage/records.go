// Package storage stores what is known of a release: Helm's records, and skeg's own state with its lock.
// It touches only Secrets in the release's storage namespace.
package storage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

const (
	// RecordSelector selects the records of all releases.
	RecordSelector = "owner=helm"
	// NameLabel holds the name of a record's release.
	NameLabel = "name"

	recordType   = "helm.sh/release.v1"
	recordKey    = "release"
	attemptLabel = "skeg.dev/revision"
	// neverDeployedLabel holds the record's number, since later revisions inherit labels.
	neverDeployedLabel = "skeg.dev/never-deployed"
	// interruptedLabel does so too.
	interruptedLabel = "skeg.dev/interrupted"
)

// Store reads and writes one release's records and state.
type Store struct {
	Client    *cluster.Client
	Namespace string
	Release   string
}

// Header is what a record's labels say, known without fetching the record.
type Header struct {
	Revision int
	Status   common.Status
	// AttemptID tells the revisions that skeg made from others. helm copies it to the next revision, so it includes the number.
	AttemptID string
	// NeverDeployed says that the revision had not succeeded when an uninstall replaced its status.
	NeverDeployed bool
	// Interrupted says that the revision is failed only so that helm may go on. Its operation can still be finished.
	Interrupted     bool
	Modified        time.Time
	UID             types.UID
	ResourceVersion string
}

// Same reports whether two headers show one record in one status.
func (h Header) Same(other Header) bool { return h.UID == other.UID && h.Status == other.Status }

// Record is one revision as Helm stores it.
type Record struct {
	*helm.Release
	Header Header
}

func (s Store) secrets() corev1client.SecretInterface { return s.Client.Core.Secrets(s.Namespace) }

func (s Store) recordName(revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", s.Release, revision)
}

// Headers lists the revisions, oldest first.
func (s Store) Headers(ctx context.Context) ([]Header, error) {
	if headers, known := s.cachedHeaders(ctx); known {
		return headers, nil
	}
	return s.List(ctx)
}

// Watched returns the revisions as the read cache knows them, if no watch has reported a change since.
func (s Store) Watched(ctx context.Context) (headers []Header, known bool) {
	return s.cachedHeaders(cluster.AllowCached(ctx))
}

// List is like Headers, but always asks the server.
func (s Store) List(ctx context.Context) ([]Header, error) {
	began := time.Now()
	items, err := s.Client.ListMetadata(ctx, "secrets", s.Namespace, labels.Set{"owner": "helm", NameLabel: s.Release}.String())
	if err != nil {
		return nil, fmt.Errorf("list the records of release %s in namespace %s: %w", s.Release, s.Namespace, err)
	}
	var headers []Header
	for _, item := range items {
		if header := headerOf(item.ObjectMeta); item.Name == s.recordName(header.Revision) {
			headers = append(headers, header)
		}
	}
	slices.SortFunc(headers, byRevision)
	s.noteList(ctx, headers, began)
	return headers, nil
}

func byRevision(a, b Header) int { return a.Revision - b.Revision }

func headerOf(meta metav1.ObjectMeta) Header {
	revision, _ := strconv.Atoi(meta.Labels["version"])
	header := Header{
		Revision: revision, Status: common.Status(meta.Labels["status"]),
		Modified: meta.CreationTimestamp.Time, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		NeverDeployed: meta.Labels[neverDeployedLabel] == strconv.Itoa(revision),
	}
	if attemptID := meta.Labels[attemptLabel]; attemptRevision(attemptID) == revision {
		header.AttemptID = attemptID
	}
	header.Interrupted = header.Status == common.StatusFailed && meta.Labels[interruptedLabel] == strconv.Itoa(revision)
	// helm copies both time labels from the revision before, so only a later one says anything. One in the future is a wrong clock's.
	seconds, err := strconv.ParseInt(meta.Labels["modifiedAt"], 10, 64)
	if err == nil && seconds > header.Modified.Unix() && seconds <= time.Now().Unix() {
		header.Modified = time.Unix(seconds, 0)
	}
	return header
}

// Get fetches one revision.
func (s Store) Get(ctx context.Context, revision int) (*Record, error) {
	secret, err := s.read(ctx, s.recordName(revision))
	if err != nil {
		return nil, fmt.Errorf("read revision %d of release %s: %w", revision, s.Release, err)
	}
	release, err := s.decode(ctx, secret)
	if err != nil {
		return nil, fmt.Errorf("the record in Secret %s/%s is damaged: %w; restore it from a backup, or delete it to forget that revision",
			s.Namespace, secret.Name, err)
	}
	release.Labels = secret.Labels
	return &Record{Release: release, Header: headerOf(secret.ObjectMeta)}, nil
}

// Create stores a new revision. Only one writer can, so it fails with [ErrStale] when helm was quicker.
func (s Store) Create(ctx context.Context, release *helm.Release, attemptID string) (*Record, error) {
	release.Labels = maps.Clone(release.Labels)
	if release.Labels == nil {
		release.Labels = map[string]string{}
	}
	delete(release.Labels, "modifiedAt")
	delete(release.Labels, interruptedLabel)
	release.Labels[attemptLabel] = attemptID
	secret, err := s.encode(ctx, release, "createdAt")
	if err == nil {
		began := time.Now()
		secret, err = s.secrets().Create(ctx, secret, metav1.CreateOptions{FieldManager: cluster.FieldManager})
		s.written(ctx, s.recordName(release.Version), secret, err, began)
	}
	if apierrors.IsAlreadyExists(err) {
		return nil, ErrStale
	}
	if err != nil {
		return nil, fmt.Errorf("store revision %d of release %s: %w", release.Version, s.Release, err)
	}
	release.Labels = secret.Labels
	return &Record{Release: release, Header: headerOf(secret.ObjectMeta)}, nil
}

// Update stores a record's new status and description. It fails with [ErrStale] if helm has changed the status or deleted the record.
func (s Store) Update(ctx context.Context, record *Record, status common.Status, description string) error {
	var marks labels.Set
	if was := record.Header.Status; status == common.StatusUninstalling && (was == common.StatusFailed || was.IsPending()) {
		marks = labels.Set{neverDeployedLabel: strconv.Itoa(record.Version)}
	}
	return s.update(ctx, record, status, description, marks)
}

func (s Store) update(ctx context.Context, record *Record, status common.Status, description string, marks labels.Set) error {
	record.SetStatus(status, description)
	err := retry.OnError(retry.DefaultRetry, apierrors.IsConflict, func() error {
		record.Labels = maps.Clone(record.Labels)
		delete(record.Labels, interruptedLabel)
		record.Labels = labels.Merge(record.Labels, marks)
		err := s.put(ctx, record)
		if apierrors.IsConflict(err) {
			return cmp.Or(s.catchUp(ctx, record), err)
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		err = ErrStale
	}
	if err != nil {
		return fmt.Errorf("mark revision %d of release %s as %s: %w", record.Version, s.Release, status, err)
	}
	return nil
}

func (s Store) put(ctx context.Context, record *Record) error {
	secret, err := s.encode(ctx, record.Release, "modifiedAt")
	if err != nil {
		return err
	}
	secret.UID = record.Header.UID
	secret.ResourceVersion = record.Header.ResourceVersion
	began := time.Now()
	secret, err = s.secrets().Update(ctx, secret, metav1.UpdateOptions{FieldManager: cluster.FieldManager})
	if s.written(ctx, s.recordName(record.Version), secret, err, began); err == nil {
		record.Header = headerOf(secret.ObjectMeta)
	}
	return err
}

// catchUp takes in a change to a record that left its status alone, such as a new label.
func (s Store) catchUp(ctx context.Context, record *Record) error {
	secret, err := s.secrets().Get(ctx, s.recordName(record.Version), metav1.GetOptions{})
	if err != nil {
		return err
	}
	current := headerOf(secret.ObjectMeta)
	// The new status is there already if the client has sent the write twice.
	if !current.Same(record.Header) && !current.Same(Header{UID: record.Header.UID, Status: record.Info.Status}) {
		return ErrStale
	}
	record.Header = current
	record.Labels = secret.Labels
	return nil
}

func (s Store) encode(ctx context.Context, release *helm.Release, timeLabel string) (*corev1.Secret, error) {
	data, err := EncodeRecord(release)
	if err != nil {
		return nil, err
	}
	s.noteDecoded(ctx, data, release)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: s.recordName(release.Version), Labels: labels.Merge(release.Labels, labels.Set{
			"owner": "helm", NameLabel: s.Release, "status": release.Info.Status.String(),
			"version": strconv.Itoa(release.Version), timeLabel: strconv.FormatInt(time.Now().Unix(), 10),
		})},
		Type: recordType,
		Data: map[string][]byte{recordKey: data},
	}, nil
}

// Delete removes one revision.
func (s Store) Delete(ctx context.Context, header Header) error {
	err := s.secrets().Delete(ctx, s.recordName(header.Revision), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &header.UID}})
	s.written(ctx, s.recordName(header.Revision), nil, err, time.Now())
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete revision %d of release %s: %w", header.Revision, s.Release, err)
	}
	return nil
}

// Surplus returns the oldest revisions beyond limit, sparing the latest and the last deployed. A limit of 0 keeps all.
func Surplus(headers []Header, limit int) []Header {
	if limit == 0 || len(headers) <= limit {
		return nil
	}
	deployed, _ := Snapshot{Headers: headers}.Deployed()
	var surplus []Header
	for _, header := range headers[:len(headers)-1] {
		if len(headers)-len(surplus) > limit && header.Revision != deployed.Revision {
			surplus = append(surplus, header)
		}
	}
	return surplus
}
