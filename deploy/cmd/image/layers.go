package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	userID      = 65532
	homePath    = "home/skeg"
	programPath = "usr/local/bin/skeg"
)

type entry struct {
	tar.Header
	data []byte
}

func folder(name string, mode int64, owner int) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode, Uid: owner}}
}

func file(name string, mode int64, data []byte) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(data))}, data: data}
}

func baseLayer(licence string) (v1.Layer, error) {
	terms, err := os.ReadFile(licence)
	if err != nil {
		return nil, err
	}
	return layerOf(
		file("etc/passwd", 0o644, fmt.Appendf(nil, "skeg:x:%d:%d::/%s:/sbin/nologin\n", userID, userID, homePath)),
		file("etc/group", 0o644, fmt.Appendf(nil, "skeg:x:%d:\n", userID)),
		file("etc/ssl/certs/ca-certificates.crt", 0o644, rootCertificates()),
		file("usr/share/licenses/skeg/LICENSE", 0o644, terms),
		// OpenShift picks any user, in group 0.
		folder(homePath, 0o775, userID),
		folder("tmp", 0o1777, 0),
	)
}

func programLayer(binary []byte) (v1.Layer, error) {
	// Under this name, skeg takes the Flux Helm Operator's command line.
	alias := entry{
		Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "usr/local/bin/helm-operator", Linkname: path.Base(programPath), Mode: 0o777},
	}
	return layerOf(file(programPath, 0o755, binary), alias)
}

// rootCertificates are Mozilla's, pinned by go.mod. The builder's own could hold private CAs, and differ between machines.
func rootCertificates() []byte {
	var text []byte
	for root := range bundle.Roots() {
		// PEM cannot say that a root is being phased out, so such a root is left out.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func layerOf(entries ...entry) (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, e := range withParents(entries) {
		if err := writer.WriteHeader(&e.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.data); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// withParents lists each folder before its contents, since runtimes differ in the mode that they give an implied one.
func withParents(entries []entry) (all []entry) {
	listed := map[string]bool{".": true}
	var add func(entry)
	add = func(e entry) {
		if parent := path.Dir(path.Clean(e.Name)); !listed[parent] {
			add(folder(parent, 0o755, 0))
		}
		listed[path.Clean(e.Name)] = true
		all = append(all, e)
	}
	for _, e := range entries {
		add(e)
	}
	return all
}
