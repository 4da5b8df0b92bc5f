package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	secretPrefix = "skeg.backup.v1."
	secretType   = "skeg.dev/backup.v1"
	dataKey      = "part"
	// nameAnnotation is on every part, and indexAnnotation only on the last, which makes the backup complete.
	nameAnnotation  = "skeg.dev/backup-name"
	indexAnnotation = "skeg.dev/backup-index"
	// seriesLabel is the same on all backups of one CRD by one release.
	seriesLabel    = "skeg.dev/backup"
	partSize       = 900 << 10
	cleanupTimeout = 5 * time.Second
)

// Secrets keeps backups in one namespace, each split over as many Secrets as it needs.
type Secrets struct {
	Client    *cluster.Client
	Namespace string
}

// index describes a complete backup.
type index struct {
	Info
	Parts int `json:"parts"`
	// Attempt and Since, the time of the first try, are the same for all tries at one change.
	Attempt string    `json:"attempt"`
	Since   time.Time `json:"since"`
}

// Save writes a backup, and deletes those of the same release and CRD that retention no longer keeps.
// For a release it must be called under the release's lock.
func (s Secrets) Save(ctx context.Context, source Source) (Info, error) {
	info := source.newInfo()
	parts := &partWriter{store: s, name: info.Name, series: label(source.Release, info.CRD)}
	retain := func() ([]index, error) {
		if source.Release == "" {
			return nil, nil
		}
		return s.prune(ctx, parts.series)
	}
	// Pruning first too keeps a process that dies at each try from filling the namespace.
	earlier, err := retain()
	if err != nil {
		return Info{}, err
	}
	info.Objects, err = source.writeTo(ctx, writerFunc(func(data []byte) (int, error) { return len(data), parts.add(ctx, data) }), info)
	if err == nil {
		versions, _ := json.Marshal(manifest.Items(source.CRD.Object, "spec", "versions"))
		complete := index{Info: info, Attempt: label(string(source.CRD.GetUID()), string(versions), source.Goal)}
		complete.Since = firstTry(complete, earlier)
		err = parts.finish(ctx, complete)
	}
	if err != nil {
		parts.discard(ctx)
		return Info{}, err
	}
	info.Location = s.location(info.Name)
	_, err = retain()
	return info, err
}

func label(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (s Secrets) location(name string) string {
	return "Secret/" + s.Namespace + "/" + secretPrefix + name
}

// partName names any part but the last, which has no number.
func partName(name string, number int) string {
	return secretPrefix + name + "." + strconv.Itoa(number)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// partWriter stores each part as it fills, so that memory does not grow with the backup.
type partWriter struct {
	store        Secrets
	name, series string
	pending      bytes.Buffer
	written      []string
}

func (w *partWriter) add(ctx context.Context, data []byte) error {
	for w.pending.Write(data); w.pending.Len() > partSize; {
		if err := w.create(ctx, partName(w.name, len(w.written)+1), map[string]string{}); err != nil {
			return err
		}
	}
	return nil
}

func (w *partWriter) finish(ctx context.Context, complete index) error {
	complete.Parts = len(w.written) + 1
	encoded, err := json.Marshal(complete)
	if err != nil {
		return err
	}
	return w.create(ctx, secretPrefix+w.name, map[string]string{indexAnnotation: string(encoded)})
}

func (w *partWriter) create(ctx context.Context, name string, annotations map[string]string) error {
	annotations[nameAnnotation] = w.name
	w.written = append(w.written, name)
	_, err := w.store.Client.Core.Secrets(w.store.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{seriesLabel: w.series}, Annotations: annotations},
		Type:       secretType, Immutable: new(true), Data: map[string][]byte{dataKey: w.pending.Next(partSize)},
	}, metav1.CreateOptions{FieldManager: "skeg"})
	if err != nil {
		return fmt.Errorf("create Secret %s/%s: %w", w.store.Namespace, name, err)
	}
	return nil
}

// discard removes an unfinished backup if it can. What stays is removed by the release's next backup.
func (w *partWriter) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = w.store.remove(ctx, w.written)
}

// remove deletes a backup's Secrets from the last to the first, so that it never looks complete without being so.
func (s Secrets) remove(ctx context.Context, names []string) error {
	for i := len(names) - 1; i >= 0; i-- {
		if err := s.Client.Core.Secrets(s.Namespace).Delete(ctx, names[i], metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete an old backup's Secret: %w", err)
		}
	}
	return nil
}

// survey returns the complete backups, and the Secrets of all by the backup's name, each with its last part last.
func (s Secrets) survey(ctx context.Context, selector string) (complete []index, secrets map[string][]string, err error) {
	items, err := s.Client.ListMetadata(ctx, "secrets", s.Namespace, selector)
	if err != nil {
		return nil, nil, fmt.Errorf("list the backups in namespace %s: %w", s.Namespace, err)
	}
	secrets = map[string][]string{}
	for _, secret := range items {
		name := secret.Annotations[nameAnnotation]
		encoded, isLast := secret.Annotations[indexAnnotation]
		if !isLast {
			secrets[name] = append([]string{secret.Name}, secrets[name]...)
			continue
		}
		secrets[name] = append(secrets[name], secret.Name)
		var found index
		if json.Unmarshal([]byte(encoded), &found) != nil {
			found.Problem = errDamaged.Error()
		}
		found.Name = name
		found.Location = s.location(name)
		complete = append(complete, found)
	}
	return complete, secrets, nil
}

// List describes the namespace's backups whose last part was written.
func (s Secrets) List(ctx context.Context) ([]Info, error) {
	complete, secrets, err := s.survey(ctx, seriesLabel)
	infos := make([]Info, len(complete))
	for i, found := range complete {
		if infos[i] = found.Info; len(secrets[found.Name]) < found.Parts {
			infos[i].Problem = errDamaged.Error()
		}
	}
	return infos, err
}

// Load reads and checks the backup of that name. The error is [fs.ErrNotExist] when there is none.
func (s Secrets) Load(ctx context.Context, name string) (*Backup, error) {
	name = strings.TrimPrefix(name, secretPrefix)
	secrets := s.Client.Core.Secrets(s.Namespace)
	unreadable := func(err error) error { return fmt.Errorf("read backup %s: %w", s.location(name), err) }
	last, err := secrets.Get(ctx, secretPrefix+name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, unreadable(err)
	}
	var found index
	if json.Unmarshal([]byte(last.Annotations[indexAnnotation]), &found) != nil {
		return nil, unreadable(errDamaged)
	}
	var data bytes.Buffer
	for number := 1; number < found.Parts; number++ {
		part, err := secrets.Get(ctx, partName(name, number), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("part %d of %d is missing, so %w", number, found.Parts, errDamaged)
		}
		if err != nil {
			return nil, unreadable(err)
		}
		data.Write(part.Data[dataKey])
	}
	data.Write(last.Data[dataKey])
	backup, err := decode(&data)
	if err != nil {
		return nil, unreadable(err)
	}
	backup.Info.Name = name
	backup.Info.Location = s.location(name)
	return backup, nil
}
