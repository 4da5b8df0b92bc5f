package cli

import "github.com/spf13/cobra"

func (a *app) bindBackupDir(command *cobra.Command) {
	command.Flags().StringVar(&a.backupDir, "backup-dir", "", "Folder for backups of CRDs and their objects")
}

func (a *app) backupCommands() []*cobra.Command { return nil }
