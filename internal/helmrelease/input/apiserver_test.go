package input_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

func TestValidationAgreesWithTheAPIServer(t *testing.T) {
	client, err := kubernetes.NewForConfig(startSandbox(t).Config())
	require.NoError(t, err)
	create := func(path, text string, dryRun bool) error {
		body, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		request := client.RESTClient().Post().AbsPath(path).Param("fieldValidation", "Strict").SetHeader("Content-Type", "application/json").Body(body)
		if dryRun {
			request.Param("dryRun", "All")
		}
		return request.Do(t.Context()).Error()
	}
	if err := create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", string(crd.Manifest()), false); !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	const releases = "/apis/skeg.dev/v1/namespaces/default/helmreleases"
	require.Eventually(t, func() bool { return create(releases, release("a"), true) == nil }, 2*time.Minute, 50*time.Millisecond)

	for _, d := range declarations() {
		err := create(releases, d.text, true)
		if d.want == "" {
			assert.NoError(t, err, d.text)
		} else {
			assert.True(t, apierrors.IsInvalid(err) || apierrors.IsBadRequest(err), "the server answers %v to\n%s", err, d.text)
		}
	}
}

func startSandbox(t *testing.T) *sandbox.Sandbox {
	t.Helper()
	testenv.SkipIfShort(t)
	if dir := os.Getenv(sandbox.DirEnv); dir != "" {
		running, err := sandbox.Open(t.Context(), dir)
		require.NoError(t, err)
		return running
	}
	started, err := sandbox.Start(t.Context(), sandbox.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, started.Stop()) })
	return started
}
