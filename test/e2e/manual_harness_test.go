package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/test/manual"
)

// follower does what pages of the manual say: it saves each YAML block that names its file, runs each command
// in a shell, and compares the output with what the page shows.
type follower struct {
	h *harness
	// real replaces the pages' example names and URLs with the test's own, and shown is its reverse.
	real, shown *strings.Replacer
	// afterCommand may be nil.
	afterCommand func()
	// digest is the last that was printed, which a reader would copy into --expect.
	digest string
}

// newFollower takes pairs of a page's text and its replacement, and the programs that the pages need from the PATH.
func (h *harness) newFollower(pairs []string, programs ...string) *follower {
	h.t.Helper()
	for _, program := range append(programs, "bash") {
		if _, err := exec.LookPath(program); err != nil {
			skipAloud(h.t, program+" is not on the PATH")
		}
	}
	bin := h.t.TempDir()
	require.NoError(h.t, os.Symlink(h.skegPath(), filepath.Join(bin, "skeg")))
	require.NoError(h.t, os.Symlink(testenv.Helm(h.t), filepath.Join(bin, "helm")))
	reversed := slices.Clone(pairs)
	slices.Reverse(reversed)
	return &follower{
		h:    h.withEnv("PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH")),
		real: strings.NewReplacer(pairs...), shown: strings.NewReplacer(reversed...),
	}
}

func (f *follower) follow(path string) {
	f.h.t.Helper()
	page, err := manual.Read(testenv.Root(f.h.t), path)
	require.NoError(f.h.t, err)
	ran := 0
	for _, block := range page.Blocks {
		if block.NotRun {
			continue
		}
		if block.File() != "" {
			f.h.writeFile(block.File(), f.real.Replace(block.Content()))
		}
		for _, command := range block.Commands() {
			f.run(page.Place(command.Line), command)
			ran++
		}
	}
	require.Positive(f.h.t, ran, "%s has no command", path)
}

func (f *follower) run(place string, command manual.Command) {
	f.h.t.Helper()
	script := regexp.MustCompile(`sha256:[0-9a-f]*\.\.\.`).ReplaceAllString(f.real.Replace(command.Script), f.digest)
	f.h.waitUntil(func() (bool, string) {
		run := f.h.start("reader", "bash", "-uo", "pipefail", "-c", "exec 2>&1; "+script).wait()
		done := (run.code != 0) == command.Fails() && command.Shows(f.shown.Replace(run.stdout))
		fault := fmt.Sprintf("%s: %s\nThe page shows:\n%s\nIt exited with %d, and printed:\n%s", place, script, strings.Join(command.Output, "\n"), run.code, run.stdout)
		// A reader looks at the status again until the operator has got there.
		require.True(f.h.t, done || run.code == 0 && strings.HasPrefix(script, "skeg status "), fault)
		if digest := regexp.MustCompile(`sha256:[0-9a-f]{64}`).FindString(run.stdout); digest != "" {
			f.digest = digest
		}
		return done, fault
	})
	if f.afterCommand != nil {
		f.afterCommand()
	}
}

// operatorKubelet stands in for the kubelet of the Deployment that `skeg install` makes: it runs the skeg under test
// with that Deployment's arguments and account, for as long as the Deployment exists.
type operatorKubelet struct {
	h       *harness
	args    []string
	process *process
}

func (k *operatorKubelet) sync() {
	h := k.h
	h.t.Helper()
	var args []string
	live, err := h.client.AppsV1().Deployments(h.namespace).Get(h.t.Context(), "skeg", metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		require.NoError(h.t, err)
		args = live.Spec.Template.Spec.Containers[0].Args
	}
	if slices.Equal(args, k.args) {
		return
	}
	if k.process != nil {
		k.process.stop()
	}
	if k.args, k.process = args, nil; args == nil {
		return
	}
	k.process = h.in("").startOperator(slices.Concat(args[1:], []string{
		"--kubeconfig", h.accountKubeconfig(live.Spec.Template.Spec.ServiceAccountName), "--operator-namespace", h.namespace,
		"--listen", "127.0.0.1:0", "--cache-dir", h.t.TempDir(),
	})...)
	address := k.process.listeningOn()
	h.waitFor("the operator to be ready", func() bool {
		status, _ := h.fetchFrom(address, "/readyz")
		return status == http.StatusOK
	})
	// A rollout takes long enough for the new pod to publish its settings.
	for _, arg := range args {
		if flag, value, _ := strings.Cut(arg, "="); flag == "--global-values" || flag == "--default-service-account" {
			h.waitFor("the settings to have "+arg, func() bool {
				settings := h.find("ConfigMap", "skeg-settings")
				return settings != nil && strings.Contains(fmt.Sprint(settings.Object["data"]), value)
			})
		}
	}
}

// accountKubeconfig writes a kubeconfig with a token of a ServiceAccount.
func (h *harness) accountKubeconfig(account string) string {
	h.t.Helper()
	token, err := h.client.CoreV1().ServiceAccounts(h.namespace).CreateToken(h.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(h.t, err)
	path := h.kubeconfig(account)
	config, err := clientcmd.LoadFromFile(path)
	require.NoError(h.t, err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	require.NoError(h.t, clientcmd.WriteToFile(*config, path))
	return path
}
