package importer

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func TestWhatLooksSecret(t *testing.T) {
	for text, want := range map[string]bool{
		"adminPassword: a": true, "DB_PASS: a": true, "apiKey: a": true, "rootpassword: 1234": true, "secret_key_base: a": true,
		"password: {value: a}": true, "passwordHash: a": true, "secrets: {anything: a}": true, "tokens: [a]": true, "db: {password: $ecret}": true,
		"env: [{name: API_TOKEN, value: a}]": true, "args: [--password=a]": true, "args: [--api-key, a]": true,
		"url: 'postgres://me:a@db'": true, "config: \"a\\npassword = a\"": true, "ca: -----BEGIN RSA PRIVATE KEY-----": true,
		"extra: [{kind: Secret, data: {a: b}}]": true, "blob: aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE": true, "key: 0123456789abcdef0123456789abcdef": true,
		`config: '{{ "a" }} token: b'`: true, "imagePullSecret: {password: a}": true, "imagePullSecrets: [{password: a}]": true, "pullSecretPassword: a": true,
		"existingDatabase: {password: a}": true, "existingPassword: a": true, "PASSWORD_ADMIN: a": true, "secretId: a": true, "jwtKey: a": true,

		"existingSecret: a": false, "secretName: a": false, "passwordKey: a": false, "password: ''": false, "automountToken: true": false,
		"password: ${VARIABLE}": false, "password: '{{ .Values.a }}'": false, "imagePullSecrets: [{name: a}]": false, "topologyKey: a": false,
		"env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: a, key: b}}}]": false, "url: 'https://example.com:8443/a'": false,
		"tag: 0123456789abcdef0123456789abcdef01234567": false, "bypass: a": false,
		"imagePullSecret: a": false, "existingSecret: {password: a}": false, "existingSecretKey: a": false, "passwordSecretName: a": false, "passwordMinLength: 8": false,
		"git: 'ssh://git@example.com/a'": false,
	} {
		documents, err := yamltext.Parse([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, guard{}.hides(documents[0].Value, nil), text)
	}
}

func randomValue(random *rand.Rand, depth int) any {
	leaves := []any{
		nil, true, 1.0, 0.5, -3e6, 1e21, "", "no", "1.10", "0123", "~", "a: b", " a\n b \n", "\x7f\u0085\u2028", "2001-01-01", "1:20", "=", "token=a", "0o7", "1_0",
	}
	switch choice := random.IntN(4); {
	case depth > 0 && choice == 0:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1)}
	case depth > 0 && choice < 3:
		return randomValues(random, depth-1)
	}
	return leaves[random.IntN(len(leaves))]
}

func randomValues(random *rand.Rand, depth int) map[string]any {
	keys := []string{"a", "b.c", "password", "secrets", "name", "value", "y", "1", "", "<<", "null"}
	values := map[string]any{}
	for range random.IntN(5) {
		values[keys[random.IntN(len(keys))]] = randomValue(random, depth)
	}
	return values
}

func TestSplitValuesMergeBackThroughYAML(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	reread := func(values map[string]any) map[string]any {
		text, err := encodeYAML(values)
		require.NoError(t, err)
		documents, err := yamltext.Parse(text)
		require.NoError(t, err, "%s", text)
		read, _ := documents[0].Value.(map[string]any)
		return read
	}
	for range 2000 {
		values := randomValues(random, 3)
		open, hidden, _ := guard{}.split(values, nil)
		require.Equal(t, values, loader.MergeMaps(reread(hidden), reread(open)))
		_, again, _ := guard{}.split(open, nil)
		require.Empty(t, again)
	}
}
