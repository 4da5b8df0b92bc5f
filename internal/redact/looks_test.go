package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/redact"
)

func suspectsIn(t *testing.T, text string) []any {
	t.Helper()
	var value any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value), text)
	return redact.Suspects(value)
}

func TestCommonNamesAndFormsOfSecrets(t *testing.T) {
	for _, text := range []string{
		"bindpw: a", "bindCredentials: a", "license: a", "insightsKey: Zq81x", "applicationKey: Zq81x", "replicaSetKey: Zq81x", "truststorePass: a",
		"keypass: a", "dbpass: a", "smtppw: a", "dns: {key: Zq81x}", "community: a", "pin: 1234", "pepper: a", "mnemonic: a b c", "kubeconfig: a",
		"webhook_url: https://chat.example.com/in/Zq81x", "slack: {url: 'https://chat.example.com/T0A/B1c'}", "to: https://example.com/hooks/Zq81x",
		"env: [{name: STRIPE_KEY, value: Zq81x}]", "env: {MAPS_KEY: Zq81x}", "args: [-p, Zq81x]", "args: [-token, a]", "args: [--set=password=a]",
		"url: 'redis://:a@redis'", "url: 'jdbc:mysql://db/x?user=a&password=b'", "dotnet: 'Server=db;Pwd=a;'", "conf: 'bindpw a'",
		"xml: <password>a</password>", `xml: '<property name="db.pass" value="a"/>'`, "xml: <name>token</name><value>a</value>",
		`sql: "CREATE USER app WITH PASSWORD 'a'"`, `sql: "create user app identified by 'a'"`, `json: '{"client_secret": "a"}'`,
		"run: mysql -u root -pa", "run: curl -u me:a https://example.com", "run: export DEPLOY_KEY=a", "hash: $6$salt$abc",
	} {
		assert.Len(t, suspectsIn(t, text), 1, text)
	}
}

func TestOrdinaryValuesAreNotSuspected(t *testing.T) {
	for _, text := range []string{
		"tolerations: [{key: gpu2, value: a}]", "matchExpressions: [{key: topology.kubernetes.io/zone}]", "key: tls.key", "key: dedicated",
		"secretKeyRef: {name: db, key: pw1}", "items: [{key: a1, path: b}]", "userKey: admin-user", "publicKey: Zq81x", "args: [-p, '8080:80']",
		"args: [mkdir, -p, /data]", "args: [--token, --verbose]", "webhook: {url: 'http://receiver:8080/alerts'}", "webhook: {port: 9443}",
		"conf: 'password_file: /etc/a'", "conf: 'auth: true'", "conf: \"auth:\\n  mode: proxy\"", "image: example.com/auth/server:1.2", "ping: a",
		"xml: <password>${PASSWORD}</password>", "run: mysql -p$PASSWORD", "compass: a", "url: 'http://auth:8080/a'", "image: example.com/auth:1.2",
		"automountServiceAccountToken: 'false'", "args: ['--auth=http://sso']", "upstream: token:8080",
	} {
		assert.Empty(t, suspectsIn(t, text), text)
	}
}
