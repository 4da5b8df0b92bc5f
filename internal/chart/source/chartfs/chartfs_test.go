package chartfs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/limit"
)

const metadata = "name: web\nversion: 1.0.0\n"

// pack makes an archive from pairs of a name and contents.
func pack(t *testing.T, pairs ...string) string {
	t.Helper()
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	w := tar.NewWriter(zipped)
	for pair := range slices.Chunk(pairs, 2) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(pair[1]))}))
		_, err := w.Write([]byte(pair[1]))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, zipped.Close())
	return out.String()
}

func TestArchiveLimits(t *testing.T) {
	third := pack(t, "c/Chart.yaml", metadata, "c/zeros", string(make([]byte, MaxSize/3+1)))
	deep := pack(t, "c/Chart.yaml", metadata)
	for range MaxDepth + 1 {
		deep = pack(t, "c/Chart.yaml", metadata, "c/charts/c.tgz", deep)
	}
	var many []string
	for i := range maxSubcharts + 1 {
		many = append(many, fmt.Sprint("c/charts/", i, "/Chart.yaml"), metadata)
	}
	aliases := metadata + "description: &a " + strings.Repeat("x", 100_000) + "\nkeywords: [" + strings.Repeat("*a,", 100) + "]"
	for want, archive := range map[string]string{
		"more than 100 MiB":     pack(t, "c/charts/a.tgz", third, "c/charts/b.tgz", third, "c/charts/c.tgz", third),
		"more than 50000 files": pack(t, slices.Repeat([]string{"c/empty", ""}, MaxFiles+1)...),
		"more than 16 deep":     deep,
		"more than 1000 subch":  pack(t, many...),
		"longer than 4096":      pack(t, "c/"+strings.Repeat("x", maxName), ""),
		"Chart.lock is larger":  pack(t, "c/Chart.lock", strings.Repeat("#", maxMetadataSize+1)),
		"charts/a: read Chart.yaml: the YAML is too large or its aliases": pack(t, "c/Chart.yaml", aliases, "c/charts/a/Chart.yaml", aliases),
		`"c/../../x" lies out`:   pack(t, "c/../../x", ""),
		`"c//etc/x" lies out`:    pack(t, "c//etc/x", ""),
		`"c\\..\\x" lies out`:    pack(t, `c\..\x`, ""),
		`"Chart.yaml" lies out`:  pack(t, "Chart.yaml", metadata),
		"charts/a.tgz: the arch": pack(t, "c/charts/a.tgz", "text"),
	} {
		_, err := Unpack(bytes.NewBufferString(archive), &Budget{})
		assert.ErrorContains(t, err, want)
		assert.Equal(t, strings.Contains(fmt.Sprint(err), "the limit"), errors.Is(err, limit.ErrExceeded), want)
	}
}

func TestNestedArchivesShareWhatTheyMayInflateTo(t *testing.T) {
	empty := pack(t, "c/Chart.yaml", metadata)
	outer := pack(t, "c/charts/a.tgz", empty, "c/charts/b.tgz", empty)
	var whole Budget
	_, err := Unpack(bytes.NewBufferString(outer), &whole)
	require.NoError(t, err)
	_, err = Unpack(bytes.NewBufferString(outer), &Budget{streamed: MaxSize + maxTarOverhead - whole.streamed + 1024})
	assert.ErrorContains(t, err, "charts/b.tgz: the chart unpacks to more")
}

func TestAHugeIgnoreFileIsRefused(t *testing.T) {
	_, err := Load(fstest.MapFS{"Chart.yaml": {Data: []byte(metadata)}, ".helmignore": {Data: bytes.Repeat([]byte("x\n"), maxIgnoreFile)}}, ".", &Budget{})
	assert.ErrorIs(t, err, limit.ErrExceeded)
}

func TestLinksCannotMultiplyWithoutEnd(t *testing.T) {
	fsys := fstest.MapFS{"0/Chart.yaml": {Data: []byte(metadata)}, "30/end": {Mode: fs.ModeDir}}
	for i := range 30 {
		for _, name := range []string{"a", "b"} {
			fsys[fmt.Sprint(i, "/", name)] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: fmt.Append(nil, "../", i+1)}
		}
	}
	_, err := Load(fsys, "0", &Budget{files: MaxFiles - 500})
	require.ErrorContains(t, err, "more than 50000 files")
}

func TestClashingSubchartFoldersStayApart(t *testing.T) {
	other := pack(t, "c/Chart.yaml", "name: web\nversion: 2.0.0\n")
	files, err := Unpack(bytes.NewBufferString(pack(t, "c/charts/a/Chart.yaml", metadata, "c/charts/a.tgz", other, "c/charts/a.tgz.tgz", other)), &Budget{})
	require.NoError(t, err)
	_, subcharts := files.Split()
	require.Len(t, subcharts, 3)
	for _, sub := range subcharts {
		assert.NotRegexp(t, `\.tgz$`, sub.Folder, "Helm would take it for an archive")
	}
}

func TestDigestChangesExactlyWithTheContent(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	digest := func(files Files) string {
		d, err := files.Digest()
		require.NoError(t, err)
		return d
	}
	for range 200 {
		var files Files
		for _, dir := range []string{"", "charts/a/", "charts/a/charts/b/"} {
			files = append(files, &archive.BufferedFile{Name: dir + "Chart.yaml", Data: []byte(metadata)})
			for i := range random.IntN(4) {
				files = append(files, &archive.BufferedFile{Name: fmt.Sprint(dir, "templates/", i), Data: fmt.Append(nil, random.IntN(2))})
			}
		}
		before := digest(files)
		random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
		require.Equal(t, before, digest(append(files, &archive.BufferedFile{Name: "Chart.lock", Data: []byte("generated: now")})))

		if file := files[0]; random.IntN(2) == 0 || bytes.Equal(file.Data, []byte(metadata)) {
			file.Data = append(file.Data, "appVersion: x"...)
		} else {
			file.Name += "x"
		}
		require.NotEqual(t, before, digest(files))
	}
}
