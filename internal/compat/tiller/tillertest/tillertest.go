// Package tillertest runs a stand-in for Tiller on loopback, and other code of Helm 2's, for tests.
// That code needs a Kubernetes client of its own age, so it is a program in its own module, in helm2/.
package tillertest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"k8s.io/client-go/tools/clientcmd"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	hapi "k8s.io/helm/pkg/proto/hapi/release"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// Options configure a Tiller.
type Options struct {
	// Kubeconfig is the path of one that the sandbox wrote. Without it, Tiller can only tell its version.
	Kubeconfig string
	// Namespace is Tiller's own, where it keeps its records: in Secrets if Secrets is set, else in ConfigMaps.
	Namespace string
	Secrets   bool
	// TLS turns on mutual TLS, as Tiller's --tls-verify does.
	TLS *Certificates
}

// settings is what the program reads first from its standard input.
type settings struct {
	Host                   string
	CA, Cert, Key          []byte
	Namespace              string
	Secrets                bool
	TLSCA, TLSCert, TLSKey string
}

func (o Options) settings(t testing.TB) settings {
	t.Helper()
	s := settings{Namespace: o.Namespace, Secrets: o.Secrets}
	if o.Kubeconfig != "" {
		config, err := clientcmd.BuildConfigFromFlags("", o.Kubeconfig)
		require.NoError(t, err)
		s.Host = config.Host
		s.CA = config.CAData
		s.Cert = config.CertData
		s.Key = config.KeyData
	}
	if o.TLS != nil {
		s.TLSCA = o.TLS.CA
		s.TLSCert = o.TLS.ServerCert
		s.TLSKey = o.TLS.ServerKey
	}
	return s
}

// Server is a Tiller that ends with the test.
type Server struct {
	IP, Port string

	t       testing.TB
	options Options
	child   *sandbox.Child
	// backend is the program's own address. IP and Port are a relay's, so that they stay ours while it is stopped.
	backend atomic.Pointer[string]
}

// Start returns once Tiller listens.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &Server{t: t, options: options}
	s.IP, s.Port, _ = net.SplitHostPort(listener.Addr().String())
	t.Cleanup(func() {
		_ = listener.Close()
		s.Stop()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.relay(conn)
		}
	}()
	s.Restart()
	return s
}

func (s *Server) relay(client net.Conn) {
	defer client.Close()
	address := s.backend.Load()
	if address == nil {
		return
	}
	server, err := net.Dial("tcp", *address) //nolint:noctx // Cleanups call Tiller after the test's context has ended.
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// Stop kills Tiller. Its address then hangs up on every caller.
func (s *Server) Stop() {
	if s.backend.Store(nil); s.child != nil {
		s.child.Kill()
	}
}

// Restart starts Tiller again at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	output, input, err := os.Pipe()
	require.NoError(s.t, err)
	defer output.Close()
	cmd := command(s.t, "serve", s.options.settings(s.t))
	cmd.Stdout = input
	cmd.Stderr = os.Stderr
	s.child, err = sandbox.StartChild(cmd)
	_ = input.Close()
	require.NoError(s.t, err)
	address, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(s.t, err, "Tiller did not start")
	s.backend.Store(new(strings.TrimSpace(address)))
}

// ClientOptions are those with which a client reaches this Tiller.
func (s *Server) ClientOptions() tiller.Options {
	options := tiller.Options{IP: s.IP, Port: s.Port}
	if c := s.options.TLS; c != nil {
		options.TLS = tiller.TLS{Verify: true, KeyPath: c.ClientKey, CertPath: c.ClientCert, CACertPath: c.CA, Hostname: Hostname}
	}
	return options
}

// Client returns a client of this Tiller.
func (s *Server) Client() *tiller.Client { return tiller.New(s.ClientOptions(), nil) }

// Store writes records with Helm 2's storage driver, in place of any that exist. No Tiller needs to run.
func Store(t testing.TB, options Options, releases ...*hapi.Release) {
	t.Helper()
	run(t, "store", struct {
		settings
		Releases []*hapi.Release
	}{options.settings(t), releases})
}

// History reads a release's records with Helm 2's storage driver, oldest first.
func History(t testing.TB, options Options, name string) (releases []*hapi.Release) {
	t.Helper()
	require.NoError(t, json.Unmarshal(run(t, "history", struct {
		settings
		Name string
	}{options.settings(t), name}), &releases))
	return releases
}

// ChartInput is what the helm 2 client starts from.
type ChartInput struct {
	Files  []*archive.BufferedFile
	Values string
}

// LoadCharts returns the messages that the helm 2 client would send.
func LoadCharts(t testing.TB, inputs []ChartInput) (charts []*hapichart.Chart) {
	t.Helper()
	require.NoError(t, json.Unmarshal(run(t, "load", struct{ Charts []ChartInput }{inputs}), &charts))
	return charts
}

func run[Input any](t testing.TB, mode string, input Input) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := command(t, mode, input)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return output
}

func command[Input any](t testing.TB, mode string, input Input) *exec.Cmd {
	t.Helper()
	encoded, err := json.Marshal(input)
	require.NoError(t, err)
	cmd := exec.Command(program(t), mode) //nolint:noctx // A server runs until Stop.
	cmd.Stdin = bytes.NewReader(encoded)
	cmd.Env = []string{}
	return cmd
}

// built remembers the program for all of a package's tests.
var built struct {
	sync.Mutex
	path string
}

func program(t testing.TB) string {
	t.Helper()
	testenv.SkipIfShort(t)
	built.Lock()
	defer built.Unlock()
	if built.path == "" {
		var stderr bytes.Buffer
		build := exec.CommandContext(t.Context(), "go", "tool", "-n", "helm2")
		build.Dir = filepath.Join(testenv.Root(t), "internal", "compat", "tiller", "tillertest", "helm2")
		build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
		build.Stderr = &stderr
		path, err := build.Output()
		require.NoError(t, err, "build the test Tiller: %s", &stderr)
		built.path = strings.TrimSpace(string(path))
	}
	return built.path
}
