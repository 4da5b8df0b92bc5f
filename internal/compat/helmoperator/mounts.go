package helmoperator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"
	sshconfig "github.com/kevinburke/ssh_config"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
	"github.com/skeg-dev/skeg/internal/engine"
)

// Mounts says where an old Deployment has its files. They are read at each sync, so a changed Secret needs no restart.
type Mounts struct {
	// Root is the top of the file system, Home the user's folder and HelmHome Helm 2's. The last two may be empty.
	Root, Home, HelmHome string
	// Imports are the repositories files of --helm-repository-import. Unlike the others, they must exist.
	Imports []string
}

// Check finds the mistakes in the files that every chart needs.
func (m Mounts) Check() error {
	_, err := m.repositories()
	return err
}

func (m Mounts) inHome(path string) string {
	if m.Home == "" {
		return ""
	}
	return filepath.Join(m.Home, path)
}

// lend gives a chart the operator's own logins, and its URL the form that git and ssh would have used.
func (m Mounts) lend(chart *v1.Chart, options *engine.LegacyOptions) (err error) {
	if options.Repositories, err = m.repositories(); err != nil || chart.Git == "" {
		return err
	}
	if chart.Git, err = m.rewritten(chart.Git); err != nil {
		return err
	}
	u, err := gitrepo.ParseURL(chart.Git)
	if err != nil || u.Scheme != "ssh" {
		return err
	}
	keys, err := m.applySSHConfig(chart, u)
	if err != nil {
		return err
	}
	keys = append(keys, filepath.Join(m.Root, "etc/fluxd/ssh/identity"), filepath.Join(m.Root, "var/fluxd/keygen/identity"))
	identities, err := readAll(keys...)
	if err != nil {
		return err
	}
	hosts, err := readAll(m.inHome(".ssh/known_hosts"), filepath.Join(m.Root, "etc/ssh/ssh_known_hosts"))
	switch {
	case err != nil:
		return err
	case len(identities) == 0:
		return errors.New("the operator has no SSH key; mount one at /etc/fluxd/ssh/identity")
	case len(hosts) == 0:
		return fmt.Errorf("the operator knows no SSH host; mount the output of `ssh-keyscan %s` at ~/.ssh/known_hosts", u.Hostname())
	}
	options.Credentials = map[string][]byte{"identity": identities[0], "known_hosts": bytes.Join(hosts, []byte("\n"))}
	return nil
}

// readAll returns the contents of those files that exist and are not empty.
func readAll(names ...string) ([][]byte, error) {
	var contents [][]byte
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w; let the operator's user read it", err)
		}
		if len(data) > 0 {
			contents = append(contents, bytes.TrimPrefix(data, []byte("\ufeff")))
		}
	}
	return contents, nil
}

// repositories joins all repositories files into one, the imported ones first.
func (m Mounts) repositories() ([]byte, error) {
	type file struct {
		Repositories []json.RawMessage `json:"repositories"`
	}
	for _, name := range m.Imports {
		if _, err := os.Stat(name); err != nil {
			return nil, fmt.Errorf("--helm-repository-import: %w; mount the file, or correct its path", err)
		}
	}
	var all file
	helmHome := cmp.Or(m.HelmHome, filepath.Join(m.Root, "var/fluxd/helm"))
	for _, name := range slices.Concat(m.Imports, []string{
		filepath.Join(helmHome, "repository/repositories.yaml"), m.inHome(".helm/repository/repositories.yaml"),
		m.inHome(".config/helm/repositories.yaml"),
	}) {
		contents, err := readAll(name)
		if err != nil {
			return nil, err
		}
		var one file
		if yaml.Unmarshal(bytes.Join(contents, nil), &one) != nil { // The parser's message may quote a password.
			return nil, fmt.Errorf("%s is malformed; write it with `helm repo add`", name)
		}
		all.Repositories = append(all.Repositories, one.Repositories...)
	}
	if len(all.Repositories) == 0 {
		return nil, nil
	}
	return json.Marshal(all)
}

func (m Mounts) gitConfig() (*gitconfig.Config, error) {
	contents, err := readAll(m.inHome(".gitconfig"))
	config := gitconfig.New()
	if err == nil && gitconfig.NewDecoder(bytes.NewReader(bytes.Join(contents, nil))).Decode(config) != nil { // As above.
		err = errors.New("~/.gitconfig is malformed; check it with `git config --list`")
	}
	return config, err
}

// Warnings names what is mounted and has no effect.
func (m Mounts) Warnings() []string {
	config, err := m.gitConfig()
	if err != nil {
		return []string{err.Error()}
	}
	var warnings []string
	for _, section := range config.Sections {
		if !section.IsName("url") && !section.IsName("user") {
			warnings = append(warnings, fmt.Sprintf("[%s] in ~/.gitconfig has no effect, since skeg runs no git program; only url.*.insteadOf is read", section.Name))
		}
	}
	return warnings
}

// rewritten applies the longest url.*.insteadOf that matches.
func (m Mounts) rewritten(address string) (string, error) {
	config, err := m.gitConfig()
	if err != nil {
		return "", err
	}
	rewritten := address
	longest := 0
	for _, base := range config.Section("url").Subsections {
		for _, prefix := range base.OptionAll("insteadOf") {
			if rest, ok := strings.CutPrefix(address, prefix); ok && len(prefix) > longest {
				rewritten = base.Name + rest
				longest = len(prefix)
			}
		}
	}
	return rewritten, nil
}

// applySSHConfig gives the chart its host's HostName, Port and User, and returns the host's key files.
func (m Mounts) applySSHConfig(chart *v1.Chart, u *url.URL) (keys []string, err error) {
	contents, err := readAll(m.inHome(".ssh/config"))
	if len(contents) == 0 {
		return nil, err
	}
	config, err := sshconfig.DecodeBytes(contents[0])
	if err != nil {
		return nil, fmt.Errorf("read ~/.ssh/config: %w; keep to Host blocks", err)
	}
	alias := u.Hostname()
	get := func(key string) string { value, _ := config.Get(alias, key); return value }
	keys, _ = config.GetAll(alias, "IdentityFile")
	for i, key := range keys {
		if rest, ok := strings.CutPrefix(key, "~/"); ok {
			keys[i] = m.inHome(rest)
		}
	}
	if get("HostName")+get("Port")+get("User") == "" {
		return keys, nil
	}
	host := cmp.Or(get("HostName"), alias)
	port := cmp.Or(u.Port(), get("Port"), "22")
	user := cmp.Or(u.User.Username(), get("User"), "git")
	if chart.Git = user + "@" + host + ":" + u.Path; port != "22" {
		// Only the scp style has relative paths, and only a URL has a port.
		chart.Git = (&url.URL{Scheme: "ssh", User: url.User(user), Host: net.JoinHostPort(host, port), Path: u.Path}).String()
	}
	return keys, nil
}
