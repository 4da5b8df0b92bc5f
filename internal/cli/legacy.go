package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/compat/helmoperator"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/operator"
)

// legacyProgram is the Flux Helm Operator's binary.
const legacyProgram = "helm-operator"

// legacyFlags are those that concern only the Flux Helm Operator's resources.
type legacyFlags struct {
	helmoperator.Options

	enabled bool
	// own holds the flags that need --legacy-apis.
	own            *pflag.FlagSet
	imports        []string
	outOfCluster   bool
	convertStorage string
}

func (l *legacyFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&l.enabled, "legacy-apis", false, "Also serve the Flux Helm Operator's helm.fluxcd.io/v1 and flux.weave.works/v1beta1")
	own := pflag.NewFlagSet("legacy", pflag.ContinueOnError)
	own.StringSliceVar(&l.HelmVersions, "enabled-helm-versions", []string{fluxv1.Helm2, fluxv1.Helm3},
		"v2 is Tiller and v3 skeg's engine; the first is the default. Also from HELM_VERSION")
	own.StringVar(&l.GitRef, "git-default-ref", fluxv1.DefaultGitRef, "Branch of a chart in git that names none")
	own.DurationVar(&l.StatusInterval, "status-update-interval", 10*time.Second, "How often to refresh status.releaseStatus")
	own.StringSliceVar(&l.imports, "helm-repository-import", nil, "Logins of chart repositories, as v2:PATH or v3:PATH of a repositories.yaml")
	own.StringVar(&l.Tiller.IP, "tiller-ip", "", "Tiller's address, with --tiller-port (default: its Service)")
	own.StringVar(&l.Tiller.Port, "tiller-port", "", "Tiller's port, with --tiller-ip")
	own.StringVar(&l.Tiller.Namespace, "tiller-namespace", "kube-system", "Namespace of Tiller's Service and records")
	tls := &l.Tiller.TLS
	own.BoolVar(&tls.Enable, "tiller-tls-enable", false, "Talk to Tiller over TLS, with a client certificate")
	own.BoolVar(&tls.Verify, "tiller-tls-verify", false, "Talk to Tiller over TLS, and check its certificate")
	own.StringVar(&tls.KeyPath, "tiller-tls-key-path", "/etc/fluxd/helm/tls.key", "Key of the client certificate")
	own.StringVar(&tls.CertPath, "tiller-tls-cert-path", "/etc/fluxd/helm/tls.crt", "Client certificate for Tiller")
	own.StringVar(&tls.CACertPath, "tiller-tls-ca-cert-path", "", "Authority of Tiller's certificate")
	own.StringVar(&tls.Hostname, "tiller-tls-hostname", "", "Name that Tiller's certificate must have (default: the host dialled)")
	own.BoolVar(&l.outOfCluster, "convert-tiller-out-cluster", false,
		"Convert only the records that --convert-release-storage names (default: wherever they are)")
	own.StringVar(&l.convertStorage, "convert-release-storage", "secrets", "Where Tiller kept its records: secrets or configmaps")
	own.VisitAll(func(flag *pflag.Flag) { flag.Usage = "Legacy: " + flag.Usage })
	flags.AddFlagSet(own)
	l.own = own
}

func (l *legacyFlags) configure(options *operator.Options, _ source.Options) (err error) {
	if !l.enabled {
		l.own.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = fmt.Errorf("--%s concerns only the Flux Helm Operator's resources; add --legacy-apis, or leave it out", flag.Name)
			}
		})
		return err
	}
	if versions := os.Getenv("HELM_VERSION"); versions != "" && !l.own.Changed("enabled-helm-versions") {
		l.HelmVersions = strings.Split(versions, ",")
	}
	if err := errors.Join(l.check(), l.findMounts()); err != nil {
		return err
	}
	warnings := l.Mounts.Warnings()
	if l.outOfCluster {
		l.TillerStorage = l.convertStorage
	} else if l.own.Changed("convert-release-storage") {
		warnings = append(warnings, "--convert-release-storage has no effect without --convert-tiller-out-cluster")
	}
	if slices.Contains(l.HelmVersions, fluxv1.Helm2) {
		warnings = append(warnings, l.Tiller.Warnings()...)
		if err := l.Tiller.Check(); err != nil {
			warnings = append(warnings, "releases on Helm 2 are held up: "+err.Error())
		}
	}
	for _, warning := range warnings {
		options.Log.Warn(warning)
	}
	options.Controllers = append(options.Controllers, helmoperator.Guest(l.Options))
	return nil
}

func isHelmVersion(version string) bool { return version == fluxv1.Helm2 || version == fluxv1.Helm3 }

func (l *legacyFlags) check() error {
	switch {
	case len(l.HelmVersions) == 0 || slices.ContainsFunc(l.HelmVersions, func(version string) bool { return !isHelmVersion(version) }):
		return fmt.Errorf("--enabled-helm-versions or HELM_VERSION is %q; use v2, v3 or both, with a comma between",
			strings.Join(l.HelmVersions, ","))
	case l.StatusInterval <= 0:
		return errors.New("--status-update-interval must be above zero")
	case l.convertStorage != "secrets" && l.convertStorage != "configmaps":
		return fmt.Errorf("--convert-release-storage %q is unknown; use secrets or configmaps", l.convertStorage)
	}
	return nil
}

func (l *legacyFlags) findMounts() error {
	home, _ := os.UserHomeDir()
	l.Mounts = helmoperator.Mounts{Root: "/", Home: home, HelmHome: os.Getenv("HELM_HOME")}
	for _, entry := range l.imports {
		version, path, _ := strings.Cut(entry, ":")
		if !isHelmVersion(version) || path == "" {
			return fmt.Errorf("--helm-repository-import %q is not v2:PATH or v3:PATH", entry)
		}
		l.Mounts.Imports = append(l.Mounts.Imports, path)
	}
	return l.Mounts.Check()
}

// arguments returns the command line that the program's name and arguments stand for.
func arguments(argv []string) []string {
	switch {
	case strings.TrimSuffix(filepath.Base(argv[0]), ".exe") != legacyProgram:
		return argv[1:]
	case slices.Contains(argv, "--version") || slices.Contains(argv, "--version=true"):
		return []string{"--version"}
	}
	// The old default comes first, so that a given --workers wins.
	return append([]string{"operator", "--legacy-apis", "--workers=2"},
		slices.DeleteFunc(slices.Clone(argv[1:]), func(arg string) bool { return arg == "--version=false" })...)
}
