package values_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/skeg-dev/skeg/internal/chart/values"
)

// sopsFile returns a file that the real sops program made; see make.sh there.
func sopsFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "sops", name))
	require.NoError(t, err)
	return string(data)
}

// encrypted reads text from a ConfigMap, which is not secret by itself, with the key in the Secret.
func encrypted(t *testing.T, text, targetPath string) scene {
	t.Helper()
	return scene{
		spec:      "decryption: {secretRef: {name: s}}\nvaluesFrom: [{configMapKeyRef: {name: c}, optional: true, targetPath: '" + targetPath + "'}]",
		configMap: document(text),
		secret:    map[string]string{"README": "not a key", "age.agekey": sopsFile(t, "key.txt")},
	}
}

func TestDecryptsAsSOPSDoes(t *testing.T) {
	for _, name := range []string{"values.sops.yaml", "partial.sops.yaml", "mac-only.sops.yaml", "documents.sops.yaml", "values.sops.json"} {
		t.Run(name, func(t *testing.T) {
			want, err := loader.LoadValues(strings.NewReader(sopsFile(t, name+".plain")))
			require.NoError(t, err)
			s := encrypted(t, sopsFile(t, name), "")
			merged := s.merge(t)
			assert.Equal(t, want, merged.Values)
			assert.Equal(t, values.SecretsAt(want, []string{""}), s.resolve(t).Secrets)
			assert.Equal(t, s.resolve(t).Secrets, values.SecretsAt(merged.Values, merged.SecretPaths))

			crlf := encrypted(t, strings.ReplaceAll(sopsFile(t, name), "\n", "\r\n"), "")
			assert.Equal(t, want, crlf.merge(t).Values, "after git has changed the line endings")
		})
	}
}

func TestDecryptsWholeFiles(t *testing.T) {
	merged := encrypted(t, sopsFile(t, "bytes.sops"), "store").merge(t)
	assert.Equal(t, map[string]any{"store": "MARKER\x00\xff,a=b\r\n"}, merged.Values)
	assert.Equal(t, []string{"store"}, merged.SecretPaths)
	assert.Equal(t, parse(t, "a: MARKER-whole"), encrypted(t, sopsFile(t, "whole-values.sops"), "").merge(t).Values)
}

func TestEncryptedContentIsNeverTakenAsItIs(t *testing.T) {
	whole := sopsFile(t, "values.sops.yaml")
	edit := func(text, pattern, replacement string) string {
		edited := regexp.MustCompile(pattern).ReplaceAllString(text, replacement)
		require.NotEqual(t, text, edited)
		return edited
	}
	tests := []struct{ reason, text, targetPath, want string }{
		{"a value is removed", edit(whole, `(?m)^ratio: .*\n`, ""), "", "MAC does not match"},
		{"a value is added", "added: 1\n" + whole, "", "MAC does not match"},
		{"an open value is edited", edit(whole, "text: visible", "text: other"), "", "MAC does not match"},
		{"the date is edited", edit(whole, `lastmodified: "2`, `lastmodified: "1`), "", "MAC does not match"},
		{"the kind of MAC is edited", whole + "    mac_only_encrypted: true\n", "", "MAC does not match"},
		{"an encrypted value becomes an open one", edit(sopsFile(t, "mac-only.sops.yaml"), `password: ENC.*`, "password: x"), "", "MAC does not match"},
		{"a key is renamed", edit(whole, "password:", "user:"), "", "values.yaml:3: this value was changed or moved"},
		{"a type is edited", edit(whole, `(password: .*)type:str`, "${1}type:int"), "", "this value was changed"},
		{"the metadata is cut off", edit(whole, `(?s)\nsops:.*`, ""), "", "the sops key that says how is missing"},
		{"another kind of key", edit(whole, `    age:`, "    pgp:"), "", "not for an age key"},
		{"values at a targetPath", whole, "a", "--input-type binary"},
		{"variables at a targetPath", sopsFile(t, "variables.sops.env"), "a", "--input-type binary"},
		{"variables as values", sopsFile(t, "variables.sops.env"), "", "must be a YAML map"},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			assert.ErrorContains(t, failure(t, encrypted(t, tt.text, tt.targetPath).request(t)), tt.want)
		})
	}
	inline := scene{spec: "values: {a: ['ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]']}"}
	assert.ErrorContains(t, failure(t, inline.request(t)), "spec.values.a[0] is encrypted")
}

func TestValuesMayTalkAboutSOPS(t *testing.T) {
	const text = "sops: {enabled: true}\nextra: [{secret: 'ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]', sops: {mac: x}}]"
	assert.Equal(t, parse(t, text), scene{spec: fromConfigMap, configMap: document(text)}.merge(t).Values)
}

func TestWithoutTheKey(t *testing.T) {
	t.Setenv("SOPS_AGE_KEY", sopsFile(t, "key.txt")) // Not for the operator.
	for want, keys := range map[string]map[string]string{
		"spec.decryption: secret/s not found": nil,
		"secret/s:k holds no age key":         {"k": "AGE-SECRET-KEY-MARKER"},
		"encrypted with SOPS for age1":        {"k": sopsFile(t, "other-key.txt")},
	} {
		s := encrypted(t, sopsFile(t, "values.sops.yaml"), "")
		s.secret = keys
		assert.ErrorContains(t, failure(t, s.request(t)), want)
	}
}

func TestUserKeys(t *testing.T) {
	config := t.TempDir()
	keyFile := filepath.Join(config, "sops", "age", "keys.txt")
	require.NoError(t, os.MkdirAll(filepath.Dir(keyFile), 0o700))
	require.NoError(t, os.WriteFile(keyFile, []byte("AGE-PLUGIN-OTHER-1\n"+sopsFile(t, "key.txt")), 0o600))
	req := scene{spec: "valuesFrom: [{fileRef: {path: values.sops.yaml}}]"}.request(t)
	req.Dir, req.UserKeys = filepath.Join("testdata", "sops"), true
	t.Setenv("SOPS_AGE_KEY", "")
	t.Setenv("SOPS_AGE_KEY_FILE", "AGE-SECRET-KEY-MARKER")
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	require.ErrorContains(t, failure(t, req), "read SOPS_AGE_KEY_FILE: no such file")

	for name, value := range map[string]string{"SOPS_AGE_KEY": sopsFile(t, "key.txt"), "SOPS_AGE_KEY_FILE": keyFile, "XDG_CONFIG_HOME": config} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			layers, err := values.Resolve(t.Context(), req)
			require.NoError(t, err)
			assert.Contains(t, layers.Secrets, "MARKER-password")
		})
	}
}
