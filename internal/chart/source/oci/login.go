// Package oci reads Helm charts and their signatures from OCI registries. It may touch the
// network, and the credential files and helpers that a Login names.
package oci

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

const helperTimeout = 30 * time.Second

var apiPath = regexp.MustCompile(`^v[12](/|$)`)

// Login lists where to look for a registry's credentials, in order.
type Login struct {
	Access remote.Access
	// DockerConfig is the content of a Docker configuration. Its credential helpers are never run.
	DockerConfig []byte
	// Files are Docker configurations on disk, whose helpers are run. They are read at each login,
	// because tokens expire.
	Files []string
}

// For keeps the one entry of DockerConfig that fits a repository best. As for the kubelet, an entry may name
// a path, and the longest that leads to the repository wins. As for Helm, failing that any entry of the host serves.
func (l Login) For(host, repository string) Login {
	var config struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	if json.Unmarshal(l.DockerConfig, &config) != nil {
		return l // it is refused if a login is needed
	}
	var best map[string]json.RawMessage
	bestFit := -1
	for _, key := range slices.Sorted(maps.Keys(config.Auths)) {
		name, path, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
		// The API's own path, as in Docker Hub's usual key, names no repository.
		path = strings.Trim(apiPath.ReplaceAllString(path, ""), "/")
		fit := 0
		if path == "" || strings.HasPrefix(repository+"/", path+"/") {
			fit = 1 + len(path)
		}
		if fit > bestFit && slices.Contains(namesOf(serverOf(host)), name) {
			best = map[string]json.RawMessage{key: config.Auths[key]}
			bestFit = fit
		}
	}
	config.Auths = best
	l.DockerConfig, _ = json.Marshal(config) // it was JSON a moment ago
	return l
}

func serverOf(host string) string { return registry.Reference{Registry: host}.Host() }

// Session holds the tokens of one login to one registry.
type Session struct {
	client    *auth.Client
	host      string
	plainHTTP bool
	// withLogin says that the last challenge was met with credentials.
	withLogin atomic.Bool
}

// NewSession makes no request.
func NewSession(client *http.Client, host string, plainHTTP bool, login Login) *Session {
	server := serverOf(host)
	s := &Session{host: host, plainHTTP: plainHTTP}
	s.client = &auth.Client{
		Client: client,
		Cache:  auth.NewCache(),
		Credential: func(ctx context.Context, asking string) (auth.Credential, error) {
			if asking != server {
				return auth.EmptyCredential, nil
			}
			found, err := login.credential(ctx, server)
			s.withLogin.Store(found != auth.EmptyCredential)
			return found, err
		},
	}
	return s
}

// loginError is a fault in the credentials' own form. The libraries' messages may quote them.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

func (l Login) credential(ctx context.Context, server string) (auth.Credential, error) {
	if a := l.Access; a.HasLogin() {
		return auth.Credential{Username: a.Username, Password: a.Password, AccessToken: a.BearerToken}, nil
	}
	if len(l.DockerConfig) > 0 {
		store, err := credentials.NewMemoryStoreFromDockerConfig(l.DockerConfig)
		if err != nil {
			return auth.EmptyCredential, loginError{errors.New(".dockerconfigjson in the chart.secretRef Secret is malformed; " +
				"make it with `kubectl create secret docker-registry`")}
		}
		if found, _ := lookUp(ctx, store, server); found != auth.EmptyCredential {
			return found, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	for _, name := range l.Files {
		var found auth.Credential
		store, err := credentials.NewStore(name, credentials.StoreOptions{})
		if err == nil {
			found, err = lookUp(ctx, store, server)
		}
		if err != nil {
			return auth.EmptyCredential, loginError{fault.New(fault.ErrUnavailable,
				"%s gave no login for %s; check the file, and that its credential helper is installed and works", name, server)}
		}
		if found != auth.EmptyCredential {
			return found, nil
		}
	}
	return auth.EmptyCredential, nil
}

// namesOf lists the names under which a registry's login may be stored. Docker Hub has several.
func namesOf(server string) []string {
	if hub := credentials.ServerAddressFromHostname(server); hub != server {
		return []string{hub, "index.docker.io", "docker.io", server}
	}
	return []string{server}
}

func lookUp(ctx context.Context, store credentials.Store, server string) (auth.Credential, error) {
	for _, name := range namesOf(server) {
		if found, err := store.Get(ctx, name); err != nil || found != auth.EmptyCredential {
			return found, err
		}
	}
	return auth.EmptyCredential, nil
}
