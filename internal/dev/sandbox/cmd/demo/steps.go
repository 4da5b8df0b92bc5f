package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// These match the files in examples/demo.
const (
	examples          = "examples/demo/"
	exampleRepository = "https://charts.example.com"
	name              = "guestbook"
	namespace         = "default"
)

var helmReleases = skegv1.GroupVersion.WithResource("helmreleases")

type demo struct {
	skeg       string
	box        *sandbox.Sandbox
	repository string
	client     kubernetes.Interface
	releases   dynamic.ResourceInterface
	operator   *sandbox.Child
}

// command prints a skeg command line and prepares it to run in the sandbox's folder, away from the user's files.
func (d *demo) command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	fmt.Printf("\n$ skeg %s\n", strings.Join(args, " "))
	path, err := filepath.Abs(d.skeg)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = d.box.Dir
	cmd.Env = append(os.Environ(), "KUBECONFIG="+d.box.Kubeconfig, "HOME="+d.box.Dir, "XDG_CACHE_HOME="+filepath.Join(d.box.Dir, "cache"))
	return cmd, err
}

func (d *demo) runSkeg(ctx context.Context, args ...string) error {
	cmd, err := d.command(ctx, args...)
	if err != nil {
		return err
	}
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("run skeg %s: %w", args[0], err)
	}
	return nil
}

func (d *demo) startOperator(ctx context.Context) error {
	cmd, err := d.command(ctx, "operator", "--kubeconfig", filepath.Base(d.box.Kubeconfig), "--listen", "127.0.0.1:0", "--cache-dir",
		"operator-cache")
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(d.box.Dir, "operator.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	d.operator, err = sandbox.StartChild(cmd)
	fmt.Println("(runs in the background)")
	return err
}

func (d *demo) operatorLog() string {
	log, err := os.ReadFile(filepath.Join(d.box.Dir, "operator.log"))
	if err != nil {
		return err.Error()
	}
	return "The operator's log:\n" + string(log)
}

// planAndApply plans the example of that name, hands it to the operator, and returns the live password.
func (d *demo) planAndApply(ctx context.Context, step string) (password string, err error) {
	file := step + ".yaml"
	example, err := os.ReadFile(examples + file)
	if err != nil {
		return "", err
	}
	text := strings.ReplaceAll(string(example), exampleRepository, d.repository)
	release := &unstructured.Unstructured{}
	if err := errors.Join(os.WriteFile(filepath.Join(d.box.Dir, file), []byte(text), 0o600),
		yaml.Unmarshal([]byte(text), release)); err != nil {
		return "", err
	}

	heading("Plan the " + step)
	fmt.Printf("$ cat %s\n%s", file, text)
	if err := d.runSkeg(ctx, "plan", "-f", file); err != nil {
		return "", err
	}

	heading("Apply the HelmRelease, and the operator does the " + step)
	if _, err := d.releases.Apply(ctx, name, release, metav1.ApplyOptions{FieldManager: "demo"}); err != nil {
		return "", fmt.Errorf("apply %s: %w", file, err)
	}
	if err := d.follow(ctx, func(ready *metav1.Condition) bool { return ready != nil && ready.Status == metav1.ConditionTrue }); err != nil {
		return "", err
	}
	secret, err := d.client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	return string(secret.Data["password"]), nil
}

func (d *demo) delete(ctx context.Context) error {
	if err := d.releases.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("delete the HelmRelease: %w", err)
	}
	if err := d.follow(ctx, func(ready *metav1.Condition) bool { return ready == nil }); err != nil {
		return err
	}
	if _, err := d.client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return errors.Join(errors.New("the Deployment outlived the HelmRelease"), err)
	}
	fmt.Println("  The operator uninstalled the release, and the HelmRelease is gone.")
	return nil
}

// follow prints each new Ready condition of the current spec until done. done gets nil once the HelmRelease is gone.
func (d *demo) follow(ctx context.Context, done func(ready *metav1.Condition) bool) error {
	var last string
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		select {
		case <-d.operator.Done():
			return false, errors.New("the operator has exited")
		default:
		}
		object, err := d.releases.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return done(nil), nil
		}
		var release skegv1.HelmRelease
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &release)
		}
		ready := meta.FindStatusCondition(release.Status.Conditions, skegv1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != release.Generation {
			return false, err
		}
		if line := fmt.Sprintf("  Ready=%-7s %-12s %s", ready.Status, ready.Reason, ready.Message); line != last {
			fmt.Println(line)
			last = line
		}
		return done(ready), nil
	})
	if err != nil {
		return fmt.Errorf("wait for the operator: %w", err)
	}
	return nil
}
