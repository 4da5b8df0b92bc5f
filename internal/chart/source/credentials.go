package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
	"github.com/skeg-dev/skeg/internal/chart/source/oci"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

const secretKeys = "username, password, bearerToken, ca.crt, tls.crt, tls.key, identity, known_hosts, " +
	".dockerconfigjson, repositories.yaml, caFile, certFile, keyFile"

// credentials decides what each host gets to see of a request's Secret and of the user's own logins.
type credentials struct {
	secret map[string][]byte
	// home is the chart's own source. Entries of the Secret that name no host belong to it.
	home *url.URL
	// listed and personal are the repositories.yaml of the Secret and of the user.
	listed, personal []helmRepository
}

// helmRepository is an entry of Helm's repositories.yaml.
type helmRepository struct {
	Name       string `json:"name"`
	URL        string `json:"url"`
	Username   string `json:"username"`
	Password   string `json:"password"`
	CAFile     string `json:"caFile"`
	CertFile   string `json:"certFile"`
	KeyFile    string `json:"keyFile"`
	SkipVerify bool   `json:"insecure_skip_tls_verify"`
}

func readCredentials(request Request, options Options) (*credentials, error) {
	c := &credentials{secret: request.Credentials}
	known := strings.Split(secretKeys, ", ")
	if len(c.secret) > 0 && !slices.ContainsFunc(known, func(key string) bool { return len(c.secret[key]) > 0 }) {
		return nil, fmt.Errorf("the chart.secretRef Secret has nothing usable under %s; the known keys are %s",
			strings.Join(slices.Sorted(maps.Keys(c.secret)), ", "), secretKeys)
	}
	var err error
	if c.home, err = homeOf(request.Chart); err != nil {
		return nil, invalid("%w", err)
	}
	if c.listed, err = parseRepositories(c.secret["repositories.yaml"], "repositories.yaml in the chart.secretRef Secret"); err != nil {
		return nil, err
	}
	if options.UserCredentials {
		c.personal, err = personalRepositories()
	} else if !request.Tenant {
		c.personal, err = parseRepositories(request.Repositories, "the operator's repositories.yaml")
	}
	return c, err
}

func homeOf(chart v1.Chart) (*url.URL, error) {
	switch {
	case chart.Git != "":
		return gitrepo.ParseURL(chart.Git)
	case isLocal(chart):
		return nil, nil
	}
	u, err := parseRepository(chart.Repository)
	if err == nil && u.Scheme == "oci" {
		u = registryURL(u, chart.PlainHTTP)
	}
	return u, err
}

func personalRepositories() ([]helmRepository, error) {
	name := helmFile("HELM_REPOSITORY_CONFIG", "repositories.yaml")
	data, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read Helm's repositories: %w", err)
	}
	return parseRepositories(data, name)
}

func helmFile(variable, name string) string {
	if path := os.Getenv(variable); path != "" {
		return path
	}
	return helmpath.ConfigPath(name)
}

func parseRepositories(data []byte, name string) ([]helmRepository, error) {
	if err := yamltext.NewBudget(4 << 20).Admit(string(data)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var file struct {
		Repositories []helmRepository `json:"repositories"`
	}
	if yaml.Unmarshal(data, &file) != nil { // the parser's message may quote a password
		return nil, fmt.Errorf("%s is malformed; write it with `helm repo add`", name)
	}
	return file.Repositories, nil
}

func (c *credentials) isHome(u *url.URL) bool {
	return c.home != nil && remote.Covers(remote.Origin(c.home), u)
}

func (c *credentials) first(keys ...string) []byte {
	for _, key := range keys {
		if len(c.secret[key]) > 0 {
			return c.secret[key]
		}
	}
	return nil
}

// line reads an entry without the line break that `echo` leaves in it.
func (c *credentials) line(key string) string {
	return strings.TrimRight(string(c.secret[key]), "\r\n")
}

// fromSecret is the access that the Secret and the URL itself give to an HTTP server.
func (c *credentials) fromSecret(u *url.URL) remote.Access {
	access := remote.Access{Origin: remote.Origin(u), CA: c.first("ca.crt", "caFile")}
	user := u.User
	if c.isHome(u) {
		access.Username = c.line("username")
		access.Password = c.line("password")
		access.BearerToken = c.line("bearerToken")
		access.Cert = c.first("tls.crt", "certFile")
		access.Key = c.first("tls.key", "keyFile")
		if user == nil {
			user = c.home.User
		}
	}
	if !access.HasLogin() && user != nil {
		access.Username = user.Username()
		access.Password, _ = user.Password()
	}
	return access
}

// forURL is the access to a chart repository.
func (c *credentials) forURL(u *url.URL) (remote.Access, error) {
	access := c.fromSecret(u)
	if r, ok := findRepository(c.listed, u); ok { // only the login: a Secret may not name files
		access.Username = r.Username
		access.Password = r.Password
		access.BearerToken = ""
	}
	r, ok := findRepository(c.personal, u)
	if !ok {
		return access, nil
	}
	if !access.HasLogin() {
		access.Username = r.Username
		access.Password = r.Password
	}
	access.SkipVerify = r.SkipVerify && access.CA == nil
	for target, name := range map[*[]byte]string{&access.CA: r.CAFile, &access.Cert: r.CertFile, &access.Key: r.KeyFile} {
		if *target != nil || name == "" {
			continue
		}
		var err error
		if *target, err = os.ReadFile(name); err != nil {
			return access, fmt.Errorf("use the Helm repository %s: %w; add it again with `helm repo add --force-update`", r.Name, err)
		}
	}
	return access, nil
}

// forRegistry is the login to an OCI registry.
func (c *credentials) forRegistry(server *url.URL, options Options) oci.Login {
	login := oci.Login{Access: c.fromSecret(server), DockerConfig: c.secret[".dockerconfigjson"]}
	if options.UserCredentials {
		login.Files = append(login.Files, helmFile("HELM_REGISTRY_CONFIG", "registry/config.json"))
	}
	if dir := dockerDir(); options.DockerConfig && dir != "" {
		login.Files = append(login.Files, filepath.Join(dir, "config.json"))
	}
	return login
}

func dockerDir() string {
	if dir := os.Getenv("DOCKER_CONFIG"); dir != "" {
		return dir
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".docker")
	}
	return ""
}

// forSSH is the login to a git server over SSH.
func (c *credentials) forSSH(u *url.URL) gitrepo.SSH {
	login := gitrepo.SSH{KnownHosts: c.secret["known_hosts"]}
	if c.isHome(u) {
		login.Identity = c.secret["identity"]
		login.Passphrase = []byte(c.line("password"))
	}
	return login
}

func findRepository(repositories []helmRepository, u *url.URL) (helmRepository, bool) {
	for _, r := range repositories {
		listed, err := url.Parse(r.URL)
		if err == nil && remote.Origin(listed) == remote.Origin(u) && strings.Trim(listed.Path, "/") == strings.Trim(u.Path, "/") {
			return r, true
		}
	}
	return helmRepository{}, false
}

func repositoryAlias(repository string) (string, bool) {
	if name, ok := strings.CutPrefix(repository, "@"); ok {
		return name, true
	}
	return strings.CutPrefix(repository, "alias:")
}

// expandAlias turns a dependency's "@name" into a URL.
func (c *credentials) expandAlias(repository string) (string, error) {
	name, ok := repositoryAlias(repository)
	if !ok {
		return repository, nil
	}
	for _, r := range slices.Concat(c.listed, c.personal) {
		if r.Name == name {
			return r.URL, nil
		}
	}
	return "", fmt.Errorf("no repository is named %s; give its URL in Chart.yaml, or commit Chart.lock", name)
}
