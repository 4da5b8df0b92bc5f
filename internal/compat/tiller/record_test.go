package tiller_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	corev1 "k8s.io/api/core/v1"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	hapi "k8s.io/helm/pkg/proto/hapi/release"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/engine/storage"
)

// frozenRecord returns the sample as it is stored, and its protobuf.
func frozenRecord(t testing.TB) (stored, message []byte) {
	t.Helper()
	text, err := os.ReadFile("testdata/web.v1.yaml")
	require.NoError(t, err)
	var configMap corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal(text, &configMap))
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(configMap.Data["release"])))
	require.NoError(t, err)
	message, err = io.ReadAll(reader)
	require.NoError(t, err)
	return []byte(configMap.Data["release"]), message
}

func encoded(data []byte) []byte { return base64.StdEncoding.AppendEncode(nil, data) }

func zipped(t testing.TB, data []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = writer.Write(data)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

// changedRecord returns the sample with a change, stored without compression.
func changedRecord(t testing.TB, change func(*hapi.Release)) []byte {
	t.Helper()
	_, message := frozenRecord(t)
	release := &hapi.Release{}
	require.NoError(t, proto.Unmarshal(message, protoadapt.MessageV2Of(release)))
	change(release)
	message, err := proto.Marshal(protoadapt.MessageV2Of(release))
	require.NoError(t, err)
	return encoded(message)
}

func TestFrozenRecordConverts(t *testing.T) {
	t.Parallel()
	want, err := os.ReadFile("testdata/web.v1.converted.yaml")
	require.NoError(t, err)
	stored, message := frozenRecord(t)
	for form, data := range map[string][]byte{"compressed": stored, "as the oldest Tillers wrote it": encoded(message)} {
		release, err := tiller.DecodeRecord(data)
		require.NoError(t, err, form)
		assert.Equal(t, string(want), toYAML(t, release), form)
	}
}

func TestEveryStatusAndEventConverts(t *testing.T) {
	t.Parallel()
	statuses := []string{"unknown", "deployed", "uninstalled", "superseded", "failed", "uninstalling", "pending-install", "pending-upgrade", "pending-rollback"}
	require.Len(t, hapi.Status_Code_name, len(statuses))
	for code, want := range statuses {
		release, err := tiller.DecodeRecord(changedRecord(t, func(r *hapi.Release) { r.Info.Status.Code = hapi.Status_Code(code) }))
		require.NoError(t, err)
		assert.Equal(t, want, release.Info.Status.String())
	}

	release, err := tiller.DecodeRecord(changedRecord(t, func(r *hapi.Release) {
		r.Hooks = []*hapi.Hook{{Events: []hapi.Hook_Event{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, DeletePolicies: []hapi.Hook_DeletePolicy{0, 1, 2, 3}}}
	}))
	require.NoError(t, err)
	assert.YAMLEq(t, "[pre-install, post-install, pre-delete, post-delete, pre-upgrade, post-upgrade, pre-rollback, post-rollback, test, test-failure, crd-install]",
		toYAML(t, release.Hooks[0].Events))
	assert.YAMLEq(t, "[hook-succeeded, hook-failed, before-hook-creation]", toYAML(t, release.Hooks[0].DeletePolicies))
}

func TestBadRecordsAreRefused(t *testing.T) {
	t.Parallel()
	stored, message := frozenRecord(t)
	const hooksField = 6
	emptyHook := protowire.AppendBytes(protowire.AppendTag(nil, hooksField, protowire.BytesType), nil)
	aliases := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]"
	for _, test := range []struct {
		reason, want string
		data         []byte
	}{
		{"empty", "it lacks a name", nil},
		{"not base64", "it is not base64", []byte("hunter2!")},
		{"cut short", "it does not unpack", stored[:len(stored)/8*4]},
		{"Helm 3's", "not a release in protobuf", encoded(zipped(t, []byte(`{"name":"hunter2"}`)))},
		{"unpacks without end", "more than 32 MiB", encoded(zipped(t, make([]byte, 33<<20)))},
		{"millions of tiny messages", "more than 250000 fields", encoded(zipped(t, append(message, bytes.Repeat(emptyHook, 2<<20)...)))},
		{"one long packed list", "more than 250000 fields", changedRecord(t, func(r *hapi.Release) { r.Hooks[0].Events = make([]hapi.Hook_Event, 1<<18) })},
		{"subcharts within subcharts", "nests more than 32 deep", changedRecord(t, func(r *hapi.Release) {
			for range 40 {
				r.Chart = &hapichart.Chart{Metadata: r.Chart.Metadata, Dependencies: []*hapichart.Chart{r.Chart}}
			}
		})},
		{"no status", "it lacks a name", changedRecord(t, func(r *hapi.Release) { r.Info = nil })},
		{"values that are no map", "its values cannot be read", changedRecord(t, func(r *hapi.Release) { r.Config.Raw = "*hunter2" })},
		{"values that expand", "aliases expand too far", changedRecord(t, func(r *hapi.Release) { r.Config.Raw = aliases })},
	} {
		_, err := tiller.DecodeRecord(test.data)
		require.ErrorContains(t, err, test.want, test.reason)
		assert.NotContains(t, err.Error(), "hunter2", test.reason)
	}
}

// The input is the record before base64, through which a fuzzer would not get far.
func FuzzDecodeRecord(f *testing.F) {
	_, message := frozenRecord(f)
	f.Add(message)
	f.Add(zipped(f, message))
	for _, values := range []string{"a: &a {b: [1e3, 010, ~, !!binary /w==]}\nc: {<<: *a, 1: 2024-01-02}", `{"a": 9007199254740993}`} {
		data, err := base64.StdEncoding.AppendDecode(nil, changedRecord(f, func(r *hapi.Release) {
			r.Config.Raw, r.Chart.Templates, r.Chart.Files, r.Manifest = values, nil, nil, "kind: Secret"
		}))
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		release, err := tiller.DecodeRecord(encoded(data))
		if err != nil {
			return
		}
		stored, err := storage.EncodeRecord(release)
		if err != nil {
			require.ErrorIs(t, err, storage.ErrTooLarge, "whatever decodes can be stored for Helm")
			return
		}
		again, err := storage.DecodeRecord(stored)
		require.NoError(t, err)
		want, err := json.Marshal(release)
		require.NoError(t, err)
		got, err := json.Marshal(again)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got), "and is read back the same")
		require.Equal(t, release.Manifest, again.Manifest, "to the byte, or the next upgrade would see a change")
	})
}

func TestOnlyTheProgramLinksHelm2AndOnlyItsProtocol(t *testing.T) {
	t.Parallel()
	imports := func(patterns ...string) []string {
		list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, patterns...)...)
		list.Dir = "../../.."
		output, err := list.Output()
		require.NoError(t, err)
		return strings.Fields(string(output))
	}
	for _, path := range imports("./release", "./bundle") {
		assert.NotRegexp(t, `^k8s\.io/helm/|^google\.golang\.org/grpc|/internal/compat/tiller`, path)
	}
	program := imports("./cmd/skeg")
	require.Contains(t, program, "k8s.io/helm/pkg/proto/hapi/services")
	for _, path := range program {
		if strings.HasPrefix(path, "k8s.io/helm/") {
			assert.Contains(t, path, "/pkg/proto/hapi/")
		}
	}
}
