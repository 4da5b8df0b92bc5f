package render_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/internal/finding"
)

// realChart returns the public chart whose file name starts with prefix, and its values.
func realChart(t testing.TB, prefix string) (files, string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "charts"), prefix+"*.tgz"))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	packed, err := os.Open(paths[0])
	require.NoError(t, err)
	defer packed.Close()
	chart, err := archive.LoadArchiveFiles(packed)
	require.NoError(t, err)
	values, err := os.ReadFile(strings.TrimSuffix(paths[0], "tgz") + "values.yaml")
	if !os.IsNotExist(err) {
		require.NoError(t, err)
	}
	return chart, string(values) + "\n"
}

var (
	// The list has only the probe that happened to differ when it was made.
	bothProbes  = strings.NewReplacer("livenessProbe", "readinessProbe")
	listIndex   = regexp.MustCompile(`\[\d+\]`)
	testPodName = regexp.MustCompile(`^Pod/.*-test-[a-z0-9]{5} `)
)

// volatile reports whether a chart asks for the field to differ in every revision.
func volatile(path string) bool {
	return testPodName.MatchString(path) || strings.HasSuffix(path, ".rollme")
}

// unsteadyFields returns a test for the fields that differ between two runs of helm.
func unsteadyFields(t *testing.T, file string) func(string) bool {
	t.Helper()
	table, err := os.ReadFile(testenv.Shared(t, "charts", "diffs.tsv"))
	require.NoError(t, err)
	var listed []string
	for line := range strings.Lines(string(table)) {
		if cells := strings.Split(strings.TrimSpace(line), "\t"); cells[0] == file {
			for field := range strings.SplitSeq(cells[4], ",") {
				listed = append(listed, cells[1]+"/"+cells[2]+" "+field)
			}
		}
	}
	return func(path string) bool {
		return volatile(path) || slices.Contains(listed, listIndex.ReplaceAllString(bothProbes.Replace(path), "[]"))
	}
}

func TestRealCharts(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "charts"), "*.tgz"))
	require.NoError(t, err)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".tgz")
		t.Run(name, func(t *testing.T) {
			chart, values := realChart(t, name)
			byHelm, bySkeg := newRelease(t), newRelease(t)
			byHelm.helmInstall(chart, values)
			installed := bySkeg.apply(chart, values)
			unsteady := unsteadyFields(t, filepath.Base(path))
			assert.Empty(t, slices.DeleteFunc(byHelm.fields.changed(bySkeg.fields), unsteady), "fields that differ from helm template")
			assert.Empty(t, installed.Findings)
			if installed.Alternate != nil {
				unknown := fieldsOf(objectsOf(t, manifestOf(installed.Alternate))).changed(bySkeg.fields)
				assert.Empty(t, slices.DeleteFunc(unknown, unsteady), "fields that are wrongly unknown")
			}

			for installer, r := range map[string]*release{"helm": byHelm, "skeg": bySkeg} {
				for _, label := range []string{"first", "second"} {
					out := r.apply(chart, values+demandedOnUpgrade(r)+"global: {use_rbac: true, unrelated: "+label+"}")
					assert.Empty(t, slices.DeleteFunc(r.changed, harmless), "changed in the %s upgrade after %s", label, installer)
					assert.Empty(t, out.Findings, "in the %s upgrade after %s", label, installer)
					if out.Alternate != nil {
						unknown := fieldsOf(objectsOf(t, manifestOf(out.Alternate))).changed(r.fields)
						assert.Empty(t, slices.DeleteFunc(unknown, volatile), "unknown in the %s upgrade after %s", label, installer)
					}
					if !installed.MadeUpValues {
						break
					}
				}
			}
		})
	}
}

// harmless reports whether a field may change in any upgrade. Traefik names a hook after the revision.
func harmless(path string) bool {
	return volatile(path) || strings.HasPrefix(path, "Job/storeconfig-job-")
}

// demandedOnUpgrade returns the password without which jupyterhub refuses any upgrade, under helm too.
func demandedOnUpgrade(r *release) string {
	found := regexp.MustCompile(`admin_password: "(\w+)"`).FindStringSubmatch(r.fields["Secret/rel-jupyterhub-hub data.values.yaml"])
	if found == nil {
		return ""
	}
	return "hub: {password: '" + found[1] + "'}\n"
}

func secretKeys(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return !strings.HasPrefix(path, "Secret/") || !strings.Contains(path, " data.")
	})
}

// altered lists the Secret keys that were there before and have another value now.
func altered(r *release, before fields) []string {
	return slices.DeleteFunc(secretKeys(before.changed(r.fields)), func(path string) bool { return before[path] == "" || r.fields[path] == "" })
}

func TestPostgresqlKeepsEachPasswordWithItsKey(t *testing.T) {
	chart, _ := realChart(t, "postgresql")
	const user = "auth: {username: app, database: app}\n"
	r := newRelease(t)
	r.apply(chart, user)
	before := r.fields

	// With no Secret to look up, only the table can keep the passwords.
	r.objects, r.previous, r.revision = nil, nil, 0
	r.apply(chart, user+"architecture: replication")

	assert.Empty(t, altered(r, before))
	assert.Equal(t, []string{"Secret/rel-postgresql data.replication-password"}, secretKeys(r.changed))
}

func TestBitnamiUpgradeSeesTheCluster(t *testing.T) {
	chart, values := realChart(t, "redis")
	r := newRelease(t)
	r.apply(chart, values)

	_, err := render.Render(t.Context(), r.input(chart, values), nil)
	require.ErrorContains(t, err, "PASSWORDS ERROR")

	out := r.rotate(values, stablevalues.Selection{Key: "redis-password"})
	assert.True(t, out.UsedLookup)
	assert.Equal(t, []string{finding.GeneratedValueKeptByChart}, codes(out.Findings))
	assert.Empty(t, out.Rotated)
	assert.Empty(t, r.changed)
}

func TestHarborKeepsItsValuesWhenInternalTLSComesOn(t *testing.T) {
	chart, internalTLS := realChart(t, "harbor")
	r := newRelease(t)
	r.apply(chart, "")
	before := r.fields

	r.objects = nil
	out := r.apply(chart, internalTLS)

	assert.Empty(t, altered(r, before))
	assert.Empty(t, out.Findings)
	_, hash, _ := strings.Cut(r.field("Secret/rel-harbor-registry-htpasswd data.REGISTRY_HTPASSWD"), ":")
	require.NoError(t, bcrypt.CompareHashAndPassword([]byte(hash), []byte("harbor_registry_password")))
}

func TestLoadBalancerControllerKeepsItsCA(t *testing.T) {
	older, _ := realChart(t, "aws-load-balancer-controller-1.3.2")
	newer, _ := realChart(t, "aws-load-balancer-controller-3.5.0")
	const secret = "Secret/aws-load-balancer-tls data."
	for _, installer := range []string{"skeg", "helm"} {
		for _, keep := range [][2]string{{"true", "true"}, {"false", "false"}, {"true", "false"}} {
			t.Run(installer+" "+keep[0]+" then "+keep[1], func(t *testing.T) {
				const values = "clusterName: test\nkeepTLSSecret: "
				r := newRelease(t)
				if installer == "helm" {
					r.helmInstall(older, values+keep[0])
				} else {
					r.apply(older, values+keep[0])
				}
				ca := r.field(secret + "ca.crt")

				r.apply(newer, values+keep[1])

				assert.Equal(t, ca, r.field(secret+"ca.crt"))
				require.NoError(t, verify(t, r.field(secret+"tls.crt"), ca, "aws-load-balancer-webhook-service.apps.svc", r.now))
				bundles := 0
				for path, text := range r.fields {
					if strings.HasSuffix(path, "caBundle") {
						bundles++
						assert.Equal(t, ca, text, path)
					}
				}
				assert.Greater(t, bundles, 3)
			})
		}
	}
}

func TestJupyterhubDigitsAreHeldWithoutLookup(t *testing.T) {
	chart, _ := realChart(t, "jupyterhub")
	r := newRelease(t)
	out := r.apply(chart, "hub: {services: {b: {}}}")
	assert.Contains(t, out.Secrets, r.field("Secret/rel-jupyterhub-hub data.hub.config.JupyterHub.cookie_secret"))
	before := r.fields

	r.objects, r.previous, r.revision = nil, nil, 0
	r.apply(chart, "hub: {services: {a: {}, b: {}}}")

	assert.Equal(t, []string{"Secret/rel-jupyterhub-hub data.values.yaml"}, altered(r, before), "it lists the services")
}

func TestCerebroSecretInAConfigMapIsHidden(t *testing.T) {
	chart, values := realChart(t, "cerebro")
	r := newRelease(t)
	r.helmInstall(chart, values)
	const checksum = "Deployment/rel-cerebro spec.template.metadata.annotations.checksum/config"

	out := r.apply(chart, "config: {restHistorySize: 7}")

	secret := regexp.MustCompile(`secret = "(\w{64})"`).FindStringSubmatch(r.field("ConfigMap/rel-cerebro data.application.conf"))[1]
	assert.Contains(t, out.Secrets, secret)
	assert.Contains(t, out.Held.Secrets(), secret)
	assert.Contains(t, r.changed, checksum, "a setting changed, so the pods must restart")
}

func TestVolatileValuesOfRealChartsAreFreshButCauseNoUpgrade(t *testing.T) {
	for _, name := range []string{"opentelemetry-operator", "podinfo", "wordpress"} {
		t.Run(name, func(t *testing.T) {
			chart, values := realChart(t, name)
			r := newRelease(t)
			r.apply(chart, values)

			same, err := render.Same(t.Context(), r.input(chart, values), r.input(chart, values+"global: {unrelated: 1}"), r.lookup)
			require.NoError(t, err)
			assert.True(t, same)

			r.apply(chart, values)
			assert.True(t, slices.ContainsFunc(r.changed, volatile))
		})
	}
}

func BenchmarkUpgrade(b *testing.B) {
	for _, name := range []string{"podinfo", "ingress-nginx", "grafana", "harbor", "kube-prometheus-stack"} {
		b.Run(name, func(b *testing.B) {
			chart, values := realChart(b, name)
			in := inputOf(b, chart, values)
			out, err := render.Render(b.Context(), in, nil)
			require.NoError(b, err)
			in.Held, in.Previous = out.Held, &render.Previous{Manifest: manifestOf(out.Files), Values: in.Values, Release: in.Release, SameChart: true}
			for b.Loop() {
				_, err := render.Render(b.Context(), in, nil)
				require.NoError(b, err)
			}
		})
	}
}
