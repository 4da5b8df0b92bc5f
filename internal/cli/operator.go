package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/internal/operator/shard"
	"github.com/skeg-dev/skeg/plan"
)

type operatorFlags struct {
	operator.Options
	settings        settingsFlags
	legacy          legacyFlags
	logFormat       string
	logDiffs        bool
	gitPollInterval time.Duration
}

func (a *app) operatorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "operator",
		Short: "Run the operator, in or outside the cluster",
		Long: `Run the operator until it is stopped. Inside the cluster, skeg install sets that up.
Anywhere else it needs a kubeconfig, and the CRD from skeg install --crds-only.`,
		Example: "  skeg operator --kubeconfig ~/.kube/config --listen 127.0.0.1:3030",
		Args:    cobra.NoArgs,
	}
	var f operatorFlags
	flags := command.Flags()
	f.settings.bind(flags, "")
	flags.Lookup("operator-namespace").Usage += " (default: the pod's, else " + engine.DefaultOperatorNamespace + ")"
	f.legacy.bind(flags)
	flags.StringVar(&a.cluster.overrides.ClusterInfo.Server, "master", "", "Address of the API server, in place of the kubeconfig's")
	flags.StringVar(&f.AllowNamespace, "allow-namespace", "", "Serve only the HelmReleases of this namespace (default: all)")
	flags.DurationVar(&f.Interval, "charts-sync-interval", 3*time.Minute,
		"Default of spec.interval: how often to look for newer charts and check every object")
	flags.DurationVar(&f.gitPollInterval, "git-poll-interval", 5*time.Minute, "How often to ask git repositories for new commits")
	flags.IntVar(&f.Workers, "workers", 8, "How many releases are worked on at once; waiting ones do not count")
	flags.BoolVar(&f.LeaderElect, "leader-elect", false,
		"Work only while holding a Lease in the operator's namespace, so that several replicas can run")
	flags.IntVar(&f.Shards, "shards", 1, "Spread the releases over this many Leases, which the replicas share out; above 1 it implies --leader-elect")
	flags.StringVarP(&f.Listen, "listen", "l", ":3030", "Address for /healthz, /readyz, /metrics and /api/v1/sync-git")
	flags.StringVar(&f.logFormat, "log-format", "fmt", "Format of the log: fmt or json")
	flags.BoolVar(&f.logDiffs, "log-release-diffs", false, "Log each plan, with secrets hidden")
	command.RunE = func(command *cobra.Command, _ []string) error {
		options, err := a.operatorOptions(f)
		if err != nil {
			return err
		}
		return operator.Run(command.Context(), options)
	}
	return command
}

func ownNamespace() string {
	if data, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace"); err == nil {
		return strings.TrimSpace(string(data))
	}
	return engine.DefaultOperatorNamespace
}

func (a *app) operatorOptions(f operatorFlags) (options operator.Options, err error) {
	options = f.Options
	options.Namespace = cmp.Or(f.settings.operatorNamespace, ownNamespace())
	options.Version = buildVersion().Version
	switch _, namespaceGiven := a.cluster.namespace(); {
	case namespaceGiven:
		return options, errors.New("the operator takes no -n; use --allow-namespace or --operator-namespace")
	case f.Workers < 1:
		return options, errors.New("--workers must be at least 1")
	case f.Shards < 1 || f.Shards > shard.Limit:
		return options, fmt.Errorf("--shards must be from 1 to %d", shard.Limit)
	case min(f.Interval, f.gitPollInterval, f.settings.gitTimeout) <= 0:
		return options, errors.New("--charts-sync-interval, --git-poll-interval and --git-timeout must be above zero")
	case f.logFormat == "json":
		options.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	case f.logFormat == "fmt":
		options.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	default:
		return options, fmt.Errorf("--log-format %q is unknown; use fmt or json", f.logFormat)
	}
	if f.logDiffs {
		options.Describe = func(release plan.Release) string { return report.Release(release, false) }
	}
	if options.Settings, err = f.settings.over(engine.Settings{}); err != nil {
		return options, err
	}
	if options.Limits, err = f.settings.limits(); err != nil {
		return options, err
	}
	if options.Config, err = a.cluster.config(); err != nil {
		return options, err
	}
	sources := source.Options{
		CacheDir: a.cacheDir, GitTimeout: f.settings.gitTimeout, GitPollInterval: f.gitPollInterval,
		SkipDependencies: options.Settings.SkipDependencies, AllowedSources: options.Settings.AllowedSources, DockerConfig: true,
		Logger: options.Log,
	}
	if options.Charts, err = source.New(sources); err != nil {
		return options, err
	}
	return options, f.legacy.configure(&options, sources)
}
