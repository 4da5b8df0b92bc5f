package render_test

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/finding"
)

const bundleField = "ValidatingWebhookConfiguration/w webhooks[0].clientConfig.caBundle"

func webhookOf(bundle string) string {
	return "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: w}\n" +
		"webhooks: [{name: a.test, clientConfig: {caBundle: {{ b64enc " + bundle + " }} }}]\n"
}

const signedLeaf = `{{ $ca := genCA "ca" 90 }}{{ $leaf := genSignedCert "web" nil (.Values.hosts | default (list "a.test")) 90 $ca }}` + "\n"

func leafSecret() string {
	return secretOf("s", "tls.crt: {{ quote $leaf.Cert }}", "tls.key: {{ quote $leaf.Key }}")
}

func webhookChart() files {
	return chartOf("templates/tls.yaml", signedLeaf+leafSecret()+webhookOf("$ca.Cert"))
}

func requireServes(t *testing.T, r *release, host string) {
	t.Helper()
	_, err := tls.X509KeyPair([]byte(r.secret("tls.crt")), []byte(r.secret("tls.key")))
	require.NoError(t, err)
	require.NoError(t, verify(t, r.secret("tls.crt"), r.field(bundleField), host, r.now))
}

func TestRenewal(t *testing.T) {
	withKey := chartOf("templates/tls.yaml", signedLeaf+leafSecret()+webhookOf("$ca.Cert")+"---\n"+secretOf("ca", "key: {{ quote $ca.Key }}"))
	for reason, install := range map[string]func(*release){
		"skeg made the CA":         func(r *release) { r.apply(webhookChart(), "") },
		"helm stored the CA's key": func(r *release) { r.helmInstall(withKey, ""); r.apply(withKey, "") },
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRelease(t)
			install(r)
			leaf, ca, issued := r.secret("tls.crt"), r.field(bundleField), *r.previous
			due := r.held.RenewAt()
			assert.Equal(t, parseCert(t, ca).NotBefore.Add(60*day), due)

			r.now = due.Add(-time.Second)
			r.apply(r.chart, "")
			require.Empty(t, r.changed)

			out := r.apply(r.chart, "")
			assert.Equal(t, []string{"Secret/s data.tls.crt", bundleField}, r.changed, "the keys stay")
			assert.Equal(t, r.changed, fieldsOf(objectsOf(t, manifestOf(out.Alternate))).changed(r.fields))
			assert.Len(t, out.Rotated, 2)
			assert.Empty(t, out.Findings)
			assert.Greater(t, r.held.RenewAt(), r.now.Add(59*day))
			requireServes(t, r, "a.test")
			require.NoError(t, verify(t, leaf, r.field(bundleField), "a.test", r.now), "old leaf, new CA")
			require.NoError(t, verify(t, r.secret("tls.crt"), ca, "a.test", r.now), "new leaf, old CA")

			r.rollBack(issued)
			r.apply(r.chart, "")
			assert.Equal(t, []string{"Secret/s data.tls.crt", bundleField}, r.changed, "what a rollback restored is renewed again")
			require.NoError(t, verify(t, leaf, r.field(bundleField), "a.test", r.now))
		})
	}
}

func TestRenewalOfASelfSignedCertificateKeepsTheOldOneTrusted(t *testing.T) {
	chart := chartOf("templates/tls.yaml", `{{ $leaf := genSelfSignedCert "web" nil (list "a.test") 90 }}`+"\n"+leafSecret()+webhookOf("$leaf.Cert"))
	r := newRelease(t)
	r.apply(chart, "")
	old := r.secret("tls.crt")

	r.now = r.held.RenewAt()
	r.apply(chart, "")

	assert.NotEqual(t, parseCert(t, old).NotAfter, parseCert(t, r.secret("tls.crt")).NotAfter)
	requireServes(t, r, "a.test")
	require.NoError(t, verify(t, old, r.field(bundleField), "a.test", r.now))
	r.held, r.previous.Foreign = stablevalues.Table{}, true
	r.apply(chart, "")
	assert.Empty(t, r.changed, "the pair is recovered as it stands")
}

func TestACertificateWithNoLifeIsNotRenewedForEver(t *testing.T) {
	r := newRelease(t)
	r.apply(secretChart(`a: {{ (genCAWithKey "ca" 0 (genPrivateKey "ecdsa")).Cert | quote }}`), "")
	assert.Zero(t, r.held.RenewAt())
	r.apply(r.chart, "")
	assert.Empty(t, r.changed)
}

func TestANewHostNameIsSignedByTheHeldCA(t *testing.T) {
	r := newRelease(t)
	r.apply(webhookChart(), "hosts: [a.test, b.test]")

	r.apply(r.chart, "hosts: [b.test, a.test]")
	assert.Empty(t, r.changed)

	out := r.apply(r.chart, "hosts: [c.test]")
	assert.Equal(t, []string{"Secret/s data.tls.crt"}, r.changed)
	assert.Equal(t, []string{finding.GeneratedValueChanged}, codes(out.Findings))
	assert.Contains(t, out.Findings[0].Message, "host names")
	requireServes(t, r, "c.test")
}

func TestRotatingCertificates(t *testing.T) {
	r := newRelease(t)
	r.apply(webhookChart(), "")

	r.rotate("", stablevalues.Selection{Key: "tls.key"})
	assert.Equal(t, []string{"Secret/s data.tls.crt", "Secret/s data.tls.key"}, r.changed)
	requireServes(t, r, "a.test")

	old := r.secret("tls.crt")
	out := r.rotate("", stablevalues.Selection{Kind: "ValidatingWebhookConfiguration"})
	assert.Len(t, out.Rotated, 2, "the leaf follows its CA")
	assert.Empty(t, out.Findings)
	requireServes(t, r, "a.test")
	require.Error(t, verify(t, old, r.field(bundleField), "a.test", r.now), "rotation withdraws trust")
}

func TestACAWhoseKeyWasNeverStored(t *testing.T) {
	install := func(t *testing.T) *release {
		t.Helper()
		r := newRelease(t)
		r.helmInstall(webhookChart(), "")
		assert.Empty(t, r.apply(r.chart, "").Findings)
		require.Empty(t, r.changed)
		return r
	}
	t.Run("is kept, with a warning in time that rotation ends", func(t *testing.T) {
		r := install(t)
		assert.Zero(t, r.held.RenewAt())
		assert.Empty(t, r.held.Findings(r.now.Add(59*day)))
		r.now = r.now.Add(61 * day)
		warnings := r.held.Findings(r.now)
		assert.Equal(t, []string{finding.CertificateNotRenewable, finding.CertificateNotRenewable}, codes(warnings))
		assert.Equal(t, warnings, r.apply(r.chart, "").Findings)
		assert.Empty(t, r.changed)

		old := r.secret("tls.crt")
		out := r.rotate("", stablevalues.Selection{Kind: "Secret", Name: "s"})
		assert.Empty(t, out.Findings)
		assert.Len(t, out.Rotated, 2)
		assert.NotEqual(t, old, r.secret("tls.crt"))
		requireServes(t, r, "a.test")
		assert.Greater(t, r.held.RenewAt(), r.now)
	})
	t.Run("is kept when the chart adds a name", func(t *testing.T) {
		r := install(t)
		out := r.apply(r.chart, "hosts: [a.test, b.test]")
		assert.Empty(t, r.changed)
		assert.Equal(t, []string{finding.CertificateOutdated}, codes(out.Findings))
		assert.Contains(t, out.Findings[0].Message, "b.test")
	})
	t.Run("is replaced when another name is needed, and stays trusted", func(t *testing.T) {
		r := install(t)
		old := r.secret("tls.crt")
		out := r.apply(r.chart, "hosts: [b.test]")
		assert.Equal(t, []string{finding.GeneratedValueChanged, finding.GeneratedValueChanged}, codes(out.Findings))
		requireServes(t, r, "b.test")
		require.NoError(t, verify(t, old, r.field(bundleField), "a.test", r.now))
		r.apply(r.chart, "hosts: [b.test]")
		assert.Empty(t, r.changed)
	})
}

func TestACAThatLandsNowhereNeedsNoRecovery(t *testing.T) {
	r := newRelease(t)
	r.helmInstall(chartOf("templates/tls.yaml", signedLeaf+leafSecret()), "")
	r.apply(r.chart, "")
	assert.Empty(t, r.changed)

	r.now = r.now.Add(61 * day)
	r.apply(r.chart, "")
	assert.Equal(t, []string{"Secret/s data.tls.crt"}, r.changed)
}

func TestACertificateThatTheChartKeepsGetsAWarningInTime(t *testing.T) {
	chart := secretChart(`{{ $old := lookup "v1" "Secret" "apps" "s" }}{{ $new := genCA "ca" 90 }}`,
		`crt: {{ if $old }}{{ b64dec $old.data.crt | quote }}{{ else }}{{ quote $new.Cert }}{{ end }}`)
	r := newRelease(t)
	r.apply(chart, "")
	r.now = r.held.RenewAt()

	out := r.apply(chart, "")

	assert.Empty(t, r.changed)
	assert.Zero(t, r.held.RenewAt())
	assert.Equal(t, []string{finding.CertificateNotRenewable}, codes(out.Findings))
	assert.Contains(t, out.Findings[0].Message, "lookup")
}
