package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// A request that fails after this long has met silence, not a refusal.
const silence = 5 * time.Second

// ConnectRemote is Connect for a kubeconfig that someone else wrote. It can run no program and read no file,
// and never falls back on this process's own credentials. Errors do not quote it.
func ConnectRemote(kubeconfig []byte, userAgent string, discoveryAge time.Duration) (Clients, error) {
	config, err := inertConfig(kubeconfig)
	if err != nil {
		return Clients{}, err
	}
	config.UserAgent = userAgent
	if config.Proxy == nil {
		// With a proxy function, client-go does not keep the transport in its global cache after the kubeconfig has changed.
		config.Proxy = http.ProxyFromEnvironment
	}
	state := &outage{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return breaker{next, state} })
	clients, err := Connect(config, discoveryAge)
	if err != nil {
		return Clients{}, errors.New("its certificates or key cannot be used; give them as PEM in the fields that end in -data")
	}
	clients.Reader.Discovery.origin = "the Secret of spec.kubeConfig"
	return clients, nil
}

func inertConfig(kubeconfig []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig; store the output of `kubectl config view --minify --flatten`")
	}
	if file.CurrentContext == "" && len(file.Contexts) == 1 {
		for name := range file.Contexts {
			file.CurrentContext = name
		}
	}
	// Only what is checked below is left for client-go to see.
	if clientcmdapi.MinifyConfig(file) != nil || len(file.Clusters) != 1 {
		return nil, errors.New("its current-context names no context with a cluster and a user; set it with `kubectl config use-context`")
	}
	for _, user := range file.AuthInfos {
		if user.Exec != nil || user.AuthProvider != nil {
			return nil, errors.New("it names a program or plugin for logging in, which skeg never runs; use a token or client-certificate-data")
		}
		if user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "" {
			return nil, errNamesFile
		}
	}
	for _, server := range file.Clusters {
		if server.CertificateAuthority != "" {
			return nil, errNamesFile
		}
		if u, err := url.Parse(server.Server); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
			return nil, errors.New("its server is not of the form https://HOST[:PORT][/PATH]; correct it")
		}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("its cluster or user is incomplete or contradictory; try it with `kubectl --kubeconfig`")
	}
	return config, nil
}

var errNamesFile = errors.New("it names a file, which skeg never reads; embed the data with `kubectl config view --minify --flatten`")

// outage is what is known of a server that has fallen silent.
type outage struct {
	mu sync.Mutex
	// cause is nil while the server answers.
	cause  error
	trying bool
}

// breaker lets one request at a time wait for a silent server. The others fail at once.
type breaker struct {
	next http.RoundTripper
	*outage
}

func (b breaker) RoundTrip(request *http.Request) (*http.Response, error) {
	b.mu.Lock()
	cause := b.cause
	taken := b.trying
	trial := cause != nil && !taken
	b.trying = taken || trial
	b.mu.Unlock()
	if cause != nil && taken {
		return nil, refuse(request, cause)
	}
	began := time.Now()
	response, err := b.next.RoundTrip(request)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.trying = b.trying && !trial
	switch {
	case err == nil:
		b.cause = nil
	case time.Since(began) > silence:
		b.cause = fmt.Errorf("the server does not answer: %w", err)
		err = b.cause
	}
	return response, err
}
