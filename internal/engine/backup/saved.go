package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	savedPrefix     = "skeg.saved.v1."
	savedType       = "skeg.dev/saved.v1"
	savedVersion    = 1
	savedAnnotation = "skeg.dev/saved-from"
	// savedLabel is the same on all that one release has saved.
	savedLabel = "skeg.dev/saved"

	savedPerSecret  = 5
	savedPerRelease = 50
)

// SavedSecrets keeps, in one namespace, the data that skeg overwrote or deleted in Secrets.
// Each copy is a Secret with the same keys, so that kubectl can read it too.
type SavedSecrets struct {
	Client    *cluster.Client
	Namespace string
}

// SavedSecret is some or all of the data that a Secret had.
type SavedSecret struct {
	Origin
	Data map[string][]byte
}

// Origin says where saved data comes from.
type Origin struct {
	Version   int       `json:"version"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Type      string    `json:"type,omitempty"`
	Release   string    `json:"release,omitempty"`
	Created   time.Time `json:"created"`
}

// ID names the Secret that had the data.
func (o Origin) ID() manifest.ID {
	return manifest.ID{Kind: "Secret", Namespace: o.Namespace, Name: o.Name}
}

// KeysOf returns the given keys of a live Secret, to be saved for a release.
func KeysOf(live *unstructured.Unstructured, keys []string, release string) SavedSecret {
	saved := SavedSecret{Origin: Origin{Namespace: live.GetNamespace(), Name: live.GetName(), Release: release}, Data: map[string][]byte{}}
	saved.Type, _ = live.Object["type"].(string)
	data := manifest.Data(live)
	for _, key := range keys {
		saved.Data[key] = []byte(data[key])
	}
	return saved
}

// Save stores a copy unless the Secret's latest is the same, and returns its name.
// The garbage collector deletes a copy with owners once they have all gone.
func (s SavedSecrets) Save(ctx context.Context, saved SavedSecret, owners []metav1.OwnerReference) (string, error) {
	series := label(saved.Release)
	earlier, err := s.list(ctx, savedLabel+"="+series)
	if err != nil {
		return "", err
	}
	if at := slices.IndexFunc(earlier, func(info Info) bool { return info.Secret == saved.ID().String() }); at >= 0 {
		if latest, err := s.Load(ctx, earlier[at].Name); err == nil && maps.EqualFunc(latest.Secret.Data, saved.Data, bytes.Equal) {
			return earlier[at].Name, nil
		}
	}
	saved.Version = savedVersion
	saved.Created = time.Now().UTC()
	origin, err := json.Marshal(saved.Origin)
	if err != nil {
		return "", err
	}
	name := uniqueName(saved.Name, saved.Created)
	_, err = s.Client.Core.Secrets(s.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: savedPrefix + name, Labels: map[string]string{savedLabel: series},
			Annotations: map[string]string{savedAnnotation: string(origin)}, OwnerReferences: owners,
		},
		Type: savedType, Immutable: new(true), Data: saved.Data,
	}, metav1.CreateOptions{FieldManager: fieldManager})
	if err != nil {
		// A webhook's refusal may quote the data.
		return "", fmt.Errorf("create a Secret in namespace %s: %w", s.Namespace, withoutValues(err))
	}
	for _, old := range surplusCopies(append([]Info{s.describe(name, saved.Origin)}, earlier...)) {
		// One that stays is deleted with the next copy.
		_ = s.Client.Core.Secrets(s.Namespace).Delete(ctx, savedPrefix+old, metav1.DeleteOptions{})
	}
	return name, nil
}

// surplusCopies names those of a release's copies, newest first, that retention does not keep.
// A Secret's oldest stays, so that a writer who keeps changing it cannot push out the value from before.
func surplusCopies(copies []Info) (surplus []string) {
	oldest := map[string]string{}
	count := map[string]int{}
	kept := 0
	for _, info := range copies {
		oldest[info.Secret] = info.Name
	}
	for _, info := range copies {
		count[info.Secret]++
		switch {
		case info.Problem != "":
			// It may be a newer skeg's.
		case kept < savedPerRelease && (count[info.Secret] <= savedPerSecret || oldest[info.Secret] == info.Name):
			kept++
		default:
			surplus = append(surplus, info.Name)
		}
	}
	return surplus
}

// List describes the namespace's copies, newest first.
func (s SavedSecrets) List(ctx context.Context) ([]Info, error) { return s.list(ctx, savedLabel) }

func (s SavedSecrets) list(ctx context.Context, selector string) ([]Info, error) {
	items, err := s.Client.ListMetadata(ctx, "secrets", s.Namespace, selector)
	if err != nil {
		return nil, fmt.Errorf("list the saved Secrets in namespace %s: %w", s.Namespace, err)
	}
	infos := make([]Info, len(items))
	for i, item := range items {
		origin, err := decodeOrigin([]byte(item.Annotations[savedAnnotation]))
		if infos[i] = s.describe(strings.TrimPrefix(item.Name, savedPrefix), origin); err != nil {
			infos[i].Secret = ""
			infos[i].Problem = err.Error()
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return b.Created.Compare(a.Created) })
	return infos, nil
}

// Load reads the copy of that name. The error is [fs.ErrNotExist] when there is none.
func (s SavedSecrets) Load(ctx context.Context, name string) (*Backup, error) {
	name = strings.TrimPrefix(name, savedPrefix)
	secret, err := s.Client.Core.Secrets(s.Namespace).Get(ctx, savedPrefix+name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fs.ErrNotExist
	}
	var origin Origin
	if err == nil {
		origin, err = decodeOrigin([]byte(secret.Annotations[savedAnnotation]))
	}
	info := s.describe(name, origin)
	if err != nil {
		return nil, fmt.Errorf("read backup %s: %w", info.Location, err)
	}
	return &Backup{Info: info, Secret: &SavedSecret{Origin: origin, Data: secret.Data}, store: s}, nil
}

func (s SavedSecrets) describe(name string, origin Origin) Info {
	return Info{
		Name: name, Secret: origin.ID().String(), Created: origin.Created, Release: origin.Release, Objects: 1,
		Location: "Secret/" + s.Namespace + "/" + savedPrefix + name,
	}
}

func decodeOrigin(text []byte) (origin Origin, _ error) {
	err := json.Unmarshal(text, &origin)
	if origin.Version > savedVersion {
		return Origin{}, fmt.Errorf("it has format version %d, and this skeg reads version %d; upgrade skeg", origin.Version, savedVersion)
	}
	if err != nil || origin.Namespace == "" || origin.Name == "" {
		return Origin{}, errDamaged
	}
	return origin, nil
}

// uniqueName names a backup after what it saves. It must fit a file's name and a Secret's, with their additions.
func uniqueName(of string, now time.Time) string {
	const longest = 180
	return strings.TrimRight(of[:min(len(of), longest)], ".") + "-" + now.Format("20060102-150405") + "-" + strings.ToLower(rand.Text()[:5])
}
