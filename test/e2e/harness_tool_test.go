package e2e

import (
	"strings"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// releaseName is the release that a tool works on.
const releaseName = "rel"

// tool gives "helm", "helm3" and "skeg" one vocabulary, so that a test can do the same thing with each.
type tool struct {
	*harness

	name string
}

// rollout is one wanted state of the release.
type rollout struct {
	// chart is a folder or .tgz.
	chart string
	// values is YAML.
	values    string
	skipHooks bool
	timeout   string
	// spec holds more fields for skeg, which helm has no flag for.
	spec []string
}

func (h *harness) tool(name string) tool {
	return tool{harness: h, name: name}
}

// deploy installs or upgrades the release, and waits until it is ready.
func (t tool) deploy(r rollout) result {
	t.t.Helper()
	return t.startDeploy(r).wait()
}

func (t tool) startDeploy(r rollout) *process {
	t.t.Helper()
	if t.name == "skeg" {
		return t.startSkeg("apply", "-f", t.declare(r))
	}
	args := []string{"upgrade", "--install", releaseName, r.chart}
	if r.values != "" {
		t.writeFile("values.yaml", r.values)
		args = append(args, "--values", "values.yaml")
	}
	return t.startHelm(append(args, r.helmFlags()...)...)
}

// uninstall removes the release and waits until it is gone.
func (t tool) uninstall(r rollout) result {
	t.t.Helper()
	if t.name == "skeg" {
		return t.skeg("delete", "-f", t.declare(r))
	}
	return t.runHelm(append([]string{"uninstall", releaseName}, r.helmFlags()...)...)
}

// runHelm runs helm 3 for the tool "helm3", and helm 4 for the others.
func (t tool) runHelm(args ...string) result {
	t.t.Helper()
	return t.startHelm(args...).wait()
}

func (t tool) startHelm(args ...string) *process {
	t.t.Helper()
	fast := t.withEnv("HELM_QPS=1000", "HELM_BURST_LIMIT=1000", "GOGC=400")
	if t.name == "helm3" {
		return fast.start("helm3", testenv.Helm3(t.t), args...)
	}
	return fast.start("helm", testenv.Helm(t.t), args...)
}

// declare writes the rollout as a HelmRelease and returns the file.
func (h *harness) declare(r rollout) string {
	h.t.Helper()
	spec := append([]string{localChart(r.chart)}, r.spec...)
	if r.values != "" {
		spec = append(spec, "values:\n  "+strings.ReplaceAll(r.values, "\n", "\n  "))
	}
	if r.skipHooks {
		spec = append(spec, "hooks: Skip")
	}
	if r.timeout != "" {
		spec = append(spec, "timeout: "+r.timeout)
	}
	return h.writeRelease(releaseName, spec...)
}

func (r rollout) helmFlags() []string {
	flags := []string{"--wait"}
	if r.skipHooks {
		flags = append(flags, "--no-hooks")
	}
	if r.timeout != "" {
		flags = append(flags, "--timeout", r.timeout)
	}
	return flags
}

// rolloutOf writes a chart of the given templates.
func (h *harness) rolloutOf(version string, documents ...string) rollout {
	h.t.Helper()
	return rollout{chart: h.writeChart("app", version, templates(documents...))}
}

// hook returns the annotations of a hook. policy may be empty.
func hook(events, policy string, more ...string) []string {
	annotations := append([]string{"helm.sh/hook: " + events}, more...)
	if policy != "" {
		annotations = append(annotations, "helm.sh/hook-delete-policy: "+policy)
	}
	return annotations
}
