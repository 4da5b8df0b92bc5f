package sandbox

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/skeg-dev/skeg/internal/dev/sandbox/tools"
)

//go:embed config
var configFiles embed.FS

const (
	loopback = "127.0.0.1"
	// startTimeout is generous because tests start sandboxes on loaded machines.
	startTimeout = 5 * time.Minute
)

// programs maps each program of the control plane to its path.
type programs map[tools.Program]string

func findPrograms(ctx context.Context, progress io.Writer) (programs, error) {
	if progress == nil {
		progress = io.Discard
	}
	toolbox, err := tools.Open()
	if err != nil {
		return nil, err
	}
	found := programs{}
	for _, name := range tools.ControlPlane() {
		if found[name], err = toolbox.Path(ctx, name, progress); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (s *Sandbox) boot(ctx context.Context, programs programs, options Options) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := s.createFolder(); err != nil {
		return err
	}
	if err := s.startEgress(ctx); err != nil {
		return err
	}
	if err := s.startAPIServer(ctx, programs, options); err != nil {
		return err
	}
	if err := s.seed(ctx); err != nil {
		return err
	}
	if err := s.startControllers(programs); err != nil {
		return err
	}
	if err := s.startRelay(); err != nil {
		return err
	}
	if err := s.startNudging(); err != nil {
		return err
	}
	return s.await(ctx, "the controllers", s.controllersWork)
}

func (s *Sandbox) createFolder() (err error) {
	if s.Dir, err = os.MkdirTemp("", "skeg-sandbox-"); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() error { return os.RemoveAll(s.Dir) })
	config, err := fs.Sub(configFiles, "config")
	if err != nil {
		return err
	}
	if err := os.CopyFS(s.Dir, config); err != nil {
		return err
	}
	s.authority, err = createAuthority(s.Dir)
	return err
}

func (s *Sandbox) startAPIServer(ctx context.Context, programs programs, options Options) error {
	ports, err := freePorts(ctx, 3)
	if err != nil {
		return err
	}
	etcd := "http://" + net.JoinHostPort(loopback, ports[0])
	peer := "http://" + net.JoinHostPort(loopback, ports[1])
	if err := s.writeCredentials("https://" + net.JoinHostPort(loopback, ports[2])); err != nil {
		return err
	}
	if err := s.connect(); err != nil {
		return err
	}
	compatibility, err := compatibilityFlags(ctx, programs)
	if err != nil {
		return err
	}
	if err := s.run(programs[tools.Etcd], etcdFlags(etcd, peer)...); err != nil {
		return err
	}
	if err := s.run(programs[tools.APIServer], append(apiServerFlags(etcd, ports[2], options), compatibility...)...); err != nil {
		return err
	}
	return s.await(ctx, "the API server", s.ready)
}

// Paths in flags are relative to the sandbox's folder, where every program runs.

func etcdFlags(client, peer string) []string {
	return []string{
		"--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error",
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}
}

func apiServerFlags(etcd, port string, options Options) []string {
	// No controller would lift the taint that TaintNodesByCondition puts on a new node.
	disabled := "TaintNodesByCondition"
	if !options.Webhooks {
		disabled += ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook"
	}
	return []string{
		"--etcd-servers=" + etcd,
		"--bind-address=" + loopback, "--advertise-address=" + loopback, "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + servingCert, "--tls-private-key-file=" + servingKey, "--client-ca-file=" + caCert,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + tokenKey, "--service-account-signing-key-file=" + tokenKey,
		"--authorization-mode=RBAC", "--allow-privileged", "--disable-admission-plugins=" + disabled,
		"--egress-selector-config-file=egress.yaml",
		"--audit-policy-file=audit-policy.yaml", "--audit-log-path=" + auditLogFile,
		"--audit-log-mode=blocking", "--audit-log-maxsize=1000000",
		"--enable-priority-and-fairness=false", "--profiling=false",
	}
}

// compatibilityFlags returns what the API server needs when the programs are older than the pinned ones.
func compatibilityFlags(ctx context.Context, programs programs) ([]string, error) {
	kubernetes, kubernetesErr := versionOf(ctx, programs[tools.APIServer])
	etcd, etcdErr := versionOf(ctx, programs[tools.Etcd])
	if err := errors.Join(kubernetesErr, etcdErr); err != nil {
		return nil, err
	}
	var flags []string
	if minor := kubernetes.Minor(); minor == 34 || minor == 35 {
		flags = append(flags, "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	// With the watch cache over etcd 3.4, each change to a pod takes seconds to be played.
	if etcd.LessThan(version.MajorMinor(3, 5)) {
		flags = append(flags, "--watch-cache=false")
	}
	return flags, nil
}

func versionOf(ctx context.Context, program string) (*version.Version, error) {
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s --version: %w", program, err)
	}
	v, err := version.ParseGeneric(regexp.MustCompile(`\d+\.\d+`).FindString(string(output)))
	if err != nil {
		return nil, fmt.Errorf("read the version of %s: %w", program, err)
	}
	return v, nil
}

func (s *Sandbox) startControllers(programs programs) error {
	common := []string{
		"--kubeconfig=" + systemKubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000",
	}
	controllers := []string{
		"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "disruption", "endpointslice",
		"ephemeral-volume", "garbage-collector", "job", "namespace", "persistentvolume-binder",
		"persistentvolume-protection", "persistentvolumeclaim-protection", "replicaset", "replicationcontroller",
		"resourcequota", "serviceaccount", "serviceaccount-token", "statefulset", "ttl-after-finished",
	}
	return errors.Join(
		s.run(programs[tools.ControllerManager], append([]string{
			"--controllers=" + strings.Join(controllers, "-controller,") + "-controller",
			"--service-account-private-key-file=" + tokenKey, "--root-ca-file=" + caCert,
			"--pvclaimbinder-sync-period=3s", "--flex-volume-plugin-dir=flexvolume",
		}, common...)...),
		s.run(programs[tools.Scheduler], common...),
		s.startKwok(programs[tools.Kwok]),
	)
}

// await polls check until it passes, and gives up early when a program exits.
func (s *Sandbox) await(ctx context.Context, what string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, s.Err()
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w", what, errors.Join(err, last))
	}
	return nil
}

func freePorts(ctx context.Context, count int) ([]string, error) {
	var ports []string
	for range count {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close() // Held until all are chosen, so that they differ.
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
