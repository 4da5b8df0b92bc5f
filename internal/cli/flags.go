package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/chart/render"
)

func bindYes(command *cobra.Command) *bool {
	return command.Flags().BoolP("yes", "y", false, "Do not ask before writing")
}

func bindForce(command *cobra.Command) *bool {
	return command.Flags().Bool("force", false, "Make a new revision even if nothing changed")
}

func bindDryRun(command *cobra.Command, dryRun *bool) {
	command.Flags().BoolVar(dryRun, "dry-run", false, "Show the plan and write nothing")
}

func (a *app) bindBackupDir(command *cobra.Command) {
	command.Flags().StringVar(&a.backupDir, "backup-dir", "",
		"Folder for backups of CRDs and their objects (default: skeg/backups in the user's configuration folder)")
}

// assumedCluster is what charts see of the cluster in a command that reads none.
type assumedCluster struct {
	kubeVersion string
	apiVersions []string
}

func bindAssumedCluster(command *cobra.Command) *assumedCluster {
	c := &assumedCluster{}
	command.Flags().StringVar(&c.kubeVersion, "kube-version", "",
		"Kubernetes version that charts see (default: that of skeg's client libraries)")
	command.Flags().StringSliceVarP(&c.apiVersions, "api-versions", "a", nil, "API versions that charts see besides the built-in ones")
	return c
}

func (c *assumedCluster) capabilities() (render.Capabilities, error) {
	capabilities, err := render.DefaultCapabilities(c.kubeVersion, c.apiVersions)
	if err != nil {
		return capabilities, fmt.Errorf("--kube-version: %w", err)
	}
	return capabilities, nil
}
