// Package backup saves a CRD with all its objects, or a Secret's data that is about to be overwritten, and brings them back.
// It touches only those places and the saved objects. No error or plan of it holds an object's contents.
package backup

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// A backup is gzipped JSON, one value a line: a header, the CRD, each object, and a trailer.
const (
	formatName    = "skeg-backup"
	formatVersion = 1
)

var errDamaged = errors.New("it is damaged or incomplete; use another backup")

// Info describes a backup.
type Info struct {
	Name string `json:"name"`
	CRD  string `json:"crd"`
	// Secret is set in place of CRD for the saved data of a Secret.
	Secret  string    `json:"secret,omitempty"`
	Created time.Time `json:"created"`
	// Release is the release whose operation made the backup. It is empty for one made by hand.
	Release string `json:"release,omitempty"`
	Objects int    `json:"objects"`
	// Location is the file, or the Secret with the last part.
	Location string `json:"location,omitempty"`
	// Problem says why a listed backup cannot be read.
	Problem string `json:"problem,omitempty"`
}

// Backup is a backup's contents.
type Backup struct {
	Info       Info
	Definition *unstructured.Unstructured
	Objects    []*unstructured.Unstructured
	// Secret is set in place of both for the saved data of a Secret, and store is where that lies.
	Secret *SavedSecret
	store  SavedSecrets
}

// Subject names what was saved.
func (i Info) Subject() string { return i.CRD + i.Secret }

type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	CRD     string    `json:"crd"`
	Created time.Time `json:"created"`
	Release string    `json:"release,omitempty"`
}

type trailer struct {
	Objects int `json:"objects"`
	// SHA256 covers all lines before the trailer.
	SHA256 string `json:"sha256"`
}

// encode writes a backup of the objects that each yields, and returns their number.
func encode(to io.Writer, info Info, crd *unstructured.Unstructured, each func(visitor) error) (count int, err error) {
	zipped := gzip.NewWriter(to)
	sum := sha256.New()
	lines := json.NewEncoder(io.MultiWriter(zipped, sum))
	if err := lines.Encode(header{Format: formatName, Version: formatVersion, CRD: info.CRD, Created: info.Created,
		Release: info.Release}); err != nil {
		return 0, err
	}
	if err := lines.Encode(crd.Object); err != nil {
		return 0, err
	}
	if err := each(func(object *unstructured.Unstructured) error {
		count++
		return lines.Encode(object.Object)
	}); err != nil {
		return 0, err
	}
	if err := lines.Encode(trailer{Objects: count, SHA256: hex.EncodeToString(sum.Sum(nil))}); err != nil {
		return 0, err
	}
	return count, zipped.Close()
}

// scan checks a backup, and hands the lines of the CRD and the objects to visit on the way.
func scan(from io.Reader, visit func(line []byte)) (Info, error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return Info{}, errors.New("it is not a skeg backup, or its start is damaged")
	}
	lines := bufio.NewReader(zipped)
	sum := sha256.New()
	line, err := lines.ReadBytes('\n')
	var head header
	switch {
	case err != nil:
		return Info{}, errDamaged
	case json.Unmarshal(line, &head) != nil || head.Format != formatName:
		return Info{}, errors.New("it is not a skeg backup")
	case head.Version != formatVersion:
		return Info{}, fmt.Errorf("it has format version %d, and this skeg reads version %d; upgrade skeg", head.Version, formatVersion)
	}
	info := Info{CRD: head.CRD, Created: head.Created, Release: head.Release}
	sum.Write(line)
	for count := -1; ; count++ {
		if line, err = lines.ReadBytes('\n'); err != nil {
			return info, errDamaged
		}
		if _, err := lines.Peek(1); errors.Is(err, io.EOF) {
			var tail trailer
			if json.Unmarshal(line, &tail) != nil || count < 0 || tail != (trailer{Objects: count, SHA256: hex.EncodeToString(sum.Sum(nil))}) {
				return info, errDamaged
			}
			info.Objects = count
			return info, nil
		}
		sum.Write(line)
		visit(line)
	}
}

func decode(from io.Reader) (*Backup, error) {
	var objects []*unstructured.Unstructured
	var malformed bool
	info, err := scan(from, func(line []byte) {
		object := &unstructured.Unstructured{}
		// The decoder's error would quote the object.
		malformed = object.UnmarshalJSON(line) != nil || malformed
		objects = append(objects, object)
	})
	if err != nil {
		return nil, err
	}
	if malformed || manifest.IDOf(objects[0]) != manifest.CRDID(info.CRD) {
		return nil, errDamaged
	}
	kind := manifest.DefinitionOf(objects[0]).Kind
	for _, object := range objects[1:] {
		if object.GroupVersionKind().GroupKind() != kind {
			return nil, errDamaged
		}
	}
	return &Backup{Info: info, Definition: objects[0], Objects: objects[1:]}, nil
}
