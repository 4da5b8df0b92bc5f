package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine/backup"
	"github.com/skeg-dev/skeg/internal/engine/report"
)

// restorePlan is the JSON form of `skeg restore`.
type restorePlan struct {
	Backups []backup.Info `json:"backups"`
	Steps   []restoreStep `json:"steps"`
}

// restoreStep names its object as all other output does, by Kind/namespace/name.
type restoreStep struct {
	Object string `json:"object"`
	*backup.Step
}

func (a *app) restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE|NAME...",
		Short: "Bring back a CRD's objects, or a Secret's overwritten data, from a backup",
		Long: `Bring back a CRD, if it is missing, and its objects with their status and owners.
An object that exists and differs is kept, unless --overwrite is given.
Where objects of one CRD own those of another, give both backups in one command.

The saved keys of a Secret always replace the live ones, which are saved in turn. Repairs and upgrades
then leave them, until the chart's value for them changes.`,
		Example: `  skeg restore issuers.cert-manager.io-20260301-093000-k3x7q -n cert-manager --dry-run
  skeg restore backups/*.jsonl.gz`,
	}
	a.bindBackupDir(command)
	output := bindFormat[restorePlan](command)
	yes := bindYes(command)
	overwrite := command.Flags().Bool("overwrite", false, "Replace objects that exist and differ from the saved ones")
	var dryRun bool
	bindDryRun(command, &dryRun)
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		if len(names) == 0 {
			return errors.New("give a backup's file or name; `skeg backup --list` shows them")
		}
		secrets, err := a.clusterBackups()
		if err != nil {
			return err
		}
		backups := make([]*backup.Backup, len(names))
		for i, name := range names {
			if backups[i], err = a.loadBackup(ctx, secrets, name); err != nil {
				return err
			}
		}
		restore, err := backup.PlanRestore(ctx, secrets.Client, backups, *overwrite)
		if err != nil {
			return err
		}
		writes := slices.ContainsFunc(restore.Steps, func(step *backup.Step) bool { return step.Op.Writes() })
		if err := a.printRestore(restore, output); err != nil || dryRun || !writes {
			return err
		}
		a.terminal.remind(*yes, restoreText(restore))
		if err := a.terminal.confirm(ctx, *yes, "Restore?"); err != nil {
			return err
		}
		return restore.Apply(ctx, secrets.Client, a.sayRestored)
	}
	return command
}

// loadBackup tries a file, then the folder's backups, then the namespace's.
func (a *app) loadBackup(ctx context.Context, secrets backup.Secrets, name string) (*backup.Backup, error) {
	loaded, err := backup.ReadFile(name)
	if !errors.Is(err, fs.ErrNotExist) || filepath.Base(name) != name {
		return loaded, err
	}
	if loaded, err = backup.Folder(a.backupDir).Load(name); !errors.Is(err, fs.ErrNotExist) {
		return loaded, err
	}
	if loaded, err = secrets.Load(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return loaded, err
	}
	if loaded, err = backup.SavedSecrets(secrets).Load(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return loaded, err
	}
	return nil, fmt.Errorf("%s is no file, and no backup in the folder or in namespace %s; `skeg backup --list` shows them", name,
		secrets.Namespace)
}

func (a *app) sayRestored(step *backup.Step, err error) {
	line := fmt.Sprintf("  restored  %s", step.Object)
	if err != nil {
		line = fmt.Sprintf("  failed    %s: %v", step.Object, err)
	}
	a.terminal.say(report.Printable(line))
}

func (a *app) printRestore(restore *backup.Restore, output *format[restorePlan]) error {
	if output.name == formatJSON {
		shown := restorePlan{Backups: restore.Backups, Steps: []restoreStep{}}
		for _, step := range restore.Steps {
			shown.Steps = append(shown.Steps, restoreStep{Object: step.Object.String(), Step: step})
		}
		return output.printJSON(a.terminal, shown)
	}
	a.terminal.print(restoreText(restore))
	return nil
}

func restoreText(restore *backup.Restore) string {
	var lines []string
	for _, info := range restore.Backups {
		lines = append(lines, fmt.Sprintf("%s, as of %s, from %s", info.Subject(), info.Created.Format(time.RFC3339), info.Location))
	}
	counts := map[backup.Op]int{}
	for _, step := range restore.Steps {
		counts[step.Op]++
		if step.Op == backup.OpNone && len(step.DroppedFields) == 0 {
			continue
		}
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("  %-9s %s: %s", step.Op, step.Object, step.Reason), ": "))
		if len(step.DroppedFields) > 0 {
			lines = append(lines, "              without "+strings.Join(step.DroppedFields, ", ")+", which the present CRD does not have")
		}
		if len(step.DroppedOwners) > 0 && step.Op.Writes() {
			lines = append(lines, "              without its reference to "+strings.Join(step.DroppedOwners, ", ")+
				", which is gone or would close a cycle")
		}
	}
	lines = append(lines, fmt.Sprintf("%d to create, %d to overwrite, %d to get their status, %d kept although they differ, %d unchanged",
		counts[backup.OpCreate], counts[backup.OpOverwrite], counts[backup.OpStatus], counts[backup.OpKeep], counts[backup.OpNone]))
	return report.Printable(strings.Join(lines, "\n")) + "\n"
}
