package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/plan"
)

// Each cluster has a control plane of its own, so the example runs with its own namespaces and the default flags.
func TestFleetExample(t *testing.T) {
	t.Parallel()
	for _, site := range []struct {
		name, own             string
		replicas, ownReplicas string
		ownSetBy              string
		// scaled are the releases that follow the global replicas.
		scaled []string
	}{
		{"eu", "privacy", "2", "1", "fleet/clusters/eu/privacy.yaml:12", []string{"storefront"}},
		{"us", "outlet", "3", "3", "global secret/cluster-values:values.yaml:4", []string{"outlet", "storefront"}},
	} {
		t.Run(site.name, func(t *testing.T) {
			t.Parallel()
			h, folder := newHarnessWithOwnSandbox(t, sandbox.Options{}).in("shop"), "fleet/clusters/"+site.name
			runFleet(h, folder)

			for name, replicas := range map[string]string{"storefront": site.replicas, site.own: site.ownReplicas} {
				h.waitForReady(name, 1)
				assert.Equal(t, replicas, field(h.get("Deployment", name), "spec", "replicas"))
				assert.Subset(t, flatten(h.get("ConfigMap", name).Object),
					map[string]string{"data.cluster": site.name + "-prod-1", "data.host": name + "." + site.name + ".example.com"})
			}
			assert.Contains(t, h.skeg("values", "storefront", "--explain", "--show-secrets").ok().stdout, fmt.Sprintf(
				"global.cluster: \"%s-prod-1\"\n    set by global secret/cluster-values:values.yaml:2\n    overrides \"unknown\" from chart:values.yaml:2\n", site.name))
			assert.Contains(t, h.skeg("values", site.own, "-k", folder, "--explain", "--show-secrets").ok().stdout,
				"replicas: "+site.ownReplicas+"\n    set by "+site.ownSetBy+"\n")
			h.skeg("plan", "-k", folder, "--detailed-exitcode").ok()

			globals, err := os.ReadFile(filepath.Join(h.dir, folder, "cluster-values.yaml"))
			require.NoError(t, err)
			h.writeFile("new-globals.yaml", strings.Replace(string(globals), "replicas: "+site.replicas, "replicas: 4", 1))
			all := h.in("default").plan("-A", "-f", "new-globals.yaml").Releases
			require.Len(t, all, 2)
			var upgraded []string
			for _, release := range all {
				if release.Action != plan.ActionNone {
					upgraded = append(upgraded, release.Name)
				}
			}
			assert.ElementsMatch(t, site.scaled, upgraded)
		})
	}
}

// runFleet follows the example's README, in a copy that names this test's chart repository.
func runFleet(h *harness, folder string) {
	h.t.Helper()
	require.NoError(h.t, os.CopyFS(filepath.Join(h.dir, "fleet"), os.DirFS(filepath.Join(testenv.Root(h.t), "examples", "fleet"))))
	repo := h.newRepository()
	repo.add(filepath.Join(h.dir, "fleet", "charts", "site"))
	const component = "fleet/repository/kustomization.yaml"
	text, err := os.ReadFile(filepath.Join(h.dir, component))
	require.NoError(h.t, err)
	h.writeFile(component, strings.Replace(string(text), "http://127.0.0.1:8879", repo.URL, 1))

	h.in("default").skeg("install", "--crds-only").ok()
	h.apply(metadataYAML("v1", "Namespace", "skeg-system", nil))
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), filepath.Join(h.dir, folder))
	require.NoError(h.t, err)
	objects, err := built.AsYaml()
	require.NoError(h.t, err)
	h.apply(string(objects))
	h.in("").startOperator("--operator-namespace", "skeg-system", "--global-values", "secret/cluster-values")
	h.in("skeg-system").waitForObject("ConfigMap", "skeg-settings", nil)
}
