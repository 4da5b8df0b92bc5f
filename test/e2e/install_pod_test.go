package e2e

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	imagev1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func skipAloud(t *testing.T, why string) {
	t.Helper()
	fmt.Fprintf(os.Stderr, "SKIP %s: %s\n", t.Name(), why)
	t.Skip(why)
}

// pushImage packs the skeg under test as `make image` does, pushes it to a loopback registry, and returns its reference.
func (h *harness) pushImage() string {
	h.t.Helper()
	tool, err := goBuild(h.t.Context(), h.dir, "deploy/cmd/image")
	require.NoError(h.t, err)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	h.t.Cleanup(server.Close)
	run := h.start("image", tool, "-licence", filepath.Join(testenv.Root(h.t), "LICENSE"), "-push", server.Listener.Addr().String()+"/skeg:test", h.skegPath()).wait()
	if strings.Contains(run.stderr, "not a static Linux program") && (runtime.GOOS != "linux" || os.Getenv("CGO_ENABLED") != "0") {
		skipAloud(h.t, "the image needs Linux and CGO_ENABLED=0, which `make test` sets")
	}
	return strings.TrimSpace(run.ok().stdout)
}

// pod is the operator's container, run from its image and its Deployment as a kubelet would run it.
type pod struct {
	*process

	spec corev1.PodSpec
	// root holds the image's files and the volumes, and written what was there before the start.
	root    string
	written []string
	address string
	// isolated says that root is the process's root, which takes Linux's user namespaces.
	isolated bool
}

// startPod runs a Deployment's container with its ServiceAccount's token. Only the listening address is changed, to loopback.
func (h *harness) startPod(deployment string) *pod {
	h.t.Helper()
	live, err := h.client.AppsV1().Deployments(h.namespace).Get(h.t.Context(), deployment, metav1.GetOptions{})
	require.NoError(h.t, err)
	p := &pod{spec: live.Spec.Template.Spec, root: h.t.TempDir()}
	container := p.spec.Containers[0]
	config := h.unpackImage(container.Image, p.root)
	for _, mount := range container.VolumeMounts {
		at := slices.IndexFunc(p.spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		writeFiles(h.t, filepath.Join(p.root, mount.MountPath), h.volumeFiles(p.spec.Volumes[at]))
	}
	token, err := h.client.CoreV1().ServiceAccounts(h.namespace).CreateToken(h.t.Context(), p.spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(h.t, err)
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	writeFiles(h.t, p.root+account, files{"token": token.Status.Token, "namespace": h.namespace, "ca.crt": string(h.box.Config().CAData)})
	writeFiles(h.t, p.root+"/proc", nil)
	writeFiles(h.t, p.root+"/dev", files{"null": ""})
	p.written = filesUnder(h.t, p.root)

	server, err := url.Parse(h.box.Config().Host)
	require.NoError(h.t, err)
	command := slices.Concat(config.Entrypoint, container.Args, []string{"--listen=127.0.0.1:0"})
	user, group, _ := strings.Cut(config.User, ":")
	isolation := []string{"--map-user=" + user, "--map-group=" + group, "--pid", "--kill-child", "--mount-proc"}
	if unshare, err := exec.LookPath("unshare"); err == nil && exec.CommandContext(h.t.Context(), unshare, append(isolation, "true")...).Run() == nil {
		p.isolated = true
		env := append([]string{"-i", "KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port()}, config.Env...)
		p.process = h.start("pod", "env", slices.Concat(env, []string{unshare, "--root=" + p.root}, isolation, command)...)
	} else {
		fmt.Fprintf(os.Stderr, "NOTE %s: without user namespaces, the image's binary runs outside the image's root and sees no mounts\n", h.t.Name())
		kubeconfig := h.writeFile("pod-kubeconfig", fmt.Sprintf(`{current-context: pod, contexts: [{name: pod, context: {cluster: pod, user: pod}}],
  clusters: [{name: pod, cluster: {server: %q, certificate-authority: %q}}], users: [{name: pod, user: {token: %q}}]}`, server, p.root+account+"/ca.crt", token.Status.Token))
		for i := range command {
			command[i] = strings.Replace(command[i], "=/", "="+p.root+"/", 1)
		}
		p.process = h.withEnv("KUBECONFIG="+kubeconfig, "HOME="+p.root+"/home/skeg").start("pod", p.root+command[0], command[1:]...)
	}
	h.t.Cleanup(func() {
		if h.t.Failed() {
			h.t.Logf("log of the pod:\n%s", p.output())
		}
	})
	p.address = p.listeningOn()
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		h.waitFor("the probe "+probe.HTTPGet.Path, func() bool {
			status, _ := h.fetchFrom(p.address, probe.HTTPGet.Path)
			return status == http.StatusOK
		})
	}
	return p
}

func (p *process) listeningOn() string {
	p.h.t.Helper()
	p.waitForOutput("operator started")
	return regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(p.output()[strings.Index(p.output(), "operator started"):])
}

func (h *harness) fetchFrom(address, path string) (status int, body string) {
	h.t.Helper()
	request, err := http.NewRequestWithContext(h.t.Context(), http.MethodGet, "http://"+address+path, nil)
	require.NoError(h.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(h.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(h.t, err)
	return response.StatusCode, string(text)
}

// end kills the container, and checks that it missed no right and would have borne a read-only root.
func (p *pod) end() {
	p.h.t.Helper()
	p.kill()
	assert.NotRegexp(p.h.t, `level=(WARN|ERROR).*system:serviceaccount:`+p.h.namespace+":"+p.spec.ServiceAccountName, p.output())
	for _, path := range filesUnder(p.h.t, p.root) {
		writable := slices.ContainsFunc(p.spec.Containers[0].VolumeMounts, func(mount corev1.VolumeMount) bool {
			return !mount.ReadOnly && strings.HasPrefix(path, mount.MountPath+"/")
		})
		assert.True(p.h.t, writable || slices.Contains(p.written, path), "%s was written outside the volumes", path)
	}
}

func (h *harness) pullImage(reference string) imagev1.Image {
	h.t.Helper()
	parsed, err := name.ParseReference(reference, name.StrictValidation)
	require.NoError(h.t, err)
	image, err := remote.Image(parsed, remote.WithContext(h.t.Context()), remote.WithPlatform(imagev1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	require.NoError(h.t, err)
	return image
}

func (h *harness) unpackImage(reference, root string) imagev1.Config {
	h.t.Helper()
	image := h.pullImage(reference)
	layers := mutate.Extract(image)
	defer layers.Close()
	for archive := tar.NewReader(layers); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(h.t, err)
		path := filepath.Join(root, header.Name)
		require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch header.Typeflag {
		case tar.TypeDir:
			err = os.MkdirAll(path, header.FileInfo().Mode().Perm())
		case tar.TypeSymlink:
			err = os.Symlink(header.Linkname, path)
		default:
			// Written by another process: a fork in a parallel test would inherit our descriptor, and make the program "text file busy".
			write := exec.CommandContext(h.t.Context(), "sh", "-c", `cat > "$0" && chmod "$1" "$0"`, path, fmt.Sprintf("%o", header.Mode))
			write.Stdin = archive
			err = write.Run()
		}
		require.NoError(h.t, err)
	}
	config, err := image.ConfigFile()
	require.NoError(h.t, err)
	return config.Config
}

func (h *harness) volumeFiles(volume corev1.Volume) files {
	h.t.Helper()
	content := files{}
	if source := volume.Secret; source != nil {
		for _, item := range source.Items {
			content[item.Path] = h.secretValue(source.SecretName, item.Key)
		}
	}
	if source := volume.ConfigMap; source != nil {
		for _, item := range source.Items {
			content[item.Path] = field(h.get("ConfigMap", source.Name), "data", item.Key)
		}
	}
	return content
}

func writeFiles(t *testing.T, dir string, content files) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for path, text := range content {
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(text), 0o600))
	}
}

func filesUnder(t *testing.T, root string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, strings.TrimPrefix(path, root))
		return err
	}))
	return paths
}
