package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl accepts such kubeconfigs too.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var errNoCluster = errors.New("no cluster is configured; give --kubeconfig or set KUBECONFIG")

// clusterFlags are kubectl's.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

func (c *clusterFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "Path of the kubeconfig file")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "Context of the kubeconfig to use")
	flags.StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", "Namespace of the HelmReleases (default: the context's)")
	flags.StringVar(&c.overrides.AuthInfo.Impersonate, "as", "", "User or ServiceAccount to act as")
	flags.StringArrayVar(&c.overrides.AuthInfo.ImpersonateGroups, "as-group", nil, "Group to act as; repeatable")
}

func (c *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
}

func (c *clusterFlags) config() (*rest.Config, error) {
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	// client-go ignores these overrides inside a pod.
	if as := c.overrides.AuthInfo; as.Impersonate != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: as.Impersonate, Groups: as.ImpersonateGroups}
	}
	config.UserAgent = "skeg/" + buildVersion().Version
	return config, nil
}

// namespace returns the namespace to work in, and whether -n gave it.
func (c *clusterFlags) namespace() (string, bool) {
	if given := c.overrides.Context.Namespace; given != "" {
		return given, true
	}
	// A broken kubeconfig is reported by the commands that need one.
	if namespace, _, err := c.loader().Namespace(); err == nil && namespace != "" {
		return namespace, false
	}
	return "default", false
}
