package cli

import "github.com/spf13/cobra"

func (a *app) bundleCommands() []*cobra.Command { return nil }
