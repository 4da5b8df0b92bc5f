package cli

import "github.com/spf13/cobra"

func (a *app) migrateCommands() []*cobra.Command { return nil }
