package cli

import "github.com/spf13/cobra"

func (a *app) rbacCommand() *cobra.Command { return &cobra.Command{Use: "rbac", Hidden: true} }
