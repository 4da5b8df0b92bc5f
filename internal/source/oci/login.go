// Package oci reads Helm charts and their signatures from OCI registries. It may touch the
// network, and the credential files and helpers that a Login names.
package oci

import (
	"context"
	"errors"
	"net/http"
	"time"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/skeg-dev/skeg/internal/source/fault"
	"github.com/skeg-dev/skeg/internal/source/remote"
)

const helperTimeout = 30 * time.Second

// Login lists where to look for a registry's credentials, in order.
type Login struct {
	Access remote.Access
	// DockerConfig is the content of a Docker configuration. Its credential helpers are never run.
	DockerConfig []byte
	// Files are Docker configurations on disk, whose helpers are run. They are read at each login,
	// because tokens expire.
	Files []string
}

// Session holds the tokens of one login to one registry.
type Session struct {
	client    *auth.Client
	host      string
	plainHTTP bool
}

// NewSession makes no request.
func NewSession(client *http.Client, host string, plainHTTP bool, login Login) *Session {
	server := registry.Reference{Registry: host}.Host()
	return &Session{host: host, plainHTTP: plainHTTP, client: &auth.Client{
		Client: client,
		Cache:  auth.NewCache(),
		Credential: func(ctx context.Context, asking string) (auth.Credential, error) {
			if asking != server {
				return auth.EmptyCredential, nil
			}
			return login.credential(ctx, server)
		},
	}}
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

// lookUp tries each name under which a registry may be stored. Docker Hub has several.
func lookUp(ctx context.Context, store credentials.Store, server string) (auth.Credential, error) {
	names := []string{server}
	if hub := credentials.ServerAddressFromHostname(server); hub != server {
		names = []string{hub, "index.docker.io", "docker.io", server}
	}
	for _, name := range names {
		if found, err := store.Get(ctx, name); err != nil || found != auth.EmptyCredential {
			return found, err
		}
	}
	return auth.EmptyCredential, nil
}
