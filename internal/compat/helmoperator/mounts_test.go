package helmoperator

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/engine"
)

func TestMountedFiles(t *testing.T) {
	const address, mounted, generated = "git@example.com:org/charts", "etc/fluxd/ssh/identity", "var/fluxd/keygen/identity"
	usual := sourcetest.Files{mounted: "mounted", generated: "generated", "root/.ssh/known_hosts": "hosts"}
	for _, c := range []struct {
		why                          string
		files                        sourcetest.Files
		git, identity, logins, fails string
	}{
		{why: "the mounted key comes first", git: address, identity: "mounted"},
		{why: "an empty Secret gives way to the generated key", files: sourcetest.Files{mounted: ""}, git: address, identity: "generated"},
		{why: "no key", files: sourcetest.Files{mounted: "", generated: ""}, fails: "mount one at /etc/fluxd/ssh/identity"},
		{why: "no host key", files: sourcetest.Files{"root/.ssh/known_hosts": ""}, fails: "ssh-keyscan example.com"},
		{
			why:   "a host's own key and name",
			files: sourcetest.Files{"root/.ssh/config": "Host example.com\n HostName git.example.com\n IdentityFile ~/own\nHost other\n Port 1\n", "root/own": "own"},
			git:   "git@git.example.com:org/charts", identity: "own",
		},
		{
			why:   "the longest insteadOf wins, and no key goes over HTTPS",
			files: sourcetest.Files{"root/.gitconfig": "[url \"https://a.test/\"]\ninsteadOf = git@example.com:org/\n[url \"https://b.test/\"]\ninsteadOf = git@example.com:\n"},
			git:   "https://a.test/charts",
		},
		{
			why: "all repositories files count",
			files: sourcetest.Files{
				"var/fluxd/helm/repository/repositories.yaml": "repositories: [{name: a}]", "root/.helm/repository/repositories.yaml": "repositories: [{name: b}]",
			},
			git: address, identity: "mounted", logins: `{"repositories":[{"name":"a"},{"name":"b"}]}`,
		},
		{
			why: "files that were saved on Windows",
			files: sourcetest.Files{
				"root/.gitconfig":  "\ufeff[url \"git@alias:\"]\r\n\tinsteadOf = git@example.com:\r\n",
				"root/.ssh/config": "Host alias\r\n  HostName git.example.com\r\n  IdentityFile ~/own\r\n", "root/own": "own",
				"root/.helm/repository/repositories.yaml": "\ufeffrepositories:\r\n- name: a\r\n",
			},
			git: "git@git.example.com:org/charts", identity: "own", logins: `{"repositories":[{"name":"a"}]}`,
		},
		{why: "a malformed one is not quoted", files: sourcetest.Files{"root/.helm/repository/repositories.yaml": "repositories: hunter2"}, fails: "repositories.yaml is malformed"},
		{why: "ssh's Match is refused, not skipped", files: sourcetest.Files{"root/.ssh/config": "Match host example.com\n"}, fails: "keep to Host blocks"},
	} {
		t.Run(c.why, func(t *testing.T) {
			root := usual.With(c.files).Write(t, t.TempDir())
			chart, options := v1.Chart{Git: address}, engine.LegacyOptions{}
			err := Mounts{Root: root, Home: filepath.Join(root, "root")}.lend(&chart, &options)
			if c.fails != "" {
				require.ErrorContains(t, err, c.fails)
				assert.NotContains(t, err.Error(), "hunter2")
				return
			}
			require.NoError(t, err)
			assert.Equal(t, []string{c.git, c.identity, c.logins}, []string{chart.Git, string(options.Credentials["identity"]), string(options.Repositories)})
		})
	}
}
